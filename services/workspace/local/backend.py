"""A workspace's folder on the host, and how a sandbox is put around it."""

import asyncio
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from wakeline.contracts.settings import Limits
from wakeline.services.kit.git import printable
from wakeline.services.workspace import inside
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.folders import TEMPORARY_PARTS, remove_folder, run_uncancelled
from wakeline.services.workspace.git.clone import Clone, Entry
from wakeline.services.workspace.inside.setup_changes import survey
from wakeline.services.workspace.local import dependencies
from wakeline.services.workspace.local.bubblewrap import ROOT, Mount, bubblewrap
from wakeline.services.workspace.local.build_caches import GO
from wakeline.services.workspace.local.caches import PRE_COMMIT_INDEX, write_pre_commit_index
from wakeline.services.workspace.local.distributions import Redirect
from wakeline.services.workspace.local.host_environment import PYTHON, HostEnvironment
from wakeline.services.workspace.local.installations import Installations
from wakeline.services.workspace.local.mounts import (
    redirect_copy,
    redirected,
    settings_mounts,
    toolchain_mounts,
    with_files_hidden,
)
from wakeline.services.workspace.local.untracked_files import UntrackedFiles
from wakeline.services.workspace.local.variables import Variables
from wakeline.services.workspace.network import proxy
from wakeline.services.workspace.sandboxes import activation, defaults
from wakeline.services.workspace.sandboxes.protocols import Contents, Launch, SandboxOptions
from wakeline.services.workspace.sandboxes.sandbox import ProcessTransport, Sandbox

_RUNTIME_DIR = Path("/run/wakeline")
_WORKSPACE_DIR = _RUNTIME_DIR / "site"
_RUNNER = Path(inside.__file__).parent
_PACKAGE = Path(*inside.__name__.split("."))
_UID_IN_PLACE_OF_ROOT = 1000
_TASKS_COUNTED_BY_NAMESPACE = (5, 14)
"""An older Linux counts all of a user's tasks against a sandbox's limit."""


@dataclass(frozen=True)
class _Start:
    command: Sequence[str]
    environ: dict[str, str]
    root: Path
    notes: Sequence[str] = ()
    places: Mapping[str, str] = field(default_factory=dict)
    """Where the runner finds each folder that takes writes, and where commands see it."""


class LocalBackend:
    def __init__(self, path: Path, clone: Clone, host: HostEnvironment, limits: Limits | None) -> None:
        self.path = path
        self.files = path / "files"
        self.confined = limits is not None
        self._limits = limits
        self._clone = clone
        self._host = host
        self._root = Path(clone.repository.root)
        self._home = host.home
        self.git = host.git
        self._untracked = UntrackedFiles(host, self.files)
        self._installations = Installations(path, self.files, host.checkout.owner)
        self._adds = False
        self._warms_caches = False

    async def open(self, contents: Contents, options: SandboxOptions) -> Launch:
        is_fresh = not self.files.exists()
        start = await run_uncancelled(lambda: self._prepare_folder(contents, options))
        sandbox = await Sandbox.open(await ProcessTransport.start(start.command, start.environ))
        kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        if self._limits and kernel >= _TASKS_COUNTED_BY_NAMESPACE:
            await sandbox.ask("cap_tasks", count=self._limits.processes)
        if self._limits:
            await sandbox.ask("cap_files", places=start.places, disk_mb=self._limits.disk_mb)
        return Launch(
            sandbox, start.environ, start.root, str(PYTHON), is_fresh, start.notes, self._untracked.renewal(start.root)
        )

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

    def _prepare_folder(self, contents: Contents, options: SandboxOptions) -> _Start:
        """Renew everything but files that are there already. Nothing may be running in the workspace."""
        is_fresh = not self.files.exists()
        if is_fresh:
            self._check_out(contents, options)
        for name in (*TEMPORARY_PARTS, "listing", "etc", "hiding", "aids", "redirects", "files/.git"):
            remove_folder(self.path / name)
            (self.path / name).mkdir()
        projects = {self._clone.repository.folder, *self._host.checkout.projects}
        attached = self._installations.attach(self._untracked.copy_in(contents, options), options, projects)
        self._adds = options.adds
        not_tracked = [*attached, *self._untracked.not_tracked]
        defaults.make_git_folders(self._clone, self.path, contents, not_tracked, self.git.refs, self.git.remotes)
        self._share_objects()
        if is_fresh and options.for_checks:
            # Without the files' times in the index, `git diff-index` would call every one of them changed.
            git = self._clone.git.using(GIT_INDEX_FILE=str(self.files / ".git/index"), GIT_WORK_TREE=str(self.files))
            git.run("update-index", "-q", "--ignore-submodules", "--refresh", ok=(0, 1))
        is_setup = options.for_setup and options.replaces_installed
        selections = self._host.selector.select(attached, for_setup=is_setup)
        root, helpers = (self._root, _RUNTIME_DIR / "aids") if self.confined else (self.files, self.path / "aids")
        variables = Variables(self._host, selections, root, helpers, confined=self.confined)
        variables.write_helpers(self.path / "aids")
        environ = defaults.unattended(options) | variables.environ
        redirects = [each for selected in selections.values() for each in selected.redirects]
        redirects += [] if options.replaces_installed else self._host.selector.all_redirects
        start = self._confine(redirects, environ, options) if self.confined else self._unconfined(redirects, environ)
        notes = activation.explain_all(variables.activations, self._clone.repository.folder)
        return replace(start, notes=[printable(note) for note in (*notes, *self._untracked.notes)])

    def _check_out(self, contents: Contents, options: SandboxOptions) -> None:
        caches, has_caches = self._host.build_caches, self.confined and not options.for_setup
        if has_caches:
            caches.fetch(self.path, options.layer)
        self._clone.check_out(contents.entries, self.files)
        for file in contents.converted:
            (self.files / file.path).write_bytes(file.content)
        for path, large in contents.large.items():
            shutil.copyfile(large.source, self.files / path)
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
        objects = _RUNTIME_DIR / "objects" if self.confined else clone.path / "objects"
        (own / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")

    def _confine(self, redirects: Sequence[Redirect], environ: dict[str, str], options: SandboxOptions) -> _Start:
        root, mounts = self._root, toolchain_mounts(self._host, options)
        # A set-up may remove a dependency folder, which cannot be done to a mount.
        if (options.for_setup and not options.adds) or not self._host.has_overlays:
            self._copy_dependencies(redirects, root)
        else:
            mounts += self._installations.mounts(root)
        if redirects:
            folder, has_overlays = self.path / "redirects", self._host.has_overlays
            mounts = list(redirected(mounts, redirects, root, folder, has_overlays=has_overlays))
        mounts = [
            Mount(self.path / "root", ROOT, "write"),
            Mount(self.path / "tmp", Path("/tmp"), "write"),
            *self._installations.lasting([*self._caches(options), *mounts], options),
            *settings_mounts(self._host, self.path / "etc"),
            Mount(self.files, root, "write"),
            Mount(self._clone.path / "objects", _RUNTIME_DIR / "objects"),
            *(Mount(self.path / name, _RUNTIME_DIR / name) for name in ("listing", "aids")),
            Mount(self.path, _WORKSPACE_DIR),
            Mount(_RUNNER, _RUNTIME_DIR / _PACKAGE),
        ]
        mounts[2:2] = self._installations.lasting([self._home_folder(options.layer, mounts)], SandboxOptions())
        # PostgreSQL, for one, refuses to run as root, or as a user that /etc/passwd lacks.
        uid = (os.getuid() or _UID_IN_PLACE_OF_ROOT) if options.for_services else None
        if uid:
            mounts += self._account(uid, environ)
        mounts = list(with_files_hidden(mounts, self._host.hidden_files, self.path / "hiding"))
        environ |= {"TMPDIR": "/tmp", **(proxy.VARIABLES if options.online else {})}
        shared_bytes = self._limits.memory_mb * 2**20 // 2 if self._limits else None
        command = [*bubblewrap(mounts, uid, shared_bytes), *self._runner(_RUNTIME_DIR, root, _RUNTIME_DIR / "listing")]
        written = (
            (each.keep[0] if each.keep else each.source, each.target)
            for each in mounts
            if each.keep or each.access == "write"
        )
        places = {str(_WORKSPACE_DIR / folder.relative_to(self.path)): str(target) for folder, target in written}
        return _Start(command, environ, root, places=places)

    def _home_folder(self, layer: Layer | None, mounts: Sequence[Mount]) -> Mount:
        own = self.path / "home"
        if layer is None:
            for name, text in self._host.home_files.items():
                (own / name).parent.mkdir(parents=True, exist_ok=True)
                (own / name).write_bytes(os.fsencode(text))
            if self._host.hooks:
                write_pre_commit_index(own / PRE_COMMIT_INDEX, self._host.hooks)
            return Mount(own, self._home, "write")
        kept = layer.path / "home"
        below = [kept / each.target.relative_to(self._home) for each in mounts if self._home in each.target.parents]
        if any(place.resolve() != place for place in below):
            raise OSError("the set-up put a link in the place of a toolchain or a cache")
        if self._host.has_overlays:
            return Mount(kept, self._home, "copy")
        own.rmdir()
        dependencies.copy(kept, own)
        return Mount(own, self._home, "write")

    def _caches(self, options: SandboxOptions) -> Iterator[Mount]:
        if (self.path / GO).is_dir():
            yield Mount(self.path / GO, self._home / ".cache" / GO, "write")
        for cache in self._host.caches:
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

    def _copy_dependencies(self, redirects: Sequence[Redirect], root: Path) -> None:
        for path in self._installations.copy(self._host.hidden_files):
            if not self.confined:
                dependencies.repoint(self.files / path, self._root, self.files)
            redirect_copy(self._root / path, self.files / path, redirects, root)

    def _unconfined(self, redirects: Sequence[Redirect], environ: dict[str, str]) -> _Start:
        self._copy_dependencies(redirects, self.files)
        environ |= {"TMPDIR": str(self.path / "tmp")}
        library = _RUNNER.parents[len(_PACKAGE.parts) - 1]
        return _Start(self._runner(library, self.files, self.path / "listing"), environ, self.files)

    def _runner(self, library: Path, root: Path, listing: Path) -> list[str]:
        start = f"import sys; sys.path.append({str(library)!r}); from {inside.__name__}.runner import main; main()"
        options = defaults.runner_options(self._clone, root, listing, self._limits)
        return [str(PYTHON), "-I", "-S", "-B", "-X", "utf8", "-c", start, json.dumps(options)]
