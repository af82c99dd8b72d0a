"""How a sandbox is shown the user's toolchains and environments, with the task's code in place of installed copies."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wakeline.services.workspace.local import dependencies, neighbours
from wakeline.services.workspace.local.bubblewrap import Mount
from wakeline.services.workspace.local.distributions import Redirect
from wakeline.services.workspace.local.surroundings import Surroundings
from wakeline.services.workspace.local.worktree import children
from wakeline.services.workspace.sandboxes.protocols import SandboxOptions

MAX_MOUNTED = 24
_OF_A_VIRTUALENV = re.compile(
    r"bin|lib|lib64|include|share|man|etc|pyvenv\.cfg|CACHEDIR\.TAG|\.(gitignore|lock|project)|(LICENSE|README).*"
)


def toolchain_mounts(around: Surroundings, sandbox_options: SandboxOptions) -> list[Mount]:
    """Blocks. A virtualenv is copy-on-write, so that an agent can install into it."""
    absent = [prefix for prefix in around.environments if _is_the_setups(prefix, around, sandbox_options)]
    plain = list(filter(_is_only_a_virtualenv, around.environments))
    writable = [
        prefix
        for prefix in plain
        if prefix not in absent and not sandbox_options.replaces_installed and around.has_overlays
    ]
    shown = [path for path in around.toolchains if not any(map(path.is_relative_to, (*absent, *writable)))]
    mounts = [mount for path in shown for mount in _showing(path, around)]
    return [*mounts, *(Mount(prefix, prefix, "copy") for prefix in writable)]


def settings_mounts(around: Surroundings, folder: Path) -> Iterator[Mount]:
    """Blocks. The generated settings that belong neither in the tree nor in the home folder. `folder` keeps them."""
    for number, (place, text) in enumerate(around.settings.elsewhere.items()):
        (file := folder / f"settings-{number}").write_bytes(os.fsencode(text))
        yield Mount(file, place)


def _showing(path: Path, around: Surroundings) -> list[Mount]:
    """A folder's programs are mounted one by one where that costs little, so that what comes later is not seen."""
    if path not in around.program_folders:
        return [Mount(path, path)]
    needed, others = around.programs_in(path)
    links = [each for each in needed if each.is_symlink()]
    files = [each for each in needed if each not in links] + list(neighbours.stand_ins(path))
    if len(files) > max(MAX_MOUNTED, len(others)):
        return [Mount(path, path)]
    # Nothing can be mounted on a link.
    links = [each for each in links if not any(other.is_relative_to(each) for other in around.toolchains)]
    return [
        Mount(path, path, "empty"),
        *(Mount(each.readlink(), each, "link") for each in links),
        *(Mount(each, each) for each in files if each not in around.toolchains),
    ]


def _is_only_a_virtualenv(prefix: Path) -> bool:
    """`python -m venv .` makes one of any folder. Of such a folder, only the parts that programs load are shown."""
    has_nothing_else = all(_OF_A_VIRTUALENV.fullmatch(path.name) for path in children(prefix))
    return dependencies.is_virtualenv(prefix) and prefix.resolve() == prefix and has_nothing_else


def _is_the_setups(prefix: Path, around: Surroundings, sandbox_options: SandboxOptions) -> bool:
    """Poetry, for one, makes its environment in the sandbox's home folder at the same path as in the user's."""
    if not (sandbox_options.replaces_installed and prefix.is_relative_to(around.home)):
        return False
    if sandbox_options.layer:
        return (sandbox_options.layer.path / "home" / prefix.relative_to(around.home) / "pyvenv.cfg").exists()
    return str(prefix) not in (around.environ.get("VIRTUAL_ENV"), around.environ.get("CONDA_PREFIX"))


def redirected(
    mounts: Sequence[Mount], redirects: Sequence[Redirect], root: Path, folder: Path, *, has_overlays: bool
) -> Iterator[Mount]:
    """Blocks. The mounts, with the redirects' files over each place that shows their packages. `folder` keeps them."""
    files = _files(redirects, root)
    for number, mount in enumerate(mounts):
        if mount.access in ("empty", "link"):
            yield mount
            continue
        # A set-up's copy of an environment has the same target as the user's, and another source.
        shown = mount.target.resolve() if mount.target.is_relative_to(root) else mount.source.resolve()
        above = folder.resolve() / str(number)
        written = _write(files, shown, above)
        if mount.access == "copy":
            yield replace(mount, above=above) if written else mount
            continue
        yield mount
        for below, names in written.items():
            if has_overlays:
                yield Mount(shown / below, mount.target / below, "copy", above=above / below)
            else:
                # No file can be added to what is read-only, but one can be mounted over another.
                there = (below / name for name in names if _is_plain_file(shown / below / name))
                yield from (Mount(above / path, mount.target / path) for path in there)


def redirect_copy(original: Path, copy: Path, redirects: Sequence[Redirect], root: Path) -> None:
    """Blocks. For a dependency folder that has only just been copied, so that no agent has written to it."""
    _write(_files(redirects, root), original.resolve(), copy)


def _files(redirects: Sequence[Redirect], root: Path) -> dict[Path, dict[str, str]]:
    """By each folder of packages."""
    files: dict[Path, dict[str, str]] = {}
    for each in redirects:
        files.setdefault(each.info.parent.resolve(), {}).update(each.files(root, redirects))
    return files


def _write(files: Mapping[Path, Mapping[str, str]], shown: Path, folder: Path) -> dict[Path, Mapping[str, str]]:
    """Writes those that belong in `shown` to the same places in `folder`, and never through a link."""
    found = {place.relative_to(shown): each for place, each in files.items() if place.is_relative_to(shown)}
    for below, each in found.items():
        for name, text in each.items():
            if (path := folder / below / name).parent.resolve() == path.parent:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                path.write_text(text)
    return found


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and path.resolve() == path
