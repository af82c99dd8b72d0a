"""One run of the test command, and what its results show and hide."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from wakeline.contracts.check_results import CommandResult, TestStatus
from wakeline.contracts.cuts import first_names
from wakeline.services.kit.command_groups import enclosed, preparation
from wakeline.services.kit.suite_output import ran_something, without_number
from wakeline.services.kit.text import one_line

_SOURCE_SUFFIX = r"\.(py|[cm]?[jt]sx?|go|rs)"
_LOAD_ERROR = re.compile(rf"_FailedTest|\bsetUp(Class|Module)\b|^[^:>]+{_SOURCE_SUFFIX}$")
_STOPPED = re.compile(
    r"stopping after \d+ failures?|errors? during collection|\[(build|setup) failed\]|could not compile|^panic: "
    r"|Test suite failed to run|ERROR collecting|to rerun pass|Interrupted: |_pytest\.outcomes\.Exit"
    r"|^\[INFO\] .* \.+ ?SKIPPED$|COMPILATION ERROR|The forked VM terminated|Execution failed for task",
    re.MULTILINE,
)
_FAILS_FAST = re.compile(r"(?<!\S)(-[qvs]*x[qvs]*|--exitfirst|--maxfail\S*|--?failfast|--bail\S*|&&)(?!\S)")
_RUNNER = re.compile(
    r"[^;&|\n]*\b(pytest|unittest|manage\.py test|(cargo|go) test|node .*--test|jest|vitest|mocha|rspec)\b[^;&|\n]*"
)
_NOT_LOADED = re.compile(
    r"(Import|ModuleNotFound|Syntax)Error|Cannot find (module|package)|could not compile|\[(build|setup) failed\]"
    r"|errors? during collection|Test suite failed to run|error TS\d|COMPILATION ERROR|undefined reference|LoadError"
    r"|: (fatal )?error: |No such file or directory"
)
_COUNT = re.compile(
    r"(?m)^Ran \d+ tests? in|\b\d+ (pass|fail)(ed|ing)\b|^\S tests \d|Tests run: \d|\b\d+ (examples?|runs),"
)


@dataclass(frozen=True)
class Run:
    result: CommandResult | None
    tests: Mapping[str, TestStatus]
    """Empty when the runner gives only an exit code."""
    excused: frozenset[str] = frozenset()
    """Quarantined and flaky tests, whose failures count against nobody."""

    @cached_property
    def parts(self) -> list["Run"]:
        """The groups and the steps that ran apart, each with its own tests. Most runs are their own one part."""
        if self.result is None or not self.result.parts:
            return [self]
        tests = iter(self.tests.items())
        return [
            Run(part, dict(islice(tests, sum((part.counts or {}).values()))), self.excused)
            for part in self.result.parts
        ]

    @property
    def is_a_suite(self) -> bool:
        """The command ran tests, as opposed to a compiler or a linter."""
        return bool(self.tests) or self._has_a_count

    @property
    def title(self) -> str:
        return self.result.title if self.result else "The test command"

    @property
    def group(self) -> str:
        return self.result.within or self.result.command if self.result else ""

    def command_for(self, names: Collection[str]) -> str | None:
        """The groups that hold these tests, after any that may build for them. None if that is the whole command."""
        wanted = set(map(without_number, names))
        holders = {part.group for part in self.parts if not wanted.isdisjoint(map(without_number, part.tests))}
        others = {part.group for part in self.parts if part.is_a_suite} - holders
        every = list(dict.fromkeys(part.group for part in self.parts))
        end = max((number for number, group in enumerate(every, 1) if group in holders), default=0)
        chosen = [group for group in every[:end] if group not in others]
        return " && ".join(map(enclosed, chosen)) if 0 < len(chosen) < len(every) else None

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
        if self.result.parts:
            return all(part.exited_well for part in self.parts)
        only_excused = bool(self.excused_failures) and not self.named("failed") and not self._may_have_stopped
        return self.result.passed or only_excused

    @property
    def _may_have_stopped(self) -> bool:
        result = self.result
        if result is None or result.timed_out or result.stopped_early or result.unreached:
            return True
        return bool(_STOPPED.search(result.output) or _FAILS_FAST.search(self._command))

    @property
    def _command(self) -> str:
        """The command, without any `cd` or `export` before it."""
        return " && ".join(preparation(self.result.command)[1]).strip() if self.result else ""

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
        if self.result.timed_out:
            return f"times out after {self.result.seconds:.0f} s"
        return f"exits with {self.result.exit_code}"

    def says_less_than(self, earlier: "Run") -> bool:
        """It lacks the report that the earlier run gave, as when the code under test ends the process."""
        return any(
            not new.tests and (bool(old.tests) or (old._has_a_count and not new._has_a_count))
            for old, new in (*paired(earlier, self), (earlier, self))
        )

    @property
    def _has_a_count(self) -> bool:
        return bool(self.result and any(_COUNT.search(part.output) for part in self.result.each_part))

    @property
    def reached_a_test(self) -> bool:
        """For a run that failed without naming its tests: nothing says that it failed to load or to compile."""
        return self.result is not None and not (self.result.cannot_run or _NOT_LOADED.search(self.result.output))

    @property
    def ran_to_its_end(self) -> bool:
        """Whether the output has a runner's closing count, which it may have even if it names no test."""
        output = self.result.output if self.result else ""
        return ran_something(output) and not _STOPPED.search(output)

    def failed_to_load(self, name: str) -> bool:
        return is_load_error(name) or f"/{name}".endswith(self._unbuilt_go_packages)

    @cached_property
    def _unbuilt_go_packages(self) -> tuple[str, ...]:
        printed = "\n".join(part.output for part in self.result.each_part) if self.result else ""
        return tuple(f"/{package}" for package in re.findall(r"(?m)^FAIL\t(\S+) \[", printed))

    @property
    def green(self) -> bool:
        return self.exited_well and not self.has_no_tests

    @property
    def surely_green(self) -> bool:
        """A makefile or a script stops at an excused failure, and what it would have run next is unknown."""
        ended = ((part.result and part.result.passed) or _RUNNER.fullmatch(part._command) for part in self.parts)
        return self.green and all(ended)

    @property
    def red(self) -> bool:
        return not self.exited_well and not self.has_no_tests

    @property
    def fails_without_names(self) -> bool:
        return self.red and not self.tests

    @property
    def partial(self) -> bool:
        """Whether there may be tests that the run never reached, so that a test's absence proves nothing."""
        if self.result is None or not self.red:
            return False
        if self.result.parts:
            return any(part.partial for part in self.parts)
        failed = self.named("failed")
        return self._may_have_stopped or not failed or any(map(is_load_error, failed))


NO_RUN = Run(None, {})


def paired(before: Run, after: Run) -> list[tuple[Run, Run]]:
    """Each part of a later run with the same part of an earlier one. A change can rewrite a package script."""
    if len(before.parts) == len(after.parts) == 1:
        return [(before, after)]
    old, pairs, new = list(before.parts), [], []
    for part in after.parts:
        same = next((number for number, each in enumerate(old) if each.title == part.title), None)
        if same is None:
            new.append(part)
        else:
            pairs.append((old.pop(same), part))
    if not (old and new):
        return [*pairs, *((NO_RUN, part) for part in new)]
    return [*pairs, *(zip(old, new, strict=True) if len(old) == len(new) else [(before, after)])]


def turned_red(before: Run, after: Run) -> list[Run]:
    """The parts of the later run that passed in the earlier one, and now fail."""
    return [new for old, new in paired(before, after) if old.green and new.red]


def is_load_error(name: str) -> bool:
    """Whether a failure stands for a file or a class that could not be loaded, and not for one test."""
    return bool(_LOAD_ERROR.search(name))


def without_case(name: str) -> str:
    """The name that all the parameters of one test share."""
    return re.sub(r"\[.*\]$", "", without_number(name), flags=re.DOTALL)


def is_called(name: str, declared: str) -> bool:
    """Whether a runner's name for a test, with its file, suite and parameters, is that of this function or title."""
    return declared in name and bool(re.search(rf"(?<!\w){re.escape(declared)}($|\[|/| ?\()", name))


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


def listed(names: Sequence[str], limit: int = 10) -> str:
    return first_names([one_line(name, 200) for name in names[:limit]], len(names))
