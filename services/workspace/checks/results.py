"""What a test command's output says: each test's result."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, TestCase

from wakeline.contracts.workspace import TestStatus
from wakeline.services.workspace.checks.endings import _PYTEST_SUMMARY

Results = dict[str, TestStatus]


_STATUSES: dict[str, TestStatus] = {
    **dict.fromkeys(("ok", "OK", "PASS", "Passed", "EXPECTEDFAIL", "✓", "√", "✔"), "passed"),
    **dict.fromkeys(("FAIL", "FAILED", "ERROR", "unexpected success", "not ok", "✕", "\u00d7", "✖"), "failed"),
    **dict.fromkeys(("skipped", "expected failure", "SKIP", "ignored", "Skipped", "Not Run (Disabled)"), "skipped"),
    **dict.fromkeys(("○", "✎", "↓", "□", "-", "\ufe63"), "skipped"),
}
_REPORTED: dict[str, TestStatus] = {"passed": "passed", "failed": "failed"}


def read_results(
    output: str, junit: bytes | None, paths: Collection[str], node_reports: Sequence[bytes] = ()
) -> Results | None:
    """None unless every test is named. `paths` are the tree's files, and `junit` is pytest's report."""
    readers = (_unittest, _go, _cargo, _tap, _node, _mocha, _ctest, _meson, *(() if node_reports else (_jest, _vitest)))
    parts = [*(read(output) for read in readers), *(_node_report(report, paths) for report in node_reports)]
    if junit is not None or _PYTEST_SUMMARY.search(output):
        parts.append(_pytest(output, junit, paths))
    if any(part is None for part in parts):
        return None
    return _collect(pair for part in parts if part for pair in part) or None


Named = list[tuple[str, TestStatus]] | None
"""Empty when this runner did not run, and None when it ran without naming every test."""


def _collect(named: Iterable[tuple[str, TestStatus]]) -> Results:
    """Where tests share a name, the worst result stands."""
    results: Results = {}
    for name, status in named:
        results[name] = max(status, results.get(name, status), key=("passed", "skipped", "failed").index)
    return results


def _if_all(named: list[tuple[str, TestStatus]], totals: Iterable[str]) -> Named:
    counts = list(map(int, totals))
    return [] if not counts else named if len(named) == sum(counts) else None


def _pytest(output: str, junit: bytes | None, paths: Collection[str]) -> Named:
    # A second run of pytest overwrites the first one's report, and -x stops before the rest are named.
    stopped = re.search(r"(?m)^!+ (stopping after|_pytest\.outcomes\.Exit|KeyboardInterrupt)", output)
    if junit is None or stopped or len(_PYTEST_SUMMARY.findall(output)) > 1:
        return None
    # pytest names files from its root folder, which may be any folder of the tree.
    endings = (path.split("/", depth)[-1] for path in paths for depth in range(path.count("/") + 1))
    modules = {
        path.removesuffix(".py").replace("/", "."): path for path in sorted(endings, key=lambda p: p[-3:] == ".py")
    }
    try:
        cases = [case for suite in JUnitXml.fromstring(junit) for case in suite]
    except (ParseError, SyntaxError, JUnitXmlError):
        return None
    return [(_node_id(case, modules), _status(case)) for case in cases if case.name]


def _node_id(case: TestCase, modules: dict[str, str]) -> str:
    name = case.name or ""
    if not case.classname:
        return modules.get(name, name)
    parts = case.classname.split(".")
    for end in range(len(parts), 0, -1):
        if path := modules.get(".".join(parts[:end])):
            return "::".join([path, *parts[end:], name])
    return f"{case.classname}::{name}"


def _status(case: TestCase) -> TestStatus:
    return "failed" if case.is_failure or case.is_error else "skipped" if case.is_skipped else "passed"


def _node_report(report: bytes, paths: Collection[str]) -> Named:
    """Jest's JSON, which Vitest writes too. A file that fails outside its tests stands for them."""
    named: list[tuple[str, TestStatus]] = []
    try:
        for file in json.loads(report)["testResults"]:
            parts = file["name"].split("/")
            path = next((end for start in range(len(parts)) if (end := "/".join(parts[start:])) in paths), parts[-1])
            tests = [
                (
                    " > ".join(filter(None, [path, *each["ancestorTitles"], each["title"]])),
                    _REPORTED.get(each["status"], "skipped"),
                )
                for each in file["assertionResults"]
            ]
            is_unexplained = file["status"] == "failed" and all(status != "failed" for _, status in tests)
            named += [*tests, (path, "failed")] if is_unexplained else tests
    except (ValueError, LookupError, TypeError):
        return None
    return named


def _unittest(output: str) -> Named:
    report = re.split(r"(?m)^={70}$", output)[0]
    pieces = re.split(r"(?m)^([\w.]+) \(([\w.]+)\)(?= \.\.\. |$)", report)[1:]
    named: list[tuple[str, TestStatus]] = []
    for method, place, rest in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        words = re.findall(
            r"(?m)(?:^|\.\.\. )(ok|FAIL|ERROR|skipped|expected failure|unexpected success)(?: ['\"].*)?$", rest
        )
        if words:
            name = place if place.endswith(f".{method}") else f"{place}.{method}"
            named.append((name, _collect((name, _STATUSES[word]) for word in words)[name]))
    return _if_all(named, re.findall(r"(?m)^Ran (\d+) tests? in ", output))


def _go(output: str) -> Named:
    pieces = re.split(r"(?m)^(ok  |FAIL)\t(\S+)(.*)$", output)
    named: list[tuple[str, TestStatus]] = []
    for text, verdict, package, remark in zip(*(pieces[start::4] for start in range(4)), strict=False):
        tests = re.findall(r"(?m)^ *--- (PASS|FAIL|SKIP): (\S+)", text)
        if "failed]" in remark:
            named.append((package, "failed"))
        elif "[no tests to run]" not in remark:
            if not tests or len(tests) != text.count("=== RUN ") or re.search(r"(?m)^panic: ", text):
                return None
            named += [(f"{package}::{name}", _STATUSES[word]) for word, name in tests]
            if verdict == "FAIL" and all(word != "FAIL" for word, _ in tests):
                named.append((package, "failed"))
    return named


def _cargo(output: str) -> Named:
    # Without --no-fail-fast, cargo runs no target after one that fails.
    if "error: test failed" in output and not re.search(r"error: \d+ targets? failed", output):
        return None
    tests = re.findall(r"(?m)^test (.+?)(?: \(line \d+\))?(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)", output)
    totals = re.findall(r"(?m)^running (\d+) tests?$", output)
    return _if_all([(name, _STATUSES[word]) for name, word in tests], totals)


def _tap(output: str) -> Named:
    named: list[tuple[str, TestStatus]] = []
    parents: list[str] = []
    for indent, title, word, name, directive in re.findall(
        r"(?m)^((?:    )*)(?:# Subtest: (.*)|(ok|not ok) \d+ - (.*?)( # (?:SKIP|TODO).*)?)$", output
    ):
        parents = parents[: len(indent) // 4]
        if word:
            named.append((" > ".join([*parents, name]), "skipped" if directive else _STATUSES[word]))
        else:
            parents.append(title)
    return _if_all(named, re.findall(r"(?m)^# (?:tests|suites) (\d+)$", output))


def _node(output: str) -> Named:
    """Node's own runner prints this in place of TAP from version 23, and then lists its failures again."""
    named: list[tuple[str, TestStatus]] = []
    parents: list[str] = []
    for indent, sign, name, remark in re.findall(
        r"(?m)^((?:  )*)([▶✔✖\ufe63]) (.*?)(?: \([\d.]+ms\))?( # .*)?$", output.partition("✖ failing tests:")[0]
    ):
        parents = parents[: len(indent) // 2]
        if sign == "▶":
            parents.append(name)
        else:
            named.append((" > ".join([*parents, name]), "skipped" if remark else _STATUSES[sign]))
    return _if_all(named, re.findall(r"(?m)^\u2139 (?:tests|suites) (\d+)$", output))


def _jest(output: str) -> Named:
    named: list[tuple[str, TestStatus]] = []
    parents: list[str] = []
    for line in output.splitlines():
        if file := re.match(r" ?(?:PASS|FAIL) +(\S+)", line):
            parents = [file[1]]
        elif not line.startswith("  ") or "●" in line:
            parents = []
        elif parents and (
            row := re.fullmatch(r"( +)(?:([✓√✕○✎]) (?:skipped |todo )?)?(.*?)(?: \([\d.]+ m?s\))?", line)
        ):
            parents = parents[: len(row[1]) // 2]
            if row[2]:
                named.append((" > ".join([*parents, row[3]]), _STATUSES[row[2]]))
            else:
                parents.append(row[3])
    totals = re.findall(r"(?m)^Tests: .*?(\d+) total", output)
    return None if totals and "Test suite failed to run" in output else _if_all(named, totals)


def _vitest(output: str) -> Named:
    tests = re.findall(r"(?m)^ +([✓\u00d7↓□]) (\S+ > .*?)(?: \d+ms)?$", output)
    totals = re.findall(r"(?m)^ +Tests .*\((\d+)\)$", output)
    if totals and "Failed Suites" in output:
        return None
    return _if_all([(name, _STATUSES[sign]) for sign, name in tests], totals)


def _mocha(output: str) -> Named:
    """Only by title, since what a test prints cannot be told from the name of a suite."""
    report, *ends = re.split(r"(?m)^  \d+ passing \(", output)
    tests = re.findall(r"(?m)^(?:  )+([✓✔√-]|\d+\)) (.*?)(?: \(\d+ms\))?$", report)
    # The tests behind a hook that fails are not named.
    if len(ends) > 1 or (ends and any(re.match(r'"(before|after) \w+" hook', name) for _, name in tests)):
        return None
    totals = re.findall(r"(?m)^  (\d+) (?:passing \(|pending$|failing$)", output)
    return _if_all([(name, _STATUSES.get(sign, "failed")) for sign, name in tests], totals)


def _ctest(output: str) -> Named:
    tests = re.findall(r"(?m)^ *\d+/\d+ Test +#\d+: (.+?) \.+(?:\*\*\*| +)(\S.*?) +[\d.]+ sec$", output)
    named = [(name, _STATUSES.get(word, "failed")) for name, word in tests]
    return _if_all(named, re.findall(r"(?m)^ *1/(\d+) Test +#", output))


def _meson(output: str) -> Named:
    words = "OK|FAIL|SKIP|EXPECTEDFAIL|UNEXPECTEDPASS|TIMEOUT|ERROR"
    tests = re.findall(rf"(?m)^ *\d+/(\d+) (.*?\S) +({words}) +[\d.]+s", output.partition("Summary of Failures:")[0])
    named = [(name, _STATUSES.get(word, "failed")) for _, name, word in tests]
    return _if_all(named, {total for total, _, _ in tests})


def count(results: Results) -> dict[TestStatus, int]:
    return {"passed": 0, "failed": 0, "skipped": 0, **Counter(results.values())}


def added(results: Results, named: Iterable[tuple[str, TestStatus]]) -> Results:
    """Adds these tests, and gives them by the names that they got. A name that is taken gets a number."""
    own: Results = {}
    seen = Counter[str]()
    for name, status in named:
        while (free := f"{name} (#{seen[name] + 1})" if seen[name] else name) in results:
            seen[name] += 1
        results[free] = own[free] = status
    return own
