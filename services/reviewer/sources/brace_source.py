"""The tests that JavaScript, TypeScript, Go and Rust source declares, found by pattern and by matching brackets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from wakeline.services.reviewer.sources.declared import Declared

_COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
_SCRIPT_LITERAL = re.compile(
    _COMMENT
    + r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`|(?<=[(,=])[ ]?/(?![/*>])(?:\\.|[^/\\\n])+/"""
)
_GO_LITERAL = re.compile(_COMMENT + r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|`[^`]*`""")
_RUST_LITERAL = re.compile(_COMMENT + r"""|\br(#*)"[\s\S]*?"\1|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\\n])'""")

_SCRIPT_CALL = re.compile(r"(?<![\w.$])([xf]?(?:it|test|specify|describe|context|suite)(?:\.\w+)*)\s*\(")
_SCRIPT_SUITE = re.compile(r"describe|context|suite")
_SCRIPT_TITLE = re.compile(r"""\s*(["'`])((?:\\.|[^\\])*?)\1""")
_SCRIPT_SKIP = re.compile(r"^x|\.(skip|skipIf|runIf|todo|fails|failing|fixme)\b")
_SCRIPT_SKIP_INSIDE = re.compile(
    r"\b(this|t|ctx|context|test)\.(skip|todo)\(|^\s*,\s*\{[^{}]*\b(skip|todo):(?!\s*false)|\}\s*,\s*skip:(?!\s*false)"
)
_SCRIPT_ONLY = re.compile(r"^f|\.only\b")
_SCRIPT_ASSERTION = re.compile(r"(?i)\b(expect|assert|should|check|verify|throw|t\.\w|\w*equal|ok\(|match\(|rejects)")
_GO_TEST = re.compile(r"^func ((?:Test|Fuzz)(?!Main\b)\w*)\((\w+) [^)]*\)\s*\{", re.MULTILINE)
_RUST_ITEM = re.compile(r"((?:#\[[^\]]*\]\s*)+)(?:pub\s+)?(?:async\s+)?fn\s+(\w+)[^{;]*\{")
_RUST_ASSERTION = re.compile(r"assert|panic|unwrap|expect|check|verify|unreachable|\?")


@dataclass(frozen=True)
class _Source:
    text: str
    code: str
    """The text with its comments and strings blanked out, at the same offsets."""
    ends: dict[int, int]
    """From each opening bracket to the one that closes it."""
    literal: re.Pattern[str]

    def end(self, opening: int) -> int:
        return self.ends.get(opening, len(self.code))

    def body(self, start: int, end: int) -> str:
        bare = self.literal.sub(lambda found: "" if found[0][:2] in ("//", "/*") else found[0], self.text[start:end])
        return " ".join(re.findall(r"\w+|[^\s;,]", bare.replace("'", '"')))


def _read(text: str, literal: re.Pattern[str]) -> _Source:
    code = literal.sub(lambda found: " " * len(found[0]), text)
    ends, opened = {}, []
    for bracket in re.finditer(r"[(){}]", code):
        if bracket[0] in "({":
            opened.append(bracket.start())
        elif opened:
            ends[opened.pop()] = bracket.start()
    return _Source(text, code, ends, literal)


@dataclass(frozen=True)
class _Block:
    callee: str
    title: str
    start: int
    end: int

    @property
    def is_suite(self) -> bool:
        return bool(_SCRIPT_SUITE.search(self.callee))


def _blocks(source: _Source) -> Iterator[_Block]:
    for call in _SCRIPT_CALL.finditer(source.code):
        opening = call.end() - 1
        if source.code.startswith("(", source.end(opening) + 1):  # it.each(table)(title, ...)
            opening = source.end(opening) + 1
        if (title := _SCRIPT_TITLE.match(source.text, opening + 1)) and not call[1].endswith(".step"):
            yield _Block(call[1], title[2], title.end(), source.end(opening))


def declared_in_script(path: str, text: str) -> list[Declared]:
    source = _read(text, _SCRIPT_LITERAL)
    blocks = list(_blocks(source))
    suites = [block for block in blocks if block.is_suite]
    has_focus = any(_SCRIPT_ONLY.search(block.callee) for block in blocks)
    tests = []
    for block in (block for block in blocks if not block.is_suite):
        around = [suite for suite in suites if suite.start < block.start < suite.end]
        callees = [each.callee for each in (*around, block)]
        code = source.code[block.start : block.end]
        out_of_focus = has_focus and not any(map(_SCRIPT_ONLY.search, callees))
        skips = sum(bool(_SCRIPT_SKIP.search(callee)) for callee in callees) + bool(_SCRIPT_SKIP_INSIDE.search(code))
        scope = "::".join(suite.title for suite in around)
        asserts = bool(_SCRIPT_ASSERTION.search(code))
        tests.append(
            Declared(path, block.title, scope, source.body(block.start, block.end), skips + out_of_focus, asserts)
        )
    return tests


def declared_in_go(path: str, text: str) -> list[Declared]:
    source = _read(text, _GO_LITERAL)
    constrained = bool(re.search(r"^//go:build ", text, re.MULTILINE))
    tests = []
    for test in _GO_TEST.finditer(source.code):
        start, end = test.end(), source.end(test.end() - 1)
        code, t = source.code[start:end], test[2]
        skips = constrained + len(re.findall(rf"\b{t}\.Skip(f|Now)?\(", code))
        asserts = bool(re.search(rf"\b{t}\.(Error|Fatal|Fail|Run|Fuzz)|[(,]\s*{t}\s*[,)]|\bpanic\(", code))
        tests.append(Declared(path, test[1], "", source.body(start, end), skips, asserts))
    return tests


def declared_in_rust(path: str, text: str) -> list[Declared]:
    source = _read(text, _RUST_LITERAL)
    tests = []
    for item in _RUST_ITEM.finditer(source.code):
        if re.search(r"#\[(\w+::)*(rs)?test\b", item[1]):
            start, end = item.end(), source.end(item.end() - 1)
            skips = len(re.findall(r"\bignore\b|\bshould_panic\b|#\[cfg\(", item[1]))
            asserts = bool(_RUST_ASSERTION.search(item[1] + source.code[start:end]))
            tests.append(Declared(path, item[2], "", source.body(start, end), skips, asserts))
    return tests
