"""Tests that live in source files: Rust's test items and examples, and Python's doctests."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from tree_sitter import Node, Parser

from wakeline.services.kit.grammars import grammar
from wakeline.services.workspace.git.tree_files import as_bytes, as_text

RUST_TEST_ATTRIBUTE = re.compile(rb"#\[\s*(cfg\((all\()?\s*test\b|(\w+::)*test\b|rstest|test_case)")
_MAY_HOLD_TESTS = re.compile(r">>>|```|#!?\[[^\]]*test")


@dataclass(frozen=True)
class Slot:
    """A span of a source file that holds a test or could hold one, such as a docstring."""

    key: tuple[bytes, ...]
    """Identifies the slot across two versions of the file."""
    start: int
    end: int
    is_test: bool = False
    blank: bytes = b""
    """The text that replaces the slot's test when that is removed."""
    after: bytes = b"\n"
    """The text to append when a test is put into an empty slot."""


Finder = Callable[[bytes], Iterator[Slot]]
_END = b"(end)"
"""Ends the key of the slot at the end of a scope, which receives the tests that have no matching slot."""


def test_part(find: Finder, text: str) -> str:
    content = as_bytes(text)
    slots = find(content) if _MAY_HOLD_TESTS.search(text) else ()
    return "\n".join(as_text(content[slot.start : slot.end]) for slot in slots if slot.is_test)


def mix(find: Finder, code: str, tests: str) -> str:
    own, other = as_bytes(code), as_bytes(tests)
    ours, theirs = list(find(own)), {slot.key: slot for slot in find(other)}
    keys = {slot.key for slot in ours}
    for slot in sorted(ours, key=lambda slot: (slot.start, slot.end), reverse=True):
        if slot.key[-1] == _END:
            chosen = [each for key, each in theirs.items() if key[:-1] == slot.key[:-1] and key not in keys]
            chosen = [each for each in chosen if each.is_test and not each.blank]
        elif slot.is_test or (slot.key in theirs and theirs[slot.key].is_test):
            chosen = [theirs[slot.key]] if slot.key in theirs else []
        else:
            continue
        put = b"\n".join(other[each.start : each.end] for each in chosen)
        put = put + slot.after if put and slot.start == slot.end else put or (slot.blank if slot.is_test else b"")
        own = own[: slot.start] + (b"\n" if put and slot.key[-1] == _END else b"") + put + own[slot.end :]
    return as_text(own)


def _text(node: Node | None) -> bytes:
    return (node.text if node else None) or b""


def _python(content: bytes) -> Iterator[Slot]:
    def walk(body: Node, scope: tuple[bytes, ...]) -> Iterator[Slot]:
        if first := next((node for node in body.named_children if node.type != "comment"), None):
            key, start = (*scope, b"doc"), first.start_byte
            indent = content[content.rfind(b"\n", 0, start) + 1 : start]
            if first.type == "expression_statement" and first.named_children[0].type == "string":
                yield Slot(key, start, first.end_byte, b">>>" in _text(first), b'"""Documented."""')
            elif not indent.strip():
                yield Slot(key, start, start, after=b"\n" + indent)
        for node in body.named_children:
            defined = node.child_by_field_name("definition") or node
            if defined.type.endswith("_definition") and (inner := defined.child_by_field_name("body")):
                yield from walk(inner, (*scope, _text(defined.child_by_field_name("name"))))

    return _numbered(walk(Parser(grammar("python")).parse(content).root_node, ()))


def _rust(content: bytes) -> Iterator[Slot]:
    def walk(body: Node, scope: tuple[bytes, ...], end: int) -> Iterator[Slot]:
        inner_docs = [node for node in body.named_children if _text(node).startswith((b"//!", b"/*!"))]
        yield _docs(content, inner_docs, (*scope, b"doc"), body.start_byte + 1 if scope else 0, b"//! Documented.\n")
        before: list[Node] = []
        for node in body.named_children:
            if node.type in ("attribute_item", "line_comment", "block_comment", "inner_attribute_item"):
                before += [node] if _text(node).startswith((b"#[", b"///", b"/**")) else []
                continue
            key, start = (*scope, _heading(node)), (before[0] if before else node).start_byte
            if any(RUST_TEST_ATTRIBUTE.match(_text(each)) for each in before):
                yield Slot(key, start, node.end_byte, is_test=True)
            else:
                docs = [each for each in before if each.type != "attribute_item"]
                yield _docs(content, docs, (*key, b"doc"), start, b"/// Documented.\n")
                if (inner := node.child_by_field_name("body")) and inner.type == "declaration_list":
                    yield from list(walk(inner, key, inner.end_byte - 1))[node.type != "mod_item" :]
            before = []
        yield Slot((*scope, _END), end, end)

    return _numbered(walk(Parser(grammar("rust")).parse(content).root_node, (), len(content)))


def _heading(item: Node) -> bytes:
    named = [_text(item.child_by_field_name(field)) for field in ("name", "trait")]
    subject = named if named[0] else [*named, _text(item.child_by_field_name("type")) or _text(item)[:100]]
    return b" ".join([item.type.encode(), *subject])


def _docs(content: bytes, comments: list[Node], key: tuple[bytes, ...], place: int, blank: bytes) -> Slot:
    start, end = (comments[0].start_byte, comments[-1].end_byte) if comments else (place, place)
    return Slot(key, start, end, b"```" in content[start:end], blank)


def _numbered(slots: Iterator[Slot]) -> Iterator[Slot]:
    """Makes keys unique by numbering repeats, since overloads and conditional definitions share a name."""
    seen: dict[tuple[bytes, ...], int] = {}
    for slot in slots:
        seen[slot.key] = count = seen.get(slot.key, -1) + 1
        key = (*slot.key[:-1], slot.key[-1] + b" %d" % count) if count else slot.key
        yield replace(slot, key=key)


FINDERS: dict[str, Finder] = {".py": _python, ".rs": _rust}
