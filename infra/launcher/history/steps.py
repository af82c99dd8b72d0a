"""Who made a version of the files, why, and who let it through."""

from typing import Literal

from pydantic import JsonValue

from wakeline.contracts import record
from wakeline.contracts.agent import AgentMessage, FileEdited, ModelReplied, Thinking, ToolCompleted, ToolUse
from wakeline.contracts.base import Event, Message
from wakeline.contracts.conductor import GateAnswered, GateOpened, TaskCompleted, TaskCreated
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.guardian import SteeringAcknowledged, SteeringIssued
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.workspace import FilesEdited


class Step(Message):
    kind: Literal["call", "merge", "edit"]
    seq: int
    session_id: str
    """The session that recorded it, which for a fork may be an ancestor."""
    task_id: str
    task_title: str
    agent_id: str | None = None
    step: int | None = None
    model: str | None = None
    tool: str | None = None
    input: dict[str, JsonValue] | None = None
    reasoning: str = ""
    """The thinking and the words that came with the model's reply."""
    edits: tuple[FileEdited, ...] = ()
    edited_by: str | None = None
    """For an `edit`, the person who made it."""
    diff: str | None = None
    injected_by: str | None = None
    """For a call that an intervention made in the agent's name, who sent it. It has no `step` or `model`."""


class Review(ReviewSubmitted):
    seq: int


class Approval(GateAnswered):
    seq: int


def account_of(history: record.History, made_by: Envelope) -> Step:
    task_id = made_by.data["task_id"]
    events = [envelope.event for envelope in record.through(history, made_by.append_end)]
    title = [event.spec.title for event in events if isinstance(event, TaskCreated) and event.task_id == task_id][-1]
    step = Step(kind="merge", seq=made_by.seq, session_id=made_by.session_id, task_id=task_id, task_title=title)
    if isinstance(edit := made_by.event, FilesEdited):
        return step.model_copy(update={"kind": "edit", "edited_by": edit.by, "diff": edit.diff})
    if not isinstance(result := made_by.event, ToolCompleted):
        return step
    own = [event for event in events if getattr(event, "agent_id", None) == result.agent_id]
    use = [event for event in own if isinstance(event, ToolUse)][-1]
    details = {
        "kind": "call",
        "agent_id": result.agent_id,
        "tool": use.tool,
        "input": use.input,
        "edits": tuple(event for event in own if isinstance(event, FileEdited) and event.call_id == result.call_id),
    }
    return step.model_copy(update=details | _origin(events, own))


def _origin(events: list[Event], own: list[Event]) -> dict[str, object]:
    """What asked for an agent's latest call: its model, or an intervention."""
    for event in reversed(own):
        match event:
            case ModelReplied(step=step, model=model):
                words = [each.text for each in own if isinstance(each, Thinking | AgentMessage) and each.step == step]
                return {"step": step, "model": model, "reasoning": "\n\n".join(words)}
            case SteeringAcknowledged(steering_id=name) if event.call:
                issued = next(each for each in events if isinstance(each, SteeringIssued) and each.steering_id == name)
                return {"injected_by": issued.by, "reasoning": issued.text}
    return {}


def verdicts_on(history: record.History, step: Step) -> tuple[list[Review], list[Approval]]:
    """The reviews and answers between a step and its task's merge, with those on its plan and on the whole result."""
    reviews: list[Review] = []
    approvals: list[Approval] = []
    kinds: dict[str, str] = {}
    plan: list[Approval] = []
    is_merged = False
    for envelope, task_id in record.with_tasks(history):
        is_later = task_id == step.task_id and envelope.seq > step.seq and not is_merged
        match event := envelope.event:
            case GateOpened():
                kinds[event.gate_id] = event.kind
            case GateAnswered() if kinds.get(event.gate_id) == "plan":
                plan = [Approval(**dict(event), seq=envelope.seq)]
            case GateAnswered() if is_merged and kinds.get(event.gate_id) == "final":
                approvals.append(Approval(**dict(event), seq=envelope.seq))
            case TaskCreated() if task_id == step.task_id and not is_merged:
                approvals = list(plan)
            case GateAnswered() if is_later and kinds.get(event.gate_id) == "task":
                approvals.append(Approval(**dict(event), seq=envelope.seq))
            case ReviewSubmitted() if is_later:
                reviews.append(Review(**dict(event), seq=envelope.seq))
            case TaskCompleted() if is_later:
                is_merged = True
    return reviews, approvals
