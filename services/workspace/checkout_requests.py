"""Answers what the conductor asks about the user's checkout and this machine's sandbox, before it claims a session."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from wakeline.contracts.base import Done, Refused, Request
from wakeline.contracts.checkout import CheckSandbox, FindNewBase, InspectCheckout, LocateCheckout, StoreCheckout
from wakeline.contracts.evaluation import DescribeCommit, ReadHistory
from wakeline.contracts.repository import Repository
from wakeline.event_store.client import Log
from wakeline.services.kit.git import Git, git_problem
from wakeline.services.workspace.git.checkout import delivery_problem, inspect_repository
from wakeline.services.workspace.git.early_start import inspected
from wakeline.services.workspace.git.new_names import describe_commit
from wakeline.services.workspace.git.past_commits import read_history
from wakeline.services.workspace.git.relocation import locate
from wakeline.services.workspace.git.signing import current_commit
from wakeline.services.workspace.git.uncommitted import pack_up
from wakeline.services.workspace.history.work_under_test import with_work_of
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import sandbox_problem


@asynccontextmanager
async def serve_checkouts(log: Log, worker: str, home: Path, cache: Path) -> AsyncIterator[None]:
    async def find(request: LocateCheckout) -> Repository:
        return await locate(log, cache, request.repository, request.began, request.folder)

    async def store(request: StoreCheckout) -> Repository:
        repository = request.repository
        if request.work_of:
            repository = await with_work_of(log, cache, repository, request.work_of)
        repository, packs = await asyncio.to_thread(
            pack_up, repository, log.secrets, home, uncommitted=request.uncommitted, to_send=request.whole
        )
        for pack in packs:
            await log.put(pack)
        return repository

    async with (
        log.bus.serve(InspectCheckout, answer, worker=worker),
        log.bus.serve(CheckSandbox, answer, worker=worker),
        log.bus.serve(FindNewBase, answer, worker=worker),
        log.bus.serve(ReadHistory, answer, worker=worker),
        log.bus.serve(DescribeCommit, answer, worker=worker),
        log.bus.serve(LocateCheckout, find, worker=worker),
        log.bus.serve(StoreCheckout, store, worker=worker),
    ):
        yield


async def answer(request: Request[Any]) -> Any:
    """Answers the requests that need no store."""
    match request:
        case InspectCheckout():
            return await asyncio.to_thread(_inspect, request)
        case CheckSandbox():
            return await asyncio.to_thread(_check_sandbox, request)
        case FindNewBase():
            return await asyncio.to_thread(_new_base, request)
        case ReadHistory():
            return await asyncio.to_thread(read_history, request)
        case DescribeCommit():
            return await asyncio.to_thread(describe_commit, request)
    raise TypeError(f"{type(request).__name__} needs the store")


def _inspect(request: InspectCheckout) -> Repository:
    _require(git_problem())
    repository = inspected(request.repo, request.base, request.check, uncommitted=request.uncommitted)
    _require(delivery_problem(repository) if request.delivers else None)
    return repository


def _check_sandbox(request: CheckSandbox) -> Done:
    _require(git_problem())
    _require(request.kind and sandbox_problem(Confinement(request.kind, request.limits, request.containers)))
    return Done()


def _new_base(request: FindNewBase) -> Repository:
    former, onto = request.repository, request.onto
    moved = inspect_repository(Path(former.root, former.folder), onto)
    if (moved.root, moved.folder) != (former.root, former.folder):
        raise Refused("setup", f"the session's repository is no longer at {former.root}")
    if moved.base_commit == former.base_commit:
        raise Refused("conflict", f"{onto} has not moved: {request.branch} is already on top of it")
    user = Git.of_user(Path(moved.root))
    tip = current_commit(user, request.branch, request.commit)
    if user.text("merge-base", moved.base_commit or onto, tip, ok=(0, 1, 128)) == tip:
        raise Refused("conflict", f"{onto} already holds the work of session {request.session_id}")
    return moved


def _require(problem: str | None) -> None:
    if problem:
        raise Refused("setup", problem)
