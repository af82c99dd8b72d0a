"""What the guardian sees in a coder's trajectory, what it and people do about it, and how that turns out."""

from typing import Literal

from pydantic import Field, JsonValue

from wakeline.contracts.agent import AgentEvent
from wakeline.contracts.base import Event, Message, ObjectId, TaskEvent

SignalKind = Literal[
    "cycle",
    "retry",
    "same_error",
    "undo",
    "no_progress",
    "out_of_scope",
    "broken_constraint",
    "weakened_tests",
    "false_claim",
]
SteeringKind = Literal["prioritize", "stop", "refocus", "add_constraint", "inject_tool_call"]
Cause = SignalKind | Literal["assessment"]
Level = Literal["nudge", "rollback", "ask"]
Result = Literal["recovered", "failed", "unknown"]
Band = Literal["on_track", "attention", "drifting", "critical", "unknown"]

INTERVENTION = "[GUARDIAN INTERVENTION]"


def band_of(score: int | None) -> Band:
    if score is None:
        return "unknown"
    return "on_track" if score >= 85 else "attention" if score >= 70 else "drifting" if score >= 50 else "critical"


class GuardianEvent(TaskEvent):
    STREAM = "guardian/{event.task_id}"


class SignalRaised(GuardianEvent, wire="SIGNAL_RAISED"):
    """Plain code saw a sign of trouble in an agent's steps."""

    agent_id: str
    step: int
    kind: SignalKind
    detail: str


class AssessmentRequested(GuardianEvent, wire="ASSESSMENT_REQUESTED"):
    """A signal has fired, or enough time and enough steps have passed since the last assessment."""

    assessor_id: str


class AlignmentAssessed(GuardianEvent, wire="ALIGNMENT_ASSESSED"):
    """A model's view of whether a coder is on course. One that failed has no score, and is `unknown`."""

    agent_id: str
    assessor_id: str
    step: int
    """How many calls the task's agents had made when it was asked."""
    score: int | None = Field(ge=0, le=100)
    band: Band
    reasons: str
    advice: str = ""


class InjectedCall(Message):
    tool: Literal["Bash", "Monitor", "Read", "Write", "Edit", "Glob", "Grep"]
    input: dict[str, JsonValue]


class SteeringIssued(TaskEvent, wire="STEERING_ISSUED"):
    """An intervention by the guardian or a person. The coder reads it before its next model call."""

    STREAM = "steering/{event.task_id}"

    steering_id: str
    kind: SteeringKind
    text: str
    call: InjectedCall | None = None
    """For `inject_tool_call`."""
    by: str
    cause: Cause | None = None
    """None when a person issued it."""
    level: Level = "nudge"
    agent_id: str | None = None
    """Who caused it. None means the task's coder, whichever agent that is."""
    tree: ObjectId | None = None
    """For a rollback: the files that another model starts from."""


class SteeringAcknowledged(AgentEvent, wire="STEERING_ACKNOWLEDGED"):
    """An intervention is in an agent's context. Its call, if it has one, runs next."""

    steering_id: str
    call: InjectedCall | None = None


class SteeringResolved(GuardianEvent, wire="STEERING_RESOLVED"):
    """What came of an intervention. `unknown` means that the work ended before that could be told."""

    steering_id: str
    kind: SteeringKind
    level: Level
    result: Result
    steps: int
    """The calls that the agent made between reading it and this result."""
    recovery_seconds: float | None = None
    """From the intervention to the first step that made progress, when it recovered."""


class Tally(Message):
    kind: SteeringKind
    recovered: int
    failed: int


class TrackRecordRead(Event, wire="TRACK_RECORD_READ"):
    """How each kind of nudge has fared in earlier sessions. It guides this session's choices."""

    STREAM = "guardian"

    tallies: tuple[Tally, ...]


class AgentStuck(GuardianEvent, wire="AGENT_STUCK"):
    """An agent's heartbeats have stopped. The conductor gives its task to another."""

    agent_id: str
    silent_seconds: float
