"""One run of the test command, and what its results show and hide."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from wakeline.contracts.workspace import CommandResult, TestStatus

_SOURCE_SUFFIX = r"\.(py|[cm]?[jt]sx?|go|rs)"
_LOAD_ERROR = re.compile(rf"_FailedTest|\bsetUp(Class|Module)\b|^[^:>]+{_SOURCE_SUFFIX}$")
_STOPPED = re.compile(
    r"stopping after \d+ failures?|errors? during collection|\[(build|setup) failed\]|could not compile|^panic: "
    r"|Test suite failed to run|ERROR collecting|to rerun pass|Interrupted: |_pytest\.outcomes\.Exit",
    re.MULTILINE,
)
_FAILS_FAST = re.compile(r"(?<!\S)(-[qvs]*x[qvs]*|--exitfirst|--maxfail\S*|--?failfast|--bail\S*|&&)(?!\S)")
_RUNNER = re.compile(
    r"[^;&|\n]*\b(pytest|unittest|manage\.py test|(cargo|go) test|node .*--test|jest|vitest)\b[^;&|\n]*"
)
_NOT_LOADED = re.compile(
    r"(Import|ModuleNotFound|Syntax)Error|Cannot find (module|package)|could not compile|\[(build|setup) failed\]"
    r"|errors? during collection|Test suite failed to run|error TS\d|COMPILATION ERROR|undefined reference|LoadError"
    r"|: (fatal )?error: |No such file or directory"
)
_COUNT = re.compile(
    r"(?m)^Ran \d+ tests? in|\b\d+ (pass|fail)(ed|ing)\b|^\S tests \d|Tests run: \d|\b\d+ (examples?|runs),"
)
_RAN_SOMETHING = re.compile(r"^Ran [1-9]|^running [1-9]|^ok\s|\b[1-9]\d* pass(ed|ing)|^\S tests [1-9]", re.MULTILINE)


@dataclass(frozen=True)
class Run:
    result: CommandResult | None
    tests: Mapping[str, TestStatus]
    """Empty when the runner gives only an exit code."""
    excused: frozenset[str] = frozenset()
    """Quarantined and flaky tests, whose failures count against nobody."""

    def named(self, status: TestStatus) -> list[str]:
        names = sorted(name for name, its in self.tests.items() if its == status)
        return [name for name in names if name not in self.excused] if status == "failed" else names

    @property
    def excused_failures(self) -> list[str]:
        return sorted(name for name in self.excused if self.tests.get(name) == "failed")

    @property
    def exited_well(self) -> bool:
        if self.result is None or self.result.cannot_run:
            return False
        only_excused = bool(self.excused_failures) and not self.named("failed") and not self._may_have_stopped
        return self.result.passed or only_excused

    @property
    def _may_have_stopped(self) -> bool:
        result = self.result
        return result is None or bool(
            result.timed_out or _STOPPED.search(result.output) or _FAILS_FAST.search(result.command)
        )

    @property
    def has_no_tests(self) -> bool:
        return self.result is None or self.result.no_tests

    @property
    def had_tests(self) -> bool:
        return not self.has_no_tests and not (self.result and self.result.cannot_run)

    @property
    def ending(self) -> str:
        if self.result is None or self.result.cannot_run:
            return f"cannot be run ({self.result.cannot_run})" if self.result else "is missing"
        return (
            f"times out after {self.result.seconds:.0f} s"
            if self.result.timed_out
            else f"exits with {self.result.exit_code}"
        )

    def says_less_than(self, earlier: "Run") -> bool:
        """It lacks the report that the earlier run gave, as when the code under test ends the process."""
        return not self.tests and (bool(earlier.tests) or (earlier._has_a_count and not self._has_a_count))

    @property
    def _has_a_count(self) -> bool:
        return bool(self.result and _COUNT.search(self.result.output))

    @property
    def reached_a_test(self) -> bool:
        """For a run that failed without naming its tests: nothing says that it failed to load or to compile."""
        return bool(self.result) and not (
            self.result and (self.result.cannot_run or _NOT_LOADED.search(self.result.output))
        )

    @property
    def ran_to_its_end(self) -> bool:
        """Whether the output has a runner's closing count, which it may have even if it names no test."""
        output = self.result.output if self.result else ""
        return bool(_RAN_SOMETHING.search(output)) and not _STOPPED.search(output)

    def failed_to_load(self, name: str) -> bool:
        go_package = self.result is not None and f"FAIL\t{name} [" in self.result.output
        return go_package or is_load_error(name)

    @property
    def green(self) -> bool:
        return self.exited_well and not self.has_no_tests

    @property
    def surely_green(self) -> bool:
        """A makefile or a script stops at an excused failure, and what it would have run next is unknown."""
        result = self.result
        return self.green and result is not None and (result.passed or bool(_RUNNER.fullmatch(result.command.strip())))

    @property
    def red(self) -> bool:
        return not self.exited_well and not self.has_no_tests

    @property
    def partial(self) -> bool:
        """Whether there may be tests that the run never reached, so that a test's absence proves nothing."""
        if self.result is None or not self.red:
            return False
        failed = self.named("failed")
        return self._may_have_stopped or not failed or any(map(is_load_error, failed))


def is_load_error(name: str) -> bool:
    """Whether a failure stands for a file or a class that could not be loaded, and not for one test."""
    return bool(_LOAD_ERROR.search(name))


def without_case(name: str) -> str:
    """The name that all the parameters of one test share."""
    return re.sub(r"\[.*\]$", "", name, flags=re.DOTALL)


def is_called(name: str, declared: str) -> bool:
    """Whether a runner's name for a test, with its file, suite and parameters, is that of this function or title."""
    return declared in name and bool(re.search(rf"(?<!\w){re.escape(declared)}($|\[|/| \()", name))


def _parts(name: str) -> list[str]:
    bare = without_case(name)
    parts = re.findall(r"[^\s/:.()>]+", re.sub(rf"{_SOURCE_SUFFIX}(?=$|[:\s])", "", bare))
    return [*parts, name.removeprefix(bare)] if bare != name else parts


def _within(wanted: list[str], parts: list[str]) -> bool:
    rest = iter(parts)
    return bool(wanted) and all(part in rest for part in wanted)


def matching(wanted: str, names: Collection[str]) -> list[str]:
    """The tests that a node id, a file, a class or a bare function name stands for, and the files that hide them."""
    if wanted in names and not is_load_error(wanted):
        return [wanted]
    parts = {name: _parts(name) for name in names}
    unloaded = [name for name in names if is_load_error(name) and _within(parts[name][-1:], _parts(wanted))]
    # The name may start at the repository's root while the runner's start in a subfolder.
    for dropped in range(wanted.partition("::")[0].count("/") + 1):
        short = _parts(wanted.split("/", dropped)[-1])
        if found := [name for name in names if _within(short, parts[name])]:
            return found
    return unloaded
