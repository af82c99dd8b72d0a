"""The files that a call changed, as far as its name and arguments say."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from posixpath import basename, normpath
from typing import Literal

from pydantic import JsonValue

from wakeline.services.guardian.signals import FileEdit, ToolStep
from wakeline.services.guardian.signals.steps import (
    UNKNOWN_FILES,
    arguments_of,
    command_of,
    simple_commands,
    split_heredocs,
)

_EDITING_TOOL = re.compile(r"(?i)write|edit|patch|replace|insert|create")
_NOT_OF_FILES = re.compile(r"(?i)todo|plan|task|memory|stdin")
_PATCHED_FILE = re.compile(r"(?m)^\*\*\* (Add|Update|Delete) File: (.+)$")
_STATUSES: dict[str, Literal["added", "modified", "deleted"]] = {
    "Add": "added",
    "Update": "modified",
    "Delete": "deleted",
}
_QUOTED = re.compile(r"""'[^']*'|"(?>(?:[^"\\]|\\.)*)"?""")
_WORD = re.compile(r"""(?>(?:[^\s'"]|'[^']*'?|"(?>(?:[^"\\]|\\.)*)"?)+)""")
_PATH = r"(?:[\w./\[\]-]|\(\w+\))+"
_REDIRECT = re.compile(rf"(?:(?<![\d>])(>>?) ?|^tee (-a )?)({_PATH})")
_IN_PLACE = re.compile(r"(sed|perl) (-\w+ )*-p?i")
_CHANGES_FILES = re.compile(r"git (apply|checkout|restore|reset|revert|stash|clean)|patch |.{0,30} install\b")
_SCRIPT_WRITES = re.compile(r"\.write(_text|lines)?\(|writeFile")


def is_editing(step: ToolStep) -> bool:
    if step.input.get("command") == "view" or _NOT_OF_FILES.search(step.tool):
        return False
    return bool(_EDITING_TOOL.search(step.tool))


class KnownFiles:
    """The paths and contents that a run's calls have revealed so far."""

    def __init__(self) -> None:
        self._paths: dict[str, str] = {}
        self._contents: dict[str, str] = {}

    def changed_by(self, step: ToolStep) -> tuple[FileEdit, ...]:
        """`step` is a call that its tool did not refuse."""
        command = command_of(step)
        if (command or is_editing(step)) and "*** Begin Patch" in (patch := arguments_of(step)):
            return tuple(self._patched(patch))
        if command is not None:
            return tuple(self._by_shell(command))
        path = _text(step.input, "file_path", "path", "filepath", "filename")
        if is_editing(step):
            return tuple(self._by_tool(step, path or UNKNOWN_FILES))
        if path:
            self._known(path)
        return ()

    def _by_tool(self, step: ToolStep, path: str) -> Iterator[FileEdit]:
        if path and (content := _text(step.input, "content", "file_text", "contents")) is not None:
            yield self._written(path, content)
            return
        several = step.input.get("edits")
        for each in several if several and isinstance(several, list) else [step.input]:
            if isinstance(each, Mapping):
                old = _text(each, "old_string", "old_str", "oldString", "old_text")
                new = _text(each, "new_string", "new_str", "newString", "new_text")
                yield self._modified(path, old or "", arguments_of(step) if old is None and new is None else new or "")

    def _patched(self, patch: str) -> Iterator[FileEdit]:
        pieces = _PATCHED_FILE.split(patch)[1:]
        for action, path, diff in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            yield FileEdit(self._known(path.strip()), _STATUSES[action], diff)

    def _by_shell(self, command: str) -> Iterator[FileEdit]:
        for shell, document in split_heredocs(command):
            saved = False
            for each in simple_commands(shell):
                found = _REDIRECT.search(_QUOTED.sub(_if_a_path, each))
                if found and not found[3].startswith("/dev/"):
                    content, saved = document if "<<" in each or each.startswith("tee") else each, True
                    appends = found[1] == ">>" or found[2]
                    yield self._modified(found[3], "", content) if appends else self._written(found[3], content)
                yield from self._by_program(each, document)
            if not saved and _SCRIPT_WRITES.search(f"{shell}{document}"):
                yield self._modified(UNKNOWN_FILES, "", f"{shell}{document}")

    def _by_program(self, command: str, document: str) -> Iterator[FileEdit]:
        words = takewhile(lambda word: ">" not in word[:2], _WORD.findall(re.sub(r"^git (?=rm |mv )", "", command)))
        program, *operands = [word.strip("'\"") for word in words if not word.startswith("-")] or [""]
        if program == "rm":
            yield from map(self._deleted, operands)
        elif program in ("cp", "mv", "touch") and operands:
            yield self._written(operands[-1], command)
        elif _IN_PLACE.match(command) and len(operands) > 1:
            yield self._modified(operands[-1], *_substitution(operands[-2]))
        elif _CHANGES_FILES.match(command):
            yield self._modified(UNKNOWN_FILES, "", f"{command}\n{document}")

    def _written(self, given: str, content: str) -> FileEdit:
        is_new = basename(given) not in self._paths
        path = self._known(given)
        before, self._contents[path] = self._contents.get(path, ""), content
        return FileEdit(path, "added" if is_new else "modified", _diff(before, content))

    def _modified(self, given: str, old: str, new: str) -> FileEdit:
        path = given and self._known(given)
        self._contents.pop(path, None)
        return FileEdit(path, "modified", _diff(old, new))

    def _deleted(self, given: str) -> FileEdit:
        path = self._known(given)
        del self._paths[basename(path)]
        return FileEdit(path, "deleted", _diff(self._contents.pop(path, ""), ""))

    def _known(self, given: str) -> str:
        """One name for a file, though the agent may reach it from several folders."""
        path = normpath(given)
        known = self._paths.get(basename(path), path)
        is_same = f"/{known}".endswith(f"/{path}") or f"/{path}".endswith(f"/{known}")
        self._paths[basename(path)] = known if is_same else path
        return self._paths[basename(path)]


def _substitution(script: str) -> tuple[str, str]:
    """What a sed script takes out and puts in. The script stands for the new text when it is not a plain `s`."""
    match script.split(script[1:2] or "/"):
        case ["s", old, new, _]:
            return old, new.replace("\\n", "\n")
    return "", script


def _if_a_path(quoted: re.Match[str]) -> str:
    return quoted[0][1:-1] if re.fullmatch(_PATH, quoted[0][1:-1]) else "''"


def _text(arguments: Mapping[str, JsonValue], *names: str) -> str | None:
    return next((value for name in names if isinstance(value := arguments.get(name), str)), None)


def _diff(old: str, new: str) -> str:
    """One hunk, from the first line that differs to the last."""
    before, after = old.splitlines(), new.splitlines()
    for _ in ("from the start", "from the end"):
        same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))))
        before, after = before[same:][::-1], after[same:][::-1]
    return "\n".join([*(f"-{line}" for line in before), *(f"+{line}" for line in after)])
