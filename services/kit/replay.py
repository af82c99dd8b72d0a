"""Runs one service's `Decider` over a recorded session, to check its decisions or to rebuild a request to a model."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any
from weakref import WeakValueDictionary

from wakeline.contracts import record
from wakeline.contracts.agent import AgentEvent, AgentStarted, ModelRequested, UserMessage
from wakeline.contracts.base import Event, Refused, UnknownEvent, UpgradeNeeded, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.history import Divergence, RebuildRequest, ReplayDecisions, ReplayResult, SentRequest
from wakeline.contracts.integrity import PURGED
from wakeline.contracts.masks import MASKS
from wakeline.contracts.memory import LearningEnded
from wakeline.contracts.model.fold import evolve
from wakeline.contracts.model.session import UNOPENED, Session
from wakeline.contracts.outside import TurnOver
from wakeline.contracts.pairing import Work, completed
from wakeline.contracts.reviewer import ChecksJudged, FinalJudged
from wakeline.contracts.session import Claim, ProfileChanged, SeatTaken, ServiceFailed, SessionEnded, SessionSuspended
from wakeline.event_store.client import Log
from wakeline.services.kit.agents.state import AskMemory, CallMcpServer, CallModel, GiveGuidance, StartAgent
from wakeline.services.kit.decider import UNPAIRED, Decider
from wakeline.services.kit.waiting_steps import are_steps_of_several

SHOWN_CHARS = 300
MUST_BE_IDLE = ("planner", "coder", "reviewer")
"""The services that can have nothing left to do when a session stops by itself."""

CheckResults = Callable[[record.History, Callable[[str], Awaitable[bytes]]], Awaitable[Divergence | None]]
"""Computes a service's recorded results again, given a way to read blobs, and gives the first that differs."""

_reading: WeakValueDictionary[Hashable, asyncio.Task[list[Envelope]]] = WeakValueDictionary()
"""A home's host answers for all seven services at once, and they share one read of the history."""


async def answer(
    log: Log, decider: Decider[Any, Any], check: CheckResults | None, request: ReplayDecisions | RebuildRequest
) -> ReplayResult | SentRequest:
    """Answer a request for the service whose `decider` this is."""
    key = (log, request.session_id, request.until)
    reading = _reading[key] = _reading.get(key) or asyncio.create_task(log.history(key[1], until=request.until))
    history = await reading
    if isinstance(request, RebuildRequest):
        return await _rebuild_request(log, history, decider)
    found = await first_divergence(history, request.service, decider)
    if check:
        found = await check(record.through(history, found.seq - 1) if found else history, log.get) or found
    return ReplayResult(session_id=request.session_id, events=len(history), divergence=found)


async def _rebuild_request(log: Log, history: record.History, decider: Decider[Any, Any]) -> SentRequest:
    """Rebuild the model request that `history` ends with, and check each part against its recorded hash."""
    seq, request = history[-1].seq, history[-1].event
    assert isinstance(request, ModelRequested)
    state = await asyncio.to_thread(decider.fold, history)
    conversation = state.agents[request.agent_id].conversation
    system, tools = await log.get(request.system), await log.get(request.tools)
    for part, rebuilt, recorded in (
        ("system prompt", digest_of(system), request.system),
        ("list of tools", digest_of(tools), request.tools),
        ("conversation", conversation.digest, request.messages),
    ):
        if rebuilt != recorded:
            is_purged = record.was_purged(history) or PURGED.encode() in system + tools
            why = "has had a secret purged from it" if is_purged else "does not fit its recorded hash"
            raise Refused("damaged", f"request {seq} cannot be rebuilt exactly: its {part} {why}")
    recorded_fields = request.model_dump(include={"agent_id", "step", "model", "parameters"})
    return SentRequest(
        seq=seq, system=system.decode(), messages=conversation.messages, tools=json.loads(tools), **recorded_fields
    )


async def first_divergence(history: record.History, service: str, decider: Decider[Any, Any]) -> Divergence | None:
    """Where today's code first differs from what `service` recorded. `history` includes what a fork inherits."""
    causes = {envelope.causation_id for envelope in history}
    ignored = {"messages"} if record.was_purged(history) else set()
    if service == "conductor" and record.opening(history, "checked").is_from_0_1_0:
        ignored.add("text")  # 0.1.0 worded its gates in another way.
    replica, is_exempt = _Replica(service, decider, ignored), False
    for append in record.appends(history):
        is_exempt = _is_under_old_rules(service, is_exempt, append[0].event)
        known = [envelope for envelope in append if not isinstance(envelope.event, UnknownEvent)]
        try:
            if known and not is_exempt and (found := replica.compare(known) or replica.left_undone(known[0])):
                return found
            replica.fold(append, is_cause=append[-1].id in causes)
        except UpgradeNeeded:
            raise
        except Exception as error:  # noqa: BLE001 - code that cannot read the record has diverged from it.
            return replica.divergence(append[0], append[0].type, f"raises {error!r:.{SHOWN_CHARS}}")
        await asyncio.sleep(0)  # This process may also be the store of sessions that are running.
    return None


def _is_under_old_rules(service: str, was: bool, event: Event) -> bool:
    """0.1.0's conductor acted on verdicts with no experiments. That stands until a later release claims the session."""
    if isinstance(event, Claim):
        # Its memory also reflected on every task.
        return (was or service == "memory") and not event.settings.traits
    is_unproven = isinstance(event, ChecksJudged | FinalJudged) and not event.judgement.splits
    return was or (service == "conductor" and is_unproven)


class _Replica:
    """A service's state as it follows the record, with no effect performed."""

    def __init__(self, service: str, decider: Decider[Any, Any], ignored_fields: set[str]) -> None:
        self._service = service
        self._ignored = ignored_fields
        self._decider = decider
        self._state, self._session = decider.initial, UNOPENED
        self._states: dict[str | None, tuple[Any, Session]] = {}
        """The state after each event that a later one names as its cause."""
        self._pending: dict[Hashable, str] = {}
        """Effects that have been due on this worker, with no result yet. One can end just after it stops being due."""

    def divergence(self, at: Envelope, recorded: str, today: str) -> Divergence:
        return Divergence(seq=at.seq, service=self._service, recorded=recorded, today=today)

    def fold(self, append: Sequence[Envelope], *, is_cause: bool) -> None:
        for envelope in append:
            self._session = evolve(self._session, envelope)
            self._state = self._decider.evolve(self._state, envelope, self._session)
            event = envelope.event
            if isinstance(event, Claim) or (isinstance(event, SeatTaken) and event.service == self._service):
                self._pending = {}
        self._pending |= {effect: self._work_of(effect) for effect in self._decider.due(self._state)}
        if is_cause:
            self._states[append[-1].id] = self._state, self._session

    def compare(self, append: Sequence[Envelope]) -> Divergence | None:
        """An append of this service's must be what it decides today, or the result of an effect that was due."""
        cause = self._states.get(append[0].causation_id)
        if not (cause and append[0].source == self._service and are_steps_of_several([each.event for each in append])):
            return self._compare(append, cause)
        state, session = cause
        for step in append:
            if found := self._compare([step], (state, session)):
                return found
            session = evolve(session, step)
            state = self._decider.evolve(state, step, session)
        return None

    def _compare(self, append: Sequence[Envelope], cause: tuple[Any, Session] | None) -> Divergence | None:
        first = append[0]
        if first.source != self._service or (work := self._work_of(first.event)) == UNPAIRED:
            return None
        if isinstance(first.event, SessionSuspended | LearningEnded) and first.causation_id is None:
            return None  # The process was told to stop.
        decided = self._decider.decide(cause[0]) if cause else ()
        if first.event not in decided and self._is_reported(first.event):
            return None
        is_alike = [envelope.type for envelope in append] == [event.WIRE for event in decided]
        # Some types can be either. A tool's result, for one, is a decision when the call was not valid.
        if work and first.event not in decided:
            if effects := [effect for effect, asked in self._pending.items() if asked == work]:
                del self._pending[effects[0]]
                return None
            if not is_alike:
                instead = f", and the decision is {_names(decided)}" if decided else ""
                return self.divergence(first, f"{first.type}, the result of {work}", f"that work is not due{instead}")
        if not cause:
            return self.divergence(first, first.type, "its cause is not in the history")
        if not is_alike:
            return self.divergence(first, _names([envelope.event for envelope in append]), _names(decided))
        for envelope, event in zip(append, decided, strict=True):
            recorded, today = (each.model_dump(mode="json", exclude=self._ignored) for each in (envelope.event, event))
            if found := difference(event.WIRE, recorded, today):
                return self.divergence(envelope, *found)
        return None

    def _is_reported(self, event: Event) -> bool:
        """What an outside agent does within a turn is its own doing, and no decision of ours."""
        if isinstance(event, TurnOver) or not isinstance(event, AgentEvent):
            return False
        return self._session.is_in_a_turn(event.agent_id)

    def left_undone(self, stop: Envelope) -> Divergence | None:
        """In a running session a decision can be overtaken before it is stored. When it stops, none may be left."""
        if self._service not in MUST_BE_IDLE or self._service == stop.source or not _stopped_by_itself(stop.event):
            return None
        state, _ = self._states.get(stop.causation_id, (None, None))
        if state is None or state.session.pauses:
            return None
        recorded = f"nothing more before {stop.type}"
        if decided := self._decider.decide(state):
            return self.divergence(stop, recorded, _names(decided))
        if due := self._decider.due(state):
            return self.divergence(stop, recorded, f"{self._work_of(due[0]) or due[0]} is due")
        return None

    def _work_of(self, item: Hashable) -> str:
        """The name that an effect shares with its result. Empty for a decision."""
        work = self._decider.work_of(item)
        match item:
            case CallModel():
                work = Work("model", item.agent_id)
            case AskMemory() | CallMcpServer():
                work = Work("tool", item.agent_id, item.call_id)
            case GiveGuidance(agent_id=name) | UserMessage(origin="guidance", agent_id=name):
                work = f"guidance for {name}"
            case StartAgent(agent_id=name) | AgentStarted(agent_id=name):
                work = f"starting {name}"
            case ServiceFailed() | Claim() | ProfileChanged() | SeatTaken():
                work = UNPAIRED
            case Event() if (done := completed(item)) and done.kind not in ("review", "plan", "gate"):
                work = done
        return str(work or "")


def _stopped_by_itself(event: Event) -> bool:
    """Whether the event stops a session that has nothing left to do, and does not cut it short."""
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
