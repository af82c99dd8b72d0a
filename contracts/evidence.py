"""What `verified` rests on: four claims, from running old and new code against the old and new test side."""

from collections.abc import Iterator, Sequence
from typing import Literal

from wakeline.contracts.base import Message, ObjectId
from wakeline.contracts.commits import CommitKind

MAX_NAMED = 50
MAX_NAME_CHARS = 500
ClaimName = Literal["green", "kept", "shown", "connected"]
CLAIMS: tuple[ClaimName, ...] = ("green", "kept", "shown", "connected")


class ClaimResult(Message):
    holds: bool | None
    """None when the claim is not needed, or was not looked for."""
    sentence: str
    tests: tuple[str, ...] = ()
    """The first 50 of those that show the claim, or that break it."""
    count: int = 0
    """How many there are in all."""
    accepted_by: str | None = None
    """The person who accepted that it does not hold."""

    @classmethod
    def of(cls, holds: bool | None, sentence: str, tests: Sequence[str] = ()) -> "ClaimResult":
        return cls(
            holds=holds,
            sentence=sentence,
            tests=tuple(name[:MAX_NAME_CHARS] for name in tests[:MAX_NAMED]),
            count=len(tests),
        )

    @property
    def is_gap(self) -> bool:
        return self.holds is False and self.accepted_by is None

    @property
    def standing(self) -> Literal["holds", "missing", "accepted", "not claimed"]:
        if self.holds is None:
            return "not claimed"
        return "holds" if self.holds else "missing" if self.is_gap else "accepted"

    def line(self, name: ClaimName) -> str:
        title = name.capitalize()
        if self.holds is not False:
            return f"{title}{'' if self.holds else ' is not claimed'}: {self.sentence}"
        return f"Not {title}{f', which {self.accepted_by} accepted' if self.accepted_by else ''}: {self.sentence}"

    def accepted(self, by: str | None) -> "ClaimResult":
        return self.model_copy(update={"accepted_by": by}) if self.holds is False else self


class TaskChange(Message):
    """One task's code before and after it. A branch that is only checked is one task, with no id."""

    task_id: str | None
    before: ObjectId
    after: ObjectId


class TaskEvidence(Message):
    task_id: str | None
    kind: CommitKind | None
    chosen_by: str | None
    """Who gave the kind, in words."""
    shown: ClaimResult
    connected: ClaimResult
    rests_on_loading: bool = False
    """The tests that show it do not fail on the old code by name: they cannot load there."""
    notes: tuple[str, ...] = ()

    @property
    def kind_sentence(self) -> str:
        given = f"{self.kind}, from {self.chosen_by}" if self.kind else "none was given"
        return f"Kind{f' of {self.task_id}' if self.task_id else ''}: {given}."


class ChangedExpectation(Message):
    """Old tests that the new code does not pass, and what the change did to them."""

    tests: tuple[str, ...]
    path: str
    diff: str


class Evidence(Message):
    green: ClaimResult
    """The whole suite passes on the new code."""
    kept: ClaimResult
    """The old tests still hold."""
    shown: ClaimResult
    """Some test fails on the old code, and passes on the new. This and `connected` sum up `tasks`."""
    connected: ClaimResult
    """The suite loads the changed code."""
    tasks: tuple[TaskEvidence, ...] = ()
    changed_expectations: tuple[ChangedExpectation, ...] = ()
    notes: tuple[str, ...] = ()
    reused: tuple[str, ...] = ()
    """The runs whose results came from an earlier session, in words."""

    @property
    def claims(self) -> dict[ClaimName, ClaimResult]:
        return {name: getattr(self, name) for name in CLAIMS}

    @property
    def gaps(self) -> list[str]:
        """A sentence for each claim that is missing, and that nobody has accepted."""
        return [each.line(name) for name, each in self.claims.items() if each.is_gap]

    @property
    def lines(self) -> list[str]:
        return [each.line(name) for name, each in self.claims.items()]

    @property
    def remarks(self) -> Iterator[str]:
        """All that there is to say besides the claims."""
        for task in self.tasks:
            yield task.kind_sentence
            yield from task.notes
        yield from self.notes
        if self.reused:
            yield f"Reused from an earlier session: {', '.join(self.reused)}."

    def with_tasks(self, tasks: Sequence[TaskEvidence]) -> "Evidence":
        shown, connected = (_summed({task.task_id: getattr(task, name) for task in tasks}) for name in CLAIMS[2:])
        # An event has a size limit, so many tasks share the room for names.
        most = max(4 * MAX_NAMED // max(len(tasks), 1), 1)
        tasks = [
            each.model_copy(update={"shown": each.shown.model_copy(update={"tests": each.shown.tests[:most]})})
            for each in tasks
        ]
        return self.model_copy(update={"tasks": tuple(tasks), "shown": shown, "connected": connected})


def _summed(results: dict[str | None, ClaimResult]) -> ClaimResult:
    """The worst standing among the tasks, with the words of those that have it."""
    if len(results) <= 1:
        return next(iter(results.values()), NOT_LOOKED_FOR)
    standings = [each.standing for each in results.values()]
    worst = next(standing for standing in ("missing", "accepted", "holds", "not claimed") if standing in standings)
    chosen = {task_id: each for task_id, each in results.items() if each.standing == worst}
    who: dict[str, list[str]] = {}
    for task_id, each in chosen.items():
        who.setdefault(each.sentence, []).append(str(task_id))
    sentence = " ".join(f"{', '.join(ids)}: {said}" for said, ids in list(who.items())[:10])
    tests = [name for each in chosen.values() for name in each.tests]
    summed = {"sentence": sentence, "tests": tuple(tests[:MAX_NAMED]), "count": sum(c.count for c in chosen.values())}
    return next(iter(chosen.values())).model_copy(update=summed)


NOT_LOOKED_FOR = ClaimResult(holds=None, sentence="It was not looked for.")
