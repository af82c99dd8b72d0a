"""The variables of a local sandbox's commands, and the files that go with them. Everything here blocks."""

import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from wakeline.services.workspace.local import caches, toolchains
from wakeline.services.workspace.local.choices import Choice
from wakeline.services.workspace.local.surroundings import Surroundings
from wakeline.services.workspace.sandboxes import activation
from wakeline.services.workspace.sandboxes.activation import Activation
from wakeline.services.workspace.sandboxes.defaults import UV_WRAPPER


class Variables:
    """`root` and `aids` are where the sandbox finds the tree, and the files that `write_aids` makes."""

    def __init__(
        self, around: Surroundings, choices: Mapping[str, Choice], root: Path, aids: Path, *, confined: bool
    ) -> None:
        self._around = around
        self._root = root
        self._aids = aids
        self._confined = confined
        self._start = around.worktree.clone.repository.folder
        path = toolchains.search_path(around.environ)
        self._has_uv = bool(shutil.which("uv", path=os.pathsep.join(map(str, path))))
        self._common = toolchains.variables(around.environ, around.checkout) | toolchains.of_terminal(around.environ)
        self._common |= around.settings.variables
        self._common = {
            name: os.pathsep.join(map(self._moved, value.split(os.pathsep))) for name, value in self._common.items()
        }
        path = [aids / "bin"] * self._has_uv + path
        self._common |= {"HOME": str(around.home), "PATH": os.pathsep.join(map(self._moved, path))}
        if not confined:
            # The home folder is the user's own, so what is generated cannot be found there.
            self._common = caches.variables(around.environ) | self._common
            self._common |= {"GIT_CONFIG_GLOBAL": str(aids / "gitconfig"), "GIT_CONFIG_NOSYSTEM": "1"}
        self.activations = {folder: self._activation(choice) for folder, choice in choices.items()}

    @property
    def environ(self) -> dict[str, str]:
        return self.activations[self._start].applied_to(self._common) | activation.reading(
            self._aids / activation.SCRIPT
        )

    def write_aids(self, folder: Path) -> None:
        script = activation.script(self.activations, self._common, self._root, self._start)
        (folder / activation.SCRIPT).write_bytes(os.fsencode(script))
        (folder / "gitconfig").write_text(self._around.git.config)
        (folder / "bin").mkdir()
        (folder / "bin/uv").write_bytes(os.fsencode(UV_WRAPPER.format(root=shlex.quote(str(self._root)))))
        (folder / "bin/uv").chmod(0o755)

    def _activation(self, choice: Choice) -> Activation:
        own = choice.activation
        variables = {name: self._moved(value) for name, value in own.variables.items()}
        if choice.redirects and not (self._confined and self._around.has_overlays):
            sources = [str(self._root / source) for each in choice.redirects for source in each.sources]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [self._common.get("PYTHONPATH"), *sources]))
        hides_uv = any(os.access(folder / "uv", os.X_OK) for folder in own.programs)
        programs = [self._aids / "bin"] * hides_uv + [Path(self._moved(folder)) for folder in own.programs]
        return replace(own, programs=tuple(programs), variables=variables)

    def _moved(self, value: Path | str) -> str:
        """With no sandbox, the tree is not at the checkout's path."""
        path, checkout = Path(value), self._around.checkout
        return str(self._root / path.relative_to(checkout)) if path.is_relative_to(checkout) else str(value)
