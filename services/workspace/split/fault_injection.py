"""Makes a source file fail when it runs, and still compile. A suite that passes all the same never loaded it."""

import re
from collections.abc import Iterator

from tree_sitter import Node, Parser

from wakeline.contracts.split import BROKEN_ON_PURPOSE
from wakeline.services.kit.grammars import grammar, grammar_for
from wakeline.services.kit.paths import language_of
from wakeline.services.workspace.split.inline_tests import RUST_TEST_ATTRIBUTE

_FIRST, _, _REST = BROKEN_ON_PURPOSE.partition(" ")
_WORDS = f'"{_FIRST}" + " {_REST}"'
_AT_THE_END = {
    "Python": f"\nraise RuntimeError({_WORDS})\n",
    "JavaScript": f"\n;(() => {{ throw new Error({_WORDS}); }})();\n",
    "Go": f"\nfunc init() {{ panic({_WORDS}) }}\n",
    "Ruby": f"\nraise {_WORDS}\n",
}
_IN_EACH_FUNCTION = {
    "Rust": ("function_item", f'if true {{ panic!(concat!("{_FIRST}", " {_REST}")); }}'),
    "Java": ("method_declaration", f"if (true) throw new IllegalStateException({_WORDS});"),
    "C#": (
        "method_declaration",
        f"if (System.Environment.TickCount != 0) throw new System.Exception({_WORDS});",
    ),
    "PHP": ("method_declaration function_definition", f"throw new \\Error('{_FIRST}' . ' {_REST}');"),
    "C": ("function_definition", "__builtin_trap();"),
    "C++": ("function_definition", "__builtin_trap();"),
}
_RUNS_WHILE_COMPILING = re.compile(rb"\b(const\s+(unsafe\s+)?fn|constexpr|consteval)\b")


def broken(path: str, content: bytes) -> bytes:
    """Adds a statement that fails at run time. The content is unchanged for a language that is not supported."""
    language = language_of(path) or ""
    if language == "shell":
        return re.sub(rb"\A(#!.*\n)?", rb"\g<0>" + f"echo {_FIRST} '{_REST}' >&2; exit 1\n".encode(), content, count=1)
    if language in _AT_THE_END:
        return content + _AT_THE_END[language].encode()
    if language in _IN_EACH_FUNCTION and (name := grammar_for(path)):
        kinds, statement = _IN_EACH_FUNCTION[language]
        for place in sorted(_bodies(Parser(grammar(name)).parse(content).root_node, kinds.split()), reverse=True):
            content = content[:place] + statement.encode() + content[place:]
    return content


def _bodies(root: Node, kinds: list[str]) -> Iterator[int]:
    """The offset of each function's body. Inline tests are skipped, since they would fail without using the code."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if _is_a_test(node):
            continue
        body = node.child_by_field_name("body") if node.type in kinds else None
        if body is None:
            waiting += node.named_children
            continue
        heading = (node.text or b"")[: body.start_byte - node.start_byte]
        if (body.text or b"").startswith(b"{") and not _RUNS_WHILE_COMPILING.search(heading):
            yield body.start_byte + 1


def _is_a_test(node: Node) -> bool:
    before = node.prev_named_sibling
    while before and before.type == "attribute_item":
        if RUST_TEST_ATTRIBUTE.match(before.text or b""):
            return True
        before = before.prev_named_sibling
    return False
