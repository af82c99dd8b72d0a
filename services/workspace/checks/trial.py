"""Tries whether a test command can start, without waiting for the files of a large tree to be written."""

import asyncio
import posixpath
from collections.abc import Iterable
from contextlib import suppress

from wakeline.contracts.base import Refused
from wakeline.services.kit.command_groups import groups
from wakeline.services.kit.git import GitFailed
from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.checks.checker import UNDERWAY_SECONDS, Checker
from wakeline.services.workspace.checks.parts import programs_by_folder
from wakeline.services.workspace.environments.layers import paths_named
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import SUBMODULE
from wakeline.services.workspace.sandboxes.sandbox import Declined, SandboxLost


async def starts_on_a_few_files(command: str, checker: Checker, clone: Clone) -> bool:
    """False decides nothing, since the command may need other files. It says that only the real check can tell."""
    with suppress(Declined, SandboxLost, Refused, GitFailed, OSError):
        await checker.workspace.reset(await asyncio.to_thread(_small_tree, clone, command))
        for group in groups(command):
            if not (await checker.command(group, UNDERWAY_SECONDS)).cannot_run:
                return True
    return False


def files_to_start(command: str, paths: Iterable[str], working_folder: str) -> list[str]:
    """Those that the command names, and those that lie directly in a folder where it runs, or in one above."""
    entered = {posixpath.normpath(f"/{working_folder}/{each}").strip("/") for each, _ in programs_by_folder(command)}
    folders = {above for folder in {working_folder, *entered} for above in upwards(folder)}
    named = {path for folder in folders for path in paths_named(command, folder)}
    return [path for path in paths if parent(path) in folders or path in named]


def _small_tree(clone: Clone, command: str) -> str:
    base = clone.entries(clone.repository.base_tree)
    wanted = files_to_start(command, base, clone.repository.folder)
    return clone.tree_of({path: base[path] for path in wanted if base[path].mode != SUBMODULE})
