"""Builds a task's steps from its agents' transcripts, and runs the signals on each."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wakeline.contracts.agent import (
    AgentEvent,
    AgentMessage,
    AgentStarted,
    ContextCompacted,
    FileEdited,
    ModelReplied,
    ToolCompleted,
    ToolUse,
)
from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import SteeringAcknowledged
from wakeline.contracts.pairing import Work, tool_call
from wakeline.services.guardian.signals import Assignment, FileEdit, Signal, StepHistory, ToolStep, observe
from wakeline.services.guardian.signals.steps import arguments_of
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.text import one_line

RECENT_STEPS = 60
DETAILED_STEPS = 8
MISCALLS = 2
"""The loop gives up after four unusable replies, and a nudge has to come before that."""


@dataclass(frozen=True)
class TaskSteps:
    steps: int = 0
    """Calls that have their result."""
    replies: int = 0
    """The replies that made those calls, since the task was last assigned. One reply can make many."""
    is_new_reply: bool = False
    recent: tuple[ToolStep, ...] = ()
    histories: Mapping[str, StepHistory] = field(default_factory=dict)
    """By agent, since a subagent has loops of its own."""
    said: str = ""
    uses: Mapping[Work, ToolUse] = field(default_factory=dict)
    """The open calls. An outside agent can have several."""
    is_outside: bool = False
    is_injected: bool = False
    miscalls: int = 0
    """Calls of one tool in a row that were too malformed to run."""
    unchecked: tuple[str, ToolStep] | None = None
    """An agent's step whose edits may still follow in the same append."""


@dataclass(frozen=True)
class CheckedStep:
    agent_id: str
    step: ToolStep
    progressed: bool
    signals: tuple[Signal, ...]


def follow(trajectory: TaskSteps, event: AgentEvent) -> TaskSteps:
    match event:
        case AgentStarted():
            return replace(trajectory, is_outside=event.outside is not None)
        case ModelReplied():
            return replace(trajectory, said=trajectory.said if trajectory.is_outside else event.text, is_new_reply=True)
        case AgentMessage() if trajectory.is_outside:
            return replace(trajectory, said=event.text)
        case SteeringAcknowledged():
            return replace(trajectory, is_injected=event.call is not None)
        case ContextCompacted() if history := trajectory.histories.get(event.agent_id):
            return replace(trajectory, histories={**trajectory.histories, event.agent_id: history.after_compaction()})
        case ToolUse():
            return replace(trajectory, uses={**trajectory.uses, tool_call(event): event})
        case ToolCompleted():
            return _completed(trajectory, event)
        case FileEdited() if trajectory.unchecked:
            agent_id, step = trajectory.unchecked
            edits = (*step.edits, FileEdit(event.path, event.status, event.diff, event.clipped))
            return replace(trajectory, unchecked=(agent_id, replace(step, edits=edits)))
    return trajectory


def _completed(trajectory: TaskSteps, result: ToolCompleted) -> TaskSteps:
    uses = dict(trajectory.uses)
    use = uses.pop(tool_call(result), None)
    # What an outside agent changed in a call that it never finished is not rolled back.
    if trajectory.is_injected or (result.interrupted and not (trajectory.is_outside and result.snapshot)):
        return replace(trajectory, is_injected=False, uses=uses)
    is_again = any(step.tool == result.tool for step in trajectory.recent[-1:])
    miscalls = 0 if use or not result.is_error else trajectory.miscalls * is_again + 1
    step = _step(trajectory, use, result)
    return replace(trajectory, unchecked=(result.agent_id, step), said="", uses=uses, miscalls=miscalls)


def check(trajectory: TaskSteps, assignment: Assignment) -> tuple[TaskSteps, CheckedStep]:
    assert trajectory.unchecked, "only a finished step is looked at"
    agent_id, step = trajectory.unchecked
    history, signals = observe(trajectory.histories.get(agent_id, StepHistory()), step, assignment)
    is_miscalling = trajectory.miscalls >= MISCALLS
    if is_miscalling and not signals:
        detail = f"Your last {trajectory.miscalls} calls of {step.tool} could not be run. Read the errors."
        signals = (Signal("retry", step.number, detail),)
    after = replace(
        trajectory,
        steps=step.number,
        replies=trajectory.replies + trajectory.is_new_reply,
        is_new_reply=False,
        recent=(*trajectory.recent, step)[-RECENT_STEPS:],
        histories={**trajectory.histories, agent_id: history},
        unchecked=None,
    )
    return after, CheckedStep(agent_id, step, history.progressed and not is_miscalling, signals)


def describe(steps: Sequence[ToolStep]) -> list[str]:
    """As the assessor reads them. The earlier ones show where the coder has been, and the last how it reacts."""
    return [*map(_in_a_line, steps[:-DETAILED_STEPS]), *map(_in_detail, steps[-DETAILED_STEPS:])]


def _in_a_line(step: ToolStep) -> str:
    subject = one_line(str(step.input.get("file_path") or arguments_of(step)), 120)
    result = f"{_ending(step)}: {one_line(step.output[-120:], 120)}" if step.failed else _ending(step)
    changed = f", changed {_changed(step)}" if step.edits else ""
    return f"Step {step.number}: {step.tool} {subject} ({result}{changed})"


def _in_detail(step: ToolStep) -> str:
    """In at most about 1,500 characters."""
    lines = [
        f"Step {step.number}: {step.tool} {one_line(json.dumps(step.input, ensure_ascii=False), 400)}",
        f"  It said: {one_line(step.said, 300)}" if step.said else "",
        f"  Result ({_ending(step)}): {' '.join(clip_output(step.output, 500).split())}",
        f"  Changed: {_changed(step)}" if step.edits else "",
    ]
    return "\n".join(filter(None, lines))


def _ending(step: ToolStep) -> str:
    return f"exit {step.exit_code}" if step.exit_code else "error" if step.is_error else "ok"


def _changed(step: ToolStep) -> str:
    return one_line(", ".join(edit.path for edit in step.edits), 200)


def _step(trajectory: TaskSteps, use: ToolUse | None, result: ToolCompleted) -> ToolStep:
    return ToolStep(
        number=trajectory.steps + 1,
        tool=result.tool,
        input=use.input if use else {},
        output=result.output,
        is_error=result.is_error,
        exit_code=result.exit_code,
        tree=result.tree,
        said=trajectory.said,
    )
