"""The command line's one way to what cannot go through a gateway: this machine's checkouts, sandboxes and workers.

Each name under `TYPE_CHECKING` is imported at its first use, so that a client of a gateway loads no service.
"""

import ast
import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeline.contracts.base import Reply, Request, Unavailable
from wakeline.contracts.github import GitHubAccess, GitHubSettings
from wakeline.contracts.history import HistoryRequest
from wakeline.contracts.worker import StartRequest
from wakeline.event_store.imports import import_large, without_module
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Client, Unreachable
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address

if TYPE_CHECKING:
    from wakeline.event_store.backup import back_up, move_to_postgres
    from wakeline.event_store.client import Log
    from wakeline.event_store.images import prepare_named_image
    from wakeline.gateway.exchange.client_secrets import ExportFilter, without_secrets
    from wakeline.gateway.github.publisher import Checkouts
    from wakeline.launcher.agents.installed import diagnose_agents
    from wakeline.launcher.config import load_config, read_repository_file, read_users_file
    from wakeline.launcher.hosting.nats_setup import has_own_stream, set_consumer, write_nats_config
    from wakeline.launcher.up import LocalServer
    from wakeline.launcher.wiring import (
        check_for_later,
        diagnose_memory,
        diagnose_models,
        diagnose_repository,
        download_notice,
        recorded_sandboxes,
        write_repository_file,
    )
    from wakeline.launcher.worker import Worker, run_worker
    from wakeline.services.guardian.atif.steps import signals_in
    from wakeline.services.guardian.signals import Signal
    from wakeline.services.kit.git import Git, git_problem
    from wakeline.services.workspace.diagnosis import diagnose_programs
    from wakeline.services.workspace.folders import free_leftovers, remove_folder
    from wakeline.services.workspace.git.branches import added_commits, fetch_branch, receive_branches, sign_delivery
    from wakeline.services.workspace.git.checkout import hosted_identity, inspect_repository
    from wakeline.services.workspace.git.clone import cached_clones
    from wakeline.services.workspace.git.early_start import starting_early
    from wakeline.services.workspace.git.publishing import (
        check_publishable,
        clone_folder,
        clones_of,
        origin_of,
        push,
        serve_publishing,
    )
    from wakeline.services.workspace.git.uncommitted import pack_for_upload, pack_up
    from wakeline.services.workspace.history.bisection import Bisection
    from wakeline.services.workspace.history.blame import blame
    from wakeline.services.workspace.history.manual_edit import ManualEdit, ManualEditor
else:

    def __getattr__(name):
        if name not in (modules := _modules_by_name()):
            raise AttributeError(name)
        return getattr(import_module(modules[name]), name)


@cache
def _modules_by_name() -> dict[str, str | None]:
    """Read from this file's import statements, so that the names above need no second list."""
    imports = (node for node in ast.walk(ast.parse(Path(__file__).read_bytes())) if isinstance(node, ast.ImportFrom))
    return {alias.name: node.module for node in imports for alias in node.names}


def clone(home: Home, access: GitHubAccess, url: str, base: str | None) -> tuple[Path, str | None]:
    from wakeline.services.workspace.git import publishing

    home.prepare()
    return publishing.clone(home.path, access, url, base)


async def erase(home: Home, address: Address, secrets: Secrets, request: Request[Reply]) -> Reply:
    from wakeline.services.workspace.history.old_bases import store_bases_and_erase

    async with open_log(address, secrets) as log:
        return await store_bases_and_erase(log, home.cache, request)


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
async def own_gateway(address: Address, secrets: Secrets, github: GitHubAccess) -> AsyncIterator[Client]:
    """A gateway in this process, on the home's log, so that it calls GitHub with this shell's variables."""
    from wakeline.gateway.rest.endpoint import Gateway
    from wakeline.gateway.server import serve_gateway

    async with (
        open_log(address, secrets) as log,
        serve_gateway(Gateway(log, github=GitHubAccess(api_url=github.api_url)), address.token) as url,
        Client.connect(url, address.token) as client,
    ):
        yield client


def checkouts(home: Home) -> "Checkouts":
    from wakeline.gateway.github.publisher import Checkouts
    from wakeline.services.workspace.git import publishing

    return Checkouts(partial(clone, home), publishing.origin_of, publishing.ci_files, publishing.push)


@asynccontextmanager
async def publishing_items(
    home: Home, address: Address, secrets: Secrets, github: GitHubAccess, tell: Callable[[str], None]
) -> AsyncIterator[None]:
    """Publishes the queue's branches as they come, and the last of them as the block ends. It watches no label."""
    from wakeline.gateway.github.service import serve_github
    from wakeline.gateway.rest.endpoint import Gateway
    from wakeline.launcher.config import load_config
    from wakeline.launcher.wiring import sending_webhooks

    async with (
        open_log(address, secrets) as log,
        sending_webhooks(log, load_config(home)),  # The last push can be held back after the worker has left.
        serve_github(Gateway(log, github=github), GitHubSettings(), checkouts(home), tell) as publish_due,
    ):
        yield
        await publish_due()


def import_services() -> None:
    with without_module("uvicorn"):  # FastStream imports it if it can, for a server that we do not use.
        import_large("faststream")
    import_large("wakeline.launcher.worker")


def warm_up() -> None:
    """Loads what a server's first session would otherwise wait for."""
    from wakeline.event_store.secret_patterns.tokens import load_scanner
    from wakeline.services.kit.git import git_problem
    from wakeline.services.kit.models.litellm_import import import_litellm
    from wakeline.services.kit.models.table import read_table

    threading.Thread(target=load_scanner).start()
    import_litellm()
    read_table()
    git_problem()


def project_of(folder: Path) -> str:
    """The name under which memory keeps what it learns in this repository."""
    from wakeline.services.workspace.git.checkout import inspect_repository

    return inspect_repository(folder, None).identity


async def answer_here(home: Home, address: Address, secrets: Secrets, request: HistoryRequest) -> Any:
    """What the workspace service would answer, worked out in this process and with its environment."""
    from wakeline.services.workspace.history.service import answer

    async with open_log(address, secrets) as log:
        return await answer(log, home.cache, request)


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
