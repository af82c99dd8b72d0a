"""The syntax errors that a change adds to source code. They are only advice, since a parser can be wrong.

Python's own compiler judges Python, and tree-sitter the other languages. Every function blocks.
"""

import ast
import re
import textwrap
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node, Parser

from wakeline.services.kit.grammars import grammar, grammar_for
from wakeline.services.kit.paths import is_test_data, language_of
from wakeline.services.workspace.tools import newer_syntax

MAX_CHARS = 500_000
MAX_SECONDS = 2
_CHUNK_BYTES = 1024
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_MACROS = r"#\s*(if|define)|\b[A-Z_][A-Z\d_]{2,}\b|\b__\w|\btemplate\b|for_?each"
_OFTEN_MISREAD = {"c": _MACROS, "cpp": _MACROS, "bash": r"<[<>]|\$\{\w*[^\w}]|\[\[|\(\(|`|\bcase\b"}
"""What defeats these grammars in many valid files."""
_TEMPLATE = re.compile(r"(?m)\{\{\s*cookiecutter\.|^[ \t]*\{%-? *(if|for|set|raw)\b|^[/* ]*@flow\b")
_IPYTHON = re.compile(
    r"(?m)^([ \t]*)(?:(?:[\w, ]+= *)?(?:%\w|[!?](?!=))|(?:pip|conda|cd|ls|cat|pwd|mkdir) +[\w.~/-]"
    r"|[\w.*]+\?+ *$)(?:.*\\\n)*.*"
)
_compiling = threading.Lock()


class Fault(NamedTuple):
    line: int
    column: int
    reason: str
    """It quotes nothing from the file but a name or a sign."""
    is_certain: bool = False


def new_faults(path: str, before: str, after: str) -> list[Fault]:
    language = "bash" if language_of(path) == "shell" else grammar_for(path)
    if not language or max(len(before), len(after)) > MAX_CHARS or is_test_data(path):
        return []
    try:
        faults = _new_in_python(before, after) if language == "python" else _new_by_grammar(language, before, after)
    except TimeoutError:
        return []
    return [] if faults and _TEMPLATE.search(after) else faults


def new_faults_in_cell(before: str, after: str) -> list[Fault]:
    """For a Python notebook, where IPython's magics and shell commands are valid too."""

    def plain(source: str) -> str:
        text = source.encode(errors="replace").decode().replace("\r\n", "\n")
        text = _IPYTHON.sub(lambda found: f"{found[1]}pass" + "\n" * found[0].count("\n"), text)
        return textwrap.dedent(text)

    if after.lstrip().startswith("%%") or not _compiler_fault(after):
        return []
    return new_faults("cell.py", plain(before), plain(after))


def _new_in_python(before: str, after: str) -> list[Fault]:
    if not (fault := _python_fault(after)):
        return []
    old = _python_fault(before)
    if not old or (_kind(old) != _kind(fault) and _line(after, fault) not in before.split("\n")):
        return [fault]
    # The compiler stops at the first error, which is an old one.
    return _new_by_grammar("python", before, after)


def _kind(fault: Fault) -> str:
    return re.sub(r"\d+", "", fault.reason)


def _line(text: str, fault: Fault) -> str:
    return "".join(text.split("\n")[fault.line - 1 : fault.line])


def _python_fault(text: str) -> Fault | None:
    if not _compiler_fault(text):
        return None
    older = newer_syntax.rewritten("python", text)
    return _compiler_fault(newer_syntax.without_newer_python(older, _parse("python", older)))


def _compiler_fault(text: str) -> Fault | None:
    try:
        with _compiling, warnings.catch_warnings(action="ignore"):
            compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        if "unpacking cannot be used in" not in error.msg:  # It can since Python 3.15.
            return Fault(error.lineno or 1, error.offset or 0, error.msg[:200], is_certain=True)
    except (ValueError, RecursionError, MemoryError):
        return None
    return None


def _new_by_grammar(language: str, before: str, after: str) -> list[Fault]:
    is_trusted = language not in _OFTEN_MISREAD or not re.search(_OFTEN_MISREAD[language], after)
    if not (is_trusted or before.strip()) or not (root := _tolerant_parse(language, after)).has_error:
        return []
    old_root = _tolerant_parse(language, before)
    faults, old = list(_faults(root)), list(_faults(old_root))
    if not old:
        return faults[:1]
    # A grammar that misreads a file recovers in another way after any change, so only plain signs of harm count.
    if _unpaired(root) > _unpaired(old_root) == 0 or (is_trusted and len(faults) > len(old)):
        known = {_line(before, fault) for fault in old}
        return [fault for fault in faults if _line(after, fault) not in known][:1]
    return []


def _tolerant_parse(language: str, text: str) -> Node:
    root = _parse(language, text)
    older = newer_syntax.rewritten(language, text) if root.has_error else text
    return root if older == text else _parse(language, older)


def _unpaired(root: Node) -> int:
    """How many brackets lack a partner. Those in strings and comments are not tokens."""
    counts, stack = Counter[str](), [root]
    while stack:
        node = stack.pop()
        if not node.is_named and not node.is_missing:
            counts.update(char for char in node.type if char in "{}()[]")
        stack += node.children
    return sum(abs(counts[opening] - counts[closing]) for opening, closing in _CLOSERS.items())


def _faults(root: Node) -> Iterator[Fault]:
    """The innermost errors, in the order of the file."""
    stack = [root] if root.has_error else []
    while stack:
        node = stack.pop()
        if inner := [child for child in node.children if child.has_error or child.is_missing]:
            stack += reversed(inner)
            continue
        yield _fault_at(node)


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
