"""How events change the board."""

from dataclasses import replace

from wakeline.contracts.agent import (
    AUXILIARY,
    FileEdited,
    ModelFailed,
    ModelReplied,
    ModelRequested,
    ToolCompleted,
    ToolUse,
)
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.conductor import (
    DeliveryRequested,
    FinalJudgementRequested,
    GateAnswered,
    GateOpened,
    GateWithdrawn,
    PlannedCommit,
    PlanRequested,
    TaskAssigned,
    TaskCancelled,
    TaskCompleted,
    TaskCreated,
    TaskFailed,
    WorkspaceReleased,
    WorkspaceRequested,
)
from wakeline.contracts.coordination import CoherenceMeasured, DiscoveryAccepted, DiscoveryMade, TaskAmended
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.memory import LearningAwaited, LearningEnded
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted, QuestionAnswered
from wakeline.contracts.reviewer import ChecksJudged, FinalJudged
from wakeline.contracts.session import BaseMoved, CancelRequested, Claim, CommandsCorrected, SessionEnded, SessionForked
from wakeline.contracts.workspace import (
    BranchDelivered,
    ChecksCompleted,
    ChecksRequested,
    ChecksUnderway,
    SandboxSpawned,
)
from wakeline.services.conductor.naming import with_session
from wakeline.services.conductor.state.board import Board, Final, Round
from wakeline.services.conductor.state.follow_ups import evolve_follow_ups
from wakeline.services.conductor.state.task import SETTLED, Task, after_checks, evolve_task, without_results
from wakeline.services.kit.session import evolve_session


def evolve(board: Board, envelope: Envelope) -> Board:
    event = envelope.event
    if isinstance(event, SessionForked):
        board = _forked(board, envelope.session_id)
    if isinstance(event, CommandsCorrected):
        board = _without_results(board)
    board = replace(board, session=evolve_session(board.session, envelope))
    board = _evolve_tasks(board, event, envelope.seq)
    for part in (_evolve_rounds, _evolve_agents, _evolve_evidence, _evolve_rest, _evolve_coordination):
        board = part(board, event)
    return evolve_follow_ups(board, envelope)


def _forked(board: Board, session_id: str) -> Board:
    """A fork has its parent's work, but not its ending, its delivery, or a cancellation that is yet to be acted on."""
    tasks = {k: task if task.phase in SETTLED else replace(task, cancelled_by=None) for k, task in board.tasks.items()}
    commits = tuple(
        PlannedCommit(tree=each.tree, message=with_session(each.message, session_id)) for each in board.commits
    )
    final = board.final
    if final and not final.answer and not board.gates:
        final = replace(final, shown=False)
    board = replace(board, tasks=tasks, commits=commits, final=final)
    return replace(board, open_steps={}, delivery=None, closing=None, has_learnt=False, ended=False)


def _without_results(board: Board) -> Board:
    """What the old commands showed, and what people accepted on seeing it."""
    rounds = tuple(replace(each, correction=None) for each in board.rounds)
    tasks = {key: without_results(task) for key, task in board.tasks.items()}
    return replace(
        board, rounds=rounds, tasks=tasks, baseline=None, final=None, changed_tests={}, flaky=(), closing=None
    )


def _evolve_tasks(board: Board, event: Event, seq: int) -> Board:
    task_id: str | None = getattr(event, "task_id", None)
    match event:
        case TaskCreated():
            replaced = board.tasks.get(event.task_id)
            depth = board.tasks[event.parent_id].depth + 1 if event.parent_id else 0
            task = Task(event.spec, event.round, depth=depth, inherits=event.inherits)
            if replaced:
                task = replace(task, attempt=replaced.attempt + 1, reviews=replaced.reviews)
            return replace(board, tasks={**board.tasks, event.task_id: task})
        case Claim():
            return replace(board, tasks={key: replace(task, unknown_verdicts=0) for key, task in board.tasks.items()})
        case ChecksCompleted(purpose="suite"):
            return replace(board, tasks={key: after_checks(task, event) for key, task in board.tasks.items()})
        case TaskCompleted():
            # What it added to the head is what `sync` merges again.
            task = replace(board.tasks[event.task_id], base=board.head, tree=event.tree, queued_at=seq)
            board = replace(board, tasks={**board.tasks, event.task_id: task})
        case BaseMoved():
            tasks = {
                key: replace(task, must_merge_again=task.phase == "done", outlived=len(board.session.messages_for(key)))
                for key, task in board.tasks.items()
            }
            return replace(board, tasks=tasks, commits=(), final=None)
        case GateAnswered() if gate := board.gates.get(event.gate_id):
            task_id = gate.task_id if gate.kind == "task" else None
            if gate.by_guardian and not event.approved:
                task_id, event = gate.task_id, CancelRequested(task_id=gate.task_id, by=event.by)
    if task_id is None or task_id not in board.tasks:
        return board
    return replace(board, tasks={**board.tasks, task_id: evolve_task(board.tasks[task_id], event, seq)})


def _evolve_rounds(board: Board, event: Event) -> Board:
    match event:
        case PlanRequested():
            return replace(board, rounds=(*board.rounds, Round(event)), rejection="")
        case PlanSubmitted():
            current = replace(board.rounds[-1], plan=event, correction=event.correction)
        case PlanAbandoned():
            current = replace(board.rounds[-1], plan=event)
        case GateOpened(kind="plan"):
            last, saw_base = board.rounds[-1], board.session.base_test is not None
            current = replace(last, shown=True, showings=last.showings + 1, saw_base=saw_base)
        case GateWithdrawn() if (gate := board.gates.get(event.gate_id)) and gate.kind == "plan":
            current = replace(board.rounds[-1], shown=False)
        case GateAnswered() if (gate := board.gates.get(event.gate_id)) and gate.kind == "plan":
            current = replace(board.rounds[-1], answer=event)
        case TaskCreated(parent_id=None):
            current = replace(board.rounds[-1], adopted=True)
        case WorkspaceReleased() if event.workspace_id == board.rounds[-1].request.workspace_id:
            current = replace(board.rounds[-1], closed=True)
        case _:
            return board
    return replace(board, rounds=(*board.rounds[:-1], current))


def _evolve_agents(board: Board, event: Event) -> Board:
    match event:
        case ModelRequested() if event.role in AUXILIARY:
            return board
        case ModelRequested() | ToolUse(workspace_id=str()):
            return replace(board, open_steps={**board.open_steps, event.agent_id: event})
        case ModelReplied() | ModelFailed() | ToolCompleted():
            return replace(
                board,
                open_steps={agent: step for agent, step in board.open_steps.items() if agent != event.agent_id},
                has_spent=board.has_spent or isinstance(event, ModelReplied),
                model_failure=_blocking_failure(board, event) or board.model_failure,
            )
        case Claim():
            return replace(board, model_failure=None)
        case WorkspaceRequested():
            return replace(board, preparing=board.preparing | {event.workspace_id})
        case SandboxSpawned():
            return replace(board, preparing=board.preparing - {event.workspace_id})
        case _:
            return board


def _blocking_failure(board: Board, event: Event) -> ModelFailed | None:
    """A failure that holds up the whole session. Any other is one agent's own."""
    if not isinstance(event, ModelFailed) or event.agent_id not in board.open_steps or board.session.awaits_routing:
        return None
    return event if event.kind in ("outage", "setup") or (event.kind == "context" and not board.has_spent) else None


def _evolve_evidence(board: Board, event: Event) -> Board:
    if isinstance(event, ChecksJudged | FinalJudged):
        board = replace(board, flaky=tuple(dict.fromkeys((*board.flaky, *event.judgement.flaky))))
    match event:
        case ChecksRequested() if board.baseline is None and event.tree == board.base:
            return replace(board, baseline=event)
        case ChecksUnderway() | ChecksCompleted() if board.baseline and board.baseline.check_id == event.check_id:
            test = event.test if isinstance(event, ChecksCompleted) else None
            has_run = test is not None and not test.cannot_run and not test.no_tests
            return replace(board, baseline=event, base_has_run=board.base_has_run or has_run)
        case PlanRequested(reason="result_rejected" | "follow_up") | TaskCreated() if board.final:
            return replace(board, final=replace(board.final, shown=False, answer=None))
        case FinalJudgementRequested():
            return replace(board, final=Final(event))
        case FinalJudged() if board.final and board.final.request.after == event.after:
            return replace(board, final=replace(board.final, judged=event))
        case GateOpened(kind="final") if board.final:
            return replace(board, final=replace(board.final, shown=True), finals_shown=board.finals_shown + 1)
        case GateAnswered() if gate := board.gates.get(event.gate_id):
            return _answered(board, gate, event)
        case _:
            return board


def _answered(board: Board, gate: GateOpened, answer: GateAnswered) -> Board:
    """A person accepts what their gate showed them, and `--yes` is not a person."""
    if gate.kind == "final" and board.final:
        rejection = "" if answer.approved else answer.comment.strip()
        board = replace(board, final=replace(board.final, answer=answer), rejection=rejection)
    if gate.evidence is None or answer.automatic or not answer.approved:
        return board
    seen = {each.task_id for each in gate.evidence.tasks}
    tasks = {key: replace(task, accepted_by=answer.by) if key in seen else task for key, task in board.tasks.items()}
    kept = gate.evidence.kept
    changed = dict.fromkeys(kept.tests or [""], answer.by) if kept.holds is False else {}
    return replace(board, tasks=tasks, changed_tests={**board.changed_tests, **changed})


def _evolve_coordination(board: Board, event: Event) -> Board:
    match event:
        case DiscoveryMade():
            return replace(board, discoveries={**board.discoveries, event.discovery_id: event})
        case DiscoveryAccepted():
            return replace(board, accepted=board.accepted | {event.discovery_id})
        case CoherenceMeasured():
            return replace(board, published=event)
        case TaskCreated() | TaskAmended() | FileEdited() if task := board.tasks.get(event.task_id or ""):
            board = replace(board, overlaps=board.overlaps.updated(task, board.tasks.values()))
        case TaskAssigned() | TaskCompleted() | TaskFailed() | TaskCancelled():
            pass
        case _:
            return board
    return replace(board, coherence=board.overlaps.coherence(board.tasks.values())) if board.assignments else board


def _evolve_rest(board: Board, event: Event) -> Board:
    match event:
        case TaskAssigned():
            return replace(board, assignments=board.assignments + 1)
        case PlanRequested() | TaskSubmitted() | TaskFailed() | TaskCancelled():
            return replace(board, messages_read=len(board.session.messages_for(None)))
        case GateOpened():
            return replace(board, gates={**board.gates, event.gate_id: event})
        case GateAnswered() | GateWithdrawn():
            return replace(board, gates={key: gate for key, gate in board.gates.items() if key != event.gate_id})
        case TaskCompleted(commit_message=str(message)):
            return replace(board, commits=(*board.commits, PlannedCommit(tree=event.tree, message=message)))
        case DeliveryRequested() | BranchDelivered():
            return replace(board, delivery=event)
        case QuestionAnswered():
            return replace(board, answer=event)
        case LearningAwaited():
            return replace(board, closing=event)
        case LearningEnded():
            return replace(board, has_learnt=True)
        case SessionEnded():
            return replace(board, ended=True)
        case _:
            return board
