"""Puts a workspace on a tree, with that tree's set-up and with its services."""

import asyncio
import json
import uuid
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.settings import Commands, Limits
from wakeline.event_store.client import Log
from wakeline.services.workspace import folders
from wakeline.services.workspace.environments import layers, preparation
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.environments.preparation import NotReady
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.network import hosts
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.network.proxy import Proxy
from wakeline.services.workspace.sandboxes.choosing import open_kind
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.protocols import Allowed, Fittings, Kind
from wakeline.services.workspace.sandboxes.sandbox import Declined, SandboxLost
from wakeline.services.workspace.workspace import Workspace

Made = TypeVar("Made")
Ask = Callable[[Iterable[Host], str], Awaitable[None]]
"""Asks a person about the hosts that a set-up command was refused, and returns after their answer."""


class Environments:
    """For one session. `folder` is its own, and `cache/environments` has the layers that sessions share."""

    def __init__(self, log: Log, clone: Clone, kind: Kind, folder: Path, limits: Limits, allowed: Allowed) -> None:
        self._log = log
        self._clone = clone
        self._folder = folder
        self._shared = folder.parent.parent / "environments"
        self._kind = kind
        self._limits = limits
        self._allowed = allowed
        self._building: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._in_use: set[Path] = set()
        self._held = ExitStack()

    def workspace(self, name: str) -> Workspace:
        site = self._kind.site(self._folder / name)
        return Workspace(self._log, self._clone, site, name)

    async def describe(self, commands: Commands, layer: Layer | None) -> str | None:
        """All that a check depends on, as it is now, besides its tree and commands. With no sandbox, nobody knows."""
        if not self._kind.confined:
            return None
        repository, machine = self._clone.repository, await asyncio.to_thread(self._kind.fingerprint)
        circumstances = self._kind.circumstances()
        given = commands.model_dump(mode="json", include={"env", "services", "setup", "test_report"})
        place = [repository.root, repository.folder, repository.base_commit]
        return json.dumps([place, given, layer and layer.id, self._limits.check_seconds, machine, circumstances])

    async def prepare(self, commands: Commands, ask: Ask | None = None) -> None:
        """Raises `NotReady` if there can be no sandbox at all, as when an image cannot be had."""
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
        self, workspace: Workspace, tree: str, commands: Commands, layer: Layer | None, *, for_agent: bool
    ) -> None:
        """Only an agent can ask for a host, so any other sandbox needs no proxy while none is allowed."""
        confined = self._kind.confined
        online = confined and (for_agent or bool(self._allowed()))
        for_setup = bool(commands.setup) and not confined
        fittings = Fittings(layer, for_setup, bool(commands.services), online, for_checks=not for_agent)
        await self._reset(workspace, tree, commands, fittings)
        if commands.services and not confined:
            raise NotReady("services need the sandbox, which gives each of them ports of its own", "")
        if for_setup:
            await preparation.run_setup(workspace, commands, self._limits.check_seconds, self._log.secrets)
        await preparation.renew_builds(workspace, commands, self._limits.check_seconds)
        await preparation.start_services(workspace, commands, self._limits.command_seconds, self._log.secrets)

    async def layer(self, tree: str, commands: Commands, ask: Ask | None = None) -> Layer | None:
        """What the set-up makes of this tree. None if there is no set-up, or no sandbox to mount it in."""
        if not commands.setup or not self._kind.confined:
            return None
        key = await asyncio.to_thread(self._key, tree, commands)
        shared, own = self._shared / key, self._folder / f".layer-{key}-{tree}"

        async def find_or_build() -> Layer:
            async with self._building[key]:
                found = await asyncio.to_thread(lambda: self._load(self._hold(shared)) or self._load(own))
                return found or await self._build(tree, commands, shared, own)

        return await self._asking(find_or_build, ask, commands.setup)

    def _load(self, place: Path) -> Layer | None:
        if (layer := Layer.load(place)) and not self._kind.has(layer):
            folders.remove_folder(place)
            return None
        return layer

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

    def close(self) -> None:
        """Blocks. Layers that no session has used for a while go."""
        self._held.close()
        folders.prune(self._shared, self._limits.retention_days)
        self._kind.close()

    @cached_property
    def _machine(self) -> str:
        """As the session found it, so that the user's own work meanwhile makes no set-up run again."""
        return self._kind.fingerprint()

    def _key(self, tree: str, commands: Commands) -> str:
        repository, entries = self._clone.repository, self._clone.entries_with_submodules(tree)
        inputs = layers.inputs(self._clone, entries, commands.setup or "", repository.folder)
        place = [repository.identity, repository.root, repository.folder]
        told = [place, commands.setup, preparation.variables(commands), {path: entries[path] for path in inputs}]
        return digest_of(json.dumps([told, self._machine], sort_keys=True).encode())[:32]

    def _hold(self, place: Path) -> Path:
        """Keep a shared layer from being pruned, whether or not it has been made yet."""
        if place not in self._in_use:
            self._in_use.add(place)
            self._held.enter_context(folders.occupied(place))
        return place / "layer"

    async def _build(self, tree: str, commands: Commands, shared: Path, own: Path) -> Layer:
        workspace = self.workspace(f"setup+{uuid.uuid4().hex}")
        try:
            await self._reset(workspace, tree, commands, Fittings(None, True, bool(commands.services), True))
            await preparation.run_setup(workspace, commands, self._limits.check_seconds, self._log.secrets)
            made = await workspace.site.seal(workspace.sandbox, workspace.entries)
            place = own if made.from_sources else self._hold(shared)
            # Another process may have made the same layer meanwhile, and then that one stays.
            if rival := Layer.load(place):
                return rival
            made.path.rename(place)
            return replace(made, path=place)
        finally:
            await workspace.remove()

    async def _reset(self, workspace: Workspace, tree: str, commands: Commands, fittings: Fittings) -> None:
        await workspace.reset(tree, fittings)
        if fittings.online:
            await workspace.connect(Proxy(self._allowed), hosts.loopback_hosts(self._allowed(), commands.env))


@asynccontextmanager
async def visiting(
    log: Log, clone: Clone, environ: Mapping[str, str], chosen: Confinement, allowed_hosts: Sequence[str]
) -> AsyncIterator[tuple[Environments, Workspace]]:
    """One workspace outside any session, which is gone afterwards. Prepare the environments first."""
    cache = clone.cache
    kind = await asyncio.to_thread(open_kind, chosen, clone, environ, cache.parent)
    folder = cache / "sessions" / f"visit-{uuid.uuid4().hex}"
    environments = Environments(log, clone, kind, folder, chosen.limits, lambda: allowed_hosts)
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
