"""Likely new syntax errors in the languages other than Python, found with tree-sitter."""

import re
import time
from collections import Counter
from collections.abc import Iterator

from tree_sitter import Node, Parser

from wakeline.services.kit.grammars import grammar
from wakeline.services.workspace.tools.syntax_advice.fault import Fault

MAX_SECONDS = 2
MAX_WEIGHED_ERRORS = 20
_CHUNK_BYTES = 1024
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_MACROS = r"#\s*(if|else|endif|define)|[A-Z_]{2}|(?i:for_?each)|\btemplate\b"
_OFTEN_MISREAD = {"c": _MACROS, "cpp": _MACROS, "bash": r"<[<>]|\$\{\w*[^\w}]|\[\[|\(\(|`|\bcase\b"}
"""These grammars often find errors in valid code that has such text."""
_JSX_AMPERSAND = (r"(?<!&)&(?![&=])", "|")
_IMPORTED_TYPE = (r"""\bimport\(["'][^()\n]*\)""", "imported")
_CALL_SIGNATURE = (r"(?m)(?<=[\w>\]}])(?=\n(?:[ \t]*(?:/?\*.*|//.*)?\n)*+[ \t]+<(?:[A-Z]|const |$))", ";")
_ALWAYS_MISREAD = {
    "javascript": [_JSX_AMPERSAND, (r"""(?<=\s)(?:class|for)(?==["'{])""", "attribute")],
    "tsx": [_JSX_AMPERSAND, _IMPORTED_TYPE],
    "typescript": [_IMPORTED_TYPE, _CALL_SIGNATURE],
    "go": [(r"\bnew\((?![\[*]|(?:map|chan|func|struct|interface)\b)", "call(")],
    "java": [(r"\b(?:super|this)\(", "call(")],
}
"""Everyday code that a grammar refuses, and what is parsed in its place."""
_MODIFIERS = re.compile(rb"(.*[{;])?+[\w\s$]*(<[\w\s,]*)?[A-Za-z]")


def added(language: str, before: str, after: str) -> list[Fault]:
    """Grammars lag behind their languages. So an error counts only if brackets have lost their partners, or if there
    are more errors than before and valid code is not likely to cause this one."""
    if not before.strip() and _is_often_misread(language, after):
        return []
    if not (root := _tolerant_parse(language, after)).has_error:
        return []
    old_root, lines = _tolerant_parse(language, before), after.split("\n")
    errors, old_errors, old_lines = list(_errors(root)), list(_errors(old_root)), before.split("\n")
    known = {old_lines[error.start_point[0]] for error in old_errors}
    new = [error for error in errors if lines[error.start_point[0]] not in known][:MAX_WEIGHED_ERRORS]
    if not _unpaired(root) > _unpaired(old_root) == 0:
        new = [each for each in new if len(errors) > len(old_errors) and not _may_be_valid(language, each, lines)]
    return [_fault_at(error) for error in new[:1]]


def _is_often_misread(language: str, text: str) -> bool:
    return language in _OFTEN_MISREAD and bool(re.search(_OFTEN_MISREAD[language], text))


def _may_be_valid(language: str, error: Node, lines: list[str]) -> bool:
    """A word too many among those that start a statement is likely a keyword that the grammar does not know yet."""
    (first, _), (last, end) = error.start_point, error.end_point
    text = "\n".join(lines[first : last + 1])
    if error.is_missing:
        return _is_often_misread(language, f"{text} {error.type}")
    return _is_often_misread(language, text) or (first == last and bool(_MODIFIERS.fullmatch(text.encode()[:end])))


def _tolerant_parse(language: str, text: str) -> Node:
    root = _parse(language, text)
    if not root.has_error or language not in _ALWAYS_MISREAD:
        return root
    for misread, plain in _ALWAYS_MISREAD[language]:
        text = re.sub(misread, plain, text)
    return _parse(language, text)


def _unpaired(root: Node) -> int:
    """How many brackets lack a partner. Those in strings and comments are not tokens."""
    counts, stack = Counter[str](), [root]
    while stack:
        node = stack.pop()
        if not node.is_named and not node.is_missing:
            counts.update(char for char in node.type if char in "{}()[]")
        stack += node.children
    return sum(abs(counts[opening] - counts[closing]) for opening, closing in _CLOSERS.items())


def _errors(root: Node) -> Iterator[Node]:
    """The innermost errors, in the order of the file."""
    stack = [root] if root.has_error else []
    while stack:
        node = stack.pop()
        if inner := [child for child in node.children if child.has_error or child.is_missing]:
            stack += reversed(inner)
        else:
            yield node


def _fault_at(node: Node) -> Fault:
    (row, column), lines = node.start_point, node.end_point[0] - node.start_point[0] + 1
    if node.is_missing:
        return Fault(row + 1, column, "something is missing" if node.is_named else f"{node.type!r} is missing")
    if lines == 1:
        return Fault(row + 1, column, "unexpected text")
    # The parser gave up on a whole stretch, whose start says little.
    unclosed: list[Node] = []
    for child in node.children:
        if child.type in _CLOSERS:
            unclosed.append(child)
        elif partners := [each for each in unclosed if _CLOSERS[each.type] == child.type]:
            unclosed.remove(partners[-1])
    if unclosed:
        row, column = unclosed[-1].start_point
        return Fault(row + 1, column, f"the parser stopped after this {unclosed[-1].type!r}, which may be unclosed")
    return Fault(row + 1, column, f"something in the {lines} lines from here is wrong or unclosed")


def _parse(language: str, text: str) -> Node:
    """The parser is fed in chunks, which lets other threads run and lets it be stopped: it is slow on some input."""
    source, deadline = text.encode(), time.thread_time() + MAX_SECONDS

    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

    tree = Parser(grammar(language)).parse(read)
    if time.thread_time() >= deadline:
        raise TimeoutError
    return tree.root_node
