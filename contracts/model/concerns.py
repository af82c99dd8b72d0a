"""Every concern that a session's agents have raised, and which of them still stand.

None is ever removed, and none lapses because nobody repeats it. One is closed, with the reason, when:
- a review of a later try at its task says that it is settled;
- a review of another task says so, and that task is merged;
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
    is_of_earlier_try: bool = False
    """Its task was handed in again since it was last raised."""
    settled_by: str | None = None
    """A task that settles it once it is merged."""

    def is_about(self, task_id: str) -> bool:
        return self.work == "under_way" and self.concern.task_id == task_id

    def can_be_settled_by(self, task_id: str) -> bool:
        """No review can dismiss what is said of this very try, of other open tasks, or of an unanswered failure."""
        is_earlier = self.is_of_earlier_try if self.is_about(task_id) else self.work in ("merged", "replaced")
        return is_earlier and not self.concern.closed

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

    def earlier_than(self, task_id: str) -> tuple[Concern, ...]:
        """Those that a review of this task can settle."""
        return tuple(entry.concern for entry in self.entries if entry.can_be_settled_by(task_id))

    def changed(self, change: Callable[[_Entry], _Entry]) -> "Concerns":
        return Concerns(tuple(map(change, self.entries)))


def evolve_concerns(concerns: Concerns, event: Event, tasks: Tasks) -> Concerns:
    """`tasks` are as they are after the event."""
    if not isinstance(event, TaskEvent) or (task := tasks.get(event.task_id)) is None:
        return concerns
    match event:
        case TaskSubmitted() if task.awaits(event):
            concerns = concerns.changed(lambda entry: _after_submission(entry, task.id))
            return _raised(concerns, task.id, "coder", "left_undone", event.left_undone)
        case ReviewSubmitted() if event.verdict != "unknown":
            concerns = concerns.changed(lambda entry: _after_review(entry, event))
            return _raised(concerns, task.id, event.by, "doubt", event.concerns)
        case conductor.TaskCompleted():
            return concerns.changed(lambda entry: _after_merge(entry, task.id))
        case conductor.TaskFailed() | conductor.TaskCancelled():
            concerns = _raised(concerns, task.id, "coder", "stop", task.stop.reasons if task.stop else ())
            return concerns.changed(lambda entry: _after_drop(entry, task))
        case conductor.TaskCreated(parent_id=None):
            return concerns.changed(lambda entry: _after_new_plan(entry, task.id))
    return concerns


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


def _after_submission(entry: _Entry, task_id: str) -> _Entry:
    if entry.is_about(task_id):
        return replace(entry, is_of_earlier_try=True)
    return replace(entry, settled_by=None) if entry.settled_by == task_id else entry


def _after_review(entry: _Entry, review: ReviewSubmitted) -> _Entry:
    if not (entry.can_be_settled_by(review.task_id) and entry.concern.id in review.settles):
        return entry
    if entry.is_about(review.task_id):
        return entry.closed(f"A later try settled it, by the {review.by}'s account.")
    return replace(entry, settled_by=review.task_id)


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
