"""Finds a recorded session's checkout, which may have moved, and makes sure that it is the same project."""

import asyncio
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.repository import Repository
from wakeline.event_store.bases import find_base, objects_of
from wakeline.event_store.client import Log
from wakeline.services.kit.git import Git, GitFailed, git_problem
from wakeline.services.workspace.git import checkout
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.snapshots.bases import store_bases
from wakeline.services.workspace.snapshots.clone_setup import base_is_lost


async def named_root(history: record.History, folder: str | Path | None) -> str:
    """The root of the checkout that a person named, or else the one that the session last had."""
    return (await _at(record.repository(history), folder)).root


async def usable_root(log: Log, cache: Path, history: record.History, folder: str | Path | None) -> str:
    return (await locate(log, cache, record.repository(history), history[0].time, folder)).root


async def _at(recorded: Repository, folder: str | Path | None) -> Repository:
    recorded.check_movable(folder)
    if folder is None:
        return recorded
    return recorded.at((await asyncio.to_thread(checkout.inspect_repository, Path(folder), None)).root)


async def locate(log: Log, cache: Path, recorded: Repository, began: datetime, folder: str | Path | None) -> Repository:
    """The repository at `folder`, or at its recorded path. Refuses unless its base is in the checkout or the store."""
    repository = await _at(recorded, folder)
    if repository.pack:
        return repository
    if problem := await asyncio.to_thread(lambda: git_problem() or checkout.missing_checkout(repository)):
        raise Refused("setup", problem)
    git, base = Git.of_user(Path(repository.root)), repository.users_commit
    if base is None or await asyncio.to_thread(git.has, base):
        return repository
    await store_bases(log, Clone(cache, recorded))
    stored = await find_base(log, base)
    if not await asyncio.to_thread(checkout.has_identity, repository):
        # With no remote, rewriting the first commit or moving the folder changes a repository's identity.
        paths = {each.path for each in await objects_of(log, stored.listing) if each.kind == "blob"} if stored else None
        is_known = folder is not None or await asyncio.to_thread(checkout.is_older, git, began)
        if not is_known or (paths and not await asyncio.to_thread(_has_most_of, git, paths)):
            raise Refused("setup", _not_the_same(repository, is_named=folder is not None))
    if stored is None:
        raise base_is_lost(repository)
    return repository


def _has_most_of(git: Git, paths: Collection[str]) -> bool:
    try:
        tracked = git.records("ls-files", "-z")
    except GitFailed:
        return False
    return 2 * len(set(tracked).intersection(paths)) >= len(paths)


def _not_the_same(repository: Repository, *, is_named: bool) -> str:
    if is_named:
        return f"{repository.root} is not the session's repository: it has neither its base nor most of its paths"
    return f"another repository has taken the place of the session's at {repository.root}; {checkout.REPO_HINT}"
