"""What the sandboxes of one session get from the user's machine. Everything here blocks."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.local import caches, dependencies, generated, toolchains
from wakeline.services.workspace.local.bubblewrap import Mount, complaint
from wakeline.services.workspace.local.caches import Cache

PYTHON = Path(sys.executable).resolve()
_PACKAGE_LISTS = ("/var/lib/dpkg/status", "/var/lib/rpm", "/var/lib/pacman/local", "/lib/apk/db/installed")
_INSTALLED_IN = (
    *("*", "python*/*-packages", "lib/python*/*-packages", "local/lib/python*/*-packages", "local/*", "toolchains/*"),
    *("versions/*/lib/python*/*-packages", "node/*/lib/node_modules", "local/lib/node_modules", "lib/node_modules"),
)
_CHANGED_BY_USE = {"__pycache__", ".cache", ".vite", ".git", "shims", "downloads"}


@dataclass(frozen=True)
class Surroundings:
    environ: Mapping[str, str]
    hidden: Path
    """Wakeline's home folder."""
    checkout: Path
    dependencies: Sequence[str]
    toolchains: Sequence[Path]
    generated: Sequence[str]
    caches: Sequence[Cache]
    credentials: Sequence[Path]

    @classmethod
    def find(cls, clone: Clone, environ: Mapping[str, str], hidden: Path, visible: Sequence[str]) -> "Surroundings":
        root = Path(clone.repository.root)

        def is_outside(path: Path) -> bool:
            return not path.is_relative_to(root) and not path.resolve().is_relative_to(hidden)

        found = dependencies.find_dependencies(clone)
        found = [path for path in found if not (root / path).resolve().is_relative_to(hidden)]
        programs = [root / path / "bin" for path in found if dependencies.is_virtualenv(root / path)]
        programs += [PYTHON.parent, Path(sys.base_prefix, "bin")]
        tools = list(filter(is_outside, toolchains.find_toolchains(environ, programs)))
        cached = [cache for cache in caches.find_caches(environ) if is_outside(cache.source)]
        shown = [*tools, *(cache.source for cache in cached), *(root / path for path in found)]
        credentials = caches.find_credentials(shown, environ)
        return cls(environ, hidden, root, found, tools, generated.find_generated(clone, visible), cached, credentials)

    @cached_property
    def has_overlays(self) -> bool:
        """That takes bubblewrap 0.11 and Linux 5.11, and file systems that can be layers."""
        sources = [*(cache.source for cache in self.caches), *(self.checkout / path for path in self.dependencies)]
        (self.hidden / "cache").mkdir(parents=True, exist_ok=True)
        trial = Path(tempfile.mkdtemp(dir=self.hidden / "cache"))
        try:
            for name in ("lower", "upper", "work"):
                (trial / name).mkdir()
            mounts = [Mount(source, Path(f"/{number}"), "copy") for number, source in enumerate(sources)]
            kept = Mount(trial / "lower", Path("/kept"), "copy", keep=(trial / "upper", trial / "work"))
            return complaint([*mounts, kept]) is None
        finally:
            remove_folder(trial)

    @cached_property
    def installed_sources(self) -> list[Path]:
        """The `src` folders of which a virtualenv has copies, as after `pip install .`, which tests would import."""
        active = [Path(self.environ["VIRTUAL_ENV"])] if self.environ.get("VIRTUAL_ENV") else []
        folders = [*(self.checkout / path for path in self.dependencies), *active]
        sources = (project / "src" for folder in folders for project in dependencies.copied_projects(folder))
        return [path.relative_to(self.checkout) for path in sources if path.is_relative_to(self.checkout)]

    def fingerprint(self) -> str:
        """Changes when a dependency is touched, or when a program or a package is installed on the machine."""
        told = (toolchains.variables(self.environ), toolchains.search_path(self.environ), self.caches, self.credentials)
        digest = hashlib.sha256(ascii(told).encode())
        for path in self._telltales():
            with suppress(OSError):
                status = os.stat(path)  # noqa: PTH116 - pathlib would double the time that this takes.
                digest.update(b"%s %d %d %d\0" % (os.fsencode(path), status.st_mtime_ns, status.st_size, status.st_ino))
        return digest.hexdigest()

    def _telltales(self) -> Iterator[Path | str]:
        yield from _PACKAGE_LISTS
        yield from (self.checkout / path for path in self.generated)
        for folder in self.toolchains:
            found = (path for pattern in _INSTALLED_IN for path in folder.glob(pattern))
            yield from sorted(path for path in (folder, *found) if path.name not in _CHANGED_BY_USE)
        for folder in (self.checkout / path for path in self.dependencies):
            for parent, folders, files in os.walk(folder):
                folders[:] = sorted(set(folders) - _CHANGED_BY_USE)
                yield from (f"{parent}/{name}" for name in sorted(files))
