"""A workspace on this machine: its folder, and the mounts and variables of the sandbox that runs in it."""

import asyncio
import compileall
import functools
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.contracts.settings import Limits
from wakeline.services.kit.git import printable
from wakeline.services.workspace import inside
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.folders import TEMPORARY_PARTS, prune, remove_folder, run_uncancelled
from wakeline.services.workspace.git.listings import Entry
from wakeline.services.workspace.inside.setup_changes import survey
from wakeline.services.workspace.local import dependencies, mounts
from wakeline.services.workspace.local.bubblewrap import ROOT, Mount, bubblewrap
from wakeline.services.workspace.local.build_caches import GO
from wakeline.services.workspace.local.caches import BY_CONTENT, PRE_COMMIT_INDEX, write_pre_commit_index
from wakeline.services.workspace.local.distributions import Redirect, redirect_files
from wakeline.services.workspace.local.host_environment import PYTHON, HostEnvironment
from wakeline.services.workspace.local.installations import Installations
from wakeline.services.workspace.local.shared_checkout import SharedCheckout
from wakeline.services.workspace.local.toolchains import of_terminal
from wakeline.services.workspace.local.tree_folder import TreeFolder
from wakeline.services.workspace.local.untracked_files import UntrackedFiles
from wakeline.services.workspace.local.user_checkout import write_text
from wakeline.services.workspace.local.variables import command_environ
from wakeline.services.workspace.network import proxy
from wakeline.services.workspace.sandboxes import activation, defaults
from wakeline.services.workspace.sandboxes.protocols import Backend, Contents, Launch, Provider, SandboxOptions
from wakeline.services.workspace.sandboxes.sandbox import ProcessTransport, Sandbox

if TYPE_CHECKING:
    from wakeline.services.workspace.local.agent_mounts import LocalAgent
_RUNTIME_DIR = Path("/run/wakeline")
_WORKSPACE_DIR = _RUNTIME_DIR / "site"
_RUNNER = Path(inside.__file__).parent
_PACKAGE = Path(*inside.__name__.split("."))
_UID_IN_PLACE_OF_ROOT = 1000
_TASKS_COUNTED_BY_NAMESPACE = (5, 14)
"""An older Linux counts all of a user's tasks against a sandbox's limit."""


_Command = tuple[list[str], dict[str, str]]
"""The runner's command line, and each writable folder's path for the runner with its path for commands."""


class LocalProvider(Provider):
    """Makes a session's sandboxes on this machine. `limits` is None for the kind `none`, which has no sandbox."""

    def __init__(self, host: HostEnvironment, limits: Limits | None) -> None:
        self.confined = host.confined
        self._host = host
        self._limits = limits
        self._shared = SharedCheckout(host)

    def backend(self, path: Path) -> Backend:
        return LocalBackend(path, self._host, self._limits, self._shared)

    def fingerprint(self) -> str:
        return f"{self._host.fingerprint()} {self._host.has_overlays}"

    def circumstances(self) -> str:
        return f"{self._host.git.fingerprint()} {of_terminal(self._host.environ)}"

    def last_edit(self) -> float:
        return self._host.last_edit

    def close(self) -> None:
        self._shared.close()
        if self._limits:
            for folder in (self._host.build_caches.cache_folder, self._shared.cache_folder):
                prune(folder, self._limits.retention_days)


class LocalBackend(Backend):
    def __init__(self, path: Path, host: HostEnvironment, limits: Limits | None, shared: SharedCheckout) -> None:
        self.path = path
        self._tree = TreeFolder(path, host.checkout.clone, shared)
        self.files = self._tree.files
        self.git = host.git
        self._limits = limits
        self._clone = host.checkout.clone
        self._host = host
        self._home = host.home
        self._root, self._runtime = (host.root, _RUNTIME_DIR) if host.confined else (self.files, path)
        """Where commands find the tree, and the files that Wakeline provides."""
        self._untracked = UntrackedFiles(host, self.files)
        self._installations = Installations(path, self.files, host.checkout.owner)
        self._adds = False
        self._warms_caches = False
        self._agent: LocalAgent | None = None

    async def open(self, contents: Contents, options: SandboxOptions) -> Launch:
        is_fresh = not self.files.exists()
        (argv, places), environ, notes = await run_uncancelled(lambda: self._prepare_folder(contents, options))
        sandbox = await Sandbox.open(await ProcessTransport.start(argv, environ))
        await self._tree.attach(sandbox)
        if self._limits:
            if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= _TASKS_COUNTED_BY_NAMESPACE:
                await sandbox.ask("cap_tasks", count=self._limits.processes)
            await sandbox.ask("cap_files", places=places, disk_mb=self._limits.disk_mb)
        renewal, agent = self._untracked.renewal(self._root), self._agent.placed(self._runtime) if self._agent else None
        return Launch(sandbox, environ, self._root, str(PYTHON), is_fresh, notes, renewal, agent)

    async def close(self) -> None:
        if self._warms_caches:
            self._warms_caches = False
            with suppress(OSError):
                await run_uncancelled(lambda: self._host.build_caches.keep(self.path))

    async def seal(self, sandbox: Sandbox, entries: Mapping[str, Entry]) -> Layer:
        await sandbox.close()
        for name in set(TEMPORARY_PARTS) - {"home"}:
            await asyncio.to_thread(remove_folder, self.path / name)
        found = await asyncio.to_thread(survey, str(self.files), str(self.path / "home"), layers.blob_ids(entries))
        return self._installations.seal(*found[:2]) if self._adds else layers.seal(self.path, uuid.uuid4().hex, *found)

    def _prepare_folder(
        self, contents: Contents, options: SandboxOptions
    ) -> tuple[_Command, dict[str, str], list[str]]:
        """Rebuilds the workspace's folder, keeping the tree if it is there. No sandbox may be running in it."""
        self._agent = self._find_agent(options)
        is_fresh = not self.files.exists()
        self._tree.open(contents, options)
        if is_fresh:
            self._check_out(contents, options)
        for name in (*TEMPORARY_PARTS, "listing", "etc", "hiding", "aids", "redirects", "files/.git"):
            remove_folder(self.path / name)
            (self.path / name).mkdir()
        projects = {self._clone.repository.folder, *self._host.checkout.projects}
        attached = self._installations.attach(self._untracked.copy_in(contents, options), options, projects)
        self._adds = options.adds
        not_tracked = [*attached, *self._untracked.not_tracked]
        defaults.make_git_folders(
            self._clone, self.path, contents, not_tracked, self.git.refs, self.git.remotes, self._tree.index
        )
        self._share_objects()
        is_setup = options.for_setup and options.replaces_installed
        selections = self._host.selector.select(attached, for_setup=is_setup)
        environ = defaults.unattended(options)
        environ |= command_environ(self._host, selections, self._root, self._runtime / "aids", self.path / "aids")
        redirects = [each for selected in selections.values() for each in selected.redirects]
        redirects += [] if options.replaces_installed else self._host.selector.all_redirects
        command = (
            self._confine(redirects, environ, options) if self._host.confined else self._unconfined(redirects, environ)
        )
        activations = {folder: selected.activation for folder, selected in selections.items()}
        notes = activation.explain_all(activations, self._clone.repository.folder)
        return command, environ, [printable(note) for note in (*notes, *self._untracked.notes)]

    def _find_agent(self, options: SandboxOptions) -> "LocalAgent | None":
        if options.agent is None:
            return None
        from wakeline.services.workspace.local.agent_mounts import LocalAgent

        return LocalAgent(options.agent, self._host.root, confined=self._host.confined)

    def _check_out(self, contents: Contents, options: SandboxOptions) -> None:
        caches, has_caches = self._host.build_caches, self._host.confined and not options.for_setup
        if has_caches:
            caches.fetch(self.path, options.layer)
        dependency_folders = [*self._host.dependencies, *(options.layer.dependencies if options.layer else ())]
        self._tree.fill(contents, dependency_folders if contents.is_for_a_coder else ())
        if has_caches:
            caches.place(self.path)
        self._warms_caches = has_caches and options.for_checks and caches.may_keep(contents.tree)

    def is_generated(self, path: str) -> bool:
        return defaults.is_within(path, self._untracked.not_tracked)

    def old_builds(self) -> list[str]:
        return self._untracked.old_builds()

    def _share_objects(self) -> None:
        clone, own = self._clone, self.files / ".git"
        if (clone.path / "shallow").exists():
            shutil.copy(clone.path / "shallow", own)
        objects = _RUNTIME_DIR / "objects" if self._host.confined else clone.path / "objects"
        (own / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")

    def _confine(self, redirects: Sequence[Redirect], environ: dict[str, str], options: SandboxOptions) -> _Command:
        root, shown = self._root, mounts.toolchain_mounts(self._host, options)
        # A set-up may remove a dependency folder, which cannot be done to a mount.
        if (options.for_setup and not options.adds) or not self._host.has_overlays:
            self._copy_dependencies(redirects)
        else:
            shown += self._installations.mounts(root)
        if redirects:
            folder, has_overlays = self.path / "redirects", self._host.has_overlays
            shown = list(mounts.redirected(shown, redirects, root, folder, has_overlays=has_overlays))
        shown = [
            Mount(self.path / "root", ROOT, "write"),
            Mount(self.path / "tmp", Path("/tmp"), "write"),
            *self._installations.with_kept_writes([*self._caches(options), *shown], options),
            *mounts.settings_mounts(self._host, self.path / "etc"),
            self._tree.mount(root),
            Mount(self._clone.path / "objects", _RUNTIME_DIR / "objects"),
            *(Mount(self.path / name, _RUNTIME_DIR / name) for name in ("listing", "aids")),
            Mount(self.path, _WORKSPACE_DIR),
            Mount(_RUNNER, _RUNTIME_DIR / _PACKAGE),
        ]
        hidden: mounts.Hidden = self._host.hidden_files
        if self._agent:
            shown, hidden = self._agent.added_to(shown, hidden)
        shown[2:2] = self._installations.with_kept_writes([self._home_folder(options.layer, shown)], SandboxOptions())
        # PostgreSQL, for one, refuses to run as root, or as a user that /etc/passwd lacks.
        uid = (os.getuid() or _UID_IN_PLACE_OF_ROOT) if options.for_services else None
        if uid:
            shown += self._account(uid, environ)
        shown = list(mounts.with_files_hidden(shown, hidden, self.path / "hiding"))
        environ |= {"TMPDIR": "/tmp", **(proxy.VARIABLES if options.online else {})}
        shared_bytes = self._limits.memory_mb * 2**20 // 2 if self._limits else None
        command = [*bubblewrap(shown, uid, shared_bytes), *self._runner(_RUNTIME_DIR)]
        written = {each.source: each.target for each in shown if each.access == "write"}
        written |= {each.keep[0]: each.target for each in shown if each.keep}
        return command, {str(_WORKSPACE_DIR / each.relative_to(self.path)): str(written[each]) for each in written}

    def _home_folder(self, layer: Layer | None, shown: Sequence[Mount]) -> Mount:
        own = self.path / "home"
        if layer is None:
            for name, text in self._host.home_files.items():
                write_text(own / name, text)
            if self._host.hooks:
                write_pre_commit_index(own / PRE_COMMIT_INDEX, self._host.hooks)
            return Mount(own, self._home, "write")
        kept = layer.path / "home"
        below = [kept / each.target.relative_to(self._home) for each in shown if self._home in each.target.parents]
        if any(place.resolve() != place for place in below):
            raise OSError("the set-up put a link in the place of a toolchain, a cache or an agent")
        if self._host.has_overlays:
            return Mount(kept, self._home, "copy")
        own.rmdir()
        dependencies.copy(kept, own)
        return Mount(own, self._home, "write")

    def _caches(self, options: SandboxOptions) -> Iterator[Mount]:
        if (self.path / GO).is_dir():
            yield Mount(self.path / GO, self._home / ".cache" / GO, "write")
        for cache in self._host.caches:
            if self._host.is_future_hidden and cache.place in BY_CONTENT and not options.for_setup:
                continue
            target, name = self._home / cache.place, cache.place.replace("/", "_")
            if not self._host.has_overlays:
                # A set-up has to write to its caches, so it fills its own.
                is_filled = options.layer and Path(f"{options.layer.path}/home/{cache.place}").exists()
                if cache.works_read_only and not (options.for_setup or options.replaces_installed or is_filled):
                    yield Mount(cache.source, target)
            elif options.for_setup:
                keep = self.path / "caches" / name, self.path / "work" / name
                for folder in keep:
                    folder.mkdir(parents=True, exist_ok=True)
                yield Mount(cache.source, target, "copy", keep=keep)
            else:
                added = options.layer and options.layer.path / "caches" / name
                yield Mount(cache.source, target, "copy", above=added if added and added.is_dir() else None)

    def _account(self, uid: int, environ: dict[str, str]) -> list[Mount]:
        name = environ["USER"] = (os.getuid() and environ.get("USER")) or "wakeline"
        lines = {"passwd": f"{name}:x:{uid}:{uid}::{self._home}:/bin/bash\n", "group": f"{name}:x:{uid}:\n"}
        for file, line in lines.items():
            (self.path / "etc" / file).write_bytes(os.fsencode(line) + Path("/etc", file).read_bytes())
        return [Mount(self.path / "etc" / file, Path("/etc", file)) for file in lines]

    def _copy_dependencies(self, redirects: Sequence[Redirect]) -> None:
        files = redirect_files(redirects, self._root)
        for path in self._installations.copy(self._host.hidden_files):
            if not self._host.confined:
                dependencies.repoint(self.files / path, self._host.root, self.files)
            mounts.write_redirects(files, (self._host.root / path).resolve(), self.files / path)

    def _unconfined(self, redirects: Sequence[Redirect], environ: dict[str, str]) -> _Command:
        self._copy_dependencies(redirects)
        environ |= {"TMPDIR": str(self.path / "tmp")}
        return self._runner(_RUNNER.parents[len(_PACKAGE.parts) - 1]), {}

    def _runner(self, library: Path) -> list[str]:
        _compile_runner()
        start = f"import sys; sys.path.append({str(library)!r}); from {inside.__name__}.runner import main; main()"
        options = defaults.runner_options(self._clone, self._root, self._runtime / "listing", self._limits)
        return [str(PYTHON), "-I", "-S", "-B", "-X", "utf8", "-c", start, json.dumps(options)]


@functools.cache
def _compile_runner() -> None:
    """A sandbox cannot save bytecode, and compiling would cost each one over 1 MB and half of its runner's start."""
    if os.access(_RUNNER, os.W_OK):
        compileall.compile_dir(_RUNNER, quiet=2, optimize=0)
