"""Builds a task's steps from its agents' transcripts, and runs the signals on each."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wakeline.contracts.agent import AgentEvent, ContextCompacted, FileEdited, ModelReplied, ToolCompleted, ToolUse
from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import SteeringAcknowledged
from wakeline.contracts.pairing import tool_call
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
    use: ToolUse | None = None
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
        case ModelReplied():
            return replace(trajectory, said=event.text, is_new_reply=True)
        case SteeringAcknowledged():
            return replace(trajectory, is_injected=event.call is not None)
        case ContextCompacted() if history := trajectory.histories.get(event.agent_id):
            return replace(trajectory, histories={**trajectory.histories, event.agent_id: history.after_compaction()})
        case ToolUse():
            return replace(trajectory, use=event)
        case ToolCompleted() if trajectory.is_injected:
            return replace(trajectory, is_injected=False, use=None)
        case ToolCompleted() if not event.interrupted:
            is_again = any(step.tool == event.tool for step in trajectory.recent[-1:])
            miscalls = 0 if trajectory.use or not event.is_error else trajectory.miscalls * is_again + 1
            step = _step(trajectory, event)
            return replace(trajectory, unchecked=(event.agent_id, step), said="", use=None, miscalls=miscalls)
        case FileEdited() if trajectory.unchecked:
            agent_id, step = trajectory.unchecked
            edits = (*step.edits, FileEdit(event.path, event.status, event.diff, event.clipped))
            return replace(trajectory, unchecked=(agent_id, replace(step, edits=edits)))
    return trajectory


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


def _step(trajectory: TaskSteps, result: ToolCompleted) -> ToolStep:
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
