"""A pattern: the steps that similar tasks have in common, with a confidence from their outcomes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import mean, median

from wakeline.contracts.memory import (
    Pattern,
    PatternDraft,
    PatternExtracted,
    PatternRated,
    PatternRevised,
    Shared,
    TaskRecord,
)
from wakeline.services.kit.text import one_line

MAX_COMMON = 10


def confidence(good: int, bad: int) -> float:
    """Laplace's rule of succession: three successes out of three give 0.8, and not certainty."""
    return round((good + 1) / (good + bad + 2), 4)


@dataclass(frozen=True)
class TrackedPattern:
    pattern: Pattern
    project: str | None
    good: int
    bad: int
    """`good` and `bad` count its samples, the tasks that were given it, and people's feedback."""
    retired: bool = False

    @classmethod
    def of(cls, event: PatternExtracted, now: datetime) -> "TrackedPattern":
        draft = event.draft
        steps = [step.text for step in draft.common_steps] or [f"Use {tool.text}" for tool in draft.common_tools]
        pattern = Pattern(
            **event.model_dump(include={"pattern_id", "name", "task_type_regex"}),
            **draft.model_dump(include={"pattern_type", "confidence_score", "success_indicators"}),
            usage_count=0,
            last_used_at=None,
            template_steps=tuple(steps),
            created_at=now,
        )
        return cls(pattern, event.project, draft.samples_used, draft.matching_tasks - draft.samples_used)

    def judged(self, helped: bool) -> "TrackedPattern":
        good, bad = self.good + helped, self.bad + (not helped)
        pattern = self.pattern.model_copy(update={"confidence_score": confidence(good, bad)})
        return replace(self, pattern=pattern, good=good, bad=bad)

    def tried(self, helped: bool, now: datetime) -> "TrackedPattern":
        use = {"usage_count": self.pattern.usage_count + 1, "last_used_at": now}
        return replace(self, pattern=self.pattern.model_copy(update=use)).judged(helped)

    def after(self, event: PatternRated | PatternRevised) -> "TrackedPattern":
        if isinstance(event, PatternRated):
            return self.judged(event.helpful)
        edited = self.pattern.model_copy(update=event.model_dump(exclude_none=True, exclude={"by", "retired"}))
        return replace(self, pattern=edited, retired=self.retired if event.retired is None else event.retired)


def draft(matching: Sequence[TaskRecord]) -> PatternDraft:
    samples = [record for record in matching if record.outcome == "success"]
    kinds = Counter(record.task_type for record in samples or matching)
    return PatternDraft(
        pattern_type=max(kinds, key=kinds.__getitem__, default="implementation"),
        matching_tasks=len(matching),
        samples_used=len(samples),
        common_steps=_common([_steps(record) for record in samples]),
        common_tools=_common([record.details.tools_used for record in samples]),
        success_indicators=_indicators(samples),
        confidence_score=confidence(len(samples), len(matching) - len(samples)),
    )


def _steps(record: TaskRecord) -> Sequence[str]:
    return record.details.steps or [f"Change {path}" for path in record.details.files_modified]


def _common(sequences: Sequence[Sequence[str]]) -> tuple[Shared, ...]:
    """What more than half of them have, in the order in which it tends to come."""
    places: dict[str, list[float]] = defaultdict(list)
    for sequence in sequences:
        for place, item in enumerate(distinct := dict.fromkeys(one_line(item, 200) for item in sequence)):
            places[item].append(place / len(distinct))
    shared = [item for item in places if len(places[item]) > len(sequences) / 2]
    most = sorted(shared, key=lambda item: -len(places[item]))[:MAX_COMMON]
    return tuple(Shared(text=item, count=len(places[item])) for item in sorted(most, key=lambda i: mean(places[i])))


def _indicators(samples: Sequence[TaskRecord]) -> tuple[str, ...]:
    if not samples:
        return ()
    tries = max(record.details.retry_count for record in samples) + 1
    durations = [record.details.duration_seconds for record in samples if record.details.duration_seconds]
    typical = [f"Typically takes {median(durations):,.0f} s"] if durations else []
    return ("Succeeds at the first try" if tries == 1 else f"Succeeds within {tries} tries", *typical)
