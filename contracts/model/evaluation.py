"""An eval as its events have left it. The conductor decides from it, and the gateway shows it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal

from wakeline.contracts import evaluation as events
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import BatchItemAdded, BatchStopped
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.evaluation import Attempt, EvalTask, NewEval, PastCommit, Skipped
from wakeline.contracts.frozen import replace
from wakeline.contracts.model import batch as batches
from wakeline.contracts.model.batch import Batch, Item
from wakeline.contracts.worker import StartRequest

Stage = Literal["check", "attempt", "judge"]
GIVE_UP_AFTER = 3
"""If the tests cannot be run on this many of the newest commits, the fault is in the set-up."""


@dataclass(frozen=True)
class Evaluation:
    request: NewEval
    commits: tuple[PastCommit, ...]
    batch: Batch = batches.UNOPENED
    seq: int = 0
    version: int = 0
    """Of its own stream."""
    has_new_items: bool = False
    """Some were added after the batch last stopped, so no runner has seen them."""
    checked: Mapping[str, EvalTask | Skipped] = field(default_factory=dict)
    """By commit."""
    scored: Mapping[tuple[str, str], Attempt] = field(default_factory=dict)
    """By commit and set-up."""

    @property
    def tasks(self) -> list[EvalTask]:
        return [found for each in self.commits if isinstance(found := self.checked.get(each.commit), EvalTask)]

    @property
    def setups(self) -> list[str]:
        return [setup.name for setup in self.request.setups]

    @property
    def to_check(self) -> list[PastCommit]:
        """As many as tasks are lacking. So the tasks are the newest ones, in whatever order their checks end."""
        candidates, tasks = [each for each in self.commits if not isinstance(each, Skipped)], self.tasks
        newest = (self.checked.get(each.commit) for each in candidates[:GIVE_UP_AFTER])
        if not tasks and all(isinstance(each, Skipped) and each.cause == "cannot_check" for each in newest):
            return []
        return [each for each in candidates if each.commit not in self.checked][: self.request.last - len(tasks)]

    @property
    def unscored(self) -> list[tuple[EvalTask, str]]:
        """Task by task, so that a budget that runs out leaves every set-up with the same tasks."""
        return [(task, name) for task in self.tasks for name in self.setups if (task.commit, name) not in self.scored]

    @property
    def is_finished(self) -> bool:
        return not (self.to_check or self.unscored)

    def items(self, stage: Stage, commit: str, setup: str | None = None) -> list[Item]:
        """Oldest first. There are several where one had to be made again."""
        return [
            item
            for item in self.batch.items.values()
            if item.work.origin.task == commit and item.work.origin.setup == setup and stage_of(item) == stage
        ]

    def latest(self, commit: str, setup: str) -> Item | None:
        """The attempt, or its judge once it has one."""
        return next(reversed(self.items("judge", commit, setup) or self.items("attempt", commit, setup)), None)


def stage_of(item: Item) -> Stage:
    request = item.work.request
    assert isinstance(request, StartRequest), "an eval follows nothing up"
    return "judge" if request.work_of else "check" if request.check else "attempt"


def is_beaten(item: Item) -> bool:
    """The attempt asks a person, has reached a limit of its own, or has a reviewer that gives no verdict."""
    cause = item.stop.cause if item.stop and not item.is_running else None
    return stage_of(item) == "attempt" and cause in ("question", "gate", "budget", "review")


def has_result(item: Item) -> bool:
    return item.outcome in ("verified", "unverified", "failed", "answered") and not item.is_running


def is_lost(item: Item) -> bool:
    """It came to nothing through no fault of the set-up's, and the runner will not carry it on."""
    if item.is_running or has_result(item) or is_beaten(item):
        return False
    return item.is_over or (item.stop is not None and item.stop.cause in ("checks", "failure", "gate", "pause"))


def fold(history: Iterable[Envelope], eval_id: str) -> Evaluation:
    envelopes = list(history)
    opened = next((each.event for each in envelopes if isinstance(each.event, events.EvalOpened)), None)
    if opened is None:
        raise Refused("not_found", f"there is no eval {eval_id[:100]!r}; `wakeline eval --list` shows them")
    return reduce(evolve, envelopes, Evaluation(opened.request, opened.commits))


def evolve(state: Evaluation, envelope: Envelope) -> Evaluation:
    state = replace(state, seq=envelope.seq)
    if not isinstance(event := envelope.event, events.EvalEvent):
        is_new = isinstance(event, BatchItemAdded) or (state.has_new_items and not isinstance(event, BatchStopped))
        return replace(state, batch=batches.evolve(state.batch, envelope), has_new_items=is_new)
    state = replace(state, version=envelope.stream_version)
    match event:
        case events.EvalTaskFound(task=found) | events.EvalCommitSkipped(skipped=found):
            return replace(state, checked={**state.checked, found.commit: found})
        case events.EvalAttemptScored(attempt=attempt):
            return replace(state, scored={**state.scored, (attempt.commit, attempt.setup): attempt})
    return state
