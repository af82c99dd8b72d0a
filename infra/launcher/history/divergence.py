"""Runs today's decision code on a recorded history, and finds where the two first part."""

import json
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from wakeline.contracts import agent
from wakeline.contracts import memory as remembered
from wakeline.contracts.base import Event, UnknownEvent, UpgradeNeeded
from wakeline.contracts.coder import TaskAbandoned
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.guardian import AssessmentRequested
from wakeline.contracts.masks import MASKS
from wakeline.contracts.memory import LearningEnded
from wakeline.contracts.progress import CommandUnderway
from wakeline.contracts.record import History, appends, was_purged
from wakeline.contracts.reviewer import ChecksJudged, FinalJudged
from wakeline.contracts.session import (
    Claim,
    ProfileChanged,
    SeatTaken,
    ServiceFailed,
    SessionEnded,
    SessionStarted,
    SessionSuspended,
)
from wakeline.launcher.history.effects import work_asked, work_done
from wakeline.services.coder import decisions as coder
from wakeline.services.conductor import decisions as conductor
from wakeline.services.guardian import decisions as guardian
from wakeline.services.kit.decider import Decider
from wakeline.services.memory import decisions as memory
from wakeline.services.planner import decisions as planner
from wakeline.services.reviewer import decisions as reviewer
from wakeline.services.workspace import decisions as workspaces

SHOWN_CHARS = 300


@dataclass(frozen=True)
class Divergence:
    seq: int
    service: str
    recorded: str
    today: str


def deciders() -> dict[str, Decider[Any, Any]]:
    return {
        "conductor": conductor.DECIDER,
        "workspace": workspaces.DECIDER,
        "planner": planner.DECIDER,
        "coder": coder.DECIDER,
        "reviewer": reviewer.DECIDER,
        "guardian": guardian.DECIDER,
        "memory": memory.DECIDER,
    }


def first_divergence(history: History) -> Divergence | None:
    """`history` is whole: from SESSION_STARTED on, with what a fork inherits."""
    causes = {envelope.causation_id for envelope in history}
    ignored = {"messages"} if was_purged(history) else set()
    # The conductor of 0.1.0 worded its gates in another way.
    is_of_0_1 = isinstance(start := history[0].event, SessionStarted) and start.is_from_0_1_0
    own = {"conductor": {"text"}} if is_of_0_1 else {}
    replicas = [_Replica(name, decider, ignored | own.get(name, set())) for name, decider in deciders().items()]
    is_under_old_rules = False
    for append in appends(history):
        is_under_old_rules = _under_old_rules(is_under_old_rules, append[0].event)
        for replica in replicas:
            try:
                is_exempt = is_under_old_rules and replica.name == "conductor"
                found = None if is_exempt else replica.compare(append) or replica.left_undone(append[0])
                replica.fold(append, is_cause=append[-1].id in causes)
            except UpgradeNeeded:
                raise
            except Exception as error:  # noqa: BLE001 - code that cannot read the record has parted from it.
                found = Divergence(append[0].seq, replica.name, append[0].type, f"raises {error!r:.{SHOWN_CHARS}}")
            if found:
                return found
    return None


def _under_old_rules(was: bool, event: Event) -> bool:
    """What 0.1.0's conductor made of a verdict without experiments stands, until a later release claims the session."""
    if isinstance(event, Claim):
        return was and not event.settings.traits
    return was or (isinstance(event, ChecksJudged | FinalJudged) and not event.judgement.splits)


class _Replica:
    """One service, following the record."""

    def __init__(self, name: str, decider: Decider[Any, Any], ignored_fields: set[str]) -> None:
        self.name = name
        self._ignored = ignored_fields
        self._decider = decider
        self._state = decider.initial
        self._states: dict[str | None, Any] = {}
        """As they were at the events that decisions name as their cause."""
        self._begun: dict[Hashable, str | None] = {}
        """Effects that have been due on this worker, with no result yet. One can end just after it stops being due."""

    def fold(self, append: Sequence[Envelope], *, is_cause: bool) -> None:
        for envelope in append:
            self._state = self._decider.evolve(self._state, envelope)
            event = envelope.event
            if isinstance(event, Claim) or (isinstance(event, SeatTaken) and event.service == self.name):
                self._begun = {}
        self._begun |= {effect: work_asked(effect) for effect in self._decider.due(self._state)}
        if is_cause:
            self._states[append[-1].id] = self._state

    def compare(self, append: Sequence[Envelope]) -> Divergence | None:
        append = [envelope for envelope in append if not isinstance(envelope.event, UnknownEvent)]
        if not append:
            return None
        first = append[0]
        if first.source != self.name or isinstance(first.event, ServiceFailed | CommandUnderway):
            return None
        is_a_stop = isinstance(first.event, SessionSuspended | LearningEnded) and first.causation_id is None
        if is_a_stop or isinstance(first.event, Claim | ProfileChanged | SeatTaken):
            return None  # It answers a person's request or a process's start or end, and not an event.
        if isinstance(first.event, GateOpened) and first.event.kind == "host":
            return None  # It is news from a set-up that is still running.
        if isinstance(first.event, remembered.MemorySaved | remembered.MemorySearched | remembered.MemoriesChecked):
            return None  # It is news from an answer to another service.
        work = work_done(first.event)
        # The same event is a decision about an agent that is stuck, and the result of one that could not be started.
        # Likewise a call to memory or a server that is not valid gets its error from a decision.
        is_for_memory = isinstance(first.event, agent.ToolCompleted) and first.event.workspace_id is None
        if (is_for_memory or isinstance(first.event, TaskAbandoned)) and work not in self._begun.values():
            work = None
        # An assessment is asked for by a decision after a signal, and by a timer otherwise.
        if isinstance(first.event, AssessmentRequested) and self._was_decided(first):
            work = None
        if work:
            effect = next((effect for effect, asked in self._begun.items() if asked == work), None)
            if effect is None:
                return Divergence(first.seq, self.name, f"{first.type}, the result of {work}", "that work is not due")
            del self._begun[effect]
            return None
        if first.causation_id not in self._states:
            return Divergence(first.seq, self.name, first.type, "its cause is not in the history")
        decided = self._decider.decide(self._states[first.causation_id])
        if [envelope.type for envelope in append] != [event.WIRE for event in decided]:
            return Divergence(first.seq, self.name, _names([envelope.event for envelope in append]), _names(decided))
        for envelope, event in zip(append, decided, strict=True):
            recorded, today = (each.model_dump(mode="json", exclude=self._ignored) for each in (envelope.event, event))
            if found := difference(event.WIRE, recorded, today):
                return Divergence(envelope.seq, self.name, *found)
        return None

    def _was_decided(self, envelope: Envelope) -> bool:
        state = self._states.get(envelope.causation_id)
        return state is not None and envelope.event in self._decider.decide(state)

    def left_undone(self, stop: Envelope) -> Divergence | None:
        """While a session moves, a decision can be overtaken before it is stored. At rest, none may be left over."""
        if self.name in (stop.source, "workspace", "guardian", "memory") or not _is_at_rest(stop.event):
            return None
        state = self._states.get(stop.causation_id)
        if state is None or self.name == "conductor" or state.session.pauses:
            return None
        recorded = f"nothing more before {stop.type}"
        if decided := self._decider.decide(state):
            return Divergence(stop.seq, self.name, recorded, _names(decided))
        if due := self._decider.due(state):
            return Divergence(stop.seq, self.name, recorded, f"{work_asked(due[0]) or due[0]} is due")
        return None


def _is_at_rest(event: Event) -> bool:
    """The session stopped because it had nothing to do, and was not cut short."""
    if isinstance(event, SessionSuspended):
        return event.cause in ("gate", "question", "review", "checks")
    return isinstance(event, SessionEnded) and event.outcome != "refused"


def _names(events: Sequence[Event]) -> str:
    return ", ".join(event.WIRE for event in events) or "nothing"


def difference(place: str, recorded: Any, today: Any) -> tuple[str, str] | None:
    """The first value that differs, with its place in the event."""
    if recorded == today:
        return None
    match recorded, today:
        case dict(), dict() if recorded.keys() == today.keys():
            inner = [(f"{place}.{key}", recorded[key], today[key]) for key in recorded]
        case list(), list() if len(recorded) == len(today):
            inner = [(f"{place}[{index}]", *pair) for index, pair in enumerate(zip(recorded, today, strict=True))]
        case str(), str() if MASKS.search(recorded) and _could_be_masked(recorded, today):
            return None
        case _:
            return f"{place} = {json.dumps(recorded):.{SHOWN_CHARS}}", f"{place} = {json.dumps(today):.{SHOWN_CHARS}}"
    return next(filter(None, (difference(*each) for each in inner)), None)


def _could_be_masked(recorded: str, today: str) -> bool:
    """The log masks secrets after a decision is made. The atomic groups keep the match from backtracking."""
    first, *middle, last = map(re.escape, MASKS.split(recorded))
    return re.fullmatch("".join([first, *(f"(?>.+?{part})" for part in middle), f".+{last}"]), today, re.S) is not None
