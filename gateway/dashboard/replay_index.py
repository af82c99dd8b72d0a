"""A session's events, indexed so that its state at any one of them is quick to find. No I/O.

A position counts events from 0, with those that a fork inherits.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal

from wakeline.contracts import agent, coder, conductor, guardian, reviewer, session, workspace
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionView
from wakeline.gateway.views import session as view

Mark = Literal["step", "edit", "passed", "failed", "review", "intervention", "gate"]
KEYFRAME_EVERY = 200
SESSION_LANE = "session"


@dataclass
class Lane:
    """One agent's events, with what was said to it and of its work. The rest are in the session's lane."""

    id: str
    start: agent.AgentStarted | None = None
    positions: list[int] = field(default_factory=list)
    marks: defaultdict[Mark, list[int]] = field(default_factory=lambda: defaultdict(list))


class Reel:
    def __init__(self, history: list[Envelope]) -> None:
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
        self._state = view.SessionState()
        self._keyframes: list[view.SessionState] = []
        self._coders: dict[str, str] = {}
        self.extend(history)

    @property
    def latest(self) -> SessionView:
        return self._state.view

    @property
    def last(self) -> int:
        return len(self.envelopes) - 1

    def extend(self, envelopes: list[Envelope]) -> None:
        for envelope in envelopes:
            position = len(self.envelopes)
            self.envelopes.append(envelope)
            self._state = view.evolve(self._state, envelope)
            if position % KEYFRAME_EVERY == 0:
                self._keyframes.append(self._state)
            self.costs.append(self._state.model.spend.known_cost_usd)
            if agent.charge_of(envelope.event):
                self.charges.append(position)
            self._index(position, envelope.event)

    def position_of(self, seq: int) -> int:
        """Of the last event up to `seq`. Other sessions' events leave gaps."""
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
                if event.role == "coder" and event.task_id and not event.parent_id:
                    self._coders[event.task_id] = event.agent_id
            case conductor.TaskCreated():
                self._coders.pop(event.task_id, None)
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
                name = self._coders.get(getattr(event, "task_id", None) or "", SESSION_LANE)
        return self.lanes.get(name, self.lanes[SESSION_LANE])


CHANGES = (agent.FileEdited, workspace.FilesEdited, reviewer.ChecksJudged, reviewer.FinalJudged, conductor.TaskAssigned)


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
        case reviewer.ReviewSubmitted():
            return "review"
        case guardian.SteeringIssued() | session.MessageSent():
            return "intervention"
        case conductor.GateOpened() | conductor.GateAnswered():
            return "gate"
    return None
