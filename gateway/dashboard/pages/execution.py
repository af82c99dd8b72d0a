"""A session's page, and the dialog in which a change is reviewed."""

from dataclasses import dataclass

from starlette.responses import PlainTextResponse, Response

from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.gateway import TaskView
from wakeline.contracts.workspace import CommandResult, Diff
from wakeline.gateway.dashboard.markup import visible
from wakeline.gateway.dashboard.page import Page, Visit
from wakeline.gateway.dashboard.progress import Progress, Work

PATCH_CHARS = 200_000
STAGES = ("pending", "coding", "checking", "peer_review", "planner_review", "awaiting_approval", "merging", "done")
STAGE_OF = {phase: index for index, phase in enumerate(STAGES)} | {"ordered": 1, "queued": 6}


@dataclass(frozen=True)
class Review:
    gate: GateOpened | None
    task: TaskView | None
    work: Work
    diff: Diff | None
    patch: str
    is_clipped: bool
    tests: CommandResult | None


async def execution(visit: Visit, session_id: str) -> Response:
    progress = await visit.progress(session_id)
    subject = visit.request.query_params.get("review")
    review = await _review(visit, progress, subject) if subject else None
    return await visit.page("execution.html", progress=progress, subject=subject, review=review, stages=STAGE_OF)


async def full_diff(visit: Visit, digest: str) -> Response:
    return PlainTextResponse(visible(await _text(visit, digest)))


async def _review(visit: Visit, progress: Progress, subject: str) -> Review:
    """Only a link that names a gate can answer it, so that an open dialog never comes to approve a newer change."""
    gate = next((gate for gate in progress.session.gates if gate.gate_id == subject), None)
    opening = (await visit.gateway.directory.entries())[progress.session.session_id].gates.get(subject)
    task_id = opening.task_id if opening else subject
    task = next((task for task in progress.session.tasks if task.task_id == task_id), None)
    if task is None and opening is None:
        raise Refused("not_found", f"the session has no gate or task {subject[:100]!r}")
    work = progress.work[task.task_id] if task else Work()
    judged_diff = work.judged.judgement.diff if work.judged else None
    diff = gate.diff if gate else judged_diff
    patch = await _text(visit, diff.patch) if diff else ""
    judged_tests = progress.suites.get(work.judged.tree) if work.judged else None
    tests = progress.tests if task is None else judged_tests
    return Review(gate, task, work, diff, patch[:PATCH_CHARS], len(patch) > PATCH_CHARS, tests)


async def _text(visit: Visit, digest: str) -> str:
    return (await visit.gateway.log.get(digest)).decode(errors="replace")


PAGES = (Page("/sessions/{session_id}", execution), Page("/diffs/{digest}", full_diff))
