"""What a test command's printed output says: results where there is no report, why nothing ran, and coverage."""

import re
from collections.abc import Collection, Iterable, Mapping

from wakeline.contracts.check_results import CommandResult, TestStatus
from wakeline.services.kit.suite_output import ran_something
from wakeline.services.workspace.checks.reports import Case, Report

_STATUSES: dict[str, TestStatus] = {
    **dict.fromkeys(("ok", "OK", "Passed", "EXPECTEDFAIL"), "passed"),
    **dict.fromkeys(("SKIP", "ignored", "Skipped", "Not Run (Disabled)"), "skipped"),
}
_CARGO_TEST = re.compile(r"(?m)^test (.+?)(?: \(line (\d+)\))?(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)\b")
_CARGO_UNFINISHED = re.compile(r"(?m)^test (\S+)(?: - should panic)? \.\.\. (?!ok|FAILED|ignored)")

_CARGO_FAILURE = re.compile(r"(?ms)^---- ([^\n]+?)(?: \(line \d+\))? stdout ----$(.*?)(?=^---- |^failures:$|\Z)")
_PANIC = re.compile(r"(?m)^thread '.*?' (?:\(\d+\) )?(?=panicked)")
NOTHING_COLLECTED = 5
"""The exit code of pytest, and of unittest from Python 3.12, when there are no tests."""

_PYTEST_SUMMARY = re.compile(r"(?m)^=* ?(?:\d+ \w+(?:, )?)+ in [\d.]+s")
_OTHER_SUMMARY = re.compile(
    r"(?m)^(Ran \d+ tests? in |test result: |[#\u2139] tests \d|Tests: +\d| +Tests +\d|ok  \t|FAIL\t| +\d+ passing \("
    r"|\d+% tests passed|Ok: +\d)"
)
_NOT_EXECUTED = re.compile(
    r"(?m)^(\S*python[\d.]*: (No module named \S+|can't open file .*)"
    r"|npm (ERR!|error) ([Mm]issing script|enoent Could not read package\.json).*|.*ERR_PNPM_NO_SCRIPT.*"
    r"|error Command \".*\" not found.*|error: no such command.*|error: could not find `Cargo\.toml`.*"
    r"|error: Failed to spawn.*|go: (cannot find main module|go\.mod file not found).*"
    r"|make: \*\*\* (No rule to make target '[^']*'\.|No targets|\[.*\] Error 12[67]$).*)"
)
_PRE_COMMIT_GAVE_UP = 3
_FETCHING_HOOKS = re.compile(r"(?m)^\[INFO\] (?:Initializing|Installing) environment for (\S+)\.$")
_RAN_NOTHING = re.compile(
    r"(?m)^(Ran 0 tests|running 0 tests|No tests? (files |were )?(found|executed|defined)|\S (tests|pass) 0$"
    r"| *0 passing|0 (examples|runs),|=* ?(no tests ran|\d+ skipped) in )|\[no test(s to run| files)\]"
    r"|\] (No tests to run|Tests are skipped)\.|Tests run: (?P<all>\d+), Failures: 0, Errors: 0, Skipped: (?P=all)$"
)

_NUMBER = r"(\d{1,3}(?:\.\d+)?)"
_TOTALS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # llvm-cov, whose columns are regions, functions and lines
        rf"^TOTAL(?: +\d+ +\d+ +(?:[\d.]+%|-)){{2}} +\d+ +\d+ +{_NUMBER}%",
        # coverage.py
        rf"^TOTAL(?: +\d+){{2,4}} +{_NUMBER}% *$",
        # istanbul's table and summary, as jest, vitest and c8 print them
        rf"^All files *\| *{_NUMBER} *\|",
        rf"^Statements +: {_NUMBER}% ",
        # tarpaulin
        rf"^{_NUMBER}% coverage, \d+/\d+ lines covered",
        # go tool cover -func
        rf"^total:\s+\(statements\)\s+{_NUMBER}%",
    )
]
_GO_PACKAGE = re.compile(rf"(?m)^(?:ok +\t\S+\t\S+\t|\t\S+\t+)coverage: {_NUMBER}% of statements")
_GO_RUN = re.compile(rf"(?m)^coverage: {_NUMBER}% of statements")


def from_output(output: str, paths: Collection[str]) -> list[Report]:
    """Reports parsed from the lines of cargo, CTest and Meson. cargo's count only if the tree's `paths` have Rust."""
    has_rust = any(path.endswith(".rs") for path in paths)
    return [*(_cargo(output) if has_rust else ()), *_ctest(output), *_meson(output)]


def _report(tests: Iterable[tuple[str, str]], total: int, messages: Mapping[str, str] = {}) -> Report:
    named = [Case(name, _STATUSES.get(word, "failed"), messages.get(name, "")) for name, word in tests]
    return Report(named, stopped=len(named) != total)


def _cargo(output: str) -> list[Report]:
    """One report for each test binary. A binary runs its tests in parallel, so they are sorted for a stable order."""
    pieces = re.split(r"(?m)^running (\d+) tests?$", output)[1:]
    reports = [_libtest(text, int(total)) for total, text in zip(pieces[::2], pieces[1::2], strict=True)]
    stops = reports and "error: test failed" in output and not re.search(r"error: \d+ targets? failed", output)
    return [*reports, Report((), stopped=True)] if stops else reports


def _libtest(text: str, total: int) -> Report:
    lines, _, failures = text.partition("\nfailures:\n")
    found = sorted((name, int(line or 0), word) for name, line, word in _CARGO_TEST.findall(lines))
    tests = [(name, word) for name, _, word in found]
    if "\ntest result: " in text:
        # What a test prints past the capture comes between its name and its result.
        tests += [
            (name, "FAILED" if f"    {name}\n" in failures else "ok") for name in _CARGO_UNFINISHED.findall(lines)
        ]
    return _report(tests, total, {name: _PANIC.split(text)[-1] for name, text in _CARGO_FAILURE.findall(failures)})


def _ctest(output: str) -> list[Report]:
    tests = re.findall(r"(?m)^ *\d+/\d+ Test +#\d+: (.+?) \.+(?:\*\*\*| +)(\S.*?) +[\d.]+ sec$", output)
    totals = re.findall(r"(?m)^ *1/(\d+) Test +#", output)
    return [_report(tests, sum(map(int, totals)))] if totals else []


def _meson(output: str) -> list[Report]:
    words = "OK|FAIL|SKIP|EXPECTEDFAIL|UNEXPECTEDPASS|TIMEOUT|ERROR"
    tests = re.findall(rf"(?m)^ *\d+/(\d+) (.*?\S) +({words}) +[\d.]+s", output.partition("Summary of Failures:")[0])
    total = sum(map(int, {total for total, _, _ in tests}))
    return [_report(((name, word) for _, name, word in tests), total)] if tests else []


def found_no_tests(result: CommandResult, output: str, *, has_an_empty_report: bool = False) -> bool:
    """Whether the command ran no test. `output` is the full text, of which `result.output` has only a part."""
    if result.timed_out or result.exit_code not in (0, NOTHING_COLLECTED):
        return False
    if result.counts:
        return not result.counts.get("passed") and not result.counts.get("failed")
    if result.exit_code == NOTHING_COLLECTED:
        return bool(re.search(r"(?i)py\.?test|unittest|no tests ran", f"{result.command} {output}"))
    return (has_an_empty_report or bool(_RAN_NOTHING.search(output))) and not ran_something(output)


def why_not_executed(exit_code: int, output: str) -> str | None:
    """Why the command could not start. None if any tests ran, since their output may quote these messages."""
    if exit_code == 0 or _PYTEST_SUMMARY.search(output) or _OTHER_SUMMARY.search(output):
        return None
    if exit_code in (126, 127):
        lines = output.strip().splitlines() or [f"exit code {exit_code}"]
        return next((line for line in lines if "not found" in line), lines[-1])[:300]
    if exit_code == _PRE_COMMIT_GAVE_UP and (hooks := _FETCHING_HOOKS.findall(output)):
        return f"pre-commit's cache lacks {hooks[-1][:200]}; `pre-commit install-hooks` fetches it"
    found = _NOT_EXECUTED.search(output)
    return found[0][:300] if found else None


def read_coverage(output: str) -> float | None:
    """The last total percentage printed. Go prints one per package and no sizes, so several packages give None."""
    totals = [(found.start(), found[1]) for pattern in _TOTALS for found in pattern.finditer(output)]
    of_go = {*_GO_PACKAGE.findall(output), *_GO_RUN.findall(output)}
    figure = max(totals)[1] if totals else of_go.pop() if len(of_go) == 1 else None
    return float(figure) if figure and float(figure) <= 100 else None
