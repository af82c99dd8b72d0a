"""Reads shell text into its simple commands, each with its folder and its variables."""

import re
from dataclasses import replace

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from wakeline.services.planner.detection.steps import (
    SECRET_NAME,
    TOO_INVOLVED,
    UNKNOWN,
    ShellStep,
    anchor,
    is_unknown,
    unquote,
)

MAX_DEPTH = 100

_BASH = Language(tree_sitter_bash.language())
_IN_ORDER = ("program", "list", "compound_statement", "redirected_statement", "file_redirect", "heredoc_redirect")
_OUTPUT_IS_READ = ("pipeline", "command_substitution", "process_substitution")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
_WORKING_FOLDER = re.compile(r"\$\(pwd\)|`pwd`")
_ALL_ARGUMENTS = re.compile(r'"?\$(?:[@*]|\{[@*]\}|\{@:-([^}]*)\})"?')


def read(text: str, start: ShellStep) -> list[ShellStep]:
    """`start` gives the source file, and the folder and the variables with which the text starts."""
    text = _WORKING_FOLDER.sub("${PWD}", _ALL_ARGUMENTS.sub(r"\1", text))
    root = Parser(_BASH).parse(text.encode(errors="replace")).root_node
    reader = _Reader()
    reader.visit(root, replace(start, exact=start.exact and not root.has_error), 0)
    return [_without(step, reader.shorthands).with_relative_paths() for step in reader.steps]


class _Reader:
    def __init__(self) -> None:
        self.steps: list[ShellStep] = []
        self.variables: dict[str, str] = {}
        self.shorthands: set[str] = set()
        """The shell variables whose values were substituted, so the steps no longer need them."""

    def visit(self, node: Node, at: ShellStep, depth: int) -> ShellStep:
        """Returns the folder and the variables that the next command gets."""
        if depth > MAX_DEPTH:
            self.steps.append(at.running([TOO_INVOLVED]))
            return at
        if node.type == "command":
            return self._command(node, at, depth)
        if node.type in ("variable_assignment", "declaration_command"):
            return self._assign(node, at, depth)
        children = node.named_children
        if node.type == "list" and _ignores_failure(node):
            for child in children:
                self.visit(child, replace(at, conditional=True), depth + 1)
        elif node.type in _IN_ORDER:
            for child in children:
                at = self.visit(child, at, depth + 1)
        else:
            inside = at if node.type == "subshell" else replace(at, conditional=True)
            inside = replace(inside, exact=False) if node.type in _OUTPUT_IS_READ else inside
            for child in children:
                inside = self.visit(child, inside, depth + 1)
        return at

    def _command(self, node: Node, at: ShellStep, depth: int) -> ShellStep:
        parts = [part for part in node.named_children if not part.type.endswith("redirect")]
        own = dict(self._pair(part, at) for part in parts if part.type == "variable_assignment")
        words = [word for part in parts if part.type != "variable_assignment" for word in self._words(part, at)]
        self._substitutions(node, at, depth)
        if words[:1] in (["cd"], ["pushd"], ["popd"]):
            return at.moved(unquote(words[1]) if words[1:] and words[1] != "-" else UNKNOWN)
        if words:
            self.steps.append(replace(at, words=tuple(words), env={**at.env, **own}))
        return at

    def _assign(self, node: Node, at: ShellStep, depth: int) -> ShellStep:
        parts = [node] if node.type == "variable_assignment" else node.named_children
        pairs = dict(self._pair(part, at) for part in parts if part.type == "variable_assignment")
        self._substitutions(node, at, depth)
        if at.conditional:
            pairs = dict.fromkeys(pairs, UNKNOWN)
        self.variables |= pairs
        return replace(at, env={**at.env, **pairs}) if _text(node).startswith("export") else at

    def _substitutions(self, node: Node, at: ShellStep, depth: int) -> None:
        """Collects the commands inside a command's words, such as `$(...)`."""
        pending = list(node.named_children)
        while pending:
            part = pending.pop(0)
            if part.type in ("command_substitution", "process_substitution", "subshell"):
                self.visit(part, at, depth + 1)
            else:
                pending += part.named_children

    def _pair(self, node: Node, at: ShellStep) -> tuple[str, str]:
        name, _, value = _text(node).partition("=")
        return name, unquote(self._filled(value, at))

    def _words(self, node: Node, at: ShellStep) -> list[str]:
        word = _text(node)
        return self._filled(word, at).split() if _VARIABLE.fullmatch(word) else [self._filled(word, at)]

    def _filled(self, word: str, at: ShellStep) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            given = {"PWD": anchor(at.folder), "GITHUB_WORKSPACE": anchor(""), "CI_PROJECT_DIR": anchor("")}
            known = self.variables.get(name, (given | dict(at.env)).get(name, UNKNOWN))
            if SECRET_NAME.search(name) or not re.fullmatch(r"[\w ./=:,*-]{0,500}", known):
                return found[0]
            if name in self.variables and name != "PYTHONPATH":
                self.shorthands.add(name)
            return known

        return _VARIABLE.sub(value, word) if is_unknown(word) else word


def _without(step: ShellStep, names: set[str]) -> ShellStep:
    return replace(step, env={name: value for name, value in step.env.items() if name not in names})


def _ignores_failure(node: Node) -> bool:
    return node.children[1].type == "||" and not re.search(r"\b(exit|false)\b(?! 0)", _text(node.children[-1]))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
