"""Which claims a task needs, by its kind, and whether they hold."""

from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.contracts.evidence import NOT_LOOKED_FOR, ClaimResult, TaskEvidence
from wakeline.contracts.kinds import CommitKind
from wakeline.services.reviewer.evidence import connected
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.runs import Run
from wakeline.services.reviewer.evidence.shown import NOTHING_SHOWS_IT, Search, Witnesses

NO_NEW_BEHAVIOUR = ClaimResult.of(None, "No new behaviour is claimed.")
ONLY_DOCUMENTATION = ClaimResult.of(None, "Only documentation changed.")
NO_SOURCE = ClaimResult.of(None, "No package's source changed.")
IMPLIED = ClaimResult.of(True, "A test that tells the old code from the new has loaded it.")


@dataclass(frozen=True)
class Kind:
    name: CommitKind | None = None
    chosen_by: str | None = None


@dataclass(frozen=True)
class Suite:
    """A command, with its runs on the old tree and the new."""

    command: str | None
    before: Run
    after: Run


def task_evidence(experiments: Experiments, task_id: str | None, kind: Kind, suite: Suite) -> TaskEvidence:
    split, named = experiments.split, {"task_id": task_id, "kind": kind.name, "chosen_by": kind.chosen_by}
    if kind.name is None and split.only_documentation:
        return TaskEvidence(**named, shown=ONLY_DOCUMENTATION, connected=NO_SOURCE)
    if kind.name not in (None, "fix", "feat"):
        return TaskEvidence(**named, shown=NO_NEW_BEHAVIOUR, connected=_connected(experiments, suite))
    if (found := _witnesses(experiments, suite, is_fix=kind.name == "fix")) is None:
        unshown = ClaimResult.of(False, NOTHING_SHOWS_IT)
        return TaskEvidence(**named, shown=unshown, connected=NOT_LOOKED_FOR)
    notes = _unloaded(experiments, suite) if len(split.packages) > 1 else []
    return TaskEvidence(
        **named, shown=found.claim, connected=IMPLIED, rests_on_loading=found.by_loading, notes=tuple(notes[:10])
    )


def _witnesses(experiments: Experiments, suite: Suite, *, is_fix: bool) -> Witnesses | None:
    found = Search(experiments, suite.command, suite.before, suite.after, is_fix).witnesses()
    if found is None and (whole := _whole(experiments, suite)):
        return _witnesses(experiments, whole, is_fix=is_fix)
    return found


def _connected(experiments: Experiments, suite: Suite) -> ClaimResult:
    packages = experiments.split.packages
    if not packages:
        return NO_SOURCE
    if not (sentences := _unloaded(experiments, suite)):
        return ClaimResult.of(True, "With the changed source broken on purpose, the suite fails.")
    if len(packages) == 1 and packages[0].broken is None and _witnesses(experiments, suite, is_fix=False):
        return IMPLIED
    return ClaimResult.of(False, " ".join(sentences[:5]))


def _unloaded(experiments: Experiments, suite: Suite) -> Sequence[str]:
    packages = connected.unloaded(experiments, suite.command, suite.after)
    if packages and (whole := _whole(experiments, suite)):
        return _unloaded(experiments, whole)
    return list(map(connected.sentence_for, packages))


def _whole(experiments: Experiments, suite: Suite) -> Suite | None:
    """The whole suite, where a fast command could not make the claim."""
    return whole_suite(experiments, suite.after.excused) if suite.command != experiments.commands.test else None


def whole_suite(experiments: Experiments, excused: frozenset[str]) -> Suite:
    command, mix = experiments.commands.test, experiments.split.mix
    before, after = experiments.need(experiments.on(mix.before, command), experiments.on(mix.after, command))
    return Suite(command, before.run(excused), after.run(excused))
