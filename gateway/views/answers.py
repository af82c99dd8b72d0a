"""What people have decided in a session, with their reasons. No I/O."""

from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import Decision
from wakeline.contracts.model.session import Session
from wakeline.contracts.session import CancelRequested


def decision_in(envelope: Envelope, before: Session) -> Decision | None:
    match event := envelope.event:
        case GateAnswered(automatic=False) if gate := before.gates.get(event.gate_id):
            is_question = gate.kind == "question"
            return Decision(
                time=envelope.time,
                by=event.by,
                verdict=("answered" if is_question else "approved") if event.approved else "rejected",
                subject=gate.text if is_question and not gate.by_guardian else gate.title,
                comment=event.comment,
                gate_id=gate.gate_id,
                task_id=gate.task_id,
            )
        case CancelRequested(task_id=task_id):
            task = before.tasks.get(task_id or "")
            return Decision(
                time=envelope.time,
                by=event.by,
                verdict="cancelled",
                subject=task.spec.title if task else "The session",
                comment=event.reason,
                task_id=task_id,
            )
    return None
