"""Which tasks get in each other's way, and the coherence score. Plain code finds this, with no model call."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import get_args

from wakeline.contracts.coordination import CoherenceMeasured, Overlap, Relation
from wakeline.services.conductor.coordination.comparison import keyword_similarity
from wakeline.services.conductor.tracked_task import TrackedTask

SIMILAR = 0.5
MIN_WORDS = 4
PENALTIES: Mapping[Relation, float] = {"duplicate": 1, "collision": 0.5, "shared_files": 0.1}


@dataclass(frozen=True)
class Overlaps:
    pairs: Mapping[tuple[str, str], Overlap] = field(default_factory=dict)

    def updated(self, task: TrackedTask, tasks: Iterable[TrackedTask], edited: str | None = None) -> "Overlaps":
        """Compares `task` with the others again. After it has `edited` a path, only with those that have the path."""
        others = [
            other
            for other in tasks
            if other is not task and (edited is None or edited in other.edited.boundaries or edited in other.spec.files)
        ]
        found = {_pair(other, task): _overlap(other, task) for other in others}
        return Overlaps({pair: overlap for pair, overlap in {**self.pairs, **found}.items() if overlap})

    def coherence(self, tasks: Iterable[TrackedTask]) -> CoherenceMeasured:
        """100, less the mean over the tasks in progress of each one's gravest overlap with another of them."""
        penalties = {task.id: 0.0 for task in tasks if task.is_active}
        live = [overlap for pair, overlap in self.pairs.items() if all(name in penalties for name in pair)]
        for overlap in live:
            for name in overlap.tasks:
                penalties[name] = max(penalties[name], PENALTIES[overlap.relation])
        live.sort(key=lambda overlap: (get_args(Relation).index(overlap.relation), overlap.tasks))
        score = round(100 * (1 - sum(penalties.values()) / (len(penalties) or 1)))
        return CoherenceMeasured(score=score, overlaps=tuple(live[:50]))


def similarity(one: TrackedTask, other: TrackedTask) -> float:
    mine, theirs = set(one.spec.files), set(other.spec.files)
    too_short = min(len(one.keywords.words), len(other.keywords.words)) < MIN_WORDS
    is_apart = mine and theirs and not mine & theirs
    return 0 if too_short or is_apart else keyword_similarity(one.keywords, other.keywords)


def _pair(one: TrackedTask, other: TrackedTask) -> tuple[str, str]:
    return min(one.id, other.id), max(one.id, other.id)


def _overlap(one: TrackedTask, other: TrackedTask) -> Overlap | None:
    pair = _pair(one, other)
    collisions = one.edited.collisions(other.edited)
    shared = sorted({*one.spec.files, *one.edited.boundaries} & {*other.spec.files, *other.edited.boundaries})
    if similarity(one, other) >= SIMILAR:
        return Overlap(relation="duplicate", tasks=pair, paths=tuple(shared[:10]))
    if collisions:
        return Overlap(relation="collision", tasks=pair, paths=tuple(collisions[:10]))
    return Overlap(relation="shared_files", tasks=pair, paths=tuple(shared[:10])) if shared else None
