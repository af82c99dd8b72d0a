"""The first page, which starts and lists sessions, and a session's page with its dialog for reviewing a change."""

from dataclasses import dataclass
from typing import get_args

from starlette.responses import PlainTextResponse, Response

from wakeline.contracts.base import Refused
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.conductor import GateKind, GateOpened
from wakeline.contracts.gateway import Listing, NoInput, SessionQuery, SessionView, TaskView
from wakeline.contracts.history import DiffQuery
from wakeline.contracts.images import MAX_GOAL_IMAGES, MAX_IMAGE_FILE_BYTES
from wakeline.contracts.worker import CLUSTER
from wakeline.contracts.workspace import Diff
from wakeline.gateway.dashboard.details import SessionDetails, TaskDetails
from wakeline.gateway.dashboard.markup import visible
from wakeline.gateway.dashboard.site import PageContext, PageRoute
from wakeline.gateway.rest.carrying_on import with_its_batch
from wakeline.gateway.rest.history import get_diff
from wakeline.gateway.rest.log import get_patch
from wakeline.gateway.rest.sessions import list_sessions
from wakeline.gateway.views import listings
from wakeline.gateway.views.awaited import is_stranded

PATCH_CHARS = 200_000
STAGES = ("pending", "coding", "checking", "peer_review", "planner_review", "awaiting_approval", "merging", "done")
STAGE_OF = {phase: index for index, phase in enumerate(STAGES)} | {"ordered": 1, "queued": 6}


async def command(context: PageContext) -> Response:
    recent = await list_sessions(context.gateway, context.query(SessionQuery))
    index = await context.gateway.sessions.index()
    unfinished = await index.unfinished()
    views = await index.with_liveness(unfinished)
    waiting = listings.gates(unfinished, Listing(limit=200), get_args(GateKind))
    names = [each.repository.location for each in recent.sessions if each.repository]
    is_cluster, queue = context.gateway.worker == CLUSTER, await context.gateway.batches.newest_queue()
    queued = {item.session_id for item in queue.items.values() if not item.is_over}
    return await context.page(
        "command.html",
        is_cluster=is_cluster,
        stranded=[each for each in reversed(views.values()) if is_stranded(each) and each.session_id not in queued],
        recent=recent,
        filterable=await context.repositories(),
        max_images=MAX_GOAL_IMAGES,
        max_image_bytes=MAX_IMAGE_FILE_BYTES,
        waiting=[each for each in waiting.gates if not views[each.session_id].is_closing],
        boards={session_id: cached.view for session_id, cached in unfinished.items()},
        repositories=list(dict.fromkeys(name for name in names if not (is_cluster and name.startswith("/")))),
    )


@dataclass(frozen=True)
class Review:
    gate: GateOpened | None
    """The one that can be answered."""
    asked: GateOpened | None
    """That, or a final gate that has closed."""
    task: TaskView | None
    work: TaskDetails
    diff: Diff | None
    patch: str
    is_clipped: bool
    tests: CommandResult | None
    verdict: str


async def session_page(context: PageContext, session_id: str) -> Response:
    session, details = await context.session(session_id)
    session = await with_its_batch(context.gateway, session)
    subject = context.request.query_params.get("review")
    review = await _review(context, session, details, subject) if subject else None
    return await context.page(
        "session.html", session=session, details=details, subject=subject, review=review, stages=STAGE_OF
    )


async def session_diff(context: PageContext, session_id: str) -> Response:
    session = await context.gateway.sessions.view(session_id)
    files = (await get_diff(context.gateway, DiffQuery(), session_id)).files
    patch = "".join(file.patch for file in files)
    if "text" in context.request.query_params:
        return PlainTextResponse(visible(patch))
    return await context.page(
        "session_diff.html",
        session=session,
        files=files,
        patch=patch[:PATCH_CHARS],
        is_clipped=len(patch) > PATCH_CHARS,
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
    result = details.results.get(subject)
    asked, judged = (result.gate, result.judged) if result else (gate, work.judged)
    diff = asked.diff if asked else judged.judgement.diff if judged else None
    patch = await _text(context, diff.patch) if diff else ""
    if result:
        tests = result.judged.test if result.judged else None
    else:
        tests = details.suites.get(work.judged.tree) if work.judged else None
    verdict = judged.judgement.summary if judged else ""
    return Review(gate, asked, task, work, diff, patch[:PATCH_CHARS], len(patch) > PATCH_CHARS, tests, verdict)


async def _text(context: PageContext, digest: str) -> str:
    return (await context.gateway.log.get(digest)).decode(errors="replace")


PAGES = (
    PageRoute("/", "read", command),
    PageRoute("/sessions/{session_id}", "read", session_page),
    PageRoute("/sessions/{session_id}/diff", "read", session_diff),
    PageRoute("/diffs/{digest}", "read", full_diff),
)
