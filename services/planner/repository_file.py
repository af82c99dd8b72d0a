"""`init --repo`: writes the commands that were found in a repository as its wakeline.toml."""

import os
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from wakeline.contracts.base import Refused
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.project_commands import REPOSITORY_FILE, Commands, RepositoryFile
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import MAX_FILE_BYTES
from wakeline.services.kit.text import one_line

_HEADING = "# Written by `wakeline init --repo`. A command that is set here is no longer detected."
_REASON = "#: "
_FOUND = ("test", "lint", "test_fast")


async def write_commands(
    repository: Repository,
    read_file: Callable[[Repository], RepositoryFile],
    brief_for: Callable[[Commands], Awaitable[BriefPrepared]],
    *,
    force: bool,
) -> tuple[Path, Sequence[str] | None]:
    """Gives the file, and the reasons for its commands. They are None if it exists, and was left alone."""
    path = Path(repository.root, repository.folder, REPOSITORY_FILE)
    if os.path.lexists(path) and not force:
        return path, None
    if path.is_symlink():
        raise Refused("setup", f"{path} is a link, and was left as it is")
    # In a subfolder, the new file takes the place of the root's.
    others = _other_settings(read_file(repository))
    brief = await brief_for(Commands(env=dict.fromkeys(others.get("env") or (), "")))
    content = _render(brief, others).encode()
    if len(content) > MAX_FILE_BYTES:
        raise Refused("setup", f"the commands would not fit in {MAX_FILE_BYTES:,} bytes; leave them to be detected")
    try:
        path.write_bytes(content)
    except OSError as error:
        raise Refused("setup", f"cannot write {path}: {error.strerror}") from error
    return path, brief.reasons


def _other_settings(file: RepositoryFile) -> tomlkit.TOMLDocument:
    """What the file sets besides the detected commands, with its comments."""
    own = [line for line in file.text.splitlines() if line != _HEADING and not line.startswith(_REASON)]
    try:
        document = tomlkit.parse("\n".join([*own, ""]))
    except (TOMLKitError, RecursionError) as error:
        raise Refused("setup", f"cannot read {file.name} as TOML, so its settings would be lost: {error}") from error
    if not isinstance(document.get("env", {}), dict):
        raise Refused("setup", f"{file.name}: env must be a table")
    for name in _FOUND:
        document.pop(name, None)
    return document


def _render(brief: BriefPrepared, others: tomlkit.TOMLDocument) -> str:
    commands = brief.commands
    reasons = [_REASON + _comment(reason) for reason in brief.reasons]
    parts = [
        "\n".join([_HEADING, *reasons]),
        tomlkit.dumps({name: value for name, value in (("test", commands.test), ("lint", commands.lint)) if value}),
        tomlkit.dumps(others),
        tomlkit.dumps({"test_fast": commands.test_fast} if commands.test_fast else {}),
    ]
    return "\n\n".join(filter(None, map(str.strip, parts))) + "\n"


def _comment(text: str) -> str:
    """A reason quotes the repository's files, and a TOML comment cannot hold control characters."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in one_line(text, 1000))
