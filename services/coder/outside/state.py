"""An outside agent's turns, folded from its transcript. Its messages and its calls of our tools are in its `Agent`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wakeline.contracts.agent import (
    AgentEvent,
    AgentMessage,
    ModelFailed,
    ModelReplied,
    Thinking,
    ToolCompleted,
    ToolUse,
    UserMessage,
)
from wakeline.contracts.frozen import replace
from wakeline.contracts.outside import (
    ConversationOpened,
    ConversationStored,
    ModelCallStarted,
    TurnEnded,
    TurnFailed,
    TurnOver,
    TurnStarted,
)
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.text import one_line, subject_of

MAX_NOTES = 150


@dataclass(frozen=True)
class Turns:
    count: int = 0
    is_open: bool = False
    is_cut_off: bool = False
    """The process that ran the open turn is gone."""
    has_worked: bool = False
    """A call of the latest turn has its result."""
    ending: TurnOver | None = None
    """How the latest turn ended, until the agent is told something."""
    strikes: int = 0
    """Turns in a row that failed, or came to nothing."""
    sent: int = 0
    """How many of its messages the agent is known to have."""
    sending: int = 0
    """How many it will have once the latest turn's prompt has reached it."""
    opened: ConversationOpened | None = None
    """Its latest conversation, which an earlier agent opened if this one continues it."""
    is_blank: bool = True
    """No prompt is known to have reached that conversation."""
    was_stopped: bool = False
    """That conversation's last prompt was cancelled, or ended in an error of the model."""
    is_stored: bool = False
    recap: str = ""
    """The summary that goes with its first prompt, if it was started afresh."""
    notes: tuple[str, ...] = ()
    """A line for each of the last things that it said and did, in case it has to start afresh."""
    place: tuple[int, int] = (0, 0)
    """Its last step, and the index of the last call in it."""
    reported: Mapping[str, ToolUse] = field(default_factory=dict)
    """The calls that it has reported, and that have no result."""
    result: ToolCompleted | None = None
    """That of its latest call of one of our tools."""

    @property
    def next_call_id(self) -> str:
        step, index = self.place
        return f"{step}.{index + 1}"

    @property
    def loadable(self) -> ConversationOpened | None:
        return self.opened if self.is_stored or not self.is_blank else None

    def continued(self) -> "Turns":
        """For a later agent that goes on with this conversation."""
        return Turns(sent=self.sent, opened=self.opened, is_blank=self.is_blank, notes=self.notes)

    def after_restart(self) -> "Turns":
        return replace(self, is_cut_off=self.is_open, strikes=0)


def evolve_turns(turns: Turns, event: AgentEvent, agent: Agent) -> Turns:
    match event:
        case TurnStarted():
            sending = len(agent.conversation.entries)
            return replace(turns, count=event.turn, is_open=True, has_worked=False, ending=None, sending=sending)
        case TurnOver():
            return _over(turns, event)
        case ConversationOpened(how="loaded"):
            return replace(turns, opened=event)
        case ConversationOpened():
            return replace(turns, opened=event, is_blank=True, was_stopped=False, is_stored=False, recap=event.summary)
        case ConversationStored():
            return replace(turns, is_stored=True)
        case UserMessage():
            return replace(turns, ending=None)
        case ModelCallStarted() | ModelReplied() | ModelFailed() | Thinking():
            return _at(turns, event.step)
        case AgentMessage():
            return _noting(_at(turns, event.step), f"You said: {one_line(event.text, 300)}")
        case ToolUse():
            reported = {**turns.reported, event.call_id: event} if event.reported else turns.reported
            subject = subject_of(event.input, 200)
            return _noting(replace(_at_call(turns, event.call_id), reported=reported), f"{event.tool}({subject})")
        case ToolCompleted():
            return _completed(_at_call(turns, event.call_id), event)
    return turns


def _over(turns: Turns, ending: TurnOver) -> Turns:
    turns = replace(turns, is_open=False, is_cut_off=False, ending=ending, reported={})
    match ending:
        case TurnFailed():
            return replace(turns, strikes=turns.strikes + 1, was_stopped=turns.was_stopped or ending.kind == "model")
        case TurnEnded(cause="limit") if not turns.has_worked:
            return replace(_prompted(turns), strikes=turns.strikes + 1)
        case TurnEnded(cause="done" | "limit" | "cancelled", was_prompted=True):
            return replace(_prompted(turns), strikes=0, was_stopped=ending.cause == "cancelled")
    return turns


def _completed(turns: Turns, result: ToolCompleted) -> Turns:
    reported = {key: use for key, use in turns.reported.items() if key != result.call_id}
    turns = turns if result.call_id in turns.reported else replace(turns, result=result)
    # A person's answer cannot be found again in the files.
    shown = one_line(result.output, 4000) if result.tool == "ask_user" else one_line(result.output[-1000:], 100)
    turns = _noting(replace(turns, reported=reported), f"   -> {shown}")
    # The conversation is stored with each result, so the prompt is in what a later process can load.
    is_stored = turns.is_open and not result.interrupted
    return replace(_prompted(turns), has_worked=True) if is_stored else turns


def _prompted(turns: Turns) -> Turns:
    return replace(turns, sent=turns.sending, is_blank=False)


def _noting(turns: Turns, note: str) -> Turns:
    return replace(turns, notes=(*turns.notes, note)[-MAX_NOTES:])


def _at(turns: Turns, step: int, index: int = 0) -> Turns:
    return replace(turns, place=max(turns.place, (step, index)))


def _at_call(turns: Turns, call_id: str) -> Turns:
    return _at(turns, *map(int, call_id.split(".")))
