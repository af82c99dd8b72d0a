"""Whether a recorded session may go on as asked, and which events follow the claim when it does."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.contracts.base import Event, Refused
from wakeline.contracts.coder import TaskAbandoned
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model import fold
from wakeline.contracts.model.session import Session
from wakeline.contracts.planner import PlanSubmitted
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.session import CommandsCorrected, FollowUpRequested, MessageSent
from wakeline.contracts.worker import CLUSTER, Continuation, FollowUp, Fork, ResumeSession
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.corrections import with_withdrawals
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.conductor.opening.follow_up_words import is_small, kind_asked_for
from wakeline.services.conductor.planning import replan
from wakeline.services.conductor.schedule import ready


@dataclass(frozen=True)
class ConfiguredCommands:
    """The test, lint and set-up commands as the config gives them today, with their secrets masked."""

    effective: Commands
    in_files: Commands
    """Without the `WAKELINE_*` variables."""


def is_planned(board: Board) -> bool:
    return any(isinstance(each.plan, PlanSubmitted) for each in board.rounds)


def options_of(request: ResumeSession, session: Session) -> Continuation:
    """A session that is carried on keeps even what a resume chooses anew. No record can turn the sandbox off."""
    for name in request.unpause:
        session.task(name)
    if request.carries_on is None:
        return request.options
    if (session.claim or session.start).epoch != request.carries_on:
        raise Refused("conflict", f"session {session.id} has been resumed meanwhile")
    recorded = session.settings
    sandbox = None if recorded.sandbox in ("none", "remote") or request.worker == CLUSTER else recorded.sandbox
    kept = {"auto_approve": recorded.auto_approve, "attended": recorded.attended, "sandbox": sandbox}
    return request.options.model_copy(update=kept)


def fork_message(board: Board, inherited: Sequence[Envelope], fork: Fork) -> list[Event]:
    """The events that give a fork its message. `board` is the fold of `inherited`."""
    if fork.message is None:
        return []
    if not _would_be_read(board):
        why = f"no agent has work left after event {fork.at}, so none would read the message"
        remedy = f"fork at {_last_seq_with_a_reader(inherited)} or earlier, or use `wakeline follow-up`"
        raise Refused("conflict", f"{why}; {remedy}")
    sent, questions = MessageSent(text=fork.message, by=fork.by), board.session.gates_of_kind("question")
    if len(questions) != 1:
        return [sent]
    # A coder reads nothing while it waits for an answer.
    return [sent, GateAnswered(gate_id=questions[0].gate_id, approved=True, comment=fork.message, by=fork.by)]


def _would_be_read(board: Board) -> bool:
    """Whether any agent would still read a message. One for a task in review sends that task back to its coder."""
    if not board.rounds or board.follow_up:
        return True
    if not (current := board.rounds[-1]).closed:
        dropped = current.answer and not current.answer.approved and not current.answer.comment.strip()
        has_tasks = isinstance(current.plan, PlanSubmitted) and bool(current.plan.tasks)
        return current.plan is None or (has_tasks and not dropped)
    working = any(task.is_active and not isinstance(task.result, TaskAbandoned) for task in board.tasks.values())
    return working or bool(ready(board) or replan(board))


def _last_seq_with_a_reader(history: Sequence[Envelope]) -> int:
    board, last = DECIDER.initial, 0
    for envelope in history:
        board = DECIDER.evolve(board, envelope, fold.evolve(board.session, envelope))
        if envelope.seq == envelope.append_end and _would_be_read(board):
            last = envelope.seq
    return last


def follow_up(session: Session, asked: FollowUp) -> FollowUpRequested:
    name = session.id
    if session.ending is None:
        raise Refused("conflict", f"session {name} has not ended; `wakeline message` reaches its agents")
    # A coder that stopped has said what stands in the way, and a follow-up is how a person answers that.
    if session.delivered is None and not any(task.stop for task in session.tasks.values()):
        raise Refused("conflict", f"session {name} delivered no branch to follow up on; start a new session")
    text, is_whole = asked.message.strip(), session.ending.outcome != "failed" and not session.cancelled_by
    if asked.plan is False and not is_whole:
        raise Refused("conflict", f"session {name} left work unfinished, so a follow-up on it needs a plan")
    # Where someone else's words say what is wanted, they must neither skip the plan's gate nor choose the evidence.
    direct = is_whole and (is_small(text) and not asked.untrusted if asked.plan is None else not asked.plan)
    guessed = kind_asked_for(text) if direct and not (asked.kind or asked.untrusted) else None
    return FollowUpRequested(
        text=text,
        untrusted=asked.untrusted,
        by=asked.by,
        direct=direct,
        kind=asked.kind or guessed,
        kind_is_guessed=guessed is not None,
    )


def goal_of_child(session: Session, events: Sequence[Event]) -> str:
    """What a session that begins with `events` is listed under."""
    asked = [*session.requests, *(each.text for each in events if isinstance(each, FollowUpRequested))]
    return asked[-1]


def branch_to_sync(session: Session) -> tuple[str, str]:
    """The branch that the session delivered, and its commit."""
    name, ending = session.id, session.ending
    if ending is None:
        raise Refused("conflict", f"session {name} has not ended; finish it with `wakeline resume`, then sync it")
    if ending.commit is None or session.start.repository.hidden_future:
        raise Refused("conflict", f"session {name} delivered nothing, so there is nothing to merge again")
    if session.start.repository.pack:
        why = f"the repository of session {name} was sent without its history, so it cannot be synced"
        raise Refused("conflict", f"{why}; `wakeline fetch {name}`, and rebase the branch with git")
    return ending.branch or "", ending.commit


def correct_commands(board: Board, today: ConfiguredCommands | None, test_flag: str | None) -> list[Event]:
    """Applies `--test`, and any edit to the config files since the session last read them."""
    session = board.session
    changes = {name: getattr(today.effective, name) for name in _edited(session, today.in_files)} if today else {}
    if test_flag is not None:
        changes |= {"test": test_flag, "test_fast": {}}
    changed = tuple(name for name, value in changes.items() if value != getattr(session.given, name))
    could_not_check = session.suspension and session.suspension.cause == "checks"
    if not changed and test_flag is None and not could_not_check:
        return []
    commands, configured = session.given.model_copy(update=changes), today.in_files if today else session.configured
    return with_withdrawals(board, CommandsCorrected(commands=commands, configured=configured, changed=changed))


def _edited(session: Session, configured: Commands) -> list[str]:
    """The commands that were edited in the files. The others keep what a flag, a variable or a plan gave them."""
    earlier = session.configured or _as_if_configured(session.start.commands, configured)
    names = [name for name in Commands.model_fields if getattr(configured, name) != getattr(earlier, name)]
    return list(dict.fromkeys([*names, "test_fast"] if "test" in names else names))


def _as_if_configured(recorded: Commands, configured: Commands) -> Commands:
    """0.1.0 did not record where a command came from. What a flag or a variable may have given counts as not edited."""
    unset = configured.model_dump(exclude_defaults=True).keys() ^ Commands.model_fields.keys()
    unsure = unset | ({"test", "test_fast"} if recorded.test is not None else set())
    return recorded.model_copy(update={name: getattr(configured, name) for name in unsure})
