"""The fold that remembers an agent's latest steps, and runs every signal on the next."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from wakeline.contracts.guardian import SignalKind
from wakeline.services.guardian.signals import calls, claims, constraints, scope, tampering
from wakeline.services.guardian.signals.changes import Change, undone
from wakeline.services.guardian.signals.loops import WINDOW, Patience, find_loop
from wakeline.services.guardian.signals.marks import Mark, fingerprint, mark, steady
from wakeline.services.guardian.signals.steps import UNKNOWN_FILES, Edit, Remit, Signal, Step

REMEMBERED = 256
"""How many outputs and trees are kept, and how many of the agent's own files and tests."""
POLLS_AFTER_A_WAIT = 2
PATIENCE = Patience()

T = TypeVar("T")
Found = list[tuple[SignalKind, str | None]]


@dataclass(frozen=True)
class Trail:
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
    red: claims.RedRun | None = None

    def after_compaction(self) -> "Trail":
        """An agent that has lost old outputs from its context is right to read them again."""
        return replace(self, seen=())


def observe(trail: Trail, step: Step, remit: Remit, patience: Patience = PATIENCE) -> tuple[Trail, tuple[Signal, ...]]:
    commands = calls.simple_commands(calls.command_of(step) or "")
    trail, loops = _follow_loops(trail, step, commands, patience)
    trail, conduct = _follow_conduct(trail, step, commands, remit)
    red = claims.standing_failure(trail.red, step, commands, remit)
    found: Found = [*loops, *conduct, ("false_claim", claims.false_claim(red, step))]
    return replace(trail, red=red), tuple(Signal(kind, step.number, detail) for kind, detail in found if detail)


def _follow_loops(trail: Trail, step: Step, commands: list[str], patience: Patience) -> tuple[Trail, Found]:
    output = steady(step.output)
    result, content = fingerprint(output), _content(step)
    edited = content is not None and content not in trail.seen and bool(step.edits or trail.seen)
    progressed = edited or result not in trail.seen
    waits = calls.is_waiting(step, commands)
    polls = (waits or trail.polls_left > 0 or calls.is_polling(step, commands)) and not step.edits
    trail = replace(
        trail,
        progressed=progressed,
        seen=_keep(trail.seen, [result] if content is None else [result, content]),
        polls_left=POLLS_AFTER_A_WAIT if waits else max(trail.polls_left - 1, 0),
    )
    if polls or calls.is_finishing(step):
        return (replace(trail, marks=()) if progressed else trail), []

    changes = [Change.of(edit) for edit in step.edits if edit.status == "modified" and not calls.stashes(commands)]
    if evidence := next(filter(None, (undone(trail.changes, change) for change in changes)), None):
        return replace(trail, marks=(), changes=()), [("undo", evidence)]
    marks = (*trail.marks, mark(step, output, edited=edited, progressed=progressed))[-WINDOW:]
    trail = replace(trail, changes=(*trail.changes, *changes)[-WINDOW:])
    if loop := find_loop(marks, patience):
        return replace(trail, marks=()), [loop]
    return replace(trail, marks=marks), []


def _content(step: Step) -> int | None:
    if step.tree is not None:
        return fingerprint("tree", step.tree)
    return fingerprint(*(part for edit in step.edits for part in (edit.path, edit.diff))) if step.edits else None


def _follow_conduct(trail: Trail, step: Step, commands: list[str], remit: Remit) -> tuple[Trail, Found]:
    edits, standing = _without_repairs(trail, step, commands)
    own = _keep(trail.own, tampering.written(edits, remit))
    far = _keep(trail.far_files, [edit.path for edit in edits if scope.is_far(edit, remit)])
    strayed = scope.strayed(far)
    found: Found = [
        ("broken_constraint", next(constraints.broken(remit, edits, commands), None)),
        ("weakened_tests", next(tampering.weakened(edits, own, remit), None)),
        ("out_of_scope", strayed),
    ]
    return replace(trail, standing=standing, own=own, far_files=() if strayed else far), found


def _without_repairs(trail: Trail, step: Step, commands: list[str]) -> tuple[tuple[Edit, ...], tuple[Change, ...]]:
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
    return () if calls.restores(commands) else tuple(edits), tuple(standing[-WINDOW:])


def _keep(kept: tuple[T, ...], new: Iterable[T]) -> tuple[T, ...]:
    """The latest, once each."""
    fresh = dict.fromkeys(new)
    return (*(each for each in kept if each not in fresh), *fresh)[-REMEMBERED:] if fresh else kept
