"""Passes this machine's config, variables and home folder to the services, which read none of them themselves."""

import asyncio
import os
import posixpath
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from secrets import token_hex

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.batches import QueueDefaults
from wakeline.contracts.checkout import InspectCheckout
from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.github import GitHubAccess
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.project_commands import REPOSITORY_FILE, Commands, RepositoryFile
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import SandboxKind, Settings
from wakeline.contracts.trees import FileTexts
from wakeline.contracts.worker import Continuation, Sent, StartRequest
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.launcher.agents.installed import check_installed
from wakeline.launcher.config import (
    Config,
    file_on_base,
    load_config,
    load_config_and_commands,
    read_repository_file,
    read_users_file,
)
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address
from wakeline.launcher.this_machine import open_log
from wakeline.services.conductor.batches.service import BatchRunners
from wakeline.services.conductor.opening.decisions import ConfiguredCommands
from wakeline.services.conductor.opening.settings import for_start
from wakeline.services.kit.git import printable
from wakeline.services.kit.models import diagnosis as model_diagnosis
from wakeline.services.kit.models.parameters import Parameters
from wakeline.services.memory.knowledge.store import MemoryStore
from wakeline.services.memory.search import embedding_models
from wakeline.services.memory.search.embedder import diagnose_embedder
from wakeline.services.planner import brief
from wakeline.services.workspace import checkout_requests, diagnosis
from wakeline.services.workspace.git import download, queries
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.packs import pack_base
from wakeline.services.workspace.history.sandbox import RecordedSandboxes
from wakeline.services.workspace.sandboxes.config_secrets import (
    check_test_flag,
    literals_in,
    passed_variables,
    refuse_keys,
)
from wakeline.services.workspace.sandboxes.confinement import Confinement, PassedSecrets


@dataclass(frozen=True)
class ConfigFiles:
    """The conductor's `UserConfig`. A repository's file is read here, so its secrets never cross the bus."""

    home: Home

    def defaults(self) -> Config:
        return load_config(self.home)

    def commands_at_start(self, repository: Repository, start: StartRequest, *, is_local: bool) -> ConfiguredCommands:
        file = RepositoryFile(REPOSITORY_FILE, start.sent.config) if start.sent else read_repository_file(repository)
        config, in_files = load_config_and_commands(self.home, file)
        if is_local:
            secrets_of(config)
        return ConfiguredCommands(config.commands(start.test), in_files)

    def commands_today(self, repository: Repository, options: Continuation) -> ConfiguredCommands | None:
        check_test_flag(options.test or "")
        sent = None if options.config is None else RepositoryFile(REPOSITORY_FILE, options.config)
        if (file := sent if repository.pack else read_users_file(repository)) is None:
            return None
        config, in_files = load_config_and_commands(self.home, file)
        return ConfiguredCommands(config.commands(None), in_files)

    def check_agents(self, settings: Settings) -> None:
        config = load_config(self.home)
        agents = {name: agent for name, agent in config.outside_agents().items() if name in settings.agents}
        given = [text for each in agents.values() for text in (*each.command, *each.env.values(), *each.files.values())]
        refuse_keys((), given, _key_names(config), os.environ)
        if settings.sandbox in ("local", "none"):
            check_installed(agents)

    def mask_secrets(self, secrets: Secrets) -> None:
        users_secrets(self.home).mask_in(secrets)


async def check_for_later(home: Home, secrets: Secrets, start: StartRequest) -> Repository:
    """Refuses what is wrong with a request itself. The set-up, such as a key, need only be right when it starts."""
    repository: Repository = await checkout_requests.answer(InspectCheckout.of("none", start))
    config = load_config(home, read_repository_file(repository))
    config.commands(start.test)
    try:
        for_start(start, config, is_check=False, clustered=False)
    except Refused as refused:
        if refused.code != "setup":
            raise
    with suppress(Refused):
        users_secrets(home).mask_in(secrets)  # The goal may quote one.
    return repository


async def download_repository(log: Log, home: Home, access: GitHubAccess, url: str, base: str | None) -> Sent:
    """Stores a base of the repository at an address, as if it had been sent."""
    url = download.as_pasted(url)

    def pack() -> tuple[Sent, bytes]:
        root = download.root_for(url, load_config(home).repository_hosts)
        with download.downloaded(url, base, access, home.cache) as found:
            content, config = pack_base(found, log.secrets), log.secrets.mask(file_on_base(found).text)
        repository = found.model_copy(update={"root": root, "url": url, "pack": digest_of(content)})
        return Sent(repository=repository, config=config), content

    sent, content = await asyncio.to_thread(pack)
    await log.put(content)
    return sent


def batch_runners(log: Log, home: Home, worker: str) -> BatchRunners:
    def defaults() -> tuple[QueueDefaults, float]:
        config = load_config(home)
        return config.queue, config.limits.usd_per_session

    return BatchRunners(log, new_worker_name(), worker, defaults)


def new_worker_name() -> str:
    return f"w{os.getpid()}-{token_hex(4)}"


def masked_parameters(config: Config, secrets: Secrets) -> Parameters:
    """The `[parameters]` tables. The keys that they name are masked from here on."""
    secrets.add(secret for each in config.parameters.values() for secret in each.secrets(os.environ))
    return config.parameters


def sending_webhooks(log: Log, config: Config) -> AbstractAsyncContextManager[None]:
    if not config.webhooks:
        return nullcontext()
    from wakeline.gateway.webhooks.sender import serve_webhooks

    log.secrets.add(_secrets_of_webhooks(config))
    return serve_webhooks(log, config.webhooks)


def _secrets_of_webhooks(config: Config) -> list[str]:
    return [secret for webhook in config.webhooks for secret in webhook.secrets]


def memory_store(log: Log, home: Home, checkpoints: Path | None = None) -> MemoryStore:
    memory = load_config(home).memory
    return MemoryStore(log, home.memory_cache, memory.embedder, memory.qdrant_url, checkpoints)


def download_notice(home: Home) -> str | None:
    memory = load_config(home).memory
    return embedding_models.download_notice() if memory.enabled and memory.embedder == "local" else None


def with_secrets(home: Home, confinement: Confinement) -> Confinement:
    """Makes sandboxes read their secrets from the current config and variables, since the log holds only masks."""
    return replace(confinement, secrets_for=partial(_passed_secrets, home))


def _passed_secrets(home: Home, repository: Repository, read: Callable[[str], bytes]) -> PassedSecrets:
    """A bad config is returned as a `fault`. That stops only sandboxes, so files can still be read and delivered."""
    try:
        is_here = not repository.pack and Path(repository.root).is_dir()
        file = read_repository_file(repository) if is_here else _file_at_base(repository, read)
        own, merged = users_secrets(home), secrets_of(load_config(home, file))
    except Refused as refusal:
        return PassedSecrets(fault=refusal.detail)
    return replace(own, literals={**literals_in(file.text), **merged.literals})


def users_secrets(home: Home) -> PassedSecrets:
    own = secrets_of(config := load_config(home))
    of_agents = [value for agent in config.agents.values() for value in Secrets.from_environment(agent.env).values]
    return replace(own, users_own=(*own.literals.values(), *of_agents, *_secrets_of_webhooks(config)))


def secrets_of(config: Config) -> PassedSecrets:
    """The secrets that sandboxes get. Refuses a `pass_env` variable that is not set, or is a model provider's key."""
    _, literals = config.without_secrets()
    refuse_keys(config.pass_env, literals.values(), _key_names(config), os.environ)
    return PassedSecrets(passed_variables(config.pass_env, os.environ), literals)


def _key_names(config: Config) -> list[str]:
    return [name for each in config.parameters.values() for name in each.variables]


def _file_at_base(repository: Repository, read: Callable[[str], bytes]) -> RepositoryFile:
    paths = (posixpath.join(repository.folder, REPOSITORY_FILE), REPOSITORY_FILE)
    content = next(filter(None, map(read, paths)), b"")
    return RepositoryFile(REPOSITORY_FILE, content.decode("utf-8-sig", errors="replace"))


@asynccontextmanager
async def recorded_sandboxes(
    home: Home, address: Address, secrets: Secrets, kind: SandboxKind | None, repo: Path | None
) -> AsyncIterator[RecordedSandboxes]:
    config = load_config(home)
    confinement = with_secrets(home, config.confinement(kind))
    async with open_log(address, secrets) as log:
        yield RecordedSandboxes(log, home.cache, repo, confinement, os.environ, config.allowed_hosts)


async def diagnose_models(config: Config, secrets: Secrets, *, call_models: bool) -> list[Diagnosis]:
    shared = {name: getattr(config, name) for name in ("edit_mode", "prices", "context_windows", "limits")}
    settings, parameters = Settings(models=config.chosen_models(None), **shared), masked_parameters(config, secrets)
    of_profiles = [profile.model for profile in config.profiles.values()]
    return await model_diagnosis.diagnose_models(settings, parameters, of_profiles, secrets, calling=call_models)


async def diagnose_memory(home: Home, config: Config, secrets: Secrets) -> Diagnosis:
    if not config.memory.enabled:
        return Diagnosis("memory: off")
    return await diagnose_embedder(config.memory.embedder, home.memory_cache, secrets)


async def diagnose_repository(home: Home, address: Address, secrets: Secrets, folder: Path) -> AsyncIterator[Diagnosis]:
    clone = await asyncio.to_thread(_clone_of, home, folder)
    config = load_config(home, clone.repository)
    found = await _brief_of(clone, secrets, config.commands(None))
    sandbox = with_secrets(home, config.confinement())
    async with open_log(address, secrets) as log:
        async for each in diagnosis.diagnose_repository(log, clone, found, os.environ, sandbox, config.allowed_hosts):
            yield each


async def write_repository_file(home: Home, folder: Path, *, force: bool) -> tuple[Path, Sequence[str] | None]:
    from wakeline.services.planner.repository_file import write_commands  # A worker has no use for tomlkit.

    clone = await asyncio.to_thread(_clone_of, home, folder)
    brief_for = partial(_brief_of, clone, Secrets.from_environment(os.environ))
    return await write_commands(clone.repository, read_repository_file, brief_for, force=force)


def _clone_of(home: Home, folder: Path) -> Clone:
    """The private clone of the checkout that holds `folder`."""
    repository = inspect_repository(folder, None)
    home.prepare()
    return Clone(home.cache.resolve(), repository)


async def _brief_of(clone: Clone, secrets: Secrets, given: Commands) -> BriefPrepared:
    """The planner's brief outside a session, read straight from the clone."""
    await asyncio.to_thread(clone.prepare)
    entries, folder = await asyncio.to_thread(clone.entries, clone.repository.base_tree), clone.repository.folder

    async def read(paths: Sequence[str]) -> FileTexts:
        return await asyncio.to_thread(queries.texts, clone.git, entries, paths, secrets, as_documents=True)

    paths = list(map(printable, entries))
    return brief.prepare(given, folder, paths, await brief.documents(paths, folder, read))
