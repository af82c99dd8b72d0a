"""The command line's one way to what cannot go through a gateway: this machine's checkouts, sandboxes and workers.

Everything is imported at its first use, so that a command that only talks to a gateway loads no service.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.contracts.base import Unavailable
from wakeline.contracts.github import GitHubAccess
from wakeline.contracts.integrity import Purge, Purged
from wakeline.contracts.settings import SandboxKind
from wakeline.contracts.worker import StartRequest
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Client, Unreachable
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address

if TYPE_CHECKING:
    from wakeline.event_store.backup import back_up, move_to_postgres
    from wakeline.event_store.client import Log
    from wakeline.event_store.images import prepare_named_image
    from wakeline.gateway.exchange.client_secrets import ExportFilter, without_secrets
    from wakeline.launcher.hosting.nats_setup import set_consumer, write_nats_config
    from wakeline.launcher.up import LocalServer
    from wakeline.launcher.wiring import (
        diagnose_memory,
        diagnose_models,
        diagnose_repository,
        download_notice,
        write_repository_file,
    )
    from wakeline.launcher.worker import Worker
    from wakeline.services.guardian.atif.steps import signals_in
    from wakeline.services.guardian.signals import Signal
    from wakeline.services.kit.git import Git
    from wakeline.services.kit.models.litellm_import import import_litellm
    from wakeline.services.workspace.diagnosis import diagnose_programs
    from wakeline.services.workspace.folders import free_leftovers, remove_folder
    from wakeline.services.workspace.git.branches import added_commits, fetch_branch, receive_branches, sign_delivery
    from wakeline.services.workspace.git.publishing import check_publishable, origin_of, push
    from wakeline.services.workspace.git.uncommitted import pack_for_upload
    from wakeline.services.workspace.history.bisection import Bisection
    from wakeline.services.workspace.history.blame import blame
    from wakeline.services.workspace.history.manual_edit import ManualEdit, ManualEditor
    from wakeline.services.workspace.history.sandbox import RecordedSandboxes
else:

    def __getattr__(name):
        for module, names in LAZY_NAMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(name)


LAZY_NAMES = {
    "wakeline.event_store.backup": ["back_up", "move_to_postgres"],
    "wakeline.event_store.images": ["prepare_named_image"],
    "wakeline.gateway.exchange.client_secrets": ["ExportFilter", "without_secrets"],
    "wakeline.launcher.hosting.nats_setup": ["set_consumer", "write_nats_config"],
    "wakeline.launcher.up": ["LocalServer"],
    "wakeline.launcher.wiring": [
        "diagnose_memory",
        "diagnose_models",
        "diagnose_repository",
        "download_notice",
        "write_repository_file",
    ],
    "wakeline.services.guardian.atif.steps": ["signals_in"],
    "wakeline.services.kit.git": ["Git"],
    "wakeline.services.kit.models.litellm_import": ["import_litellm"],
    "wakeline.services.workspace.diagnosis": ["diagnose_programs"],
    "wakeline.services.workspace.folders": ["free_leftovers", "remove_folder"],
    "wakeline.services.workspace.git.publishing": ["check_publishable", "origin_of", "push"],
    "wakeline.services.workspace.git.branches": [
        "added_commits",
        "fetch_branch",
        "receive_branches",
        "sign_delivery",
    ],
    "wakeline.services.workspace.git.uncommitted": ["pack_for_upload"],
    "wakeline.services.workspace.history.blame": ["blame"],
}
"""Names that are handed on as they are. Each is also imported above, for the type checker and import-linter."""


def clone(home: Home, access: GitHubAccess, url: str, base: str | None) -> tuple[Path, str | None]:
    from wakeline.services.workspace.git import publishing

    home.prepare()
    return publishing.clone(home.path, access, url, base)


async def purge(home: Home, address: Address, secrets: Secrets, request: Purge) -> Purged:
    from wakeline.event_store.client import LONG_SECONDS
    from wakeline.services.workspace.history.old_bases import WITH_A_BASE, store_old_bases

    async with open_log(address, secrets) as log:
        # A base that was stored afterwards would bring the secret back.
        await store_old_bases(log, home.cache, [each async for each in log.read(types=WITH_A_BASE)])
        return await log.bus.ask(request, timeout=LONG_SECONDS)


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


def project_of(folder: Path) -> str:
    """The name under which memory keeps what it learns in this repository."""
    from wakeline.services.workspace.git.checkout import inspect_repository

    return inspect_repository(folder, None).identity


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
