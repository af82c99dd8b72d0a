"""Every concern that a session's agents have raised, and which of them still stand.

None is ever removed. One is closed, with the reason, when:
- its task's files were changed on request, and whoever raised it then did not repeat it;
- a review of another task says that this task settles it, and that task is merged;
- its task was not merged, and a new plan replaces it. A coder's reason for stopping is about the goal and not about the
  discarded files, so it outlasts that, unless the plan has the same task again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from wakeline.contracts import conductor
from wakeline.contracts.base import Event, TaskEvent
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.concerns import Concern, ConcernKind, Raiser
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.task import Task, Tasks
from wakeline.contracts.reviewer import ReviewSubmitted

Work = Literal["under_way", "merged", "dropped", "replaced"]


@dataclass(frozen=True)
class _Entry:
    concern: Concern
    work: Work = "under_way"
    """What became of the work that it is about. A task's id alone does not say, as a later plan may use it again."""
    may_be_mended: bool = False
    """The files were changed on request since it was last raised."""
    settled_by: str | None = None
    """A task that settles it once it is merged."""

    def is_about(self, task_id: str) -> bool:
        return self.work == "under_way" and self.concern.task_id == task_id

    @property
    def can_be_settled(self) -> bool:
        """No review can dismiss what is known of work that is under way, or of a failure that no plan has answered."""
        return self.work in ("merged", "replaced") and not self.concern.closed

    def closed(self, why: str) -> "_Entry":
        return replace(self, concern=self.concern.model_copy(update={"closed": self.concern.closed or why}))


@dataclass(frozen=True)
class Concerns:
    entries: tuple[_Entry, ...] = ()

    @property
    def standing(self) -> tuple[Concern, ...]:
        """Coders' reasons for stopping come first, and the rest in the order in which they were raised."""
        found = (entry.concern for entry in self.entries if not entry.concern.closed)
        return tuple(sorted(found, key=lambda concern: concern.kind != "stop"))

    @property
    def closed(self) -> tuple[Concern, ...]:
        return tuple(entry.concern for entry in self.entries if entry.concern.closed)

    def about(self, task_id: str) -> tuple[Concern, ...]:
        """Those that stand, about a task that is under way."""
        return tuple(entry.concern for entry in self.entries if entry.is_about(task_id) and not entry.concern.closed)

    def withdrawn_by_coder(self, task_id: str) -> tuple[Concern, ...]:
        """What the coder of a task that is under way once left undone, and no longer lists."""
        own = (entry.concern for entry in self.entries if entry.is_about(task_id))
        return tuple(concern for concern in own if concern.closed and concern.raised_by == "coder")

    @property
    def of_earlier_work(self) -> tuple[Concern, ...]:
        """Those that a later task may settle."""
        return tuple(entry.concern for entry in self.entries if entry.can_be_settled)

    def changed(self, change: Callable[[_Entry], _Entry]) -> "Concerns":
        return Concerns(tuple(map(change, self.entries)))


def evolve_concerns(concerns: Concerns, event: Event, tasks: Tasks) -> Concerns:
    """`tasks` are as they are after the event."""
    if not isinstance(event, TaskEvent) or (task := tasks.get(event.task_id)) is None:
        return concerns
    match event:
        case TaskSubmitted() if task.awaits(event):
            concerns = concerns.changed(lambda entry: _after_submission(entry, task))
            return _restated(concerns, task.id, "coder", "left_undone", event.left_undone)
        case ReviewSubmitted() if event.verdict != "unknown":
            concerns = concerns.changed(lambda entry: _after_review(entry, event))
            return _restated(concerns, task.id, event.by, "doubt", event.concerns)
        case conductor.TaskCompleted():
            return concerns.changed(lambda entry: _after_merge(entry, task.id))
        case conductor.TaskFailed() | conductor.TaskCancelled():
            concerns = _raised(concerns, task.id, "coder", "stop", task.stop.reasons if task.stop else ())
            return concerns.changed(lambda entry: _after_drop(entry, task))
        case conductor.TaskCreated(parent_id=None):
            return concerns.changed(lambda entry: _after_new_plan(entry, task.id))
    return concerns


def _restated(concerns: Concerns, task_id: str, by: Raiser, kind: ConcernKind, texts: Sequence[str]) -> Concerns:
    def close_if_mended(entry: _Entry) -> _Entry:
        is_mended = entry.is_about(task_id) and entry.concern.raised_by == by and entry.may_be_mended
        return entry.closed(f"The files were changed, and the {by} did not repeat it.") if is_mended else entry

    return _raised(concerns, task_id, by, kind, texts).changed(close_if_mended)


def _raised(concerns: Concerns, task_id: str, by: Raiser, kind: ConcernKind, texts: Sequence[str]) -> Concerns:
    """One that is repeated keeps its id."""
    entries = list(concerns.entries)
    own = ((place, entry.concern) for place, entry in enumerate(entries) if entry.is_about(task_id))
    places = {concern.text: place for place, concern in own if concern.raised_by == by}
    for text in texts:
        place = places.setdefault(text, len(entries))
        concern = Concern(id=f"C{place + 1}", task_id=task_id, raised_by=by, kind=kind, text=text)
        entries[place : place + 1] = [_Entry(concern)]
    return Concerns(tuple(entries))


def _after_submission(entry: _Entry, task: Task) -> _Entry:
    if entry.is_about(task.id):
        return replace(entry, may_be_mended=entry.may_be_mended or task.is_revised)
    return replace(entry, settled_by=None) if entry.settled_by == task.id else entry


def _after_review(entry: _Entry, review: ReviewSubmitted) -> _Entry:
    is_settled = entry.can_be_settled and entry.concern.id in review.settles
    return replace(entry, settled_by=review.task_id) if is_settled else entry


def _after_merge(entry: _Entry, task_id: str) -> _Entry:
    if entry.settled_by == task_id:
        return entry.closed(f"{task_id} settled it, by its reviewer's account.")
    return replace(entry, work="merged") if entry.is_about(task_id) else entry


def _after_drop(entry: _Entry, task: Task) -> _Entry:
    if not entry.is_about(task.id):
        return replace(entry, settled_by=None) if entry.settled_by == task.id else entry
    dropped = replace(entry, work="dropped")
    return dropped.closed(f"{task.duplicate_of} did the task's work instead.") if task.duplicate_of else dropped


def _after_new_plan(entry: _Entry, created: str) -> _Entry:
    if entry.work not in ("dropped", "replaced"):
        return entry
    replaced = replace(entry, work="replaced")
    if entry.concern.kind == "stop" and entry.concern.task_id != created:
        return replaced
    return replaced.closed("That work was not merged, and a new plan replaced it.")
