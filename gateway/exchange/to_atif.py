"""A session as one ATIF trajectory: its outline, with each agent's transcript embedded as a subagent's."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from wakeline.contracts import agent, atif
from wakeline.contracts.conductor import ReturnCause, TaskReturned
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.findings import FindingsShared, call_texts
from wakeline.contracts.guardian import InjectedCall, SteeringAcknowledged, SteeringIssued
from wakeline.contracts.images import Image
from wakeline.contracts.outside import TurnFailed
from wakeline.contracts.session import (
    BaseMoved,
    FollowUpRequested,
    MessageSent,
    SessionEnded,
    SessionForked,
    SessionStarted,
)
from wakeline.contracts.workspace import FilesEdited
from wakeline.gateway.exchange.files import storable
from wakeline.gateway.views.wording import with_image_names

NAME = "wakeline"


@dataclass
class _Draft:
    """A trajectory's steps so far."""

    session_id: str
    start: agent.AgentStarted | None = None
    steps: list[atif.Step] = field(default_factory=list)
    subagents: list["_Draft"] = field(default_factory=list)
    replied: int = 0
    """The index of the step that results belong to."""
    numbered: dict[int, int] = field(default_factory=dict)
    """For an outside agent, the index of each of its steps."""
    delegated: dict[str, str] = field(default_factory=dict)
    failed: list[atif.Metrics] = field(default_factory=list)
    """Calls that were billed and gave no step."""

    def add(self, envelope: Envelope, **fields: Any) -> None:
        if envelope.session_id != self.session_id:
            # A fork did not pay for what it inherits.
            fields |= {"is_copied_context": True, "metrics": None}
        self.steps.append(atif.Step(step_id=len(self.steps) + 1, timestamp=envelope.time, **fields))

    def amend(self, **fields: Any) -> None:
        self.steps[self.replied] = self.steps[self.replied].model_copy(update=fields)

    def turn_to(self, envelope: Envelope, number: int) -> atif.Step:
        """An outside agent's step, whose reply, words and calls come in any order."""
        if number not in self.numbered:
            self.numbered[number] = len(self.steps)
            self.add(envelope, source="agent", message="")
        self.replied = self.numbered[number]
        return self.steps[self.replied]

    def metrics(self) -> Iterator[atif.Metrics]:
        yield from (step.metrics for step in self.steps if step.metrics)
        yield from self.failed
        for subagent in self.subagents:
            yield from subagent.metrics()


def convert(history: Sequence[Envelope], prompts: Mapping[str, bytes], version: str) -> atif.Trajectory:
    """`prompts` holds the blobs of each `agent.started`."""
    root = _Draft(history[-1].session_id)
    agents: dict[str, _Draft] = {}
    extra: atif.Extra = {}
    quotable = {call: text for envelope in history for call, text in call_texts(envelope.event).items()}
    asked_for = set(_asked_for(history))
    for envelope in history:
        match event := envelope.event:
            case SessionStarted():
                root.add(envelope, source="user", **_with_images(event.goal, event.images))
            case SessionForked():
                root.add(envelope, source="system", message=f"Forked from session {event.parent_id}.")
                extra = {"forked_from": event.parent_id}
            case FollowUpRequested():
                root.add(envelope, source="user", message=event.wording)
            case MessageSent():
                root.add(envelope, source="system" if event.is_edit_note else "user", message=event.text)
            case BaseMoved():
                root.add(envelope, source="system", message=f"The base moved to {event.repository.base_commit}.")
            case FilesEdited():
                root.add(envelope, source="user", message=f"Edited the files of {event.task_id}.\n\n{event.diff}")
            case SessionEnded():
                root.add(envelope, source="system", message=" ".join((f"Ended as {event.outcome}.", *event.reasons)))
                extra |= {"outcome": event.outcome, "branch": event.branch, "commit": event.commit}
            case agent.AgentStarted():
                agents[event.agent_id] = draft = _Draft(root.session_id, event)
                draft.add(envelope, source="system", message=prompts[event.system].decode())
                if event.continues:
                    draft.add(envelope, source="system", message=f"Continues the conversation of {event.continues}.")
                parent = agents.get(event.parent_id or "", root)
                parent.subagents.append(draft)
                if parent is root:
                    started = atif.Observation(results=(atif.Result(subagent_trajectory_ref=_ref(event.agent_id)),))
                    root.add(envelope, source="system", message=f"Started {event.agent_id}.", observation=started)
            case FindingsShared() if event.agent_id in agents:
                agents[event.agent_id].add(envelope, source="system", message=event.text(quotable))
            case agent.UserMessage() if event.agent_id in agents:
                source: Literal["user", "system"] = "user" if envelope.id in asked_for else "system"
                agents[event.agent_id].add(envelope, source=source, **_with_images(event.text, event.images))
            case agent.AgentEvent() if event.agent_id in agents:
                draft = agents[event.agent_id]
                (_transcribe_outside if draft.start and draft.start.outside else _transcribe)(draft, envelope)
    return _trajectory(root, prompts, version).model_copy(update={"extra": extra or None})


def _asked_for(history: Sequence[Envelope]) -> Iterator[str]:
    """The ids of the messages to agents that hold a task or a person's words: a message, a no, or an intervention."""
    returns: dict[str | None, ReturnCause] = {}
    peoples_steerings: set[str] = set()
    last_told: dict[str, str] = {}
    for envelope in history:
        match event := envelope.event:
            case TaskReturned():
                returns[event.task_id] = event.cause
            case SteeringIssued(cause=None):
                peoples_steerings.add(event.steering_id)
            case agent.UserMessage(origin="task" | "person") if not event.missing_tools:
                yield envelope.id
            case agent.UserMessage(origin="feedback") if returns.get(event.task_id) == "person":
                yield envelope.id
            case agent.UserMessage(origin="guardian"):
                last_told[event.agent_id] = envelope.id
            case SteeringAcknowledged() if event.steering_id in peoples_steerings and event.agent_id in last_told:
                yield last_told[event.agent_id]


def _transcribe(draft: _Draft, envelope: Envelope) -> None:
    match event := envelope.event:
        case agent.ContextCompacted():
            draft.add(envelope, source="system", message=event.notes, extra={"compacted_before_step": event.keep_from})
        case agent.ModelFailed(usage=agent.Usage() as usage) if envelope.session_id == draft.session_id:
            draft.failed.append(_metrics(usage, event.cost_usd))
        case agent.ModelReplied():
            draft.replied = len(draft.steps)
            draft.add(
                envelope,
                source="agent",
                model_name=event.model,
                message=event.text,
                tool_calls=tuple(map(_call, event.tool_calls)) or None,
                metrics=_metrics(event.usage, event.cost_usd, seconds=event.seconds),
                llm_call_count=1,
            )
        case SteeringAcknowledged(call=InjectedCall(tool=tool, input=arguments)):
            draft.replied = len(draft.steps)
            injected = atif.Call(tool_call_id=event.steering_id, function_name=tool, arguments=arguments)
            draft.add(envelope, source="agent", message="", tool_calls=(injected,), llm_call_count=0)
        case agent.Thinking():
            draft.amend(reasoning_content=event.text)
        case agent.SubagentInvoked():
            draft.delegated[event.call_id] = event.subagent_id
        case agent.ToolCompleted():
            step = draft.steps[draft.replied]
            # Results come in the order of the calls. In the whole edit mode, a reply has results but no calls.
            calls = (step.tool_calls or ())[len(step.results) :]
            _add_result(draft, event, calls[0].tool_call_id if calls else None)


def _transcribe_outside(draft: _Draft, envelope: Envelope) -> None:
    match event := envelope.event:
        case agent.ModelFailed():
            _transcribe(draft, envelope)
        case agent.ModelReplied(no_call=False):
            is_paid_here = not draft.turn_to(envelope, event.step).is_copied_context
            metrics = _metrics(event.usage, event.cost_usd, seconds=event.seconds) if is_paid_here else None
            draft.amend(model_name=event.model, metrics=metrics)
        case agent.Thinking():
            draft.amend(reasoning_content=_joined(draft.turn_to(envelope, event.step).reasoning_content, event.text))
        case agent.AgentMessage():
            draft.amend(message=_joined(draft.turn_to(envelope, event.step).message, event.text))
        case agent.ToolUse():
            call = atif.Call(tool_call_id=event.call_id, function_name=event.tool, arguments=event.input)
            draft.amend(tool_calls=(*(draft.turn_to(envelope, event.step).tool_calls or ()), call))
        case agent.ToolCompleted():
            calls = draft.turn_to(envelope, agent.step_of_call(event.call_id)).tool_calls or ()
            _add_result(draft, event, next((c.tool_call_id for c in calls if c.tool_call_id == event.call_id), None))
        case TurnFailed():
            draft.add(envelope, source="system", message=f"The turn failed ({event.kind}): {event.error}")


def _joined(earlier: object, text: str) -> str:
    return f"{earlier}\n\n{text}" if earlier else text


def _add_result(draft: _Draft, event: agent.ToolCompleted, source_call_id: str | None) -> None:
    result = atif.Result(
        source_call_id=source_call_id,
        content=event.output,
        subagent_trajectory_ref=_ref(draft.delegated.get(event.call_id)),
        extra={
            "is_error": event.is_error,
            "exit_code": event.exit_code,
            "seconds": event.seconds,
            **_listed(event.images),
        },
    )
    draft.amend(observation=atif.Observation(results=(*draft.steps[draft.replied].results, result)))


def _with_images(text: str, images: Sequence[Image]) -> dict[str, Any]:
    """ATIF's own image parts point to files beside the trajectory, and an export is one file."""
    return {"message": with_image_names(text, images), "extra": _listed(images) or None}


def _listed(images: Sequence[Image]) -> atif.Extra:
    return {"images": [image.model_dump() for image in images]} if images else {}


def _ref(agent_id: str | None) -> tuple[atif.SubagentRef, ...] | None:
    return (atif.SubagentRef(trajectory_id=agent_id),) if agent_id else None


def _call(call: agent.ToolCall) -> atif.Call:
    try:
        arguments = storable(json.loads(call.arguments or "{}"))
        return atif.Call(tool_call_id=call.id, function_name=call.name, arguments=arguments)
    except (ValueError, RecursionError):
        unparsed: atif.Extra = {"unparsed_arguments": call.arguments}
        return atif.Call(tool_call_id=call.id, function_name=call.name, arguments={}, extra=unparsed)


def _metrics(usage: agent.Usage, cost_usd: float | None, **extra: float) -> atif.Metrics:
    return atif.Metrics(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_tokens,
        cost_usd=cost_usd,
        extra={"cache_creation_input_tokens": usage.cache_write_tokens, **extra},
    )


def _trajectory(draft: _Draft, prompts: Mapping[str, bytes], version: str) -> atif.Trajectory:
    who = atif.Agent(name=NAME, version=version)
    if start := draft.start:
        who = atif.Agent(
            name=start.outside or NAME,
            version="unknown" if start.outside else version,
            model_name=start.model,
            tool_definitions=json.loads(prompts[start.tools]) or None,
            extra={"role": start.role, "task_id": start.task_id},
        )
    return atif.Trajectory(
        session_id=draft.session_id,
        trajectory_id=start.agent_id if start else draft.session_id,
        agent=who,
        steps=tuple(draft.steps),
        final_metrics=_totals(list(draft.metrics()), len(draft.steps)),
        subagent_trajectories=tuple(_trajectory(each, prompts, version) for each in draft.subagents) or None,
    )


def _totals(calls: Sequence[atif.Metrics], steps: int) -> atif.FinalMetrics:
    costs = [call.cost_usd for call in calls if call.cost_usd is not None]
    return atif.FinalMetrics(
        total_prompt_tokens=sum(call.prompt_tokens or 0 for call in calls),
        total_completion_tokens=sum(call.completion_tokens or 0 for call in calls),
        total_cached_tokens=sum(call.cached_tokens or 0 for call in calls),
        total_cost_usd=sum(costs) if len(costs) == len(calls) else None,
        total_steps=steps,
    )
