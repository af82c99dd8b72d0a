"""What one session has on this machine: its clone, its environments and its workspaces."""

import asyncio
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.settings import Settings
from wakeline.services.kit.git import GitFailed
from wakeline.services.kit.service import Context
from wakeline.services.workspace import folders
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.environments.environments import Environments, secrets_for
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.network.access import HostPermissions, NetworkAccess
from wakeline.services.workspace.network.registries import Registries
from wakeline.services.workspace.network.traffic import IMAGE_BUILD, Traffic, origin_of
from wakeline.services.workspace.sandboxes.confinement import Confinement
from wakeline.services.workspace.sandboxes.factory import open_provider
from wakeline.services.workspace.sandboxes.sandbox import Sandbox
from wakeline.services.workspace.snapshots import missed_writes
from wakeline.services.workspace.snapshots.bases import store_bases
from wakeline.services.workspace.snapshots.clone_setup import prepare_clone, refuse_to_run_with
from wakeline.services.workspace.snapshots.pace import Pace
from wakeline.services.workspace.snapshots.restoring import restore_tree
from wakeline.services.workspace.workspace import Workspace


class SessionResources:
    def __init__(
        self, cache: Path, home: Path, environ: Mapping[str, str], own: Confinement, context: Context[State]
    ) -> None:
        state = context.state()
        self._context = context
        self._log = context.log
        self.home, self.environ = home, environ
        self.folder = cache / "sessions" / context.session_id
        repository = state.session.start.repository
        # A local sandbox can read every object of its clone.
        own_clone = self.folder / ".clone.git" if repository.hidden_future else None
        self.clone = Clone(cache, repository, state.earlier, own_clone)
        self.permissions = HostPermissions(context, self.folder / ".gates")
        self.traffic = Traffic(context.append, self._log.secrets)
        asked = self.settings
        chosen = own
        if asked.sandbox != "remote":
            chosen = Confinement(asked.sandbox, asked.limits, asked.containers, asked.visible_files)
        self.kind = chosen.kind
        self._open_provider = partial(open_provider, chosen, self.clone, environ, home)
        self._find_registries = partial(Registries.find, environ, Path(self.clone.repository.root), self._log.secrets)
        self._find_secrets = partial(secrets_for, own, self.clone)
        self._environments: Environments | None = None
        self._restoring = asyncio.Lock()
        self._storing = asyncio.Lock()
        self.pace = Pace()
        self._is_prepared = self._is_suspect = False
        self._workspaces: dict[str, Workspace] = {}
        self._deleter = ThreadPoolExecutor(1, "delete")

    @property
    def settings(self) -> Settings:
        return self._context.state().session.settings

    @property
    def is_ready(self) -> bool:
        """Whether `restore` has nothing slow left to do."""
        return self._is_prepared and self._environments is not None

    async def restore(self, *trees: str) -> Environments:
        """Make sure that the clone has these trees. It is made here, on first use, so that a failure gets recorded."""
        self.clone.repository.check_hidden_in(self.kind)
        async with self._restoring:
            if not self._is_prepared:
                refuse_to_run_with(await prepare_clone(self._log, self.clone, thoroughly=self._is_suspect))
                self._is_prepared = True
            if self._environments is None:
                kind, allowed = await asyncio.to_thread(self._open_provider), self.permissions.allowed
                registries = await asyncio.to_thread(self._find_registries)
                beyond = partial(allowed, for_packages=False)
                access = NetworkAccess(
                    self.clone,
                    registries,
                    allowed,
                    beyond,
                    lambda: self._context.state().planned_setup,
                    lambda sandbox: partial(self.traffic.count, origin_of(sandbox, self._context.state())),
                    partial(self.traffic.count, IMAGE_BUILD),
                )
                limits, passed = self.settings.limits, await asyncio.to_thread(self._find_secrets)
                self._environments = Environments(self._log, self.clone, kind, self.folder, limits, access, passed)
            for tree in trees:
                await restore_tree(self._log, self.clone, self._context.state().snapshots, tree)
            return self._environments

    async def prepare_early(self) -> None:
        """While the planner reads the base. What fails here is tried again, and recorded, on first use."""
        await asyncio.gather(self.restore(), asyncio.to_thread(lambda: self.clone.users_tags), return_exceptions=True)

    @contextmanager
    def repairing_on_failure(self) -> Iterator[None]:
        """After a failure in git or on the disk, the next `restore` checks the whole clone for damage."""
        try:
            yield
        except (GitFailed, OSError):
            self._is_prepared, self._is_suspect = False, True
            raise

    async def store_base(self) -> None:
        async with self._storing:
            await store_bases(self._log, self.clone, self.pace)

    async def workspace(self, name: str) -> Workspace:
        environments = self._environments or await self.restore()
        if name not in self._workspaces:
            self._workspaces[name] = environments.workspace(folders.sandbox_name(name))
        return self._workspaces[name]

    async def discard(self, workspace: Workspace) -> None:
        """Stops it, and deletes its files meanwhile: that takes as long as writing them did."""
        await workspace.stop()
        with suppress(FileNotFoundError):
            discarded = workspace.backend.path.rename(self.folder / f"{folders.DISCARDED}{uuid.uuid4().hex}")
            self._deleter.submit(folders.remove_folder, discarded)

    def live_sandbox(self, name: str) -> Sandbox | None:
        if self.kind == "none":
            raise Refused("unconfined", "there is no preview with --sandbox none, where the ports are the machine's")
        workspace = self._workspaces.get(name)
        return workspace.sandbox if workspace and workspace.is_live else None

    async def close(self) -> None:
        if not self._context.state().session.ending:
            await asyncio.gather(*map(missed_writes.set_aside, self._workspaces.values()))
        await asyncio.gather(*(workspace.stop() for workspace in self._workspaces.values()))
        await self.traffic.record_the_rest()
        await asyncio.to_thread(self._deleter.shutdown)
        if self._environments:
            await asyncio.to_thread(self._environments.close)
        await asyncio.to_thread(self.clone.close)
        if self._context.state().session.ending:
            await asyncio.to_thread(folders.remove_folder, self.folder)
        await asyncio.to_thread(folders.prune, self.folder.parent, self.settings.limits.retention_days, self.folder)
