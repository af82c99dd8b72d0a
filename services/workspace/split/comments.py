"""Tells whether two versions of a file differ only in their comments and docstrings."""

import re
from collections.abc import Iterator

from tree_sitter import Node, Parser

from wakeline.services.kit.grammars import grammar, grammar_for

MAX_BYTES = 500_000
_WHOLE_LINE_COMMENT = re.compile(rb"(?m)^[ \t]*(?:(?:#+|//+|--)(?:[ \t].*)?\r?$|/\*[\s\S]*?(?:\*/|\Z))")
"""For the languages that have no grammar here."""


def differ_only_in_comments(path: str, old: bytes, new: bytes) -> bool:
    return max(len(old), len(new)) <= MAX_BYTES and _code_lines(path, old) == _code_lines(path, new)


def _code_lines(path: str, content: bytes) -> list[bytes]:
    if name := grammar_for(path):
        code = bytearray(content)
        for comment in _comments_last_first(Parser(grammar(name)).parse(content).root_node, name):
            del code[comment.start_byte : comment.end_byte]
        content = bytes(code)
    else:
        content = _WHOLE_LINE_COMMENT.sub(b"", content)
    return [line.rstrip() for line in content.splitlines() if line.strip()]


def _comments_last_first(root: Node, language: str) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type.endswith("comment") or (language == "python" and _is_a_docstring(node)):
            yield node
        else:
            waiting += node.named_children


def _is_a_docstring(node: Node) -> bool:
    if node.type != "expression_statement" or [child.type for child in node.children] != ["string"]:
        return False
    return all(part.type != "interpolation" for part in node.children[0].children)
