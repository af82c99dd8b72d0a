"""What becomes of work that a coder finds: a child task, a proposal, or a note on work that is already known."""

from itertools import count

from wakeline.contracts.agent import ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.conductor import TaskCreated
from wakeline.contracts.coordination import DiscoveryMade, DiscoveryType, Disposition
from wakeline.contracts.gateway import Discovery
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.tools.crew import ReportDiscovery
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.coordination.comparison import Keywords, keyword_similarity
from wakeline.services.conductor.coordination.overlaps import SIMILAR
from wakeline.services.conductor.tracked_task import TrackedTask

NEEDED_BY_DEFAULT: tuple[DiscoveryType, ...] = ("bug", "missing_requirement", "integration_issue")
KINDS: dict[DiscoveryType, CommitKind] = {
    "bug": "fix",
    "optimization": "perf",
    "missing_requirement": "feat",
    "security_issue": "fix",
    "performance_issue": "perf",
    "technical_debt": "refactor",
    "integration_issue": "fix",
}


def settle_next(board: Board) -> list[Event]:
    for task in board.tasks.values():
        if task.report and task.phase == "coding":
            return _answer(board, task, task.report)
    for made in board.proposals():
        if made.status == "accepted":
            return [*board.withdrawals("final"), _child(board, made, None)]
    return []


def _answer(board: Board, task: TrackedTask, call: ToolUse) -> list[Event]:
    report = ReportDiscovery.model_validate(call.input)
    objection = _objection(board, task, report)
    same_as = _known_as(board, task, Keywords.of(report.title, report.description), may_start=not objection)
    disposition: Disposition = "joined" if same_as else "proposed" if objection else "started"
    names = (f"D{number}" for number in count(1))
    made = DiscoveryMade(
        task_id=task.id,
        discovery_id=next(name for name in names if name not in board.tasks and name not in board.session.discoveries),
        agent_id=call.agent_id,
        call_id=call.call_id,
        **report.model_dump(include={"type", "title", "description"}),
        disposition=disposition,
        same_as=same_as,
        note="" if same_as else objection,
    )
    if disposition != "started":
        return [made]
    return [made, _child(board, made, board.session.tree_of(task) if report.inherit_workspace else None)]


def _known_as(board: Board, parent: TrackedTask, keywords: Keywords, *, may_start: bool) -> str | None:
    dropped = {task.id for task in board.tasks.values() if task.phase in ("failed", "cancelled")}
    # Work that was in the coder's files when it found the fault has not dealt with it.
    dropped |= {task.id for task in board.in_phase("done") if task.queued_at < parent.based_at}
    # Work that the goal needs must not be left to wait with a proposal.
    dropped |= {made.discovery_id for made in board.proposals() if may_start}
    known = {task.id: task.keywords for task in board.tasks.values()}
    known |= {
        key: Keywords.of(made.title, made.description)
        for key, made in board.session.discoveries.items()
        if not made.same_as
    }
    known = {name: words for name, words in known.items() if name != parent.id and name not in dropped}
    best = max(known, key=lambda name: keyword_similarity(keywords, known[name]), default=None)
    return best if best and keyword_similarity(keywords, known[best]) >= SIMILAR else None


def _objection(board: Board, parent: TrackedTask, report: ReportDiscovery) -> str:
    limits = board.session.settings.limits
    if not (report.type in NEEDED_BY_DEFAULT if report.needed_for_goal is None else report.needed_for_goal):
        return "it is outside the goal"
    if parent.depth >= limits.discovery_depth:
        return f"limits.discovery_depth is {limits.discovery_depth}"
    found = board.session.discoveries.values()
    if sum(each.status == "started" and not each.accepted_by for each in found) >= limits.discoveries:
        return f"limits.discoveries is {limits.discoveries}"
    return ""


def _child(board: Board, made: DiscoveryMade | Discovery, inherits: str | None) -> TaskCreated:
    parent = board.tasks[made.task_id]
    spec = TaskSpec(
        id=made.discovery_id,
        title=made.title,
        description=f"Found by the coder of {parent.id} ({parent.spec.title}).\n\n{made.description}",
        depends_on=(parent.id,) if inherits else (),
        priority="high" if made.type in ("bug", "security_issue") else "medium",
        kind=KINDS[made.type],
    )
    latest = max(task.round for task in board.tasks.values())
    return TaskCreated(task_id=spec.id, spec=spec, round=latest, parent_id=parent.id, inherits=inherits)
