"""A workspace's folder on the host, and how a sandbox is put around it."""

import asyncio
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline.contracts.settings import Limits
from wakeline.services.workspace import inside
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.git.clone import Clone, Entry
from wakeline.services.workspace.inside.survey import survey
from wakeline.services.workspace.local import caches, dependencies, generated, toolchains
from wakeline.services.workspace.local.bubblewrap import Covers, Mount, bubblewrap
from wakeline.services.workspace.local.surroundings import PYTHON, Surroundings
from wakeline.services.workspace.network import proxy
from wakeline.services.workspace.sandboxes import furniture
from wakeline.services.workspace.sandboxes.line import ProcessLine
from wakeline.services.workspace.sandboxes.protocols import Contents, Fittings, Launch
from wakeline.services.workspace.sandboxes.sandbox import Sandbox
from wakeline.services.workspace.threads import to_the_end

_OURS = Path("/run/wakeline")
_RUNNER = Path(inside.__file__).parent
_PACKAGE = Path(*inside.__name__.split("."))
_STAND_IN_FOR_ROOT = 1000
_TASKS_COUNTED_BY_NAMESPACE = (5, 14)
"""An older Linux counts all of a user's tasks against a sandbox's limit."""


@dataclass(frozen=True)
class _Start:
    command: Sequence[str]
    environ: dict[str, str]
    root: Path


class LocalSite:
    def __init__(self, path: Path, clone: Clone, surroundings: Surroundings, limits: Limits | None) -> None:
        self.path = path
        self.files = path / "files"
        self.confined = limits is not None
        self._limits = limits
        self._clone = clone
        self._around = surroundings
        self._checkout = Path(clone.repository.root)
        home = toolchains.user_home(surroundings.environ)
        self._home = Path("/home/wakeline") if self.confined and home == Path("/") else home
        self._borrowed: list[str] = []

    async def open(self, contents: Contents, fittings: Fittings) -> Launch:
        is_fresh = not self.files.exists()
        start = await to_the_end(lambda: self._lay_out(contents, fittings))
        sandbox = await Sandbox.open(await ProcessLine.start(start.command, start.environ))
        kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        if self._limits and kernel >= _TASKS_COUNTED_BY_NAMESPACE:
            await sandbox.ask("cap_tasks", count=self._limits.processes)
        return Launch(sandbox, start.environ, start.root, str(PYTHON), is_fresh)

    async def seal(self, sandbox: Sandbox, entries: Mapping[str, Entry]) -> Layer:
        await sandbox.close()
        found = await asyncio.to_thread(survey, str(self.files), str(self.path / "home"), layers.blob_ids(entries))
        return layers.seal(self.path, uuid.uuid4().hex, *found)

    def _lay_out(self, contents: Contents, fittings: Fittings) -> _Start:
        """Renew everything but files that are there already. Nothing may be running in the workspace."""
        if not self.files.exists():
            self._clone.check_out(contents.entries, self.files)
            for file in contents.converted:
                (self.files / file.path).write_bytes(file.content)
        for name in ("home", "tmp", "listing", "etc", "files/.git"):
            remove_folder(self.path / name)
            (self.path / name).mkdir()
        layer = fittings.layer
        origin = layer.path / "files" if layer else self._checkout
        installed = layer.dependencies if layer else self._around.dependencies
        attached = [path for path in installed if dependencies.can_attach(self.files, path)]
        self._copy_products(fittings)
        furniture.make_git_folders(self._clone, self.path, contents.tree, contents.branch, [*attached, *self._borrowed])
        self._lend_objects()
        environ = self._environ(origin, attached, fittings)
        if self.confined:
            return self._confine(origin, attached, environ, fittings)
        return self._leave_open(attached, environ)

    def is_generated(self, path: str) -> bool:
        return furniture.is_within(path, self._borrowed)

    def old_builds(self) -> list[str]:
        return generated.old_builds(self._checkout, self._around.generated, self.files)

    def _copy_products(self, fittings: Fittings) -> None:
        self._borrowed = [] if fittings.for_setup else list(self._around.generated)
        if layer := fittings.layer:
            for path in layer.products:
                if dependencies.can_attach(self.files, path) and not (self.files / path).exists():
                    dependencies.copy(layer.path / "files" / path, self.files / path)
        for path in self._borrowed:
            generated.copy_generated(self._checkout, path, self.files)
        self._borrowed += layer.products if layer else ()

    def _lend_objects(self) -> None:
        clone, own = self._clone, self.files / ".git"
        if (clone.path / "shallow").exists():
            shutil.copy(clone.path / "shallow", own)
        objects = _OURS / "objects" if self.confined else clone.path / "objects"
        (own / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")

    def _confine(self, origin: Path, attached: Sequence[str], environ: dict[str, str], fittings: Fittings) -> _Start:
        root = self._checkout
        mounts = [
            Mount(self.path / "tmp", Path("/tmp"), "write"),
            *(Mount(path, path) for path in self._around.toolchains),
            *self._caches(fittings),
            Mount(self.files, root, "write"),
            Mount(self._clone.path / "objects", _OURS / "objects"),
            Mount(self.path / "listing", _OURS / "listing"),
            Mount(_RUNNER, _OURS / _PACKAGE),
        ]
        mounts.insert(1, self._home_folder(fittings.layer, mounts))
        # A set-up may remove a dependency folder, which cannot be done to a mount.
        if attached and (fittings.for_setup or not self._around.has_overlays):
            self._copy_dependencies(origin, attached)
        else:
            mounts += [Mount(origin / path, root / path, "copy") for path in attached]
        # PostgreSQL, for one, refuses to run as root, or as a user that /etc/passwd lacks.
        uid = (os.getuid() or _STAND_IN_FOR_ROOT) if fittings.for_services else None
        if uid:
            mounts += self._account(uid, environ)
        (empty := self.path / "etc/empty").touch()
        covers = Covers([self._around.hidden, *self._around.credentials], empty)
        environ |= {"TMPDIR": "/tmp", **(proxy.VARIABLES if fittings.online else {})}
        return _Start([*bubblewrap(mounts, covers, uid), *self._runner(_OURS, root, _OURS / "listing")], environ, root)

    def _home_folder(self, layer: Layer | None, mounts: Sequence[Mount]) -> Mount:
        own = self.path / "home"
        if layer is None:
            # Left to itself, pnpm would start a store on the repository's mount.
            (own / ".config/pnpm").mkdir(parents=True)
            (own / ".config/pnpm/rc").write_text(f"store-dir={self._home / caches.PNPM_STORE}\n")
            return Mount(own, self._home, "write")
        kept = layer.path / "home"
        below = [kept / each.target.relative_to(self._home) for each in mounts if self._home in each.target.parents]
        if any(place.resolve() != place for place in below):
            raise OSError("the set-up put a link in the place of a toolchain or a cache")
        if self._around.has_overlays:
            return Mount(kept, self._home, "copy")
        own.rmdir()
        dependencies.copy(kept, own)
        return Mount(own, self._home, "write")

    def _caches(self, fittings: Fittings) -> Iterator[Mount]:
        for cache in self._around.caches:
            target, name = self._home / cache.place, cache.place.replace("/", "_")
            if not self._around.has_overlays:
                # A set-up has to write to its caches, so it fills its own.
                if cache.works_read_only and not (fittings.for_setup or fittings.layer):
                    yield Mount(cache.source, target)
            elif fittings.for_setup:
                keep = self.path / "caches" / name, self.path / "work" / name
                for folder in keep:
                    folder.mkdir(parents=True, exist_ok=True)
                yield Mount(cache.source, target, "copy", keep=keep)
            else:
                added = fittings.layer and fittings.layer.path / "caches" / name
                yield Mount(cache.source, target, "copy", above=added if added and added.is_dir() else None)

    def _account(self, uid: int, environ: dict[str, str]) -> list[Mount]:
        name = environ["USER"] = (os.getuid() and environ.get("USER")) or "wakeline"
        lines = {"passwd": f"{name}:x:{uid}:{uid}::{self._home}:/bin/bash\n", "group": f"{name}:x:{uid}:\n"}
        for file, line in lines.items():
            (self.path / "etc" / file).write_bytes(os.fsencode(line) + Path("/etc", file).read_bytes())
        return [Mount(self.path / "etc" / file, Path("/etc", file)) for file in lines]

    def _copy_dependencies(self, origin: Path, attached: Sequence[str]) -> list[str]:
        """Gives those that were copied now. A copy stays for as long as it comes from the same place."""
        note = self.path / "origin"
        moved = note.exists() and note.read_bytes() != bytes(origin)
        missing = [path for path in attached if moved or not any((self.files / path).glob("*"))]
        for path in missing:
            remove_folder(self.files / path)
            leave_out = [self._around.hidden, *self._around.credentials]
            dependencies.copy((origin / path).resolve(), self.files / path, leave_out)
        note.write_bytes(bytes(origin))
        return missing

    def _leave_open(self, attached: Sequence[str], environ: dict[str, str]) -> _Start:
        for path in self._copy_dependencies(self._checkout, attached):
            dependencies.repoint(self.files / path, self._checkout, self.files)
        environ |= {"TMPDIR": str(self.path / "tmp"), **caches.variables(self._around.environ)}
        if active := self._around.environ.get("VIRTUAL_ENV"):
            sources = dependencies.editable_paths(Path(active), self._checkout)
            environ |= {"PYTHONPATH": os.pathsep.join(str(self.files / path) for path in sources)} if sources else {}
        library = _RUNNER.parents[len(_PACKAGE.parts) - 1]
        return _Start(self._runner(library, self.files, self.path / "listing"), environ, self.files)

    def _environ(self, origin: Path, attached: Sequence[str], fittings: Fittings) -> dict[str, str]:
        checkout, given, here = self._checkout, self._around.environ, self._clone.repository.folder
        root = checkout if self.confined else self.files
        own = dependencies.program_folders(origin, attached, here)
        to_come = [str(Path(here, name)) for name in (".venv/bin", "node_modules/.bin")] if fittings.for_setup else []
        path = [
            root / folder.relative_to(checkout) if folder.is_relative_to(checkout) else folder
            for folder in (*(checkout / name for name in (*own, *to_come)), *toolchains.search_path(given))
        ]
        environ = {**furniture.UNATTENDED, **toolchains.variables(given), "PATH": os.pathsep.join(map(str, path))}
        environ |= {"HOME": str(self._home), "pnpm_config_store_dir": str(self._home / caches.PNPM_STORE)}
        virtualenvs = [root / Path(name).parent for name in own if dependencies.is_virtualenv((origin / name).parent)]
        # One that is active outside the repository is read-only, so a set-up must not be sent there.
        if active := virtualenvs[0] if virtualenvs else not fittings.for_setup and given.get("VIRTUAL_ENV"):
            environ["VIRTUAL_ENV"] = str(active)
        if not (fittings.layer or fittings.for_setup) and (sources := self._around.installed_sources):
            environ["PYTHONPATH"] = os.pathsep.join(str(root / path) for path in sources)
        return environ

    def _runner(self, library: Path, root: Path, listing: Path) -> list[str]:
        start = f"import sys; sys.path.append({str(library)!r}); from {inside.__name__}.runner import main; main()"
        options = furniture.runner_options(self._clone, root, listing, self._limits)
        return [str(PYTHON), "-I", "-S", "-B", "-X", "utf8", "-c", start, json.dumps(options)]
