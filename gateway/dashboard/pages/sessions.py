"""The first page, which starts and lists sessions, and a session's page with its dialog for reviewing a change."""

from dataclasses import dataclass
from typing import get_args

from starlette.responses import PlainTextResponse, Response

from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateKind, GateOpened
from wakeline.contracts.gateway import Listing, NoInput, SessionQuery, SessionView, TaskView
from wakeline.contracts.images import MAX_GOAL_IMAGES, MAX_IMAGE_FILE_BYTES
from wakeline.contracts.worker import CLUSTER
from wakeline.contracts.workspace import CommandResult, Diff
from wakeline.gateway.dashboard.details import SessionDetails, TaskDetails
from wakeline.gateway.dashboard.markup import visible
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.rest.log import get_patch
from wakeline.gateway.views import listings, sessions
from wakeline.gateway.views.awaited import is_stranded

PATCH_CHARS = 200_000
STAGES = ("pending", "coding", "checking", "peer_review", "planner_review", "awaiting_approval", "merging", "done")
STAGE_OF = {phase: index for index, phase in enumerate(STAGES)} | {"ordered": 1, "queued": 6}


async def command(context: PageContext) -> Response:
    recent = await sessions.list_sessions(context.gateway.log, context.query(SessionQuery))
    index = await context.gateway.sessions.index()
    waiting = listings.gates(index, Listing(limit=200), get_args(GateKind))
    names = [each.repository.url or each.repository.root for each in recent.sessions if each.repository]
    is_cluster, queue = context.gateway.worker == CLUSTER, await context.gateway.batches.newest_queue()
    queued = {item.session_id for item in queue.items.values() if not item.is_over}
    return await context.page(
        "command.html",
        is_cluster=is_cluster,
        stranded=[each.view for name, each in index.items() if is_stranded(each.view) and name not in queued],
        recent=recent,
        max_images=MAX_GOAL_IMAGES,
        max_image_bytes=MAX_IMAGE_FILE_BYTES,
        waiting=[each for each in waiting.gates if not index[each.session_id].view.is_closing],
        boards={session_id: cached.view for session_id, cached in index.items()},
        repositories=list(dict.fromkeys(name for name in names if not (is_cluster and name.startswith("/")))),
    )


@dataclass(frozen=True)
class Review:
    gate: GateOpened | None
    task: TaskView | None
    work: TaskDetails
    diff: Diff | None
    patch: str
    is_clipped: bool
    tests: CommandResult | None


async def session_page(context: PageContext, session_id: str) -> Response:
    session, details = await context.session(session_id)
    subject = context.request.query_params.get("review")
    review = await _review(context, session, details, subject) if subject else None
    return await context.page(
        "session.html", session=session, details=details, subject=subject, review=review, stages=STAGE_OF
    )


async def full_diff(context: PageContext, digest: str) -> Response:
    return PlainTextResponse(visible((await get_patch(context.gateway, NoInput(), digest)).text))


async def _review(context: PageContext, session: SessionView, details: SessionDetails, subject: str) -> Review:
    """Only a link that names a gate can answer it, so that an open dialog never comes to approve a newer change."""
    gate = next((gate for gate in session.gates if gate.gate_id == subject), None)
    opening = (await context.gateway.sessions.session(session.session_id)).gates.get(subject)
    task_id = opening.task_id if opening else subject
    task = next((task for task in session.tasks if task.task_id == task_id), None)
    if task is None and opening is None:
        raise Refused("not_found", f"the session has no gate or task {subject[:100]!r}")
    work = details.tasks[task.task_id] if task else TaskDetails()
    judged_diff = work.judged.judgement.diff if work.judged else None
    diff = gate.diff if gate else judged_diff
    patch = await _text(context, diff.patch) if diff else ""
    judged_tests = details.suites.get(work.judged.tree) if work.judged else None
    tests = details.tests if task is None else judged_tests
    return Review(gate, task, work, diff, patch[:PATCH_CHARS], len(patch) > PATCH_CHARS, tests)


async def _text(context: PageContext, digest: str) -> str:
    return (await context.gateway.log.get(digest)).decode(errors="replace")


PAGES = (
    PageRoute("/", "read", command),
    PageRoute("/sessions/{session_id}", "read", session_page),
    PageRoute("/diffs/{digest}", "read", full_diff),
)
