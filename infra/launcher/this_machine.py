"""The command line's one way to what cannot go through a gateway: this machine's checkouts, sandboxes and workers.

Each function imports what it needs when it is called, so that a command that only talks to a gateway loads no service.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.contracts.base import Unavailable
from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.gateway import SessionSummary
from wakeline.contracts.github import GitHubAccess, PushBranch, Pushed
from wakeline.contracts.history import Blame, Branches
from wakeline.contracts.integrity import Purge, Purged
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import SessionEnded
from wakeline.contracts.settings import SandboxKind
from wakeline.contracts.worker import StartRequest
from wakeline.contracts.workspace import BranchDelivered
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Client, Unreachable
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address

if TYPE_CHECKING:
    from wakeline.contracts.atif import Trajectory
    from wakeline.event_store.client import Log as Log
    from wakeline.launcher.config import Config
    from wakeline.launcher.worker import Worker as Worker
    from wakeline.services.guardian.signals import Signal as Signal
    from wakeline.services.workspace.history.manual_edit import ManualEdit
    from wakeline.services.workspace.history.manual_edit import ManualEditor as ManualEditor
    from wakeline.services.workspace.history.sandbox import RecordedSandboxes


def signals_in(trajectory: "Trajectory") -> list["Signal"]:
    from wakeline.services.guardian.atif import steps

    return list(steps.signals_in(trajectory))


def clone(home: Home, access: GitHubAccess, url: str, base: str | None) -> tuple[Path, str | None]:
    from wakeline.services.workspace.git import publishing

    home.prepare()
    return publishing.clone(home.path, access, url, base)


def origin_of(access: GitHubAccess, root: str) -> str:
    from wakeline.services.workspace.git import publishing

    return publishing.origin_of(access, root)


def check_publishable(access: GitHubAccess, repo: Path, base: str | None) -> str:
    """Gives the name of the repository's origin."""
    from wakeline.services.workspace.git import checkout, publishing

    repository = checkout.inspect_repository(repo, base)
    name = publishing.origin_of(access, repository.root)
    publishing.base_branch(repository)
    return name


def push(request: PushBranch) -> Pushed:
    from wakeline.services.workspace.git import publishing

    return publishing.push(request)


async def purge(home: Home, address: Address, secrets: Secrets, request: Purge) -> Purged:
    from wakeline.event_store.client import LONG_SECONDS
    from wakeline.services.workspace.history.old_bases import WITH_A_BASE, store_old_bases

    async with open_log(address, secrets) as log:
        # A base that was stored afterwards would bring the secret back.
        await store_old_bases(log, home.cache, [each async for each in log.read(types=WITH_A_BASE)])
        return await log.bus.ask(request, timeout=LONG_SECONDS)


def remove_folder(folder: Path) -> None:
    from wakeline.services.workspace import folders

    folders.remove_folder(folder)


def free_leftovers(home: Home) -> None:
    from wakeline.services.workspace import folders

    folders.free_leftovers(home.cache)


@asynccontextmanager
async def open_log(address: Address, secrets: Secrets) -> AsyncIterator["Log"]:
    from wakeline.event_store.bus import Bus
    from wakeline.event_store.client import Log

    try:
        async with Bus.connect(address.bus) as bus:
            yield Log(bus, secrets)
    except Unavailable as error:
        raise Unreachable(str(error)) from error


@asynccontextmanager
async def run_worker(home: Home, address: Address, secrets: Secrets) -> AsyncIterator["Worker"]:
    from wakeline.launcher.worker import Worker

    async with open_log(address, secrets) as log, Worker(log, home).serving() as worker:
        yield worker


async def check_start(home: Home, start: StartRequest) -> None:
    worker = await asyncio.to_thread(import_module, "wakeline.launcher.worker")
    await worker.check_start(home, start)


def import_litellm() -> None:
    from wakeline.services.kit.models import litellm_import

    litellm_import.import_litellm()


def project_of(folder: Path) -> str:
    """The name under which memory keeps what it learns in this repository."""
    from wakeline.services.workspace.git.checkout import inspect_repository

    return inspect_repository(folder, None).identity


def pack_checkout(home: Home, start: StartRequest, secrets: Secrets) -> tuple[Repository, Sequence[bytes]]:
    from wakeline.services.workspace.git import candidates, uncommitted

    include = start.include_uncommitted
    repository = candidates.repository_of(Path(start.repo), start.base, start.check, uncommitted=include)
    return uncommitted.pack_up(repository, secrets, home.path, uncommitted=include, to_send=True)


async def fetch_branch(
    session: SessionSummary,
    delivered: BranchDelivered | None,
    folder: Path | None,
    get_pack: Callable[[str], Awaitable[bytes]],
) -> tuple[Path, SessionEnded]:
    from wakeline.services.workspace.git import receiving

    return await receiving.fetch_branch(session, delivered, folder, get_pack)


def added_commits(root: Path, ending: SessionEnded, onto: str) -> list[str]:
    from wakeline.services.workspace.git import receiving

    return receiving.added_commits(root, ending, onto)


async def receive_branches(
    session: SessionSummary, made: Branches, folder: Path | None, get_pack: Callable[[str], Awaitable[bytes]]
) -> Branches:
    from wakeline.services.workspace.git import receiving

    return await receiving.receive_branches(session, made, folder, get_pack)


def sign_delivery(session: SessionSummary, folder: Path | None) -> tuple[Path, str, str]:
    from wakeline.services.workspace.git import receiving

    return receiving.sign_delivery(session, folder)


async def blame(client: Client, secrets: Secrets, folder: Path, file: str, number: int, rev: str | None) -> Blame:
    from wakeline.services.workspace.history import blame

    return await blame.blame(client, secrets, folder, file, number, rev)


@asynccontextmanager
async def recorded_sandboxes(
    home: Home, address: Address, secrets: Secrets, kind: SandboxKind | None, repo: Path | None
) -> AsyncIterator["RecordedSandboxes"]:
    from wakeline.launcher.config import load_config
    from wakeline.launcher.wiring import with_secrets
    from wakeline.services.workspace.history.sandbox import RecordedSandboxes

    config = load_config(home)
    confinement = with_secrets(home, config.confinement(kind))
    async with open_log(address, secrets) as log:
        yield RecordedSandboxes(log, home.cache, repo, confinement, os.environ, config.allowed_hosts)


def manual_edits(home: Home, session_id: str) -> list["ManualEdit"]:
    if not (home.edits / session_id).exists():
        return []
    from wakeline.services.workspace.history.manual_edit import open_edits

    return open_edits(home.edits / session_id)


@asynccontextmanager
async def manual_editor(
    home: Home, address: Address, secrets: Secrets, client: Client, session_id: str, by: str, note: Callable[..., None]
) -> AsyncIterator["ManualEditor"]:
    from wakeline.services.workspace.history.manual_edit import ManualEditor

    folder, warn = home.edits / session_id, partial(note, style="yellow")
    async with open_log(address, secrets) as log:
        yield ManualEditor(log, home.cache, folder, client, session_id, by, note, warn)


async def write_repository_file(home: Home, folder: Path, *, force: bool) -> tuple[Path, Sequence[str] | None]:
    from wakeline.launcher import config, wiring
    from wakeline.services.planner.repository_file import write_commands

    clone = await asyncio.to_thread(wiring.clone_of, home, folder)
    brief_for = partial(wiring.brief_of, clone, Secrets.from_environment(os.environ))
    return await write_commands(clone.repository, config.read_repository_file, brief_for, force=force)


def download_notice(home: Home) -> str | None:
    from wakeline.launcher import wiring

    return wiring.download_notice(home)


def diagnose_programs(config: "Config") -> list[Diagnosis]:
    from wakeline.services.workspace import diagnosis

    return diagnosis.diagnose_programs(config.confinement(), config.sandbox)


async def diagnose_models(config: "Config", secrets: Secrets, *, calling: bool) -> list[Diagnosis]:
    from wakeline.launcher.wiring import masked_parameters
    from wakeline.services.kit.models import diagnosis

    settings, of_profiles = config.settings(), [profile.model for profile in config.profiles.values()]
    parameters = masked_parameters(config, secrets)
    return await diagnosis.diagnose_models(settings, parameters, of_profiles, secrets, calling=calling)


async def diagnose_memory(home: Home, config: "Config", secrets: Secrets) -> Diagnosis:
    from wakeline.services.memory.search.embedder import diagnose_embedder

    if not config.memory.enabled:
        return Diagnosis("memory: off")
    return await diagnose_embedder(config.memory.embedder, home.memory_cache, secrets)


async def diagnose_repository(home: Home, address: Address, secrets: Secrets, folder: Path) -> AsyncIterator[Diagnosis]:
    from wakeline.launcher import wiring
    from wakeline.launcher.config import load_config
    from wakeline.services.workspace import diagnosis

    clone = await asyncio.to_thread(wiring.clone_of, home, folder)
    config = load_config(home, clone.repository)
    brief = await wiring.brief_of(clone, secrets, config.commands(None))
    sandbox = wiring.with_secrets(home, config.confinement())
    async with open_log(address, secrets) as log:
        async for each in diagnosis.diagnose_repository(log, clone, brief, os.environ, sandbox, config.allowed_hosts):
            yield each
