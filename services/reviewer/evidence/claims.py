"""The claims Green and Connected, and which claims a task needs by its kind. Kept and Shown have their own modules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.contracts.commits import CommitKind
from wakeline.contracts.evidence import NOT_LOOKED_FOR, ClaimResult, TaskEvidence
from wakeline.contracts.split import BROKEN_ON_PURPOSE, ChangedPackage
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.runs import Run, listed, paired
from wakeline.services.reviewer.evidence.shown import NOTHING_CAN_SHOW_IT, NOTHING_SHOWS_IT, Witnesses, WitnessSearch

NO_NEW_BEHAVIOUR = ClaimResult.of(None, "No new behaviour is claimed.")
ONLY_DOCUMENTATION = ClaimResult.of(None, "Only documentation changed.")
NO_SOURCE = ClaimResult.of(None, "No package's source changed.")
IMPLIED = ClaimResult.of(True, "A test that tells the old code from the new has loaded it.")
_BUILT_FROM = {(".so", ".node"): r"\.(?!proto$)\w+$", ("_pb2.py", ".pb.go"): r"\.proto$"}
_NOT_BUILT_IN = re.compile(r"(^|/)(examples?|samples?|docs?|bench(es|marks?)?)/")


@dataclass(frozen=True)
class ChosenKind:
    name: CommitKind | None = None
    chosen_by: str | None = None


@dataclass(frozen=True)
class Suite:
    """A command, with its runs on the old tree and the new."""

    command: str | None
    before: Run
    after: Run


def task_evidence(experiments: Experiments, task_id: str | None, kind: ChosenKind, suite: Suite) -> TaskEvidence:
    split, named = experiments.split, {"task_id": task_id, "kind": kind.name, "chosen_by": kind.chosen_by}
    if kind.name is None and split.only_documentation:
        return TaskEvidence(**named, shown=ONLY_DOCUMENTATION, connected=NO_SOURCE)
    if kind.name not in (None, "fix", "feat"):
        return TaskEvidence(**named, shown=NO_NEW_BEHAVIOUR, connected=_connected(experiments, suite))
    if (found := _witnesses(experiments, suite, is_fix=kind.name == "fix")) is None:
        unshown = ClaimResult.of(False, NOTHING_CAN_SHOW_IT if suite.after.fails_without_names else NOTHING_SHOWS_IT)
        return TaskEvidence(**named, shown=unshown, connected=NOT_LOOKED_FOR)
    notes = _unloaded(experiments, suite) if len(split.packages) > 1 else []
    return TaskEvidence(
        **named, shown=found.claim, connected=IMPLIED, rests_on_loading=found.by_loading, notes=tuple(notes[:10])
    )


def _witnesses(experiments: Experiments, suite: Suite, *, is_fix: bool) -> Witnesses | None:
    found = WitnessSearch(experiments, suite.command, suite.before, suite.after, is_fix).witnesses()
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
    packages = _unloaded_packages(experiments, suite.command, suite.after)
    if packages and (whole := _whole(experiments, suite)):
        return _unloaded(experiments, whole)
    return list(map(_why_unloaded, packages))


def _whole(experiments: Experiments, suite: Suite) -> Suite | None:
    """The whole suite, where a fast command could not make the claim."""
    return whole_suite(experiments, suite.after.excused) if suite.command != experiments.commands.test else None


def whole_suite(experiments: Experiments, excused: frozenset[str]) -> Suite:
    command, mix = experiments.commands.test, experiments.split.mix
    before, after = experiments.need(experiments.on(mix.before, command), experiments.on(mix.after, command))
    return Suite(command, before.run(excused), after.run(excused))


def green(experiments: Experiments, before: Run, after: Run, repeat: int) -> ClaimResult:
    """The suite passes on the new code, on the dependencies that it declares."""
    if (result := after.result) is None:
        return ClaimResult.of(False, "There is no test command, so nothing was tested. Name one with --test.")
    command, failed = f"`{result.command}`", after.named("failed")
    if after.has_no_tests:
        return ClaimResult.of(False, f"{command} ran no tests.")
    if not after.surely_green:
        failing = failed or after.excused_failures
        names = f" Failing: {listed(failing, 3)}." if failing else ""
        parts = [part for part in after.parts if part.result and not part.result.passed]
        endings = [f"{part.title} {part.ending}.{part.result.never_ran}" for part in parts[:3] if part.result]
        return ClaimResult.of(False, " ".join(endings) + names, failing)
    if failed:
        return ClaimResult.of(False, f"{command} exits with 0, but reports as failed: {listed(failed, 3)}.", failed)
    if after.says_less_than(before):
        return ClaimResult.of(
            False, f"{command} exits with 0, but no longer reports its tests, so none is known to run."
        )
    if doubt := _old_builds(experiments, result.old_builds):
        return ClaimResult.of(False, doubt)
    times = f" {repeat} times in a row" if repeat > 1 else ""
    count = f" ({len(after.named('passed')):,} passed)" if after.tests else ""
    aside = f", but for the quarantined {listed(after.excused_failures)}" if after.excused_failures else ""
    return ClaimResult.of(True, f"{command} passes{times}{count}{aside}.")


def _old_builds(experiments: Experiments, builds: Sequence[str]) -> str | None:
    """Why the tests may have run on a stale build. Connected misses that if they also load other changed code."""
    if folders := [path for path in builds if path.endswith("/")]:
        return (
            f"The tests ran on the checkout's earlier build of {listed(folders, 3)}, whose sources have changed. "
            "Its package's `build` script is missing or fails here, so the test command has to build it."
        )
    if catalogs := [path for path in builds if path.endswith(".mo")]:
        return (
            f"The tests ran on the checkout's earlier {listed(catalogs, 3)}, whose translations have changed. "
            "msgfmt is missing or fails here, so the test command has to compile them."
        )
    for products, sources in _BUILT_FROM.items():
        old = [path for path in builds if path.endswith(products)]
        changed = [path for path in experiments.split.built_sources if re.search(sources, path)]
        # A folder such as `examples` counts only where a module was built inside it.
        aside = {path: found[2] for path in changed if (found := _NOT_BUILT_IN.search(path))}
        changed = [path for path in changed if path not in aside or any(aside[path] in each.split("/") for each in old)]
        if old and changed:
            return (
                f"{listed(changed, 3)} changed, but the tests ran on the checkout's earlier build of {listed(old, 3)}. "
                "The test command has to build it."
            )
    return None


def _unloaded_packages(experiments: Experiments, command: str | None, after: Run) -> list[ChangedPackage]:
    """For Connected: the changed packages that can be broken on purpose without the suite failing."""
    packages = experiments.split.packages
    tried = [each for each in packages if each.broken and (after.green or after.named("passed"))]
    outcomes = experiments.need(*(experiments.on(each.broken, command) for each in tried if each.broken))
    loaded = [
        each for each, its in zip(tried, outcomes, strict=True) if _fails_when_broken(after, its.run(after.excused))
    ]
    return [each for each in packages if each not in loaded]


def _fails_when_broken(whole: Run, broken: Run) -> bool:
    """Beside a suite, a part such as a type check does not count, since it can fail on code that it never runs."""
    pairs = paired(whole, broken)
    return any(_fails(*pair) for pair in [pair for pair in pairs if pair[0].is_a_suite] or pairs)


def _fails(whole: Run, broken: Run) -> bool:
    result = broken.result
    if result is None or result.timed_out or not broken.red:
        return False
    if whole.tests and broken.tests:
        return any(broken.tests.get(name) != "passed" for name in whole.named("passed") if name not in whole.excused)
    # Where tests have names, a failure without any may be a linter's or a compiler's, and show nothing.
    return BROKEN_ON_PURPOSE in result.output or (whole.green and (not whole.tests or broken.reached_a_test))


def _why_unloaded(package: ChangedPackage) -> str:
    files = f"{listed(package.files, 3)}, in {package.name}"
    if package.broken is None:
        return f"It is not known whether any suite loads {files}: Wakeline cannot break such files on purpose."
    return f"No suite loads {files}: with that broken on purpose, no test failed."
