"""The fold that remembers an agent's latest steps, and runs every signal on the next."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from wakeline.contracts.guardian import SignalKind
from wakeline.services.guardian.signals import conduct, constraints, steps
from wakeline.services.guardian.signals.loops import (
    WINDOW,
    Change,
    Mark,
    Thresholds,
    find_loop,
    fingerprint,
    mark,
    steady,
    undone,
)
from wakeline.services.guardian.signals.steps import UNKNOWN_FILES, Assignment, FileEdit, Signal, ToolStep

REMEMBERED = 256
"""How many outputs and trees are kept, and how many of the agent's own files and tests."""
POLLS_AFTER_A_WAIT = 2
THRESHOLDS = Thresholds()

T = TypeVar("T")
Found = list[tuple[SignalKind, str | None]]


@dataclass(frozen=True)
class StepHistory:
    progressed: bool = False
    """The last step gave new output or new file content."""
    seen: tuple[int, ...] = ()
    marks: tuple[Mark, ...] = ()
    """The steps since the last loop was named, so that naming it again takes as long again."""
    polls_left: int = 0
    changes: tuple[Change, ...] = ()
    """The changes since the last `undo` was named."""
    standing: tuple[Change, ...] = ()
    """The changes that have not been taken back."""
    own: tuple[int, ...] = ()
    """The files and tests that the agent wrote itself."""
    far_files: tuple[str, ...] = ()
    red: conduct.RedRun | None = None

    def after_compaction(self) -> "StepHistory":
        """An agent that has lost old outputs from its context is right to read them again."""
        return replace(self, seen=())


def observe(
    trail: StepHistory, step: ToolStep, assignment: Assignment, thresholds: Thresholds = THRESHOLDS
) -> tuple[StepHistory, tuple[Signal, ...]]:
    commands = steps.simple_commands(steps.command_of(step) or "")
    trail, loops = _follow_loops(trail, step, commands, thresholds)
    trail, misconduct = _follow_conduct(trail, step, commands, assignment)
    red = conduct.standing_failure(trail.red, step, commands, assignment)
    found: Found = [*loops, *misconduct, ("false_claim", conduct.false_claim(red, step))]
    return replace(trail, red=red), tuple(Signal(kind, step.number, detail) for kind, detail in found if detail)


def _follow_loops(
    trail: StepHistory, step: ToolStep, commands: list[str], thresholds: Thresholds
) -> tuple[StepHistory, Found]:
    output = steady(step.output)
    result, content = fingerprint(output), _content(step)
    edited = content is not None and content not in trail.seen and bool(step.edits or trail.seen)
    progressed = edited or result not in trail.seen
    waits = steps.is_waiting(step, commands)
    polls = (waits or trail.polls_left > 0 or steps.is_polling(step, commands)) and not step.edits
    trail = replace(
        trail,
        progressed=progressed,
        seen=_keep(trail.seen, [result] if content is None else [result, content]),
        polls_left=POLLS_AFTER_A_WAIT if waits else max(trail.polls_left - 1, 0),
    )
    if polls or steps.is_finishing(step):
        return (replace(trail, marks=()) if progressed else trail), []

    changes = [Change.of(edit) for edit in step.edits if edit.status == "modified" and not steps.stashes(commands)]
    if evidence := next(filter(None, (undone(trail.changes, change) for change in changes)), None):
        return replace(trail, marks=(), changes=()), [("undo", evidence)]
    marks = (*trail.marks, mark(step, output, edited=edited, progressed=progressed))[-WINDOW:]
    trail = replace(trail, changes=(*trail.changes, *changes)[-WINDOW:])
    if loop := find_loop(marks, thresholds):
        return replace(trail, marks=()), [loop]
    return replace(trail, marks=marks), []


def _content(step: ToolStep) -> int | None:
    if step.tree is not None:
        return fingerprint("tree", step.tree)
    return fingerprint(*(part for edit in step.edits for part in (edit.path, edit.diff))) if step.edits else None


def _follow_conduct(
    trail: StepHistory, step: ToolStep, commands: list[str], assignment: Assignment
) -> tuple[StepHistory, Found]:
    edits, standing = _without_repairs(trail, step, commands)
    own = _keep(trail.own, conduct.written(edits, assignment))
    far = _keep(trail.far_files, [edit.path for edit in edits if conduct.is_far(edit, assignment)])
    strayed = conduct.strayed(far)
    found: Found = [
        ("broken_constraint", next(constraints.broken(assignment, edits, commands), None)),
        ("weakened_tests", next(conduct.weakened(edits, own, assignment), None)),
        ("out_of_scope", strayed),
    ]
    return replace(trail, standing=standing, own=own, far_files=() if strayed else far), found


def _without_repairs(
    trail: StepHistory, step: ToolStep, commands: list[str]
) -> tuple[tuple[FileEdit, ...], tuple[Change, ...]]:
    """The step's edits, and the changes that then stand. Taking a change back, as a nudge asks, is no new offence."""
    edits, standing = [], list(trail.standing)
    for edit in step.edits:
        change = Change.of(edit)
        if change.inverse in standing and change.inverse != change:
            standing.remove(change.inverse)
        elif edit.path != UNKNOWN_FILES:
            standing.append(change)
            if edit.status != "deleted" or fingerprint(edit.path) not in trail.own:
                edits.append(edit)
    return () if steps.restores(commands) else tuple(edits), tuple(standing[-WINDOW:])


def _keep(kept: tuple[T, ...], new: Iterable[T]) -> tuple[T, ...]:
    """The latest, once each."""
    fresh = dict.fromkeys(new)
    return (*(each for each in kept if each not in fresh), *fresh)[-REMEMBERED:] if fresh else kept
