"""What the replay page shows: a session's tracks, and its state at any event. No I/O.

A position counts events from 0, with those that a fork inherits.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal, NamedTuple, get_args

from wakeline.contracts import agent, coder, conductor, guardian, outside, reviewer, session, workspace
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.workspace import Diff
from wakeline.gateway.dashboard.cards import Card, cards
from wakeline.gateway.views import session as view
from wakeline.gateway.views.narration import Narration, narrate
from wakeline.gateway.views.standing import cancelled_sessions
from wakeline.gateway.views.wording import TRACE

Mark = Literal["step", "edit", "gate", "passed", "review", "approved", "intervention", "failed", "rework"]
"""Where two overlap, the later one here is on top."""
KEYFRAME_EVERY = 200
SESSION_LANE = "session"
SLOTS = 1000
"""The width of a track. Marks that fall in one slot are drawn once."""
CONVERSATION_EVENTS = 80
EDITS_SHOWN = 12
MARKS: tuple[Mark, ...] = get_args(Mark)
CHANGES = (agent.FileEdited, workspace.FilesEdited, reviewer.ChecksJudged, reviewer.FinalJudged, conductor.TaskAssigned)


@dataclass
class Lane:
    """One agent's events, with what was said to it and of its work. The rest are in the session's lane."""

    id: str
    start: agent.AgentStarted | None = None
    positions: list[int] = field(default_factory=list)
    marks: defaultdict[Mark, list[int]] = field(default_factory=lambda: defaultdict(list))


class ReplayIndex:
    """An extension of a cached session: all its events, indexed so that its state at any one is quick to find."""

    def __init__(self) -> None:
        self.envelopes: list[Envelope] = []
        self.lanes = {SESSION_LANE: Lane(SESSION_LANE)}
        self.lane_at: list[str] = []
        self.moments: list[int] = []
        """The positions of the marks other than steps."""
        self.costs: list[float] = []
        """What is known to be spent, after each event."""
        self.charges: list[int] = []
        """The positions of the calls that were billed."""
        self.own_from = 0
        """The position of the session's own first event."""
        self.changes: defaultdict[str | None, list[int]] = defaultdict(list)
        """By task: where its files were edited or judged. None is the merged work."""
        self.cancelled: set[str] = set()
        """Which of this session and its ancestors were cancelled."""
        self._state = view.SessionState()
        self._keyframes: list[view.SessionState] = []

    @property
    def latest(self) -> SessionView:
        return self._state.view

    @property
    def last(self) -> int:
        return len(self.envelopes) - 1

    @property
    def events_held(self) -> int:
        return len(self.envelopes)

    def add(self, envelope: Envelope, state: view.SessionState) -> None:
        position = len(self.envelopes)
        self.envelopes.append(envelope)
        self._state = state
        self.cancelled |= cancelled_sessions([envelope])
        if position % KEYFRAME_EVERY == 0:
            self._keyframes.append(state)
        self.costs.append(state.model.spend.known_cost_usd)
        event = Event() if envelope.is_newer_version else envelope.event
        if agent.charge_of(event):
            self.charges.append(position)
        self._index(position, event)

    def position_of(self, seq: int) -> int:
        """The position of the last event up to `seq`. Other sessions' events leave gaps."""
        return max(bisect_right(self.envelopes, seq, key=lambda envelope: envelope.seq) - 1, 0)

    def view_at(self, position: int) -> SessionView:
        keyframe, since = divmod(position, KEYFRAME_EVERY)
        return reduce(view.evolve, self.envelopes[position - since + 1 : position + 1], self._keyframes[keyframe]).view

    def within(self, positions: list[int], first: int, last: int) -> list[int]:
        return positions[bisect_left(positions, first) : bisect_right(positions, last)]

    def _index(self, position: int, event: Event) -> None:
        match event:
            case session.SessionForked():
                self.own_from = position
            case agent.AgentStarted():
                self.lanes.setdefault(event.agent_id, Lane(event.agent_id, event))
        if isinstance(event, CHANGES):
            self.changes[getattr(event, "task_id", None)].append(position)
        lane = self._lane_of(event)
        lane.positions.append(position)
        self.lane_at.append(lane.id)
        if mark := _mark(event):
            lane.marks[mark].append(position)
            if mark != "step":
                self.moments.append(position)

    def _lane_of(self, event: Event) -> Lane:
        match event:
            case agent.AgentEvent():
                name = event.agent_id
            case reviewer.ReviewSubmitted():
                name = event.review_id
            case conductor.GateEvent():
                name = SESSION_LANE
            case _:
                task = self._state.model.tasks.get(getattr(event, "task_id", None) or "")
                name = task.coder_id if task else SESSION_LANE
        return self.lanes.get(name, self.lanes[SESSION_LANE])


def _mark(event: Event) -> Mark | None:
    match event:
        case agent.ModelReplied():
            return "step"
        case agent.FileEdited() | workspace.FilesEdited():
            return "edit"
        case reviewer.ChecksJudged() | reviewer.FinalJudged():
            return "passed" if event.judgement.passed else "failed"
        case conductor.TaskCompleted() | workspace.BranchDelivered():
            return "passed"
        case conductor.TaskFailed() | coder.TaskAbandoned() | agent.ModelFailed() | session.ServiceFailed():
            return "failed"
        case outside.TurnFailed():
            return "failed"
        case reviewer.ReviewSubmitted(verdict="rework") | conductor.GateAnswered(approved=False):
            return "rework"
        case conductor.TaskReturned():
            return "rework"
        case reviewer.ReviewSubmitted(verdict="approve") | conductor.GateAnswered():
            return "approved"
        case reviewer.ReviewSubmitted():
            return "review"
        case guardian.SteeringIssued() | session.MessageSent():
            return "intervention"
        case conductor.GateOpened():
            return "gate"
    return None


class Track(NamedTuple):
    id: str
    start: agent.AgentStarted | None
    span: tuple[int, int]
    marks: dict[Mark, dict[int, int]]
    """By slot, the position of the last such mark in it."""


@dataclass
class Changes:
    """A task's whole change when it was last checked, and each edit since, newest first."""

    checked: Diff | None = None
    edits: list[Envelope] = field(default_factory=list)
    earlier_edits: int = 0


@dataclass(frozen=True)
class Frame:
    position: int
    last: int
    envelope: Envelope
    line: Narration | None
    elapsed: float
    session: SessionView
    lane: str
    task_id: str | None
    cards: list[Card]
    is_clipped: bool
    changes: Changes
    costs: list[tuple[str, float]]
    """By model, dearest first."""
    previous: int
    next: int
    """With `previous`, the positions of the nearest marks."""


def slot(index: ReplayIndex, position: int) -> int:
    return round(position * SLOTS / max(index.last, 1))


def tracks(index: ReplayIndex) -> list[Track]:
    """The session's own track, and then those of each task's agents."""
    tasks = dict.fromkeys((None, *(lane.start.task_id for lane in index.lanes.values() if lane.start)))
    order = {task_id: place for place, task_id in enumerate(tasks)}
    return [
        Track(
            lane.id,
            lane.start,
            (slot(index, lane.positions[0]), slot(index, lane.positions[-1])),
            {mark: {slot(index, each): each for each in lane.marks[mark]} for mark in MARKS if mark in lane.marks},
        )
        for lane in sorted(index.lanes.values(), key=lambda lane: order[lane.start.task_id if lane.start else None])
    ]


def cost_curve(index: ReplayIndex) -> list[tuple[int, float]]:
    """Slots, each with the share of the highest cost that was spent by then. Empty when nothing was."""
    if not (highest := max(index.costs)):
        return []
    return [(x, index.costs[round(x * index.last / SLOTS)] / highest) for x in range(0, SLOTS + 1, 4)]


def frame(index: ReplayIndex, position: int, lane_id: str | None) -> Frame:
    """What the page shows at one position. With no `lane_id`, it shows the lane of the event there."""
    envelope = index.envelopes[position]
    lane = index.lanes[lane_id or index.lane_at[position]]
    positions = index.within(lane.positions, 0, position)
    task_id = _task_of(lane, envelope)
    moments = [0, *(index.moments or index.lanes[index.lane_at[-1]].marks.get("step", [])), index.last]
    session, line = index.view_at(position), narrate(envelope, TRACE)
    shown = cards(index.envelopes[each] for each in positions[-CONVERSATION_EVENTS:])
    since_first = max((envelope.time - index.envelopes[0].time).total_seconds(), 0)
    return Frame(
        position=position,
        last=index.last,
        envelope=envelope,
        line=line.knowing(index.cancelled) if line else None,
        elapsed=session.elapsed.at(envelope.time) if session.repository else since_first,
        session=session,
        lane=lane.id,
        task_id=task_id,
        cards=[replace(card, line=card.line and card.line.knowing(index.cancelled)) for card in shown],
        is_clipped=len(positions) > CONVERSATION_EVENTS,
        changes=_changes(index, task_id, position),
        costs=_costs(index, position),
        previous=max((each for each in moments if each < position), default=0),
        next=min((each for each in moments if each > position), default=index.last),
    )


def _task_of(lane: Lane, envelope: Envelope) -> str | None:
    if lane.id == SESSION_LANE:
        return envelope.data.get("task_id")
    return lane.start.task_id if lane.start else None


def _changes(index: ReplayIndex, task_id: str | None, position: int) -> Changes:
    changes = Changes()
    for each in reversed(index.within(index.changes.get(task_id, []), 0, position)):
        match event := index.envelopes[each].event:
            case reviewer.ChecksJudged(stage="task") | reviewer.FinalJudged():
                changes.checked = event.judgement.diff
                break
            case conductor.TaskAssigned(takeover=None):
                break
            case agent.FileEdited() | workspace.FilesEdited() if len(changes.edits) < EDITS_SHOWN:
                changes.edits.append(index.envelopes[each])
            case agent.FileEdited() | workspace.FilesEdited():
                changes.earlier_edits += 1
    return changes


def _costs(index: ReplayIndex, position: int) -> list[tuple[str, float]]:
    """A fork counts only what it bought itself, as its view does."""
    owner = index.envelopes[position].session_id
    costs: defaultdict[str, float] = defaultdict(float)
    for each in index.within(index.charges, 0, position):
        if (call := index.envelopes[each]).session_id == owner and call.data["cost_usd"]:
            costs[call.data["model"]] += call.data["cost_usd"]
    return sorted(costs.items(), key=lambda cost: -cost[1])
