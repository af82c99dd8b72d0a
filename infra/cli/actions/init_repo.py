"""`init --repo`: writes the commands that were found in a repository as its wakeline.toml."""

import asyncio
import os
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts.base import Refused
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.settings import Commands
from wakeline.event_store.secrets import Secrets
from wakeline.launcher.config import MAX_FILE_BYTES, REPOSITORY_FILE, RepositoryFile, read_repository_file
from wakeline.launcher.home import Home
from wakeline.launcher.wiring import brief_of
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone

_HEADING = "# Written by `wakeline init --repo`. A command that is set here is no longer detected."
_REASON = "#: "
_FOUND = ("test", "lint", "test_fast")


async def init_repo(folder: Path, *, force: bool) -> None:
    repository = await asyncio.to_thread(inspect_repository, folder, None)
    path = Path(repository.root, repository.folder, REPOSITORY_FILE)
    if os.path.lexists(path) and not force:
        Screen().result(f"{path} already exists, and was left as it is. --force replaces its commands.")
        return
    if path.is_symlink():
        raise Refused("setup", f"{path} is a link, and was left as it is")
    # In a subfolder, the new file takes the place of the root's.
    others = _other_settings(read_repository_file(repository))
    given = Commands(env=dict.fromkeys(others.get("env") or (), ""))
    home = Home.from_environment()
    home.prepare()
    brief = await brief_of(Clone(home.cache.resolve(), repository), given, Secrets.from_environment(os.environ))
    content = _render(brief, others).encode()
    if len(content) > MAX_FILE_BYTES:
        raise Refused("setup", f"the commands would not fit in {MAX_FILE_BYTES:,} bytes; leave them to be detected")
    try:
        path.write_bytes(content)
    except OSError as error:
        raise Refused("setup", f"cannot write {path}: {error.strerror}") from error
    for reason in brief.reasons:
        Screen().note(reason)
    Screen().result(f"Wrote {path}\nTry its commands with `wakeline doctor --repo {folder}`.")


def _other_settings(file: RepositoryFile) -> tomlkit.TOMLDocument:
    """With their comments."""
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
    reasons = [_REASON + one_line(reason, limit=1000) for reason in brief.reasons]
    parts = [
        "\n".join([_HEADING, *reasons]),
        tomlkit.dumps({name: value for name, value in (("test", commands.test), ("lint", commands.lint)) if value}),
        tomlkit.dumps(others),
        tomlkit.dumps({"test_fast": commands.test_fast} if commands.test_fast else {}),
    ]
    return "\n\n".join(filter(None, map(str.strip, parts))) + "\n"
