"""A task's steps as the guardian reads them: put together from the transcript, and run past the signals."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wakeline.contracts.agent import AgentEvent, ContextCompacted, FileEdited, ModelReplied, ToolCompleted, ToolUse
from wakeline.contracts.guardian import SteeringAcknowledged
from wakeline.contracts.pairing import tool_call
from wakeline.services.guardian.signals import Assignment, FileEdit, Signal, StepHistory, ToolStep, observe
from wakeline.services.kit.text import clip, one_line

RECENT_STEPS = 25
MISCALLS = 2
"""The loop gives up after four unusable replies, and a nudge has to come before that."""


@dataclass(frozen=True)
class Trajectory:
    steps: int = 0
    recent: tuple[ToolStep, ...] = ()
    trails: Mapping[str, StepHistory] = field(default_factory=dict)
    """By agent, since a subagent has loops of its own."""
    said: str = ""
    use: ToolUse | None = None
    is_injected: bool = False
    miscalls: int = 0
    """Calls of one tool in a row that were too malformed to run."""
    unseen: tuple[str, ToolStep] | None = None
    """An agent's step whose edits may still follow in the same append."""


@dataclass(frozen=True)
class Sighting:
    agent_id: str
    step: ToolStep
    progressed: bool
    signals: tuple[Signal, ...]


def follow(trajectory: Trajectory, event: AgentEvent) -> Trajectory:
    match event:
        case ModelReplied():
            return replace(trajectory, said=event.text)
        case SteeringAcknowledged():
            return replace(trajectory, is_injected=event.call is not None)
        case ContextCompacted() if trail := trajectory.trails.get(event.agent_id):
            return replace(trajectory, trails={**trajectory.trails, event.agent_id: trail.after_compaction()})
        case ToolUse():
            return replace(trajectory, use=event)
        case ToolCompleted() if trajectory.is_injected:
            return replace(trajectory, is_injected=False, use=None)
        case ToolCompleted() if not event.interrupted:
            is_again = any(step.tool == event.tool for step in trajectory.recent[-1:])
            miscalls = 0 if trajectory.use or not event.is_error else trajectory.miscalls * is_again + 1
            step = _step(trajectory, event)
            return replace(trajectory, unseen=(event.agent_id, step), said="", use=None, miscalls=miscalls)
        case FileEdited() if trajectory.unseen:
            agent_id, step = trajectory.unseen
            edits = (*step.edits, FileEdit(event.path, event.status, event.diff, event.clipped))
            return replace(trajectory, unseen=(agent_id, replace(step, edits=edits)))
        case _:
            return trajectory


def look(trajectory: Trajectory, assignment: Assignment) -> tuple[Trajectory, Sighting]:
    assert trajectory.unseen, "only a finished step is looked at"
    agent_id, step = trajectory.unseen
    trail, signals = observe(trajectory.trails.get(agent_id, StepHistory()), step, assignment)
    is_miscalling = trajectory.miscalls >= MISCALLS
    if is_miscalling and not signals:
        detail = f"Your last {trajectory.miscalls} calls of {step.tool} could not be run. You may not need that tool."
        signals = (Signal("retry", step.number, detail),)
    after = replace(
        trajectory,
        steps=step.number,
        recent=(*trajectory.recent, step)[-RECENT_STEPS:],
        trails={**trajectory.trails, agent_id: trail},
        unseen=None,
    )
    return after, Sighting(agent_id, step, trail.progressed and not is_miscalling, signals)


def account(step: ToolStep) -> str:
    """At most about 1,500 characters."""
    ending = "error" if step.is_error else f"exit {step.exit_code}" if step.exit_code else "ok"
    lines = [
        f"Step {step.number}: {step.tool} {one_line(json.dumps(step.input, ensure_ascii=False), 400)}",
        f"  It said: {one_line(step.said, 300)}" if step.said else "",
        f"  Result ({ending}): {' '.join(clip(step.output, 500).split())}",
        f"  Changed: {one_line(', '.join(edit.path for edit in step.edits), 200)}" if step.edits else "",
    ]
    return "\n".join(filter(None, lines))


def _step(trajectory: Trajectory, result: ToolCompleted) -> ToolStep:
    use = trajectory.use
    given = use.input if use and tool_call(use) == tool_call(result) else {}
    return ToolStep(
        number=trajectory.steps + 1,
        tool=result.tool,
        input=given,
        output=result.output,
        is_error=result.is_error,
        exit_code=result.exit_code,
        tree=result.tree,
        said=trajectory.said,
    )
