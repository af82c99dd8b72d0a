"""The variables of a local sandbox's commands, and the files that go with them. Everything here blocks."""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from wakeline.services.workspace.local import caches, toolchains
from wakeline.services.workspace.local.folder_environments import FolderEnvironment
from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.sandboxes import activation
from wakeline.services.workspace.sandboxes.activation import Activation
from wakeline.services.workspace.sandboxes.defaults import UV_WRAPPER


class Variables:
    """`root` and `helpers` are where the sandbox finds the tree, and the files that `write_helpers` makes."""

    def __init__(
        self,
        host: HostEnvironment,
        selections: Mapping[str, FolderEnvironment],
        root: Path,
        helpers: Path,
        *,
        confined: bool,
    ) -> None:
        self._host = host
        self._root = root
        self._helpers = helpers
        self._confined = confined
        self._start = host.checkout.clone.repository.folder
        path = toolchains.search_path(host.environ)
        self._has_uv = bool(shutil.which("uv", path=os.pathsep.join(map(str, path))))
        self._common = toolchains.variables(host.environ, host.root) | toolchains.of_terminal(host.environ)
        self._common |= host.settings.variables
        self._common = {
            name: os.pathsep.join(map(self._moved, value.split(os.pathsep))) for name, value in self._common.items()
        }
        path = [helpers / "bin"] * self._has_uv + path
        self._common |= {"HOME": str(host.home), "PATH": os.pathsep.join(map(self._moved, path))}
        if not confined:
            # The home folder is the user's own, so what is generated cannot be found there.
            self._common = caches.variables(host.environ) | self._common
            self._common |= {"GIT_CONFIG_GLOBAL": str(helpers / "gitconfig"), "GIT_CONFIG_NOSYSTEM": "1"}
        self.activations = {folder: self._activation(selected) for folder, selected in selections.items()}

    @property
    def environ(self) -> dict[str, str]:
        return self.activations[self._start].applied_to(self._common) | activation.reading(
            self._helpers / activation.SCRIPT
        )

    def write_helpers(self, folder: Path) -> None:
        script = activation.script(self.activations, self._common, self._root, self._start)
        (folder / activation.SCRIPT).write_bytes(os.fsencode(script))
        (folder / "gitconfig").write_text(self._host.git.config)
        (folder / "bin").mkdir()
        (folder / "bin/uv").write_bytes(os.fsencode(UV_WRAPPER.format(root=shlex.quote(str(self._root)))))
        (folder / "bin/uv").chmod(0o755)

    def _activation(self, selected: FolderEnvironment) -> Activation:
        own = selected.activation
        variables = {name: self._moved(value) for name, value in own.variables.items()}
        if selected.redirects and not (self._confined and self._host.has_overlays):
            sources = [str(self._root / source) for each in selected.redirects for source in each.sources]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [self._common.get("PYTHONPATH"), *sources]))
        hides_uv = any(os.access(folder / "uv", os.X_OK) for folder in own.programs)
        programs = [self._helpers / "bin"] * hides_uv + [Path(self._moved(folder)) for folder in own.programs]
        return replace(own, programs=tuple(programs), variables=variables)

    def _moved(self, value: Path | str) -> str:
        """With no sandbox, the tree is not at the checkout's path."""
        path, checkout = Path(value), self._host.root
        return str(self._root / path.relative_to(checkout)) if path.is_relative_to(checkout) else str(value)
