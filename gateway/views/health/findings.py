"""What the guardian and the conductor have found in one session. No I/O."""

from dataclasses import dataclass, field
from datetime import datetime

from wakeline.contracts import conductor, guardian
from wakeline.contracts.coordination import CoherenceMeasured
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.health import AlignmentPoint, Intervention
from wakeline.contracts.session import Claim, SessionEnded, SessionForked
from wakeline.contracts.settings import Limits

HEARD = (
    guardian.SignalRaised,
    guardian.AlignmentAssessed,
    guardian.SteeringIssued,
    guardian.SteeringAcknowledged,
    guardian.SteeringResolved,
    guardian.AgentStuck,
    CoherenceMeasured,
)


@dataclass
class Findings:
    claimed: datetime
    """When a worker last took the session."""
    limits: Limits = field(default_factory=Limits)
    signals: list[datetime] = field(default_factory=list)
    assessments: list[AlignmentPoint] = field(default_factory=list)
    interventions: dict[str, Intervention] = field(default_factory=dict)
    silent: set[str] = field(default_factory=set)
    """Tasks whose coder has gone silent, and has yet to be replaced."""
    coherence_changed: datetime | None = None

    def hear(self, envelope: Envelope) -> None:
        event = envelope.event
        place = {"time": envelope.time, "session_id": envelope.session_id}
        if isinstance(event, Claim):
            self.claimed, self.limits = envelope.time, event.settings.limits
        match event:
            case SessionForked():
                # What it inherits is counted in its parent.
                self.signals, self.assessments, self.interventions = [], [], {}
            case guardian.SignalRaised():
                self.signals.append(envelope.time)
            case guardian.AlignmentAssessed():
                self.assessments.append(AlignmentPoint.model_validate(dict(event) | place))
            case guardian.SteeringIssued():
                issued = Intervention.model_validate(dict(event) | place | {"seq": envelope.seq})
                self.interventions[event.steering_id] = issued
            case guardian.SteeringAcknowledged():
                self._amend(event.steering_id, is_read=True)
            case guardian.SteeringResolved():
                self._amend(event.steering_id, result=event.result, recovery_seconds=event.recovery_seconds)
            case SessionEnded():
                for name, intervention in self.interventions.items():
                    self._amend(name, result=intervention.result or "unknown")
            case guardian.AgentStuck():
                self.silent.add(event.task_id)
            case conductor.TaskAssigned() | conductor.TaskMoved():
                self.silent.discard(event.task_id)
            case CoherenceMeasured():
                self.coherence_changed = envelope.time

    def _amend(self, steering_id: str, **changes: object) -> None:
        if known := self.interventions.get(steering_id):
            self.interventions[steering_id] = known.model_copy(update=changes)
