"""Results by test from the three runners whose own lines say more than any report that they can be asked for."""

import re
from collections.abc import Collection, Iterable

from wakeline.contracts.workspace import TestStatus
from wakeline.services.workspace.checks.reports import Report

_STATUSES: dict[str, TestStatus] = {
    **dict.fromkeys(("ok", "OK", "Passed", "EXPECTEDFAIL"), "passed"),
    **dict.fromkeys(("SKIP", "ignored", "Skipped", "Not Run (Disabled)"), "skipped"),
}
_CARGO_TEST = re.compile(r"(?m)^test (.+?)(?: \(line (\d+)\))?(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)\b")
_CARGO_UNFINISHED = re.compile(r"(?m)^test (\S+)(?: - should panic)? \.\.\. (?!ok|FAILED|ignored)")


def from_output(output: str, paths: Collection[str]) -> list[Report]:
    """`paths` are the tree's. Any other program may print `running 3 tests` too."""
    has_rust = any(path.endswith(".rs") for path in paths)
    return [*(_cargo(output) if has_rust else ()), *_ctest(output), *_meson(output)]


def _report(tests: Iterable[tuple[str, str]], total: int) -> Report:
    named = [(name, _STATUSES.get(word, "failed")) for name, word in tests]
    return Report(named, stopped=len(named) != total)


def _cargo(output: str) -> list[Report]:
    """One for each test program. Its tests run at once, so they are put in order."""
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
    return _report(tests, total)


def _ctest(output: str) -> list[Report]:
    tests = re.findall(r"(?m)^ *\d+/\d+ Test +#\d+: (.+?) \.+(?:\*\*\*| +)(\S.*?) +[\d.]+ sec$", output)
    totals = re.findall(r"(?m)^ *1/(\d+) Test +#", output)
    return [_report(tests, sum(map(int, totals)))] if totals else []


def _meson(output: str) -> list[Report]:
    words = "OK|FAIL|SKIP|EXPECTEDFAIL|UNEXPECTEDPASS|TIMEOUT|ERROR"
    tests = re.findall(rf"(?m)^ *\d+/(\d+) (.*?\S) +({words}) +[\d.]+s", output.partition("Summary of Failures:")[0])
    total = sum(map(int, {total for total, _, _ in tests}))
    return [_report(((name, word) for _, name, word in tests), total)] if tests else []
