"""How a sandbox is shown the user's toolchains and environments, with the task's code in place of installed copies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wakeline.services.workspace.local import dependencies
from wakeline.services.workspace.local.bubblewrap import Mount
from wakeline.services.workspace.local.distributions import Redirect
from wakeline.services.workspace.local.surroundings import Surroundings
from wakeline.services.workspace.sandboxes.protocols import Fittings


def toolchain_mounts(around: Surroundings, fittings: Fittings) -> list[Mount]:
    """Blocks. A virtualenv is copy-on-write, so that an agent can install into it."""
    absent = [prefix for prefix in around.environments if _is_the_setups(prefix, around, fittings)]
    plain = [
        prefix for prefix in around.environments if dependencies.is_virtualenv(prefix) and prefix.resolve() == prefix
    ]
    writable = [
        prefix for prefix in plain if prefix not in absent and not fittings.replaces_installed and around.has_overlays
    ]
    shown = [path for path in around.toolchains if not any(map(path.is_relative_to, (*absent, *writable)))]
    return [*(Mount(path, path) for path in shown), *(Mount(prefix, prefix, "copy") for prefix in writable)]


def _is_the_setups(prefix: Path, around: Surroundings, fittings: Fittings) -> bool:
    """Poetry, for one, makes its environment in the sandbox's home folder at the same path as in the user's."""
    if not (fittings.replaces_installed and prefix.is_relative_to(around.home)):
        return False
    if fittings.layer:
        return (fittings.layer.path / "home" / prefix.relative_to(around.home) / "pyvenv.cfg").exists()
    return str(prefix) not in (around.environ.get("VIRTUAL_ENV"), around.environ.get("CONDA_PREFIX"))


def redirected(mounts: Sequence[Mount], redirects: Sequence[Redirect], root: Path, folder: Path) -> list[Mount]:
    """Blocks. The mounts, with the redirects' files over each place that shows their packages. `folder` keeps them."""
    files: dict[Path, dict[str, str]] = {}
    for each in redirects:
        files.setdefault(each.info.parent, {}).update(each.files(root, redirects))
    return [new for number, mount in enumerate(mounts) for new in _patched(mount, files, root, folder / str(number))]


def _patched(mount: Mount, files: Mapping[Path, Mapping[str, str]], root: Path, folder: Path) -> Iterator[Mount]:
    # A set-up's copy of an environment has the same target as the user's, and another source.
    shown = mount.target.resolve() if mount.target.is_relative_to(root) else mount.source.resolve()
    found = {
        place.resolve().relative_to(shown): each
        for place, each in files.items()
        if place.resolve().is_relative_to(shown)
    }
    for below, each in found.items():
        for name, text in each.items():
            (folder / below / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / below / name).write_text(text)
    if mount.access == "copy":
        yield replace(mount, above=folder) if found else mount
    else:
        yield mount
        yield from (Mount(shown / below, mount.target / below, "copy", above=folder / below) for below in found)
