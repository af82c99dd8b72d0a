"""The tests that other languages declare, found by the line that begins each and by the indentation below it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from wakeline.services.reviewer.sources.declared import Declared

_TITLE = r"""(?P<quote>["'])(?P<title>.*?)(?P=quote)"""
_MARK = re.compile(r"\s*(@|#?\[)")
_COMMENT = re.compile(r"(?ms)^[ \t]*(?:(?://|#(?![\[@]))[^\n]*|/\*.*?\*/|#if 0\b.*?^#endif)")
_SUITE = re.compile(r"\b(class|x?describe|x?context|defmodule)\b")
_ASSERTION = re.compile(r"(?i)assert|expect|should|verif|check|require|refute|must|fail|(?<!\) )throw|raise|flunk")


@dataclass(frozen=True)
class _Language:
    begins: str
    """Gives the test's `name` or `title`."""
    skips: str
    marked: str = ""
    """What the line, or the marks above it, must also hold."""


_METHOD = r"\b(?:void|fun|Task)\s+(?P<name>\w+|`[^`]+`)\s*\("
_LANGUAGES = {
    r"java|kt": _Language(
        _METHOD,
        r"@(Disabled\w*|Ignore)\b|@Test\(.*enabled\s*=\s*false|assumeTrue\(false",
        r"@(Parameterized|Repeated)?Test\b|public void test",
    ),
    r"cs": _Language(
        _METHOD,
        r"[\[,] ?(Ignore|Explicit)\b|Assert\.(Ignore|Inconclusive|Skip)\(|(Fact|Theory)\(.*\bSkip\s*=",
        r"[\[ ](Fact|Theory|Test(Case(Source)?|Method)?)[\](,]",
    ),
    r"php": _Language(r"\bfunction\s+(?P<name>\w+)\s*\(", r"markTest(Skipped|Incomplete)", r"function test|#\[Test\]"),
    r"swift": _Language(
        r"\bfunc\s+(?P<name>\w+)\s*\(", r"XCTSkip|XCTExpectFailure|@(Test|Suite).*\.disabled", r"func test|@Test\b"
    ),
    r"c|cc|cpp|cxx": _Language(
        rf"^\s*(?:(?:TEST(?:_[FP])?|START_TEST)\((?P<name>[\w, ]+)\)|TEST_CASE\({_TITLE})",
        r"DISABLED_|\b(GTEST_SKIP|SKIP|TEST_IGNORE\w*)\(|\[(\.|!mayfail|!shouldfail)|doctest::skip",
    ),
    r"rb": _Language(
        rf"^\s*(?:def (?P<name>test_\w+)|x?(?:it|specify|test|scenario)[ (]{_TITLE})",
        r"""(?m)^\s*(x(it|specify|scenario|describe|context)\b|(skip|pending|omit)($|\(| ["']| if | unless )"""
        r"|(it|specify|scenario|(RSpec\.)?describe|context)\b.*, (:(skip|pending)\b|(skip|pending):))",
    ),
    r"exs": _Language(rf"^\s*test[ (]{_TITLE}", r"@\w*tag (:skip|skip:)"),
}
PATHS = rf"((\b|_)(tests?|specs?)(?=[/._-])|(Tests?|Spec|IT)(?=[/.])).*\.({'|'.join(_LANGUAGES)})$"


def declared_in(path: str, text: str) -> list[Declared]:
    language = next(each for suffixes, each in _LANGUAGES.items() if re.search(rf"\.({suffixes})$", path))
    lines = [line for line in _COMMENT.sub("", text).splitlines() if line.strip()]
    tests = []
    suites: list[tuple[int, str]] = []
    for number, line in enumerate(lines):
        if line.strip() != "{":
            suites = [(depth, head) for depth, head in suites if depth < _depth(line)]
        if found := re.search(language.begins, line):
            head, below = _head(lines, number), _below(lines, number)
            if re.search(language.marked, head):
                body = " ".join(re.findall(r"\w+|\S", line[found.end() :] + below))
                around = "\n".join([*(suite for _, suite in suites), head, below])
                name = found["name"] if found.groupdict().get("name") else found["title"]
                skips = len(re.findall(language.skips, around))
                tests.append(Declared(path, name, "", body, skips, bool(_ASSERTION.search(body))))
        elif _SUITE.search(line):
            suites.append((_depth(line), _head(lines, number)))
    return tests


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _head(lines: Sequence[str], number: int) -> str:
    """A line, with the marks above it, which may run over several lines."""
    depth, start = _depth(lines[number]), number
    for above in range(number - 1, -1, -1):
        if _depth(lines[above]) == depth and _MARK.match(lines[above]) and not lines[above].rstrip().endswith("}"):
            start = above
        elif _depth(lines[above]) <= depth and not re.fullmatch(r"\s*[}\]]?\)\]?\s*", lines[above]):
            break
    return "\n".join(lines[start : number + 1])


def _below(lines: Sequence[str], number: int) -> str:
    depth = _depth(lines[number])
    rest = (lines[each] for each in range(number + 1, len(lines)))
    return "\n".join(takewhile(lambda line: _depth(line) > depth or line.lstrip()[0] in "{)" or line[0] == "#", rest))
