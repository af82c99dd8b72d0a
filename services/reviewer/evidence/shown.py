"""Shown: some test fails on the old code, or cannot load there, and passes on the new."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wakeline.contracts.evidence import ClaimResult
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.runs import NO_RUN, Run, is_called, listed

_NO_MODULE = re.compile(r"ModuleNotFound|ImportError|Cannot find (module|package)|Failed to load url|LoadError")
NOTHING_SHOWS_IT = "No test fails on the old code and passes on the new."
NOTHING_CAN_SHOW_IT = "The suite fails on the new code and names no test that passes, so no test can show the change."


@dataclass(frozen=True)
class Witnesses:
    """The tests that show a change."""

    tests: Sequence[str]
    """Empty where the runner names none."""
    by_loading: bool = False
    lacks_a_module: bool = False
    """They fail by name, but perhaps only at an import of their own."""

    @property
    def claim(self) -> ClaimResult:
        subject, is_one = listed(self.tests, 3) or "The suite", len(self.tests) <= 1
        fails = "cannot load" if self.by_loading else "fails" if is_one else "fail"
        sentence = f"{subject} {fails} on the old code, and {'passes' if is_one else 'pass'} on the new."
        return ClaimResult.of(True, sentence + " That rests on loading alone." * self.by_loading, self.tests)


@dataclass(frozen=True)
class WitnessSearch:
    experiments: Experiments
    command: str | None
    before: Run
    after: Run
    is_fix: bool
    is_of_a_part: bool = False
    """`after` is one part of the command. The others still run, since they may build what it needs."""
    may_choose: bool = True

    def witnesses(self) -> Witnesses | None:
        """A part whose runner only counts its tests goes by its own exit code, and not by a linter's beside it."""
        if self.after.says_less_than(self.before):
            return None
        counted = [part for part in self.after.parts if part is not self.after and part.is_a_suite and not part.tests]
        searches = [self] if self.after.tests or not counted else []
        searches += [replace(self, after=part, is_of_a_part=True) for part in counted]
        return next(filter(None, (search._witnesses() for search in searches)), None)

    def _witnesses(self) -> Witnesses | None:
        """The tests that the change adds, edits or mends are tried first, which mostly saves a run of the suite."""
        split = self.experiments.split
        if split.new_tests == split.mix.after or not (self.after.green or self.after.named("passed")):
            return None
        if not self.after.tests:
            return self._among([], [])
        passing = [name for name in self.after.named("passed") if name not in self.after.excused]
        touched = {declared for hunk in split.hunks for declared in hunk.tests}
        newly = [name for name in passing if self.before.tests.get(name) != "passed"] if self.before.tests else []
        edited = [name for name in passing if any(is_called(name, each) for each in touched)]
        likely = list(dict.fromkeys([*newly, *edited]))
        if split.new_tests == split.mix.before:
            return self._among(likely or passing, [])
        if likely and (found := self._among(likely, likely)):
            return found
        has_run_them_all = likely and self._ignored(likely, self._run(split.new_tests, 1, likely))
        return self._among(passing, likely if has_run_them_all else [])

    def _among(self, wanted: Sequence[str], only: Sequence[str]) -> Witnesses | None:
        split = self.experiments.split
        tree, found = split.new_tests, self._read(self._run(split.new_tests, 1, only), wanted)
        if found and (found.by_loading or found.lacks_a_module) and self.is_fix and split.new_tests_and_files != tree:
            # A test that needs no more than a new file to pass does not show that a bug has gone.
            tree = split.new_tests_and_files
            found = self._read(self._run(tree, 1, found.tests), found.tests)
        return self._confirmed(tree, found.tests) if found else None

    def _confirmed(self, tree: str, tests: Sequence[str]) -> Witnesses | None:
        only = self.experiments.on(tree, self.command, 2, tests).only if self.may_choose else ()
        second = self._run(tree, 2, only)
        if (agreed := self._read(second, tests)) is None or not tests:
            return agreed
        if self.may_choose and (self._ignored(only, second) if only else not agreed.by_loading):
            return agreed
        # A test can fail merely for being run alone, or be missing since its name differs on each run.
        control = self._run(self.experiments.split.mix.after, 2, only)
        passing = [name for name in agreed.tests if control.tests.get(name) == "passed"]
        if passing and (second.tests or not control.named("failed")):
            return replace(agreed, tests=passing)
        return replace(self, may_choose=False)._among(agreed.tests, []) if only else None

    def _run(self, tree: str, number: int, only: Sequence[str]) -> Run:
        only = only if self.may_choose else ()
        command = self.after.command_for(only) or self.command
        (outcome,) = self.experiments.need(self.experiments.on(tree, command, number, only))
        run = outcome.run(self.after.excused)
        return (
            next((part for part in run.parts if part.title == self.after.title), NO_RUN) if self.is_of_a_part else run
        )

    def _ignored(self, only: Sequence[str], run: Run) -> bool:
        """Whether the runner ran the whole suite, though it was asked for less."""
        suite = {name for name, status in self.after.tests.items() if status != "skipped"}
        return bool(suite - set(only)) and all(run.tests.get(name, "skipped") != "skipped" for name in suite)

    def _read(self, old_code: Run, wanted: Sequence[str]) -> Witnesses | None:
        """Those of `wanted` that a run on the old code speaks for."""
        result = old_code.result
        if result is None or result.timed_out or (result.cannot_run and self.before.had_tests):
            return None
        if failed := [name for name in wanted if old_code.tests.get(name) == "failed"]:
            return Witnesses(failed, lacks_a_module=bool(_NO_MODULE.search(result.output)))
        if not (old_code.tests or old_code.has_no_tests) or not wanted:
            is_settled = old_code.red and (self.after.green or bool(wanted))
            return Witnesses(wanted, not old_code.reached_a_test) if is_settled else None
        # A test of a new function does not fail on the old code by name: its file fails to load, or it is not there.
        missing = [name for name in wanted if name not in old_code.tests]
        missing = [name for name in missing if old_code.partial or name not in self.before.tests]
        return Witnesses(missing, by_loading=True) if missing else None
