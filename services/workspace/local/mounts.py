"""The mounts that show the user's toolchains, redirect imports to the task's code, and hide credentials."""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wakeline.services.workspace.local import credential_scan, dependencies
from wakeline.services.workspace.local.bubblewrap import Mount
from wakeline.services.workspace.local.distributions import Redirect, redirect_files
from wakeline.services.workspace.local.host_environment import HostEnvironment
from wakeline.services.workspace.local.toolchains import is_under
from wakeline.services.workspace.local.user_checkout import children, write_text
from wakeline.services.workspace.sandboxes.protocols import SandboxOptions

Hidden = Mapping[Path, str]
"""By real path, the text that replaces each hidden file. Empty text hides it altogether."""
MAX_MOUNTED = 24
_OF_A_VIRTUALENV = re.compile(
    r"bin|lib|lib64|include|share|man|etc|pyvenv\.cfg|CACHEDIR\.TAG|\.(gitignore|lock|project)|(LICENSE|README).*"
)


def toolchain_mounts(host: HostEnvironment, options: SandboxOptions) -> list[Mount]:
    """Toolchains are read-only, but a virtualenv is copy-on-write, so that an agent can install into it."""
    absent = [prefix for prefix in host.environments if _is_replaced_by_setup(prefix, host, options)]
    plain = list(filter(_is_only_a_virtualenv, host.environments))
    writable = [
        prefix for prefix in plain if prefix not in absent and not options.replaces_installed and host.has_overlays
    ]
    shown = [path for path in host.toolchains if not any(map(path.is_relative_to, (*absent, *writable)))]
    mounts = [mount for path in shown for mount in _toolchain_mounts_of(path, host)]
    return [*mounts, *(Mount(prefix, prefix, "copy") for prefix in writable)]


def settings_mounts(host: HostEnvironment, folder: Path) -> Iterator[Mount]:
    """Mounts the generated settings that lie outside the tree and the home folder. They are written to `folder`."""
    for number, (place, text) in enumerate(host.settings.elsewhere.items()):
        (file := folder / f"settings-{number}").write_bytes(os.fsencode(text))
        yield Mount(file, place)


def _toolchain_mounts_of(path: Path, host: HostEnvironment) -> list[Mount]:
    """A folder's programs are mounted one by one where that is cheap, so that a file added later stays unseen."""
    if path not in host.program_folders:
        return [Mount(path, path)]
    needed, others = host.programs_in(path)
    links = [each for each in needed if each.is_symlink()]
    files = [each for each in needed if each not in links] + list(credential_scan.generated_activate_scripts(path))
    if len(files) > max(MAX_MOUNTED, len(others)):
        return [Mount(path, path)]
    # Nothing can be mounted on a link.
    links = [each for each in links if not any(is_under(other, each) for other in host.toolchains)]
    return [
        Mount(path, path, "empty"),
        *(Mount(each.readlink(), each, "link") for each in links),
        *(Mount(each, each) for each in files if each not in host.toolchains),
    ]


def _is_only_a_virtualenv(prefix: Path) -> bool:
    """`python -m venv .` makes one of any folder. Of such a folder, only the parts that programs load are shown."""
    has_nothing_else = all(_OF_A_VIRTUALENV.fullmatch(path.name) for path in children(prefix))
    return dependencies.is_virtualenv(prefix) and prefix.resolve() == prefix and has_nothing_else


def _is_replaced_by_setup(prefix: Path, host: HostEnvironment, options: SandboxOptions) -> bool:
    """Poetry, for one, makes its environment in the sandbox's home folder at the same path as in the user's."""
    if not (options.replaces_installed and prefix.is_relative_to(host.home)):
        return False
    if options.layer:
        return (options.layer.path / "home" / prefix.relative_to(host.home) / "pyvenv.cfg").exists()
    return str(prefix) not in (host.environ.get("VIRTUAL_ENV"), host.environ.get("CONDA_PREFIX"))


def redirected(
    mounts: Sequence[Mount], redirects: Sequence[Redirect], root: Path, folder: Path, *, has_overlays: bool
) -> Iterator[Mount]:
    """The mounts, with the redirects' files laid over each site-packages. Those files are written to `folder`."""
    files = redirect_files(redirects, root)
    for number, mount in enumerate(mounts):
        if mount.access in ("empty", "link"):
            yield mount
            continue
        # A set-up's copy of an environment has the same target as the user's, and another source.
        shown = mount.target.resolve() if mount.target.is_relative_to(root) else mount.source.resolve()
        above = folder.resolve() / str(number)
        written = write_redirects(files, shown, above)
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


def write_redirects(
    files: Mapping[Path, Mapping[str, str]], shown: Path, folder: Path
) -> dict[Path, Mapping[str, str]]:
    """Writes the files that belong under `shown` to the same places under `folder`, never through a link."""
    found = {place.relative_to(shown): each for place, each in files.items() if place.is_relative_to(shown)}
    for below, each in found.items():
        for name, text in each.items():
            if (path := folder / below / name).parent.resolve() == path.parent:
                path.unlink(missing_ok=True)
                write_text(path, text)
    return found


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and path.resolve() == path


def with_files_hidden(mounts: Sequence[Mount], hidden: Hidden, folder: Path) -> Iterator[Mount]:
    """The mounts, changed so that they show no hidden file. The replacements are written to the empty `folder`."""
    targets = {mount.target for mount in mounts}
    for number, mount in enumerate(mounts):
        found = hidden_below(mount.source, hidden) if mount.access in ("read", "copy") else {}
        place = folder / str(number)
        if found and mount.access == "copy":
            # Unlike a mount over it, this lets a command delete the file or make it anew.
            for below, text in found.items():
                (place / below).parent.mkdir(parents=True, exist_ok=True)
                if text:
                    (place / below).write_bytes(os.fsencode(text))
                else:
                    os.mknod(place / below, stat.S_IFCHR, 0)
            yield replace(mount, mask=place)
            continue
        yield mount
        for count, (below, text) in enumerate(found.items()):
            if below.parts and any(mount.target / each in targets for each in (below, *below.parents[:-1])):
                continue  # Another mount lies over it.
            if (mount.source / below).is_dir():
                yield Mount(mount.source / below, mount.target / below, "empty")
            else:
                (file := folder / (f"{number}-{count}" if text else "empty")).write_bytes(os.fsencode(text))
                yield Mount(file, mount.target / below)


def hidden_below(source: Path, hidden: Hidden) -> dict[Path, str]:
    """The outermost hidden paths under `source`, relative to it. It compares strings, because pathlib is slow."""
    real = source.resolve()
    start = f"{real}/"
    inside = {path: text for path, text in hidden.items() if f"{path}/".startswith(start) and path.exists()}
    return {path.relative_to(real): text for path, text in inside.items() if inside.keys().isdisjoint(path.parents)}
