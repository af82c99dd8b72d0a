"""A fold of the facts about agents' files that are not in their trees, and must outlive a sandbox or a coder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wakeline.contracts.agent import ContextCompacted, ToolCompleted, UserMessage
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import TaskCreated
from wakeline.contracts.session import SessionStarted
from wakeline.contracts.workspace import FileProblems
from wakeline.services.workspace.snapshots.placeholders import ANY_CLIP, shown_in


@dataclass(frozen=True)
class FileNotes:
    unsettled: Mapping[str | None, FileProblems] = field(default_factory=dict)
    """The lost and the broken files of each task."""
    shown: frozenset[str] = frozenset()
    """The placeholders that agents have read."""
    wanted: Mapping[str | None, str] = field(default_factory=dict)
    """The text of each task, and under None the goal."""

    def description_of(self, task_id: str | None) -> str:
        return "\n".join(self.wanted.get(key, "") for key in (None, task_id))


def evolve_notes(notes: FileNotes, event: Event) -> FileNotes:
    match event:
        case SessionStarted():
            return replace(notes, wanted={None: event.goal})
        case TaskCreated(spec=spec):
            words = "\n".join([spec.title, spec.description, *spec.acceptance, *spec.files])
            unsettled = {**notes.unsettled, event.task_id: FileProblems()}
            return replace(notes, unsettled=unsettled, wanted={**notes.wanted, event.task_id: words})
        case ContextCompacted() if event.result_chars:
            return _shown(notes, {ANY_CLIP})
        case UserMessage():
            return _shown(notes, shown_in(event.text))
        case ToolCompleted():
            if event.unsettled:
                notes = replace(notes, unsettled={**notes.unsettled, event.task_id: event.unsettled})
            return _shown(notes, shown_in(event.output))
        case _:
            return notes


def _shown(notes: FileNotes, marks: set[str]) -> FileNotes:
    return notes if marks <= notes.shown else replace(notes, shown=notes.shown | marks)
