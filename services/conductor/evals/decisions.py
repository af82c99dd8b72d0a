"""Which items an eval adds to its batch, and which of their sessions it has yet to read."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.contracts.base import Event
from wakeline.contracts.batches import BatchItemRemoved, Origin, Work
from wakeline.contracts.evaluation import Attempt, EvalAttemptScored, EvalTask, NewEval, PastCommit, Setup
from wakeline.contracts.model import batch
from wakeline.contracts.model.batch import Item
from wakeline.contracts.model.evaluation import Evaluation, has_result, is_beaten, is_lost
from wakeline.contracts.model.session import Session
from wakeline.contracts.worker import StartRequest
from wakeline.services.conductor.evals.judging import Fault
from wakeline.services.kit.text import one_line

BY = "eval"
ADDED_AT_ONCE = 5
"""So that an append is within the store's limit, however long the goals are."""


@dataclass(frozen=True)
class ReadCheck:
    commit: PastCommit
    check: Item


@dataclass(frozen=True)
class ReadAttempt:
    task: EvalTask
    setup: str
    attempt: Item
    judges: Sequence[Item]
    """Those that have a result."""


def decide(state: Evaluation) -> list[Event]:
    """No money is spent until every task is found."""
    if commits := state.to_check:
        return _added(state, [_check(state.request, each) for each in commits if not state.items("check", each.commit)])
    setups = dict(zip(state.setups, state.request.setups, strict=True))
    new = [(task, setups[name]) for task, name in state.unscored if not state.latest(task.commit, name)]
    return _added(state, [_attempt(state.request, task, setup) for task, setup in new[:ADDED_AT_ONCE]])


def due(state: Evaluation) -> list[ReadCheck | ReadAttempt]:
    checks = [ReadCheck(each, item) for each in state.to_check for item in state.items("check", each.commit)]
    found: list[ReadCheck | ReadAttempt] = [each for each in checks if has_result(each.check) or is_lost(each.check)]
    for task, setup in state.unscored:
        if (latest := state.latest(task.commit, setup)) and (has_result(latest) or is_beaten(latest)):
            judges = [item for item in state.items("judge", task.commit, setup) if has_result(item)]
            found.append(ReadAttempt(task, setup, state.items("attempt", task.commit, setup)[-1], judges))
    return found


def score(state: Evaluation, read: ReadAttempt, session: Session, fault: Fault | None) -> list[Event]:
    """The verdict, or else the judge that it needs. `fault` is what the latest judge found."""
    ending, stop = session.ending, read.attempt.stop
    assert stop, "only an attempt that has stopped is read"
    if is_beaten(read.attempt):
        return [_scored(read, session, f"It stopped for a person. {stop.reason}")]
    if not (ending and ending.commit):
        return [_scored(read, session, f"It has no result. {stop.reason}")]
    if not read.judges or (fault and fault.may_be_a_flake and len(read.judges) == 1):
        return _added(state, [_judge(state.request, read, session.id)])
    return [_scored(read, session, fault.sentence if fault else None)]


def abandoned(state: Evaluation) -> list[str]:
    """The sessions that wait for a person, though the eval has done with them."""
    checks = (item for commit in state.checked for item in state.items("check", commit))
    attempts = (item for commit, setup in state.scored for item in state.items("attempt", commit, setup))
    waiting = (item for item in (*checks, *attempts) if not (item.is_over or item.is_running))
    return [item.session_id for item in waiting if item.session_id and item.stop and item.stop.cause != "setup"]


def is_at_rest(state: Evaluation) -> bool:
    """Nothing more will happen until a person resumes the eval."""
    if (stop := state.batch.stop) is None:
        return not state.batch.items
    return stop.cause == "interrupt" or not (state.has_new_items or abandoned(state))


def retry(state: Evaluation) -> list[Event]:
    """For a resume: what came to nothing through no fault of its set-up is made again."""
    latest = (state.latest(task.commit, setup) for task, setup in state.unscored)
    lost = [item for item in latest if item and is_lost(item)]
    removed = [BatchItemRemoved(item_id=item.id, by=BY) for item in lost if not item.is_over]
    return [*removed, *_added(state, [item.work for item in lost])]


def start_of(request: NewEval, setup: Setup, goal: str, base: str | None) -> StartRequest:
    """Nothing is delivered, so there is nothing for a gate to guard."""
    chosen = setup.model_dump() | request.model_dump(include={"edit_mode", "with_memory"})
    return _start(request, goal=goal, base=base, gates=(), **chosen)


def _attempt(request: NewEval, task: EvalTask, setup: Setup) -> Work:
    origin = Origin(kind="eval", task=task.commit, setup=setup.name)
    return Work(request=start_of(request, setup, task.goal, task.parent), origin=origin)


def _check(request: NewEval, commit: PastCommit) -> Work:
    """As a `feat`, Shown is looked for whatever the subject says, and a test that cannot load counts."""
    start = _start(request, goal=f"Check {commit.commit[:12]}", base=commit.parent, check=commit.commit, kind="feat")
    return Work(request=start, origin=Origin(kind="eval", task=commit.commit))


def _judge(request: NewEval, read: ReadAttempt, session_id: str) -> Work:
    task = read.task
    start = _start(request, goal=f"Judge {session_id}", base=task.parent, check=task.commit, work_of=session_id)
    return Work(request=start, priority="high", origin=Origin(kind="eval", task=task.commit, setup=read.setup))


def _start(request: NewEval, **fields: object) -> StartRequest:
    shared = request.model_dump(include={"repo", "test", "sandbox"})
    return StartRequest.model_validate(shared | fields | {"hidden_future": True})


def _added(state: Evaluation, works: Sequence[Work]) -> list[Event]:
    return [*batch.add(state.batch, works, BY)[0]]


def _scored(read: ReadAttempt, session: Session, fault: str | None) -> EvalAttemptScored:
    attempt = Attempt(
        commit=read.task.commit,
        setup=read.setup,
        verdict="unsolved" if fault else "solved",
        reason=one_line(fault or "The commit's tests pass.", 500),
        session_id=session.id,
        judged_in=read.judges[-1].session_id if read.judges else None,
        outcome=session.ending.outcome if session.ending else None,
        cost_usd=session.spend.cost_usd,
        seconds=round(session.meter.of(None).seconds, 1),
    )
    return EvalAttemptScored(attempt=attempt)
