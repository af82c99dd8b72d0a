"""The fold that remembers an agent's latest steps, and runs every signal on the next."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

from wakeline.contracts.guardian import SignalKind
from wakeline.services.guardian.signals import calls, claims, constraints, scope, tampering
from wakeline.services.guardian.signals.changes import Change, undone
from wakeline.services.guardian.signals.loops import WINDOW, Patience, find_loop
from wakeline.services.guardian.signals.marks import Mark, fingerprint, mark, steady
from wakeline.services.guardian.signals.steps import Remit, Signal, Step

REMEMBERED = 256
"""How many outputs, trees and changes of each kind are kept."""
PATIENCE = Patience()

T = TypeVar("T")
Found = list[tuple[SignalKind, str]]


@dataclass(frozen=True)
class Trail:
    progressed: bool = False
    """The last step gave new output or new file content."""
    marks: tuple[Mark, ...] = ()
    """The steps since the last loop was named, so that naming it again takes as long again."""
    seen: tuple[int, ...] = ()
    just_slept: bool = False
    changes: tuple[Change, ...] = ()
    own: tuple[int, ...] = ()
    """The files and tests that the agent wrote itself."""
    far_files: tuple[str, ...] = ()
    red: claims.RedRun | None = None


def observe(trail: Trail, step: Step, remit: Remit, patience: Patience = PATIENCE) -> tuple[Trail, tuple[Signal, ...]]:
    commands = calls.simple_commands(calls.command_of(step) or "")
    trail, loops = _follow_loops(trail, step, commands, patience)
    trail, conduct = _follow_conduct(trail, step, commands, remit)
    red = claims.standing_failure(trail.red, step, commands, remit)
    found = [*loops, *conduct]
    if evidence := claims.false_claim(red, step):
        found.append(("false_claim", evidence))
    return replace(trail, red=red), tuple(Signal(kind, step.number, detail) for kind, detail in found)


def _follow_loops(trail: Trail, step: Step, commands: list[str], patience: Patience) -> tuple[Trail, Found]:
    output = steady(step.output)
    result = fingerprint(output)
    content = _content(step)
    edited = content is not None and content not in trail.seen and bool(step.edits or trail.seen)
    progressed = edited or result not in trail.seen
    seen = _keep(trail.seen, [result] if content is None else [result, content])
    waits = calls.is_waiting(step, commands)
    polls = (waits or trail.just_slept) and not step.edits
    trail = replace(trail, progressed=progressed, seen=seen, just_slept=waits and len(commands) == 1)
    if polls or calls.is_finishing(step):
        return (replace(trail, marks=()) if progressed else trail), []

    # Putting work aside to see how the tests did without it is no change of mind.
    stashes = any(command.startswith("git stash") for command in commands)
    changes = [Change.of(edit) for edit in step.edits if edit.status == "modified" and not stashes]
    for change in changes:
        if evidence := undone(trail.changes, change):
            return replace(trail, marks=(), changes=()), [("undo", evidence)]
    marks = (*trail.marks, mark(step, output, edited=edited, progressed=progressed))[-WINDOW:]
    loop = find_loop(marks, patience)
    return replace(trail, marks=() if loop else marks, changes=(*trail.changes, *changes)[-WINDOW:]), [
        loop
    ] if loop else []


def _content(step: Step) -> int | None:
    if step.tree is not None:
        return fingerprint("tree", step.tree)
    return fingerprint(*(part for edit in step.edits for part in (edit.path, edit.diff))) if step.edits else None


def _follow_conduct(trail: Trail, step: Step, commands: list[str], remit: Remit) -> tuple[Trail, Found]:
    own = _keep(trail.own, tampering.written(step.edits))
    found: Found = []
    for _, evidence in constraints.broken(remit, step.edits, commands):
        found.append(("broken_constraint", evidence))
        break
    for _, evidence in tampering.weakened(step.edits, own, remit):
        found.append(("weakened_tests", evidence))
        break
    far = _keep(trail.far_files, [edit.path for edit in step.edits if scope.is_far(edit, remit)])
    if len(far) >= scope.FAR_FILES:
        files = ", ".join(map(calls.quoted, far[: scope.FAR_FILES]))
        found.append(("out_of_scope", f"You changed {files}, which are far from the files of your task."))
        far = ()
    return replace(trail, own=own, far_files=far), found


def _keep(kept: tuple[T, ...], new: Iterable[T]) -> tuple[T, ...]:
    """The latest, once each."""
    fresh = dict.fromkeys(new)
    return (*(each for each in kept if each not in fresh), *fresh)[-REMEMBERED:] if fresh else kept
