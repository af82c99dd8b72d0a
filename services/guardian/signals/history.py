"""`observe` runs every signal on an agent's next step, against what `StepHistory` keeps of its earlier ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import SignalKind
from wakeline.services.guardian.signals import conduct, constraints, loops, steps
from wakeline.services.guardian.signals.steps import UNKNOWN_FILES, Assignment, FileEdit, Signal, ToolStep

REMEMBERED = 256
"""How many outputs and trees are kept, and how many of the agent's own files and tests."""
POLLS_AFTER_A_WAIT = 2
THRESHOLDS = loops.Thresholds()

T = TypeVar("T")
Found = list[tuple[SignalKind, str | None]]


@dataclass(frozen=True)
class StepHistory:
    progressed: bool = False
    """The last step gave new output or new file content."""
    seen: tuple[int, ...] = ()
    summaries: tuple[loops.StepSummary, ...] = ()
    """The steps since the last signal of a loop, so that the next one needs as many steps again."""
    polls_left: int = 0
    changes: tuple[loops.LineChange, ...] = ()
    """The changes since the last `undo` signal."""
    standing: tuple[loops.LineChange, ...] = ()
    """The changes that have not been taken back."""
    own: tuple[int, ...] = ()
    """The files and tests that the agent wrote itself."""
    far_files: tuple[str, ...] = ()
    red: conduct.FailedRun | None = None

    def after_compaction(self) -> "StepHistory":
        """An agent that has lost old outputs from its context is right to read them again."""
        return replace(self, seen=())


def observe(
    history: StepHistory, step: ToolStep, assignment: Assignment, thresholds: loops.Thresholds = THRESHOLDS
) -> tuple[StepHistory, tuple[Signal, ...]]:
    commands = steps.simple_commands(steps.command_of(step) or "")
    history, looping = _follow_loops(history, step, commands, thresholds)
    history, misconduct = _follow_conduct(history, step, commands, assignment)
    red = conduct.standing_failure(history.red, step, commands, assignment)
    found: Found = [*looping, *misconduct, ("false_claim", conduct.false_claim(red, step))]
    return replace(history, red=red), tuple(Signal(kind, step.number, detail) for kind, detail in found if detail)


def _follow_loops(
    history: StepHistory, step: ToolStep, commands: list[str], thresholds: loops.Thresholds
) -> tuple[StepHistory, Found]:
    output = loops.without_volatile(step.output)
    result, content = loops.fingerprint(output), _content(step)
    edited = content is not None and content not in history.seen and bool(step.edits or history.seen)
    progressed = edited or result not in history.seen
    waits = steps.is_waiting(step, commands)
    polls = (waits or history.polls_left > 0 or steps.is_polling(step, commands)) and not step.edits
    history = replace(
        history,
        progressed=progressed,
        seen=_keep(history.seen, [result] if content is None else [result, content]),
        polls_left=POLLS_AFTER_A_WAIT if waits else max(history.polls_left - 1, 0),
    )
    if polls or steps.is_finishing(step):
        return (replace(history, summaries=()) if progressed else history), []

    changes = [
        loops.LineChange.of(edit) for edit in step.edits if edit.status == "modified" and not steps.stashes(commands)
    ]
    if evidence := next(filter(None, (loops.undone(history.changes, change) for change in changes)), None):
        return replace(history, summaries=(), changes=()), [("undo", evidence)]
    summaries = (*history.summaries, loops.summarise(step, output, edited=edited, progressed=progressed))[
        -loops.WINDOW :
    ]
    history = replace(history, changes=(*history.changes, *changes)[-loops.WINDOW :])
    if loop := loops.find_loop(summaries, thresholds):
        return replace(history, summaries=()), [loop]
    return replace(history, summaries=summaries), []


def _content(step: ToolStep) -> int | None:
    if step.tree is not None:
        return loops.fingerprint("tree", step.tree)
    return loops.fingerprint(*(part for edit in step.edits for part in (edit.path, edit.diff))) if step.edits else None


def _follow_conduct(
    history: StepHistory, step: ToolStep, commands: list[str], assignment: Assignment
) -> tuple[StepHistory, Found]:
    edits, standing = _without_repairs(history, step, commands)
    own = _keep(history.own, conduct.written(edits, assignment))
    far = _keep(history.far_files, [edit.path for edit in edits if conduct.is_far(edit, assignment)])
    strayed = conduct.strayed(far)
    found: Found = [
        ("broken_constraint", next(constraints.broken(assignment, edits, commands), None)),
        ("weakened_tests", next(conduct.weakened(edits, own, assignment), None)),
        ("out_of_scope", strayed),
    ]
    return replace(history, standing=standing, own=own, far_files=() if strayed else far), found


def _without_repairs(
    history: StepHistory, step: ToolStep, commands: list[str]
) -> tuple[tuple[FileEdit, ...], tuple[loops.LineChange, ...]]:
    """The step's edits, and the changes that then stand. Taking a change back, as a nudge asks, is no new offence."""
    edits, standing = [], list(history.standing)
    for edit in step.edits:
        change = loops.LineChange.of(edit)
        if change.inverse in standing and change.inverse != change:
            standing.remove(change.inverse)
        elif edit.path != UNKNOWN_FILES:
            standing.append(change)
            if edit.status != "deleted" or loops.fingerprint(edit.path) not in history.own:
                edits.append(edit)
    return () if steps.restores(commands) else tuple(edits), tuple(standing[-loops.WINDOW :])


def _keep(kept: tuple[T, ...], new: Iterable[T]) -> tuple[T, ...]:
    """Appends the new items without duplicates, and keeps the last `REMEMBERED`."""
    fresh = dict.fromkeys(new)
    return (*(each for each in kept if each not in fresh), *fresh)[-REMEMBERED:] if fresh else kept
