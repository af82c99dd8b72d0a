"""Shown: some test fails on the old code, or cannot load there, and passes on the new."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wakeline.contracts.evidence import ClaimResult
from wakeline.services.reviewer.evidence.experiments import Experiments
from wakeline.services.reviewer.evidence.flags import listed
from wakeline.services.reviewer.evidence.runs import Run, is_called

_NO_MODULE = re.compile(r"ModuleNotFound|ImportError|Cannot find (module|package)|Failed to load url|LoadError")
NOTHING_SHOWS_IT = "No test fails on the old code and passes on the new."


@dataclass(frozen=True)
class Witnesses:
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
class Search:
    experiments: Experiments
    command: str | None
    before: Run
    after: Run
    is_fix: bool

    def witnesses(self) -> Witnesses | None:
        """The tests that the change adds, edits or mends are tried first, which mostly saves a run of the suite."""
        split = self.experiments.split
        if split.new_tests == split.mix.after or not (self.after.green or self.after.named("passed")):
            return None
        if self.after.says_less_than(self.before):
            return None
        if not self.after.tests:
            return self._among([], [])
        passing = [name for name in self.after.named("passed") if name not in self.after.excused]
        touched = {declared for hunk in split.hunks for declared in hunk.tests}
        likely = [name for name in passing if self.before.tests.get(name) != "passed"] if self.before.tests else []
        likely += [name for name in passing if name not in likely and any(is_called(name, each) for each in touched)]
        if split.new_tests == split.mix.before:
            return self._among(likely or passing, [])
        return (self._among(likely, likely) if likely else None) or self._among(passing, [])

    def _among(self, wanted: Sequence[str], only: Sequence[str]) -> Witnesses | None:
        split = self.experiments.split
        found = self._failing(split.new_tests, wanted, only)
        adds_files = split.new_tests_and_files != split.new_tests
        if found and (found.by_loading or found.lacks_a_module) and self.is_fix and adds_files:
            # A test that needs no more than a new file to pass does not show that a bug has gone.
            found = self._failing(split.new_tests_and_files, found.tests, found.tests)
        return found

    def _failing(self, tree: str, wanted: Sequence[str], only: Sequence[str]) -> Witnesses | None:
        on, need, excused = self.experiments.on, self.experiments.need, self.after.excused
        if (first := self._read(need(on(tree, self.command, 1, only))[0].run(excused), wanted)) is None:
            return None
        # A test can fail merely for being run alone, so the new code runs the same few.
        again = on(tree, self.command, 2, first.tests)
        controls = [on(self.experiments.split.mix.after, self.command, 2, again.only)] if again.only else []
        second, *control = (each.run(excused) for each in need(again, *controls))
        if (agreed := self._read(second, first.tests)) is None or not control:
            return agreed
        tests = [name for name in agreed.tests if control[0].tests.get(name) == "passed"]
        is_theirs = bool(second.tests) or not control[0].named("failed")
        return replace(agreed, tests=tests) if tests and is_theirs else None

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
