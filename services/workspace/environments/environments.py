"""Starts a workspace on a tree, with the tree's dependencies installed and its services running."""

import asyncio
import json
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.settings import Limits
from wakeline.event_store.client import Log
from wakeline.services.workspace import folders
from wakeline.services.workspace.environments import layers, setup_commands
from wakeline.services.workspace.environments.layers import Layer, LayerOrigin, own_commit
from wakeline.services.workspace.environments.manifests.inference import is_manifest
from wakeline.services.workspace.environments.setup_commands import NotReady, Setup
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.network import hosts
from wakeline.services.workspace.network.access import NetworkAccess
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.network.registries import Registries
from wakeline.services.workspace.sandboxes.confinement import Confinement, PassedSecrets
from wakeline.services.workspace.sandboxes.factory import open_provider
from wakeline.services.workspace.sandboxes.protocols import Provider, SandboxOptions
from wakeline.services.workspace.sandboxes.sandbox import Declined, SandboxLost
from wakeline.services.workspace.workspace import Workspace

if TYPE_CHECKING:
    from wakeline.services.workspace.outside.installation import AgentCommand
Made = TypeVar("Made")
AskForHosts = Callable[[Iterable[Host], str], Awaitable[None]]
"""Asks a person about the hosts that a set-up command was refused, and returns after their answer."""


class Environments:
    """Starts one session's workspaces. `folder` is the session's own, and holds the layers built from tasks' trees.

    Layers built from a session's base are shared with other sessions, in `cache/environments`.
    """

    def __init__(
        self,
        log: Log,
        clone: Clone,
        provider: Provider,
        folder: Path,
        limits: Limits,
        access: NetworkAccess,
        passed: PassedSecrets,
    ) -> None:
        passed.mask_in(log.secrets)
        self._passed = passed
        self._log = log
        self._clone = clone
        self._folder = folder
        self._shared = folder.parent.parent / "environments"
        self.provider = provider
        self._limits = limits
        self._access = access
        self._building: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._fingerprinting = asyncio.Lock()
        self._in_use: set[Path] = set()
        self._held = ExitStack()

    def workspace(self, name: str) -> Workspace:
        backend = self.provider.backend(self._folder / name)
        return Workspace(self._log, self._clone, backend, name, self._passed)

    async def describe(self, commands: Commands, layer: Layer | None) -> str | None:
        """A cache key for all that a check depends on besides its tree and commands. None without a sandbox."""
        if not self.provider.confined:
            return None
        # One at a time, or the checks of many tasks that end together would take every thread from agents' steps.
        async with self._fingerprinting:
            machine = await asyncio.to_thread(self.provider.fingerprint)
        repository, circumstances = self._clone.repository, self.provider.circumstances()
        given = commands.model_dump(mode="json", include={"env", "services", "setup", "test_report"})
        place = [repository.root, repository.folder, repository.base_commit]
        return json.dumps(
            [place, given, self._passed.digest, layer and layer.id, self._limits.check_seconds, machine, circumstances]
        )

    async def prepare(self, commands: Commands, ask: AskForHosts | None = None) -> None:
        """Raises `NotReady` if there can be no sandbox at all, as when an image cannot be had."""
        if problem := self._passed.problem(commands):
            raise Refused("setup", problem)
        attempt = partial(self.provider.prepare, commands, self._access.allowed, self._access.count_for_image)
        await self._with_gates(attempt, ask, "(the build of the image)")

    async def open(
        self,
        workspace: Workspace,
        tree: str,
        commands: Commands,
        *,
        for_agent: bool,
        ask: AskForHosts | None = None,
        agent: "AgentCommand | None" = None,
    ) -> None:
        """Call `prepare` first. A failed set-up or service raises `NotReady`, with the tree still checked out."""
        try:
            layer = await self.layer(tree, commands, ask)
        except NotReady:
            with suppress(NotReady):
                await self.start(workspace, tree, commands, None, for_agent=for_agent, agent=agent)
            raise
        await self.start(workspace, tree, commands, layer, for_agent=for_agent, agent=agent)

    async def start(
        self,
        workspace: Workspace,
        tree: str,
        commands: Commands,
        layer: Layer | None,
        *,
        for_agent: bool,
        is_mixed: bool = False,
        agent: "AgentCommand | None" = None,
    ) -> None:
        """Starts the sandbox and services. A sandbox without an agent gets a proxy only if some host is allowed."""
        confined = self.provider.confined
        online = confined and (for_agent or self._access.checks_need_proxy(commands))
        for_setup = bool(commands.setup) and not confined
        options = SandboxOptions(
            layer, for_setup, bool(commands.services), online, not for_agent, for_agent, agent=agent
        )
        await self._reset(workspace, tree, commands, options)
        if commands.services and not confined:
            raise NotReady("services need the sandbox, which gives each of them ports of its own", "")
        if not confined and (setup := await self._setup(tree, commands, is_mixed)).is_needed:
            await self._run_in_place(workspace, setup)
            if setup.installs:
                # Only now can a new virtualenv be put on PATH.
                await self._reset(workspace, tree, commands, options)
        await setup_commands.renew_builds(workspace, commands, self._limits.check_seconds)
        await setup_commands.start_services(workspace, commands, self._limits.command_seconds, self._log.secrets)

    async def catch_up(self, workspace: Workspace, before: str, tree: str, commands: Commands) -> None:
        """Installs the dependencies that a merge added, on top of those that the agent has installed itself."""
        if installs := await asyncio.to_thread(setup_commands.installs_between, self._clone, before, tree, commands):
            await self._run_in_place(workspace, Setup(commands, installs, is_strict=False))

    async def layer(
        self, tree: str, commands: Commands, ask: AskForHosts | None = None, *, is_mixed: bool = False
    ) -> Layer | None:
        """Finds or builds the tree's layer. None if it needs no set-up, or there is no sandbox to mount a layer in."""
        if not self.provider.confined or not (setup := await self._setup(tree, commands, is_mixed)).is_needed:
            return None
        key = await asyncio.to_thread(self._key, tree, setup)

        async def find_or_build() -> Layer:
            async with self._building[key]:
                return await asyncio.to_thread(self._find, tree, setup, key) or await self._build(tree, setup, key)

        return await self._with_gates(find_or_build, ask, setup.shown)

    async def _setup(self, tree: str, commands: Commands, is_mixed: bool) -> Setup:
        base = self._clone.repository.base_tree
        installs = await asyncio.to_thread(setup_commands.installs_between, self._clone, base, tree, commands)
        return Setup(commands, installs, is_strict=not (is_mixed and installs))

    async def _run_in_place(self, workspace: Workspace, setup: Setup) -> None:
        try:
            await self._run(workspace, setup)
        finally:
            if setup.installs and workspace.sandbox.alive:
                await workspace.undo_changes()

    async def _run(self, workspace: Workspace, setup: Setup) -> None:
        seconds, secrets = self._limits.check_seconds, self._log.secrets
        await setup_commands.run_setup(workspace, setup, seconds, secrets, confined=self.provider.confined)

    def _find(self, tree: str, setup: Setup, key: str) -> Layer | None:
        entries = self._clone.entries_with_submodules(tree)
        shared = [folder / "layer" for folder in sorted(self._shared.glob(f"{key}-*"))]
        # What a strict install made serves a lenient one too, but never the other way round.
        own = sorted(self._folder.glob(f".layer-{key}-{'strict-' * setup.is_strict}*"), reverse=True)
        for place in (*shared, *own):
            if not ((origin := LayerOrigin.load(place)) and origin.is_valid_for(tree, entries)):
                continue
            if place in own and tree == self._clone.repository.base_tree != origin.tree:
                continue
            if place in own or (origin.is_trusted_by(self._clone) and self._hold(place.parent)):
                if (layer := Layer.load(place)) and self.provider.has(layer):
                    return layer
                folders.remove_folder(place)
        return None

    async def _with_gates(self, attempt: Callable[[], Awaitable[Made]], ask: AskForHosts | None, command: str) -> Made:
        """Runs `attempt`, and runs it again whenever a person allows a host that it was refused."""
        while True:
            before = self._access.allowed()
            try:
                return await attempt()
            except NotReady as failure:
                if ask and failure.refused:
                    await ask(failure.refused, command)
                asked = [host for host in failure.refused if not hosts.is_allowed(host, before)]
                if not any(hosts.is_allowed(host, self._access.allowed()) for host in asked):
                    raise

    def close(self) -> None:
        """Releases this session's layers, and deletes shared ones that have gone unused for too long. Blocking."""
        self._held.close()
        folders.prune(self._shared, self._limits.retention_days)
        self.provider.close()

    @cached_property
    def _machine(self) -> str:
        """The machine's fingerprint, taken once, so that the user's own work meanwhile triggers no new set-up."""
        return self.provider.fingerprint()

    def _key(self, tree: str, setup: Setup) -> str:
        repository, commands = self._clone.repository, setup.commands
        inputs: object = [install.digest for install in setup.installs]
        if commands.setup:
            entries = self._clone.entries_with_submodules(tree)
            paths = layers.inputs(self._clone, entries, commands.setup, repository.folder)
            inputs = {path: entries[path] for path in paths}
        place = [repository.identity, repository.root, repository.folder]
        fields = [place, commands.setup, setup_commands.variables(commands), inputs, self._access.registries.text]
        return digest_of(json.dumps([fields, self._passed.digest, self._machine], sort_keys=True).encode())[:32]

    def _hold(self, place: Path) -> Path:
        """Keep a shared layer from being pruned, whether or not it has been made yet."""
        if place not in self._in_use:
            self._in_use.add(place)
            self._held.enter_context(folders.occupied(place))
        return place / "layer"

    async def _build(self, tree: str, setup: Setup, key: str) -> Layer:
        workspace = self.workspace(f"setup+{uuid.uuid4().hex}")
        try:
            options = SandboxOptions(None, True, bool(setup.commands.services), online=True, adds=bool(setup.installs))
            await self._reset(workspace, tree, setup.commands, options)
            await setup_commands.watch_opened_files(workspace)
            await self._run(workspace, setup)
            read = await setup_commands.opened_files(workspace)
            made = await workspace.backend.seal(workspace.sandbox, workspace.entries)
            has_sources = made.from_sources or any(install.installer.copies_sources for install in setup.installs)
            if read and setup.installs:
                # The key already covers what the manifests declare.
                read = [path for path in read if not is_manifest(path)]
            is_shared = tree == self._clone.repository.base_tree and not has_sources
            commit = own_commit(self._clone) if is_shared else None
            LayerOrigin.of(tree, commit, workspace.entries, None if has_sources else read).save(made.path)
            own = self._folder / f".layer-{key}-{'strict' if setup.is_strict else 'lenient'}-{tree}"
            place = self._hold(self._shared / f"{key}-{tree}") if is_shared else own
            # Another process may have made the same layer meanwhile, and then that one stays.
            if existing := Layer.load(place):
                return existing
            made.path.rename(place)
            return replace(made, path=place)
        finally:
            await workspace.remove()

    async def _reset(self, workspace: Workspace, tree: str, commands: Commands, options: SandboxOptions) -> None:
        await workspace.reset(tree, options)
        await self._access.connect(workspace, commands, options, confined=self.provider.confined)
        await workspace.watch()


def secrets_for(chosen: Confinement, clone: Clone) -> PassedSecrets:
    """The secrets that the user passes to this repository's sandboxes. Blocking."""
    return chosen.secrets_for(clone.repository, partial(clone.read_path, clone.repository.base_tree))


@asynccontextmanager
async def temporary_workspace(
    log: Log, clone: Clone, environ: Mapping[str, str], chosen: Confinement, allowed_hosts: Sequence[str]
) -> AsyncIterator[tuple[Environments, Workspace]]:
    """A workspace outside any session, deleted on exit. Call `Environments.prepare` before starting it."""
    cache = clone.cache
    provider = await asyncio.to_thread(open_provider, chosen, clone, environ, cache.parent)
    folder = cache / "sessions" / f"visit-{uuid.uuid4().hex}"
    registries = await asyncio.to_thread(Registries.find, environ, Path(clone.repository.root), log.secrets)
    access = NetworkAccess(clone, registries, lambda: allowed_hosts, lambda: allowed_hosts)
    passed = await asyncio.to_thread(secrets_for, chosen, clone)
    environments = Environments(log, clone, provider, folder, chosen.limits, access, passed)
    workspace = environments.workspace("visit")
    try:
        with folders.occupied(folder):
            yield environments, workspace
    except (SandboxLost, Declined) as error:
        raise Refused("setup", f"the sandbox failed: {error}") from error
    finally:
        await workspace.stop()
        await asyncio.to_thread(environments.close)
        await asyncio.to_thread(folders.remove_folder, folder)
