"""How events change the board."""

from wakeline.contracts import conductor
from wakeline.contracts.agent import AgentEvent, FileEdited, ModelFailed, ModelReplied
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.coordination import TaskAmended
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.memory import LearningAwaited, LearningEnded
from wakeline.contracts.model.session import Session
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted, QuestionAnswered
from wakeline.contracts.reviewer import ChecksJudged, FinalJudged, ReviewSubmitted
from wakeline.contracts.session import BaseMoved, Claim, CommandsCorrected, FollowUpRequested, SessionForked
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested, ChecksUnderway
from wakeline.services.conductor.board import Board, Final, Round
from wakeline.services.conductor.tracked_task import TrackedTask, after_checks, evolve_task, without_results


def evolve(board: Board, envelope: Envelope, session: Session) -> Board:
    """Until the last line, `board.session` is the session before the event."""
    event = envelope.event
    if isinstance(event, SessionForked):
        board = _forked(board)
    if isinstance(event, CommandsCorrected):
        board = _without_results(board)
    board = _with_shared_fields(_evolve_tasks(board, event, envelope.seq), session)
    parts = () if isinstance(event, AgentEvent) else (_evolve_rounds, _evolve_evidence)
    for part in (*parts, _evolve_rest, _evolve_coherence):
        board = part(board, event)
    return replace(board, session=session)


def _with_shared_fields(board: Board, session: Session) -> Board:
    if session.tasks is (before := board.session.tasks):
        return board
    tasks = dict(board.tasks)
    for key, task in session.tasks.items():
        if (old := before.get(key)) is None or old.created_seq != task.created_seq:
            depth = tasks[task.parent_id].depth + 1 if task.parent_id else 0
            tasks[key] = TrackedTask(**vars(task), depth=depth, reviews=tasks[key].reviews if old else 0)
        elif old is not task:
            tasks[key] = TrackedTask(**vars(tasks[key]) | vars(task))
    return replace(board, tasks=tasks)


def _forked(board: Board) -> Board:
    final = board.final
    if final and not final.answer and not board.session.gates:
        final = replace(final, shown=False)
    return replace(board, final=final, closing=None, has_learnt=False)


def _without_results(board: Board) -> Board:
    """Forgets what the old commands showed, and what people accepted on seeing it."""
    rounds = tuple(replace(each, correction=None) for each in board.rounds)
    tasks = {key: without_results(task) for key, task in board.tasks.items()}
    return replace(
        board, rounds=rounds, tasks=tasks, baseline=None, final=None, changed_tests={}, flaky=(), closing=None
    )


def _evolve_tasks(board: Board, event: Event, seq: int) -> Board:
    task_id: str | None = getattr(event, "task_id", None)
    match event:
        case Claim():
            return replace(board, tasks={key: replace(task, unknown_verdicts=0) for key, task in board.tasks.items()})
        case ChecksCompleted(purpose="suite"):
            return replace(board, tasks={key: after_checks(task, event) for key, task in board.tasks.items()})
        case BaseMoved():
            messages = board.session.messages_for
            tasks = {
                key: replace(task, must_merge_again=task.phase == "done", messages_before_sync=len(messages(key)))
                for key, task in board.tasks.items()
            }
            return replace(board, tasks=tasks, final=None)
        case conductor.GateAnswered() if gate := board.session.gates.get(event.gate_id):
            task_id = gate.task_id if gate.kind in ("task", "counterexample") else None
    if (task := board.tasks.get(task_id or "")) is None or (after := evolve_task(task, event, seq)) is task:
        return board
    return replace(board, tasks={**board.tasks, task.id: after})


def _evolve_rounds(board: Board, event: Event) -> Board:
    match event:
        case conductor.PlanRequested():
            return replace(board, rounds=(*board.rounds, Round(event)), rejection="", follow_up=None)
        case conductor.TaskCreated(direct=True):
            return replace(board, rounds=(*board.rounds, Round.unplanned(event)), rejection="", follow_up=None)
        case PlanSubmitted():
            current = replace(board.rounds[-1], plan=event, correction=event.correction)
        case PlanAbandoned():
            current = replace(board.rounds[-1], plan=event)
        case conductor.GateOpened(kind="plan"):
            last, saw_base = board.rounds[-1], board.session.base_test is not None
            current = replace(last, shown=True, showings=last.showings + 1, saw_base=saw_base)
        case conductor.GateWithdrawn() if (gate := board.session.gates.get(event.gate_id)) and gate.kind == "plan":
            current = replace(board.rounds[-1], shown=False)
        case conductor.GateAnswered() if (gate := board.session.gates.get(event.gate_id)) and gate.kind == "plan":
            current = replace(board.rounds[-1], answer=event)
        case conductor.TaskCreated(parent_id=None):
            current = replace(board.rounds[-1], adopted=True)
        case conductor.WorkspaceReleased() if event.workspace_id == board.rounds[-1].request.workspace_id:
            current = replace(board.rounds[-1], closed=True)
        case _:
            return board
    return replace(board, rounds=(*board.rounds[:-1], current))


def _blocks_session(board: Board, failure: ModelFailed) -> bool:
    """Whether a failed model call pauses the whole session. Any other failure affects only its agent."""
    if failure.agent_id not in board.session.open_steps or board.session.awaits_routing:
        return False
    return failure.kind in ("outage", "setup") or (failure.kind == "context" and not board.has_spent)


def _evolve_evidence(board: Board, event: Event) -> Board:
    if isinstance(event, ChecksJudged | FinalJudged):
        board = replace(board, flaky=tuple(dict.fromkeys((*board.flaky, *event.judgement.flaky))))
    match event:
        case ChecksRequested() if board.baseline is None and event.tree == board.session.base_check.tree:
            return replace(board, baseline=event)
        case ChecksUnderway() | ChecksCompleted() if board.baseline and board.baseline.check_id == event.check_id:
            test = event.test if isinstance(event, ChecksCompleted) else None
            has_run = test is not None and not test.cannot_run and not test.no_tests
            never_started = bool(board.planned_early and test and test.cannot_run)
            early = event.is_preparing if isinstance(event, ChecksUnderway) else never_started
            return replace(board, baseline=event, base_has_run=board.base_has_run or has_run, planned_early=early)
        case conductor.PlanRequested(reason="result_rejected" | "follow_up") | conductor.TaskCreated() if board.final:
            return replace(board, final=replace(board.final, shown=False, answer=None))
        case conductor.FinalJudgementRequested():
            return replace(board, final=Final(event))
        case FinalJudged() if board.final and board.final.request.after == event.after:
            return replace(board, final=replace(board.final, judged=event))
        case conductor.GateOpened(kind="final") if board.final:
            return replace(board, final=replace(board.final, shown=True), finals_shown=board.finals_shown + 1)
        case conductor.GateOpened(kind="counterexample"):
            return replace(board, waivers_asked=board.waivers_asked + 1)
        case ReviewSubmitted() if event.counterexample:
            return replace(board, final=None)
        case conductor.GateAnswered() if gate := board.session.gates.get(event.gate_id):
            return _answered(board, gate, event)
    return board


def _answered(board: Board, gate: conductor.GateOpened, answer: conductor.GateAnswered) -> Board:
    """A person accepts what their gate showed them, and `--yes` is not a person."""
    if gate.kind == "counterexample":
        is_for_the_planner = gate.task_id is None and not answer.approved
        return replace(board, final=None, rejection=answer.comment.strip() if is_for_the_planner else board.rejection)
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


def _evolve_coherence(board: Board, event: Event) -> Board:
    match event:
        case conductor.TaskCreated() | TaskAmended() | FileEdited() if task := board.tasks.get(event.task_id or ""):
            edited = event.path if isinstance(event, FileEdited) else None
            board = replace(board, overlaps=board.overlaps.updated(task, board.tasks.values(), edited))
        case conductor.TaskAssigned() | conductor.TaskCompleted() | conductor.TaskFailed() | conductor.TaskCancelled():
            pass
        case _:
            return board
    return replace(board, coherence=board.overlaps.coherence(board.tasks.values())) if board.assignments else board


def _evolve_rest(board: Board, event: Event) -> Board:
    match event:
        case ModelReplied():
            return replace(board, has_spent=True)
        case ModelFailed() if _blocks_session(board, event):
            return replace(board, model_failure=event)
        case conductor.TaskAssigned():
            return replace(board, assignments=board.assignments + 1)
        case Claim():
            return replace(board, model_failure=None)
        case FollowUpRequested():
            return replace(board, follow_up=event)
        case conductor.PlanRequested() | TaskSubmitted() | conductor.TaskFailed() | conductor.TaskCancelled():
            return replace(board, messages_read=len(board.session.messages_for(None)))
        case QuestionAnswered():
            return replace(board, answer=event)
        case LearningAwaited():
            return replace(board, closing=event)
        case LearningEnded():
            return replace(board, has_learnt=True)
    return board
