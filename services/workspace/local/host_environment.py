"""What a session's sandboxes get from the user's machine: toolchains, dependencies, caches and settings."""

import fnmatch
import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.extras import GitExtras
from wakeline.services.workspace.local import caches, dependencies, distributions, toolchains
from wakeline.services.workspace.local.bubblewrap import Mount, start_error
from wakeline.services.workspace.local.build_caches import BuildCaches
from wakeline.services.workspace.local.build_tools import find_settings, go
from wakeline.services.workspace.local.credential_scan import CredentialScan
from wakeline.services.workspace.local.folder_environments import EnvironmentSelector
from wakeline.services.workspace.local.later_copies import LaterCopies
from wakeline.services.workspace.local.node_builds import NodeBuilds
from wakeline.services.workspace.local.user_checkout import UserCheckout
from wakeline.services.workspace.sandboxes.defaults import tool_settings

PYTHON = Path(sys.executable).resolve()
_LOCAL = Path("/usr/local")
_PACKAGE_LISTS = ("/var/lib/dpkg/status", "/var/lib/rpm", "/var/lib/pacman/local", "/lib/apk/db/installed")
_INSTALLED_IN = (
    *("*", "python*/*-packages", "lib/python*/*-packages", "local/lib/python*/*-packages", "local/*", "toolchains/*"),
    *("versions/*/lib/python*/*-packages", "node/*/lib/node_modules", "local/lib/node_modules", "lib/node_modules"),
    *("*/specifications", "lib/ruby/gems/*/specifications", "versions/*/lib/ruby/gems/*/specifications"),
)
_CHANGED_BY_USE = {"__pycache__", ".cache", ".vite", ".git", "shims", "downloads"}


class HostEnvironment:
    def __init__(
        self, clone: Clone, environ: Mapping[str, str], wakeline_home: Path, visible: Sequence[str], *, confined: bool
    ) -> None:
        self.environ = environ
        self.confined = confined
        self._wakeline_home = wakeline_home
        self.checkout = checkout = UserCheckout.of(clone)
        self.root = root = checkout.root
        home = toolchains.user_home(environ)
        self.home = Path("/home/wakeline") if confined and home == Path("/") else home
        self.git = GitExtras.find(clone)
        self.settings = settings = find_settings(checkout, environ)
        found = dependencies.find_dependencies(checkout, settings.dependencies)
        self.dependencies = [path for path in found if not (root / path).resolve().is_relative_to(wakeline_home)]
        self.selector = EnvironmentSelector(checkout, environ, self.dependencies, in_place=confined)
        selections = self.selector.defaults.values()
        chosen = (selected.python for selected in selections if selected.python)
        self.environments = sorted({python.prefix for python in chosen if self._is_outside(python.prefix)})
        self.hooks = caches.find_hooks(checkout, environ)
        found_caches = caches.find_caches(go.effective(environ), settings.stores)
        self.caches = [cache for cache in found_caches if self._is_outside(cache.source)]
        # A read-only mount would keep a tool from writing to that part of its cache.
        in_place = [cache.source for cache in self.caches if cache.source == home / cache.place]
        self._packages = [each for each in sorted(settings.folders) if not any(map(each.is_relative_to, in_place))]
        paths, program_folders = self._find_toolchains()
        self.toolchains = list(filter(self._is_outside, paths))
        self.program_folders = sorted(filter(self._is_outside, program_folders))
        self.programs_in = functools.cache(toolchains.split)
        self.hidden_files = self._find_credentials() | {wakeline_home: ""}
        """The files that no mount or copy may show, each with the text that replaces it."""
        self.is_future_hidden = clone.repository.hidden_future
        self.node_builds = NodeBuilds(checkout, self._hide_later_copies() if self.is_future_hidden else {})
        self.build_caches = BuildCaches(checkout)
        built = dict(pair for selected in selections for each in selected.redirects for pair in each.built)
        built |= {path: root / path for path in self.node_builds.outputs}
        copies = dependencies.find_generated(checkout, visible, built)
        self.generated = {path: file for path, file in copies.items() if path not in settings.in_checkout}
        self.home_files = tool_settings(self.home, root, self.git.config)
        self.home_files |= {path: text + self.home_files.get(path, "") for path, text in settings.in_home.items()}

    def _hide_later_copies(self) -> dict[str, str]:
        folders = [*(self.root / path for path in self.dependencies), *self.environments, *self.toolchains]
        later = LaterCopies(self.checkout, folders, self.caches, self.hooks)
        self.hidden_files |= later.hidden
        return later.emptied

    def _is_outside(self, path: Path) -> bool:
        return not path.is_relative_to(self.root) and not path.resolve().is_relative_to(self._wakeline_home)

    def _find_toolchains(self) -> tuple[list[Path], set[Path]]:
        hooks = [Path(each.path) for each in self.hooks]
        prefixes = [*(self.root / path for path in self.dependencies), *self.environments]
        prefixes += [prefix for folder in hooks for prefix in folder.glob("py_env-*")]
        # A virtualenv's scripts name it by the path that it was made at, whatever links lead to it.
        more = [
            each / "bin" for path in prefixes if dependencies.is_environment(path) for each in (path, path.resolve())
        ]
        pins = self.selector.pinned
        pinned = [pin.prefix for pin in pins if pin.prefix and not dependencies.is_conda(pin.prefix)]
        more += [each for pin in pins if pin.programs for each in (pin.programs, pin.programs.resolve())]
        more += [PYTHON.parent, Path(sys.base_prefix, "bin")]
        return toolchains.find_toolchains(self.environ, more, [*pinned, *hooks, *self._packages])

    def _find_credentials(self) -> dict[Path, str]:
        installed = [self.root / path for path in self.dependencies]
        installed += filter(dependencies.is_virtualenv, self.environments)
        stores = [cache.source for cache in self.caches]
        scan = CredentialScan([*self.program_folders, *self.toolchains, *self.environments])
        for folder in installed:
            scan.of_dependencies(folder)
        for folder in self.program_folders:
            scan.of_programs(folder)
        for folder in set(self.toolchains) - {*self.program_folders, *toolchains.SYSTEM}:
            scan.of_toolchain(folder)
        for folder in self._packages:
            if not any(map(folder.is_relative_to, toolchains.SYSTEM)):
                scan.of_sources(folder, but=self.root)
        # An image may have cargo's home, with its credentials, among the system's folders.
        for folder in (*stores, _LOCAL, Path(self.environ.get("CARGO_HOME") or _LOCAL)):
            scan.of_toolchain(folder, depth=0)
        for path in caches.find_remotes([*self.toolchains, *stores, *installed]):
            scan.hide(path)
        return scan.hidden

    @functools.cached_property
    def has_overlays(self) -> bool:
        """Tries them. Overlays need bubblewrap 0.11, Linux 5.11, and file systems that can be layers."""
        sources = [*(cache.source for cache in self.caches), *(self.root / path for path in self.dependencies)]
        sources += [*self.environments, *(each.info.parent for each in self.selector.all_redirects)]
        (self._wakeline_home / "cache").mkdir(parents=True, exist_ok=True)
        trial = Path(tempfile.mkdtemp(dir=self._wakeline_home / "cache"))
        try:
            for name in ("lower", "upper", "work"):
                (trial / name).mkdir()
            mounts = [Mount(source, Path(f"/{number}"), "copy") for number, source in enumerate(sources)]
            kept = Mount(trial / "lower", Path("/kept"), "copy", keep=(trial / "upper", trial / "work"))
            return start_error([*mounts, kept]) is None
        finally:
            remove_folder(trial)

    def fingerprint(self) -> str:
        """Changes when a dependency is touched, or when a program or a package is installed on the machine."""
        chosen = {folder: selected.activation for folder, selected in self.selector.defaults.items()}
        variables = toolchains.variables(self.environ, self.root)
        inputs = (variables, toolchains.search_path(self.environ), self.caches, sorted(self.hidden_files), self.hooks)
        settings = (self.is_future_hidden, self.settings.variables, self.settings.in_checkout, self.settings.elsewhere)
        digest = hashlib.sha256(ascii((inputs, chosen, settings, self.home_files)).encode())
        for path in self._fingerprinted_paths():
            with suppress(OSError):
                status = os.stat(path)  # noqa: PTH116 - pathlib would double the time that this takes.
                digest.update(b"%s %d %d %d\0" % (os.fsencode(path), status.st_mtime_ns, status.st_size, status.st_ino))
        return digest.hexdigest()

    @functools.cached_property
    def last_edit(self) -> float:
        newest, folders = 0.0, list({str(each.resolve()) for each in (*self.toolchains, *self.environments)})
        seen = {*folders, str(self._wakeline_home)}
        while folders:
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_file(follow_symlinks=False):
                        newest = max(newest, entry.stat().st_mtime)
                    elif entry.is_dir(follow_symlinks=False) and not (
                        entry.name in _CHANGED_BY_USE or entry.path in seen
                    ):
                        folders.append(entry.path)
        return newest

    def _fingerprinted_paths(self) -> Iterator[Path | str]:
        yield from _PACKAGE_LISTS
        yield from self.generated.values()
        yield from (folder for prefix in self.environments for folder in distributions.site_packages(prefix))
        gems = (cache.source for cache in self.caches if cache.source.name == "ruby")
        yield from (path for folder in gems for path in folder.glob("*/specifications"))
        for folder in self.toolchains:
            found = _installed_in(str(folder))
            yield from (path for path in (str(folder), *found) if path.rpartition("/")[2] not in _CHANGED_BY_USE)
        for folder in (*(self.root / path for path in self.dependencies), *self.generated.values()):
            for parent, folders, files in os.walk(folder):
                folders[:] = sorted(set(folders) - _CHANGED_BY_USE)
                yield from (f"{parent}/{name}" for name in sorted(files))


def _installed_in(toolchain: str) -> list[str]:
    """The paths that fit `_INSTALLED_IN`, some of which do not exist. `glob` would list many more folders."""
    listing, found = functools.cache(_listing), []
    for *folders, last in (pattern.split("/") for pattern in _INSTALLED_IN):
        paths = [toolchain]
        for part in folders:
            paths = [f"{path}/{name}" for path in paths for name in fnmatch.filter(listing(path)[1], part)]
        for path in paths:
            found += [f"{path}/{name}" for name in (fnmatch.filter(listing(path)[0], last) if "*" in last else [last])]
    return sorted(found)


def _listing(folder: str) -> tuple[list[str], list[str]]:
    """The names of its entries, and of the folders among them."""
    _, folders, files = next(os.walk(folder), (folder, [], []))
    return [*folders, *files], folders
