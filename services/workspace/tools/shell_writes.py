"""The files that a shell command names and writes itself, as with `>` or `cp`, and not through a program."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node, Parser

from wakeline.services.kit.grammars import grammar

MAX_TARGETS = 50
SLOW_SECONDS = 2
FILES_A_SECOND = 5000
"""A scan is about 20 times as fast as this, so it adds little to the command that it follows."""
_PRINTERS = ("cat", "echo", "printf", "sed", "awk", "jq", "base64", "envsubst")
_ON_EVERY_OPERAND = ("tee", "mkfifo", "mknod", "rm")
_COPIERS = ("cp", "mv", "ln", "install")
_MAY_WRITE = re.compile(rf">|\b({'|'.join((*_ON_EVERY_OPERAND, *_COPIERS))}|sed|perl|add|open|Path|writeFile\w*)\b")
_HARD_LINK = re.compile(
    r"\bln\s(?!-\w*s)|\bcp\s[^\n;|&]{0,200}?(?<=\s)(-[a-zA-Z]*l|--link)|\b(link(Sync)?|hardlink_to)\("
)
_IN_A_SCRIPT = re.compile(
    r"""\bopen\(\s*['"]([^'"\n]+)['"]\s*,\s*(?:mode=)?['"][wax]|\bPath\(['"]([^'"\n]+)['"]\)\.write_"""
    r"""|\bwriteFile(?:Sync)?\(\s*['"]([^'"\n]+)['"]"""
)


class Target(NamedTuple):
    path: str
    is_forced: bool = False
    """The command has `git add -f` for the path, so it is meant to be delivered, whatever made it."""


def written_by(command: str) -> list[Target]:
    """The paths, relative to the command's starting folder. Those that only the shell can expand are left out."""
    if not _MAY_WRITE.search(command):
        return []
    folder, found = "", []
    for node in _commands(Parser(grammar("bash")).parse(command.encode(errors="replace")).root_node):
        name, words = _text(node.child_by_field_name("name")), [*map(_text, node.children_by_field_name("argument"))]
        if name == "cd":
            folder = posixpath.join(folder, words[-1] if words else "~")
        is_forced = name == "git" and "add" in words and any(re.fullmatch(r"-\w*f\w*|--force", each) for each in words)
        paths = _operands(words[words.index("add") + 1 :]) if is_forced else _written(node, name, words)
        found += [Target(posixpath.normpath(posixpath.join(folder, path)), is_forced) for path in paths]
    return [each for each in dict.fromkeys(found) if not re.search(r"[$`*?~]", each.path)][:MAX_TARGETS]


def needs_a_scan(command: str, seconds: float, file_count: int) -> bool:
    """Whether the command may have made a hard link: it says so, or it ran for as long as a build or an install does.

    The kernel does not tell a file's folder when the file gets a second name, or is written under that name.
    """
    return seconds >= max(SLOW_SECONDS, file_count / FILES_A_SECOND) or bool(_HARD_LINK.search(command))


def _written(command: Node, name: str, words: list[str]) -> list[str]:
    operands = _operands(words)
    if name in _ON_EVERY_OPERAND:
        return operands
    if name in _COPIERS and operands:
        *sources, place = operands
        return [place, *(posixpath.join(place, posixpath.basename(source)) for source in sources)]
    if name in ("sed", "perl") and any(re.match(r"-\w*i|--in-place", word) for word in words):
        return operands[1:]
    redirects = list(_redirects(command))
    if name in _PRINTERS:
        # Like `touch`, a line that is echoed onto a file is a stamp or a log, and not work.
        signs = (">", ">|") if name in ("echo", "printf") else (">", ">|", ">>")
        outputs = (each for each in redirects if each.children and _text(each.children[0]) in signs)
        return [_text(each.child_by_field_name("destination")) for each in outputs]
    script = "\n".join([*words, *map(_text, redirects)]) if re.match(r"(.*/)?(python|node)", name) else ""
    return ["".join(groups) for groups in _IN_A_SCRIPT.findall(script)]


def _commands(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        if (node := stack.pop()).type == "command":
            yield node
        else:
            stack += reversed(node.named_children)


def _redirects(command: Node) -> Iterator[Node]:
    """A command's redirections. For the last of a list or a pipeline, the grammar attaches them to the whole."""
    node = command
    while node.parent and node.parent.type in ("list", "pipeline") and node.parent.end_byte == node.end_byte:
        node = node.parent
    if node.parent and node.parent.type == "redirected_statement":
        for redirect in node.parent.children_by_field_name("redirect"):
            yield redirect
            yield from redirect.children_by_field_name("redirect")


def _operands(words: list[str]) -> list[str]:
    return [word for word in words if word and not word.startswith("-")]


def _text(node: Node | None) -> str:
    text = (node.text or b"").decode(errors="replace") if node else ""
    return text[1:-1] if node and node.type in ("string", "raw_string") else text
