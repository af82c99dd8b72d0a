"""What a local workspace has besides its tree: dependency folders, and copies of what builds made. It all blocks."""

import posixpath
import shlex
from pathlib import Path

from wakeline.services.kit.paths import parent
from wakeline.services.workspace.environments.manifests.ecosystem import folders_above
from wakeline.services.workspace.environments.manifests.python import PYTHON, changed_entry_points
from wakeline.services.workspace.environments.manifests.requirements import name_of
from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.inside.virtualenv import with_entry_points
from wakeline.services.workspace.local import dependencies, generated
from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.local.user_checkout import read_text
from wakeline.services.workspace.sandboxes.defaults import is_within
from wakeline.services.workspace.sandboxes.protocols import Contents, SandboxOptions
from wakeline.services.workspace.split.trees import GitVersion

MAX_NAMED = 4


class UntrackedFiles:
    def __init__(self, host: HostEnvironment, files: Path) -> None:
        self._host = host
        self._files = files
        self._copied: dict[str, Path] = {}
        self._changed: list[str] = []
        self._is_renewed = False
        self.not_tracked: list[str] = []
        """The paths that are no part of anyone's work, besides the dependency folders."""

    def copy_in(self, contents: Contents, options: SandboxOptions) -> dict[str, Path]:
        """Makes the copies. Gives the dependency folders for the caller to attach, each with the place of its files."""
        host, layer, clone = self._host, options.layer, self._host.checkout.clone
        for path in layer.products if layer else ():
            if layer and dependencies.can_attach(self._files, path, parent(path)) and not (self._files / path).exists():
                dependencies.copy(layer.path / "files" / path, self._files / path)
        made = layer.products if layer else ()
        is_afresh = options.for_setup and options.replaces_installed
        wanted = (path for path in host.generated if not is_afresh or generated.is_setting(path))
        installed = self._installed(options)
        self._copied = {path: host.generated[path] for path in wanted if not is_within(path, [*made, *installed])}
        for path, source in self._copied.items():
            generated.copy_generated(source, path, self._files, host.checkout.owner(path))
            if path.endswith(".egg-info") and contents.tree != clone.repository.base_tree:
                self._update_entry_points(path, contents.tree)
        for path, text in host.settings.in_checkout.items():
            generated.write_setting(text, path, self._files, host.checkout.owner(path))
        self.not_tracked = [*self._copied, *host.settings.in_checkout, *made]
        has_builds = host.node_builds.outputs or any(path.endswith(".mo") for path in self._copied)
        self._changed = list(clone.changes(clone.repository.base_tree, contents.tree)) if has_builds else []
        self._is_renewed = options.for_checks and not options.for_setup
        owner = host.checkout.owner
        return {path: installed[path] for path in installed if dependencies.can_attach(self._files, path, owner(path))}

    def _update_entry_points(self, info: str, tree: str) -> None:
        """Where only a build can tell them, the inferred install has made newer metadata, which this would hide."""
        clone, copy = self._host.checkout.clone, self._files / info
        if not dependencies.can_attach(self._files, info, self._host.checkout.owner(info)):
            return
        sides = [GitVersion(clone, each) for each in (clone.repository.base_tree, tree)]
        names = ("setup.py", "setup.cfg", "pyproject.toml")
        text = old = read_text(self._copied[info] / "entry_points.txt")
        for manifest in (posixpath.join(folder, name) for folder in folders_above(info) for name in names):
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
        steps += filter(None, [self._host.node_builds.renewal(self._changed, self._copied)])
        return "\n".join([f"cd {shlex.quote(str(root))}", *steps]) if steps else None

    def old_builds(self) -> list[str]:
        outdated = [path for path in self._host.node_builds.outdated(self._changed) if path in self._copied]
        catalogs = [
            path
            for path in self._outdated_catalogs()
            if dependencies.is_as_copied(self._copied[path], self._files / path)
        ]
        used = [path for path in outdated if generated.is_used_as_copied(self._copied[path], self._files / path)]
        return [*(f"{path}/" for path in used), *catalogs, *generated.old_modules(self._copied, self._files)]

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
