"""The environment variables of a local sandbox's commands, and the helper files that they point to."""

import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from wakeline.services.workspace.local import caches, toolchains
from wakeline.services.workspace.local.folder_environments import FolderEnvironment
from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.local.user_checkout import write_text
from wakeline.services.workspace.sandboxes import activation
from wakeline.services.workspace.sandboxes.activation import Activation
from wakeline.services.workspace.sandboxes.defaults import UV_WRAPPER


def command_environ(
    host: HostEnvironment, selections: Mapping[str, FolderEnvironment], root: Path, helpers: Path, write_to: Path
) -> dict[str, str]:
    """Also writes the helper files to `write_to`. Commands find those at `helpers`, and the tree at `root`."""

    def relocated(value: Path | str) -> str:
        """With no sandbox, the tree is not at the checkout's path."""
        path = Path(value)
        return str(root / path.relative_to(host.root)) if path.is_relative_to(host.root) else str(value)

    def activation_of(selected: FolderEnvironment) -> Activation:
        own = selected.activation
        variables = {name: relocated(value) for name, value in own.variables.items()}
        if selected.redirects and not (host.confined and host.has_overlays):
            sources = [str(root / source) for each in selected.redirects for source in each.sources]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [common.get("PYTHONPATH"), *sources]))
        hides_uv = any(os.access(folder / "uv", os.X_OK) for folder in own.programs)
        programs = [helpers / "bin"] * hides_uv + [Path(relocated(folder)) for folder in own.programs]
        return Activation(tuple(programs), variables)

    common, start = _common_variables(host, helpers, relocated), host.checkout.clone.repository.folder
    activations = {folder: activation_of(selected) for folder, selected in selections.items()}
    write_text(write_to / activation.SCRIPT, activation.script(activations, common, root, start))
    write_text(write_to / "gitconfig", host.git.config)
    write_text(write_to / "bin/uv", UV_WRAPPER.format(root=shlex.quote(str(root))))
    (write_to / "bin/uv").chmod(0o755)
    return activations[start].applied_to(common, helpers / activation.SCRIPT)


def _common_variables(host: HostEnvironment, helpers: Path, relocated: Callable[[Path | str], str]) -> dict[str, str]:
    passed = toolchains.variables(host.environ, host.root) | toolchains.of_terminal(host.environ)
    passed |= host.settings.variables
    common = {name: os.pathsep.join(map(relocated, value.split(os.pathsep))) for name, value in passed.items()}
    path = toolchains.search_path(host.environ)
    has_uv = bool(shutil.which("uv", path=os.pathsep.join(map(str, path))))
    common |= {"HOME": str(host.home), "PATH": os.pathsep.join(map(relocated, [helpers / "bin"] * has_uv + path))}
    if host.confined:
        return common
    # The home folder is the user's own, so the generated git config cannot go there.
    git = {"GIT_CONFIG_GLOBAL": str(helpers / "gitconfig"), "GIT_CONFIG_NOSYSTEM": "1"}
    return caches.variables(host.environ) | common | git
