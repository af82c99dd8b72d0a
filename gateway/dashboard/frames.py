"""What the replay page shows of a reel: its tracks, and the session as it was at one position. No I/O."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from wakeline.contracts import agent, conductor, reviewer, workspace
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.workspace import Diff
from wakeline.gateway.dashboard.cards import Card, cards
from wakeline.gateway.dashboard.replay_index import SESSION_LANE, Lane, Mark, Reel
from wakeline.gateway.views.narration import TRACE, Narration, narrate

SLOTS = 1000
"""The width of a track. Marks that fall in one slot are drawn once."""
CONVERSATION_EVENTS = 80
EDITS_SHOWN = 12
MARKS: tuple[Mark, ...] = get_args(Mark)


class Track(NamedTuple):
    id: str
    start: agent.AgentStarted | None
    span: tuple[int, int]
    marks: dict[Mark, list[int]]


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


def slot(reel: Reel, position: int) -> int:
    return round(position * SLOTS / max(reel.last, 1))


def tracks(reel: Reel) -> list[Track]:
    """The session's first, and then each task's agents together."""
    tasks = dict.fromkeys((None, *(lane.start.task_id for lane in reel.lanes.values() if lane.start)))
    order = {task_id: place for place, task_id in enumerate(tasks)}
    return [
        Track(
            lane.id,
            lane.start,
            (slot(reel, lane.positions[0]), slot(reel, lane.positions[-1])),
            {mark: sorted({slot(reel, each) for each in lane.marks[mark]}) for mark in MARKS if mark in lane.marks},
        )
        for lane in sorted(reel.lanes.values(), key=lambda lane: order[lane.start.task_id if lane.start else None])
    ]


def cost_curve(reel: Reel) -> list[tuple[int, float]]:
    """Slots, each with the share of the highest cost that was spent by then. Empty when nothing was."""
    if not (highest := max(reel.costs)):
        return []
    return [(x, reel.costs[round(x * reel.last / SLOTS)] / highest) for x in range(0, SLOTS + 1, 4)]


def frame(reel: Reel, position: int, lane_id: str | None) -> Frame:
    """With no lane chosen, it follows whoever acts."""
    envelope = reel.envelopes[position]
    lane = reel.lanes[lane_id or reel.lane_at[position]]
    heard = reel.within(lane.positions, 0, position)
    task_id = _task_of(lane, envelope)
    moments = [0, *(reel.moments or reel.lanes[reel.lane_at[-1]].marks.get("step", [])), reel.last]
    return Frame(
        position=position,
        last=reel.last,
        envelope=envelope,
        line=narrate(envelope, TRACE),
        elapsed=max((envelope.time - reel.envelopes[0].time).total_seconds(), 0),
        session=reel.view_at(position),
        lane=lane.id,
        task_id=task_id,
        cards=cards(reel.envelopes[each] for each in heard[-CONVERSATION_EVENTS:]),
        is_clipped=len(heard) > CONVERSATION_EVENTS,
        changes=_changes(reel, task_id, position),
        costs=_costs(reel, position),
        previous=max((each for each in moments if each < position), default=0),
        next=min((each for each in moments if each > position), default=reel.last),
    )


def _task_of(lane: Lane, envelope: Envelope) -> str | None:
    if lane.id == SESSION_LANE:
        return envelope.data.get("task_id")
    return lane.start.task_id if lane.start else None


def _changes(reel: Reel, task_id: str | None, position: int) -> Changes:
    changes = Changes()
    for each in reversed(reel.within(reel.changes.get(task_id, []), 0, position)):
        match event := reel.envelopes[each].event:
            case reviewer.ChecksJudged(stage="task") | reviewer.FinalJudged():
                changes.checked = event.judgement.diff
                break
            case conductor.TaskAssigned(takeover=None):
                break
            case agent.FileEdited() | workspace.FilesEdited() if len(changes.edits) < EDITS_SHOWN:
                changes.edits.append(reel.envelopes[each])
            case agent.FileEdited() | workspace.FilesEdited():
                changes.earlier_edits += 1
    return changes


def _costs(reel: Reel, position: int) -> list[tuple[str, float]]:
    """A fork counts only what it bought itself, as its view does."""
    owner = reel.envelopes[position].session_id
    costs: defaultdict[str, float] = defaultdict(float)
    for each in reel.within(reel.charges, 0, position):
        if (call := reel.envelopes[each]).session_id == owner and call.data["cost_usd"]:
            costs[call.data["model"]] += call.data["cost_usd"]
    return sorted(costs.items(), key=lambda cost: -cost[1])
