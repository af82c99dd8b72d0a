"""Puts into a local workspace what its tree lacks: dependency folders, and copies of the user's build output."""

import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.environments.manifests.python import PYTHON
from wakeline.services.workspace.environments.manifests.requirements import changed_entry_points, name_of
from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.git.tree_files import GitTree
from wakeline.services.workspace.inside.virtualenv import with_entry_points
from wakeline.services.workspace.local import dependencies
from wakeline.services.workspace.local.dependencies import can_attach, is_as_copied, regular_files
from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.local.later_copies import without_description
from wakeline.services.workspace.local.user_checkout import read_text, write_text
from wakeline.services.workspace.sandboxes.defaults import is_within
from wakeline.services.workspace.sandboxes.protocols import Contents, SandboxOptions

MAX_NAMED = 4
_LOGIN = re.compile(rb"(?<=://)(?!git@)[^/@\s]+@")
_MODULES = (re.compile(r"\.(cpython-[^/]*\.so|abi3\.so|node)$"), re.compile(r"(_pb2\.py|\.pb\.go)$"))


class UntrackedFiles:
    def __init__(self, host: HostEnvironment, files: Path) -> None:
        self._host = host
        self._files = files
        self._copied: dict[str, Path] = {}
        self._changed: list[str] = []
        self._to_build: list[str] = []
        self._is_renewed = False
        self.not_tracked: list[str] = []
        """The paths that were copied or generated, and so are nobody's work. Dependency folders are not listed."""

    def copy_in(self, contents: Contents, options: SandboxOptions) -> dict[str, Path]:
        """Makes the copies. Returns the dependency folders that the caller is to attach, each with its source."""
        host, layer, clone = self._host, options.layer, self._host.checkout.clone

        def is_free(path: str) -> bool:
            return path not in contents.entries and not (self._files / path).exists()

        made = {path: layer.path / "files" / path for path in layer.products} if layer else {}
        for path, source in made.items():
            if can_attach(self._files, path, parent(path)) and is_free(path):
                dependencies.copy(source, self._files / path)
        is_afresh = options.for_setup and options.replaces_installed
        wanted = (path for path in host.generated if not is_afresh or Path(path).name in dependencies.PINS_AND_LOCKS)
        installed = self._installed(options)
        self._copied = {path: host.generated[path] for path in wanted if not is_within(path, [*made, *installed])}
        for path, source in self._copied.items():
            if self._is_safe(path) and is_free(path):
                _copy_generated(source, self._files / path)
                if host.is_future_hidden and path.endswith(".egg-info"):
                    _strip_egg_info(self._files / path)
            if path.endswith(".egg-info") and contents.tree != clone.repository.base_tree and self._is_safe(path):
                self._update_entry_points(path, contents.tree)
        for path, text in host.settings.in_checkout.items():
            if self._is_safe(path) and is_free(path):
                write_text(self._files / path, text)
        # With the future hidden, no build is copied, so each sandbox makes its own.
        self._to_build = [path for path in host.node_builds.outputs if host.is_future_hidden and path not in made]
        self.not_tracked = [*self._copied, *host.settings.in_checkout, *made, *self._to_build]
        has_builds = host.node_builds.outputs or any(path.endswith(".mo") for path in self._copied)
        self._changed = list(clone.changes(clone.repository.base_tree, contents.tree)) if has_builds else []
        self._is_renewed = (options.for_checks or host.is_future_hidden) and not options.for_setup
        return {path: source for path, source in installed.items() if self._is_safe(path)}

    def _is_safe(self, path: str) -> bool:
        return can_attach(self._files, path, self._host.checkout.owner(path))

    def _update_entry_points(self, info: str, tree: str) -> None:
        """Updates a copied `.egg-info` to the tree's entry points, or deletes it if only a build can tell them."""
        clone, copy = self._host.checkout.clone, self._files / info
        sides = [GitTree(clone, each) for each in (clone.repository.base_tree, tree)]
        names = ("setup.py", "setup.cfg", "pyproject.toml")
        text = old = read_text(self._copied[info] / "entry_points.txt")
        for manifest in (posixpath.join(folder, name) for folder in upwards(parent(info)) for name in names):
            points = changed_entry_points(*(PYTHON.declared(manifest, side) for side in sides))
            if points and points.project in (None, name_of(copy.stem)):
                if points.computed or not points.project:
                    remove_folder(copy)
                    return
                text = with_entry_points(text, points.groups)
        if text != old and copy.is_dir():
            remove_folder(copy / "entry_points.txt")
            (copy / "entry_points.txt").write_text(text)

    def _installed(self, options: SandboxOptions) -> dict[str, Path]:
        host, layer = self._host, options.layer
        users = {path: host.root / path for path in host.dependencies}
        made = {path: layer.path / "files" / path for path in layer.dependencies} if layer else {}
        if not options.replaces_installed:
            return users | made
        given = [path for path in users if dependencies.is_for_setup(host.checkout, path)]
        if not layer:
            return {path: users[path] for path in given}
        taken = [*given, *layer.dependencies, *layer.products]
        others = {path: source for path, source in users.items() if not is_within(path, taken)}
        return others | made

    def renewal(self, root: Path) -> str | None:
        if not self._is_renewed:
            return None
        steps = [shlex.join(["msgfmt", "-o", f"./{path}", f"./{path[:-2]}po"]) for path in self._outdated_catalogs()]
        steps += filter(None, [self._host.node_builds.renewal(self._changed, [*self._copied, *self._to_build])])
        return "\n".join([f"cd {shlex.quote(str(root))}", *steps]) if steps else None

    def old_builds(self) -> list[str]:
        outdated = [path for path in self._host.node_builds.outdated(self._changed) if path in self._copied]
        catalogs = [path for path in self._outdated_catalogs() if is_as_copied(self._copied[path], self._files / path)]
        used = [path for path in outdated if _is_used_as_copied(self._copied[path], self._files / path)]
        return [*(f"{path}/" for path in used), *catalogs, *_old_modules(self._copied, self._files)]

    def _outdated_catalogs(self) -> list[str]:
        compiled = (f"{path.removesuffix('.po')}.mo" for path in self._changed if path.endswith(".po"))
        return [path for path in compiled if path in self._copied]

    @property
    def notes(self) -> list[str]:
        copied = {*self._copied, *self._host.settings.in_checkout}
        if not (paths := sorted(copied, key=lambda path: (path.count("/"), path))):
            return []
        more = f" and {len(paths) - MAX_NAMED} more" if len(paths) > MAX_NAMED else ""
        return [f"Ignored files that are copied from your machine: {', '.join(paths[:MAX_NAMED])}{more}."]


def _copy_generated(source: Path, target: Path) -> None:
    """The copy keeps its modification time, so that a build takes it for older than the sources."""
    for file in regular_files(source):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file.name in dependencies.LOCK_FILES:
            copy.write_bytes(_LOGIN.sub(b"", file.read_bytes()))
        else:
            shutil.copy2(file, copy)
            os.utime(copy, ns=(0, file.stat().st_mtime_ns))


def _strip_egg_info(copy: Path) -> None:
    remove_folder(copy / "SOURCES.txt")
    write_text(copy / "PKG-INFO", without_description(read_text(copy / "PKG-INFO")))


def _old_modules(sources: Mapping[str, Path], files: Path) -> list[str]:
    """The copied modules of each kind of which none was rebuilt. Some are for another Python, and never will be."""
    kinds = ([path for path in sources if pattern.search(path)] for pattern in _MODULES)
    return [path for kind in kinds if all(is_as_copied(sources[each], files / each) for each in kind) for path in kind]


def _is_used_as_copied(source: Path, copy: Path) -> bool:
    """Whether a copied folder was read and not rebuilt. A copy starts with an access time of zero."""
    if not copy.is_dir() or copy.resolve() != copy:
        return False
    old = [each for each in regular_files(copy) if is_as_copied(source / each.relative_to(copy), each)]
    cannot_tell = os.statvfs(copy).f_flag & os.ST_NOATIME
    return len(old) == len(regular_files(copy)) and any(cannot_tell or each.lstat().st_atime_ns for each in old)
