"""Gives an agent's calls the names and arguments of our own tools, which the views and the guardian know. No I/O."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from wakeline.contracts.outside import TOOLS_SERVER
from wakeline.contracts.tools.table import MCP_PREFIX, TOOLS
from wakeline.services.coder.outside.updates import ReportedCall

_IDENTIFIER = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)
_MCP_TITLE = re.compile(rf"(?:mcp[_.:/]+)?(?P<server>{TOOLS_SERVER}[_.:/]+ ?)?(?P<tool>[\w-]+)(?: ?\(|$)")
"""`mcp__wakeline__finish` (Claude), `wakeline: finish` (Codex), `finish(...)` (Gemini), `wakeline_finish` (opencode)"""
_SHELL = re.compile(r"(?:/\S*/)?(?:ba|z|da)?sh -l?c ")
_LONGEST_UNWRAPPED = 20_000
_KINDS = ("read", "edit", "delete", "move", "search", "think", "fetch")


class NamedCall(NamedTuple):
    tool: str
    input: dict[str, Any]


def is_of_our_tools(call: ReportedCall, offered: Collection[str]) -> bool:
    """Such a call is recorded when it reaches the MCP server, so the agent's own report would show it twice."""
    for title in (call.text("name"), call.first_title):
        if (found := _MCP_TITLE.match(title)) and found["tool"] in offered:
            # The agent may well have a `Bash` or a `Read` of its own.
            return bool(found["server"]) or (found["tool"].islower() and call.text("kind") != "execute")
    return False


def named(call: ReportedCall, folder: str) -> NamedCall:
    """Paths start at `folder`, as those of our own tools do."""
    given, paths = call.arguments, list(dict.fromkeys(relative(path, folder) for path in call.paths))
    match call.text("kind"):
        case "execute" | "other" | "" if command := _command(call):
            return NamedCall("Bash", {"command": command})
        case "read" if paths:
            return NamedCall("Read", {"file_path": paths[0], **_only(given, "offset", "limit")})
        case "edit" if paths:
            return _edit(call, paths)
        case "search" if isinstance(given.get("pattern"), str):
            tool = "Glob" if _own_name(call).lower() == "glob" else "Grep"
            return NamedCall(tool, {**given, **({"path": paths[0]} if "path" in given and paths else {})})
        case "fetch" if isinstance(given.get("url"), str):
            return NamedCall("WebFetch", {"url": given["url"]})
    return _any_other(call, paths)


def may_write(call: ReportedCall, path: str, folder: str) -> bool:
    paths = [relative(each, folder) for each in call.paths]
    return path in paths and call.text("kind") != "read" if paths else call.text("kind") == "edit"


def relative(path: str, folder: str) -> str:
    return "." if path == folder else path.removeprefix(f"{folder}/")


def _command(call: ReportedCall) -> str:
    is_run = call.text("kind") == "execute" and "server" not in call.arguments
    if not is_run and _own_name(call).lower() not in ("bash", "shell"):
        return ""
    match call.arguments.get("command") or call.arguments.get("cmd"):
        case str(command):
            return _without_shell(command)
        case list(words) if all(isinstance(word, str) for word in words):
            return _without_shell(shlex.join(words))
    return call.text("title")


def _without_shell(command: str) -> str:
    """Codex reports `/bin/bash -lc 'pytest'`."""
    with suppress(ValueError):
        if _SHELL.match(command) and len(command) <= _LONGEST_UNWRAPPED and len(words := shlex.split(command)) == 3:
            return words[2]
    return command


def _edit(call: ReportedCall, paths: list[str]) -> NamedCall:
    where = {"file_path": paths[0], **({"other_files": paths[1:]} if paths[1:] else {})}
    match call.arguments, call.diffs:
        case {"content": str(content)}, _:
            return NamedCall("Write", {**where, "content": content})
        case (
            ({"old_string": str(old), "new_string": str(new)}, _)
            | ({"oldString": str(old), "newString": str(new)}, _)
            | (_, [{"oldText": str(old), "newText": str(new)}, *_])
        ) if old:
            return NamedCall("Edit", {**where, "old_string": old, "new_string": new})
        case _, [{"newText": str(content)}]:
            return NamedCall("Write", {**where, "content": content})
    return NamedCall("Edit", {**call.arguments, **where})


def _any_other(call: ReportedCall, paths: list[str]) -> NamedCall:
    kind, title = call.text("kind"), call.text("title")
    name = kind.capitalize() if kind in ("read", "edit", "search") else _own_name(call)
    name = name or (kind.capitalize() if kind in _KINDS else "Tool")
    # Services act on calls of our tools, and trust their arguments.
    if (name in TOOLS and name not in ("Read", "Edit")) or name.startswith(MCP_PREFIX):
        name = f"own_{name}"
    described = {"description": title.removeprefix(f"{name} ")} if title and title != _own_name(call) else {}
    return NamedCall(name, {**described, **({"file_path": paths[0]} if paths else {}), **call.arguments})


def _own_name(call: ReportedCall) -> str:
    return next(filter(_IDENTIFIER.fullmatch, (call.text("name"), call.first_title)), "")


def _only(arguments: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: arguments[key] for key in keys if key in arguments}
