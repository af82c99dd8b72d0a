"""Puts a workspace on a tree, with that tree's set-up and with its services."""

import asyncio
import json
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.settings import Commands, Limits
from wakeline.event_store.client import Log
from wakeline.services.workspace import folders
from wakeline.services.workspace.environments import layers, setup_commands
from wakeline.services.workspace.environments.layers import Layer, Origin, own_commit
from wakeline.services.workspace.environments.manifests.inference import Install, is_manifest
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.network import hosts
from wakeline.services.workspace.network.access import Access
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.network.registries import Registries
from wakeline.services.workspace.sandboxes.confinement import Confinement, PassedSecrets
from wakeline.services.workspace.sandboxes.factory import open_provider
from wakeline.services.workspace.sandboxes.protocols import Provider, SandboxOptions
from wakeline.services.workspace.sandboxes.sandbox import Declined, SandboxLost
from wakeline.services.workspace.workspace import Workspace

Made = TypeVar("Made")
Ask = Callable[[Iterable[Host], str], Awaitable[None]]
"""Asks a person about the hosts that a set-up command was refused, and returns after their answer."""


@dataclass(frozen=True)
class _Setup:
    """The project's own command, or else the installs that one tree needs."""

    commands: Commands
    installs: Sequence[Install]
    is_strict: bool

    @property
    def is_needed(self) -> bool:
        return bool(self.commands.setup or self.installs)

    @property
    def shown(self) -> str:
        return self.commands.setup or f"(the install of {setup_commands.described(self.installs)})"


class Environments:
    """For one session. `folder` is its own, with the layers of its tasks' trees.

    `cache/environments` has the layers that sessions share, and each of those was made from a session's base.
    """

    def __init__(
        self,
        log: Log,
        clone: Clone,
        kind: Provider,
        folder: Path,
        limits: Limits,
        access: Access,
        passed: PassedSecrets,
    ) -> None:
        passed.mask_in(log.secrets)
        self._passed = passed
        self._log = log
        self._clone = clone
        self._folder = folder
        self._shared = folder.parent.parent / "environments"
        self._kind = kind
        self._limits = limits
        self._access = access
        self._allowed = access.allowed
        self._building: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._in_use: set[Path] = set()
        self._held = ExitStack()

    def workspace(self, name: str) -> Workspace:
        backend = self._kind.backend(self._folder / name)
        return Workspace(self._log, self._clone, backend, name, self._passed)

    async def describe(self, commands: Commands, layer: Layer | None) -> str | None:
        """All that a check depends on, as it is now, besides its tree and commands. With no sandbox, nobody knows."""
        if not self._kind.confined:
            return None
        repository, machine = self._clone.repository, await asyncio.to_thread(self._kind.fingerprint)
        circumstances = self._kind.circumstances()
        given = commands.model_dump(mode="json", include={"env", "services", "setup", "test_report"})
        place = [repository.root, repository.folder, repository.base_commit]
        return json.dumps(
            [place, given, self._passed.digest, layer and layer.id, self._limits.check_seconds, machine, circumstances]
        )

    async def prepare(self, commands: Commands, ask: Ask | None = None) -> None:
        """Raises `NotReady` if there can be no sandbox at all, as when an image cannot be had."""
        if problem := self._passed.problem(commands):
            raise Refused("setup", problem)
        await self._asking(lambda: self._kind.prepare(commands, self._allowed), ask, "(the build of the image)")

    async def open(
        self, workspace: Workspace, tree: str, commands: Commands, *, for_agent: bool, ask: Ask | None = None
    ) -> None:
        """After `prepare`. Raises `NotReady` if the set-up or a service fails, and then holds the tree all the same."""
        try:
            layer = await self.layer(tree, commands, ask)
        except NotReady:
            with suppress(NotReady):
                await self.start(workspace, tree, commands, None, for_agent=for_agent)
            raise
        await self.start(workspace, tree, commands, layer, for_agent=for_agent)

    async def start(
        self,
        workspace: Workspace,
        tree: str,
        commands: Commands,
        layer: Layer | None,
        *,
        for_agent: bool,
        is_mixed: bool = False,
    ) -> None:
        """Only an agent can ask for a host, so any other sandbox needs no proxy while none is allowed."""
        confined = self._kind.confined
        online = confined and (for_agent or self._access.do_checks_need_it(commands))
        for_setup = bool(commands.setup) and not confined
        sandbox_options = SandboxOptions(
            layer, for_setup, bool(commands.services), online, not for_agent, for_agent=for_agent
        )
        await self._reset(workspace, tree, commands, sandbox_options)
        if commands.services and not confined:
            raise NotReady("services need the sandbox, which gives each of them ports of its own", "")
        if not confined and (setup := await self._setup(tree, commands, is_mixed)).is_needed:
            await self._run_in_place(workspace, setup)
            if setup.installs:
                # Only now can a new virtualenv be put on PATH.
                await self._reset(workspace, tree, commands, sandbox_options)
        await setup_commands.renew_builds(workspace, commands, self._limits.check_seconds)
        await setup_commands.start_services(workspace, commands, self._limits.command_seconds, self._log.secrets)

    async def catch_up(self, workspace: Workspace, before: str, tree: str, commands: Commands) -> None:
        """An agent keeps its own dependency folders, so what a merge has brought is installed on top of them."""
        if installs := await asyncio.to_thread(setup_commands.installs_between, self._clone, before, tree, commands):
            await self._run_in_place(workspace, _Setup(commands, installs, is_strict=False))

    async def layer(
        self, tree: str, commands: Commands, ask: Ask | None = None, *, is_mixed: bool = False
    ) -> Layer | None:
        """What the set-up makes of this tree. None if it needs no set-up, or there is no sandbox to mount it in."""
        if not self._kind.confined or not (setup := await self._setup(tree, commands, is_mixed)).is_needed:
            return None
        key = await asyncio.to_thread(self._key, tree, setup)

        async def find_or_build() -> Layer:
            async with self._building[key]:
                return await asyncio.to_thread(self._find, tree, setup, key) or await self._build(tree, setup, key)

        return await self._asking(find_or_build, ask, setup.shown)

    async def _setup(self, tree: str, commands: Commands, is_mixed: bool) -> _Setup:
        base = self._clone.repository.base_tree
        installs = await asyncio.to_thread(setup_commands.installs_between, self._clone, base, tree, commands)
        return _Setup(commands, installs, is_strict=not (is_mixed and installs))

    async def _run_in_place(self, workspace: Workspace, setup: _Setup) -> None:
        try:
            await self._run(workspace, setup)
        finally:
            if setup.installs and workspace.sandbox.alive:
                await workspace.undo_changes()

    async def _run(self, workspace: Workspace, setup: _Setup) -> None:
        seconds, secrets = self._limits.check_seconds, self._log.secrets
        if setup.installs:
            env = setup_commands.variables(setup.commands)
            env |= {setup_commands.CONFINED: "1"} if self._kind.confined else {}
            await setup_commands.run_installs(
                workspace, setup.installs, env, seconds, secrets, is_strict=setup.is_strict
            )
        else:
            await setup_commands.run_setup(workspace, setup.commands, seconds, secrets)

    def _find(self, tree: str, setup: _Setup, key: str) -> Layer | None:
        entries = self._clone.entries_with_submodules(tree)
        shared = [folder / "layer" for folder in sorted(self._shared.glob(f"{key}-*"))]
        # What a strict install made serves a lenient one too, but never the other way round.
        own = sorted(self._folder.glob(f".layer-{key}-{'strict-' * setup.is_strict}*"), reverse=True)
        for place in (*shared, *own):
            if not ((origin := Origin.load(place)) and origin.holds_for(tree, entries)):
                continue
            if place in own and tree == self._clone.repository.base_tree != origin.tree:
                continue
            if place in own or (origin.is_trusted_by(self._clone) and self._hold(place.parent)):
                if (layer := Layer.load(place)) and self._kind.has(layer):
                    return layer
                folders.remove_folder(place)
        return None

    async def _asking(self, attempt: Callable[[], Awaitable[Made]], ask: Ask | None, command: str) -> Made:
        """Try again whenever a person allows a host that the attempt was refused."""
        while True:
            before = self._allowed()
            try:
                return await attempt()
            except NotReady as failure:
                if ask and failure.refused:
                    await ask(failure.refused, command)
                asked = [host for host in failure.refused if not hosts.is_allowed(host, before)]
                if not any(hosts.is_allowed(host, self._allowed()) for host in asked):
                    raise

    def last_edit(self) -> float:
        """Blocks."""
        return self._kind.last_edit()

    def close(self) -> None:
        """Blocks. Layers that no session has used for a while go."""
        self._held.close()
        folders.prune(self._shared, self._limits.retention_days)
        self._kind.close()

    @cached_property
    def _machine(self) -> str:
        """As the session found it, so that the user's own work meanwhile makes no set-up run again."""
        return self._kind.fingerprint()

    def _key(self, tree: str, setup: _Setup) -> str:
        repository, commands = self._clone.repository, setup.commands
        inputs: object = [install.digest for install in setup.installs]
        if commands.setup:
            entries = self._clone.entries_with_submodules(tree)
            paths = layers.inputs(self._clone, entries, commands.setup, repository.folder)
            inputs = {path: entries[path] for path in paths}
        place = [repository.identity, repository.root, repository.folder]
        told = [place, commands.setup, setup_commands.variables(commands), inputs, self._access.registries.text]
        return digest_of(json.dumps([told, self._passed.digest, self._machine], sort_keys=True).encode())[:32]

    def _hold(self, place: Path) -> Path:
        """Keep a shared layer from being pruned, whether or not it has been made yet."""
        if place not in self._in_use:
            self._in_use.add(place)
            self._held.enter_context(folders.occupied(place))
        return place / "layer"

    async def _build(self, tree: str, setup: _Setup, key: str) -> Layer:
        workspace = self.workspace(f"setup+{uuid.uuid4().hex}")
        try:
            sandbox_options = SandboxOptions(
                None, True, bool(setup.commands.services), online=True, adds=bool(setup.installs)
            )
            await self._reset(workspace, tree, setup.commands, sandbox_options)
            await setup_commands.watch_openings(workspace)
            await self._run(workspace, setup)
            read = await setup_commands.opened(workspace)
            made = await workspace.backend.seal(workspace.sandbox, workspace.entries)
            has_sources = made.from_sources or any(install.recipe.copies_sources for install in setup.installs)
            if read and setup.installs:
                # The key has all that matters of these.
                read = [path for path in read if not is_manifest(path)]
            is_shared = tree == self._clone.repository.base_tree and not has_sources
            commit = own_commit(self._clone) if is_shared else None
            Origin.of(tree, commit, workspace.entries, None if has_sources else read).save(made.path)
            own = self._folder / f".layer-{key}-{'strict' if setup.is_strict else 'lenient'}-{tree}"
            place = self._hold(self._shared / f"{key}-{tree}") if is_shared else own
            # Another process may have made the same layer meanwhile, and then that one stays.
            if rival := Layer.load(place):
                return rival
            made.path.rename(place)
            return replace(made, path=place)
        finally:
            await workspace.remove()

    async def _reset(
        self, workspace: Workspace, tree: str, commands: Commands, sandbox_options: SandboxOptions
    ) -> None:
        await workspace.reset(tree, sandbox_options)
        await self._access.connect(workspace, commands, sandbox_options, confined=self._kind.confined)


def secrets_for(chosen: Confinement, clone: Clone) -> PassedSecrets:
    """Blocks."""
    return chosen.secrets_for(clone.repository, partial(clone.read_path, clone.repository.base_tree))


@asynccontextmanager
async def visiting(
    log: Log, clone: Clone, environ: Mapping[str, str], chosen: Confinement, allowed_hosts: Sequence[str]
) -> AsyncIterator[tuple[Environments, Workspace]]:
    """One workspace outside any session, which is gone afterwards. Prepare the environments first."""
    cache = clone.cache
    kind = await asyncio.to_thread(open_provider, chosen, clone, environ, cache.parent)
    folder = cache / "sessions" / f"visit-{uuid.uuid4().hex}"
    registries = await asyncio.to_thread(Registries.find, environ, Path(clone.repository.root), log.secrets)
    access = Access(clone, registries, lambda: allowed_hosts, lambda: allowed_hosts)
    passed = await asyncio.to_thread(secrets_for, chosen, clone)
    environments = Environments(log, clone, kind, folder, chosen.limits, access, passed)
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
