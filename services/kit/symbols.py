"""Where a source file defines its functions, types and methods, according to tree-sitter."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node, Parser

from wakeline.services.kit.grammars import grammar

MAX_DEPTH = 12
LONG_FUNCTION = 150
"""A function of more lines than this often serves as a module, so its inner functions count too."""

# The grammars name their nodes alike, so one table serves them all.
_FUNCTIONS = {
    *("function_definition", "function_declaration", "generator_function_declaration", "function_item"),
    *("method_definition", "method_declaration", "constructor_declaration", "method", "singleton_method"),
    *("macro_definition", "preproc_function_def", "type_alias_declaration", "type_item", "type_spec"),
    *("type_definition", "const_item", "static_item"),
}
_CONTAINERS = {
    *("class_definition", "class_declaration", "abstract_class_declaration", "class", "module", "internal_module"),
    *("interface_declaration", "enum_declaration", "record_declaration", "struct_declaration", "trait_declaration"),
    *("struct_item", "enum_item", "union_item", "trait_item", "impl_item", "mod_item"),
}
_ONLY_WITH_BODY = {"struct_specifier", "class_specifier", "enum_specifier", "union_specifier"}
_BINDINGS = {"variable_declarator", "assignment_expression", "pair", "field_definition", "public_field_definition"}
_FUNCTION_VALUES = {"arrow_function", "function_expression", "generator_function"}
_WRAPPERS = {
    "export_statement",
    "lexical_declaration",
    "variable_declaration",
    "expression_statement",
    "type_declaration",
}
_UNLABELLED = {"reference_declarator", "parenthesized_declarator"}
_TYPE_ARGUMENTS = re.compile(r"<[^:]*>")
_PREAMBLES = {"comment", "line_comment", "block_comment", "decorator", "attribute_item", "template_parameter_list"}


@dataclass(frozen=True)
class Symbol:
    """Lines count from 0. `start` takes in the comments and decorators above, and `end` is past the last line."""

    name: str
    start: int
    named_at: int
    end: int
    signature: tuple[int, int]
    """The bytes from the start of its definition to its body."""


def symbols_in(text: str, language: str) -> list[Symbol]:
    """In the order of the file, each before those inside it. A method is named `Type.method`."""
    tree = Parser(grammar(language)).parse(text.encode(errors="replace"))
    return list(_walk(tree.root_node, "", 0, None))


def _walk(parent: Node, scope: str, depth: int, preamble: int | None) -> Iterator[Symbol]:
    """`preamble` is the line at which the comments above the next node began."""
    previous_end = -1
    for node in parent.named_children if depth < MAX_DEPTH else ():
        first, last = node.start_point[0], _last_line(node)
        start = first if preamble is None or (previous_end >= 0 and first > previous_end + 1) else preamble
        preamble = start if node.type in _PREAMBLES and first > previous_end else None
        previous_end = last
        if named := _name_node(node):
            name = scope + _receiver(node) + _text(named)
            yield Symbol(name, start, named.start_point[0], last + 1, (node.start_byte, _signature_end(node, named)))
            if node.type in _CONTAINERS or node.type in _ONLY_WITH_BODY or last - first > LONG_FUNCTION:
                yield from _walk(node, f"{name}.", depth + 1, None)
        elif last > first or node.type in _WRAPPERS or node == parent.child_by_field_name("body"):
            yield from _walk(node, scope, depth + 1, start if start < first else None)


def _signature_end(node: Node, named: Node) -> int:
    """Where the grammar marks no body, only the name is sure to be no part of one."""
    value = node.child_by_field_name("value") or node.child_by_field_name("right")
    body = (value if value and node.type in _BINDINGS else node).child_by_field_name("body")
    before = body.prev_sibling if body else None
    while before and before.is_extra:
        before = before.prev_sibling
    return (before or named).end_byte


def _last_line(node: Node) -> int:
    """Some nodes take in their line's end, and so stop at the start of the next."""
    line, column = node.end_point
    return line if column else max(node.start_point[0], line - 1)


def _name_node(node: Node) -> Node | None:
    field = node.child_by_field_name
    if node.type in _BINDINGS:
        value = field("value") or field("right")
        is_function = value is not None and value.type in _FUNCTION_VALUES
        return field("name") or field("left") or field("key") or field("property") if is_function else None
    if node.type in _FUNCTIONS or node.type in _CONTAINERS or (node.type in _ONLY_WITH_BODY and field("body")):
        return field("name") or _innermost(field("declarator"), "declarator") or _innermost(field("type"), "type")
    return None


def _innermost(node: Node | None, field: str) -> Node | None:
    """C wraps a name in its pointers and parameters, and Rust in its generics."""
    while node and node.named_children:
        inner = node.named_children[-1] if node.type in _UNLABELLED else node.child_by_field_name(field)
        if inner is None:
            break
        node = inner
    return node


def _receiver(node: Node) -> str:
    """Go writes a method outside its type."""
    receiver = node.child_by_field_name("receiver")
    owner = receiver.named_children[0].child_by_field_name("type") if receiver and receiver.named_children else None
    return _text(owner).lstrip("*").partition("[")[0] + "." if owner else ""


def _text(node: Node) -> str:
    name = "".join((node.text or b"")[:120].decode(errors="replace").split())
    return _TYPE_ARGUMENTS.sub("", name).replace("::", ".")
