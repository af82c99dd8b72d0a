"""The bubblewrap command line: what a sandbox sees, and nothing else."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wakeline.services.workspace.local.toolchains import SYSTEM

# Without --cap-drop, root could remount what is read-only. As process 1, the runner cannot be killed from inside.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    access: Literal["read", "write", "copy"] = "read"
    """`copy` is an overlay: it can be written, but the writes never reach `source`."""
    above: Path | None = None
    """For a copy: writes that an earlier sandbox kept."""
    keep: tuple[Path, Path] | None = None
    """For a copy: the folder that keeps its writes, and an empty one for the kernel. Otherwise they are lost."""
    topmost: Path | None = None
    """For a copy: further kept writes, over `above`."""


@dataclass(frozen=True)
class Covers:
    """What looks empty wherever a mount would show it."""

    paths: Sequence[Path]
    empty_file: Path


def bubblewrap(mounts: Sequence[Mount], covers: Covers | None = None, uid: int | None = None) -> list[str]:
    argv = ["bwrap", *_ISOLATION, "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    argv += [] if uid is None else ["--unshare-user", "--uid", str(uid), "--gid", str(uid)]
    for mount in sorted(mounts, key=lambda mount: len(mount.target.parts)):
        argv += map(str, [*_mounting(mount), *(_covering(mount, covers) if covers else ())])
    return [*argv, "--chdir", "/", "--"]


def complaint(mounts: Sequence[Mount] = ()) -> str | None:
    """What bubblewrap says, if it cannot start a sandbox with the system's folders and these."""
    argv = bubblewrap([*(Mount(path, path) for path in SYSTEM if path.exists()), *mounts])
    tried = subprocess.run([*argv, "/bin/sh", "-c", ":"], capture_output=True, stdin=subprocess.DEVNULL, check=False)
    return tried.stderr.decode(errors="replace") if tried.returncode else None


def _mounting(mount: Mount) -> list[str | Path]:
    source = mount.source.resolve()
    if mount.access != "copy":
        return ["--bind" if mount.access == "write" else "--ro-bind", source, mount.target]
    stack = filter(None, (source, mount.above, mount.topmost))
    lower: list[str | Path] = [word for each in stack for word in ("--overlay-src", each)]
    return [*lower, "--overlay", *mount.keep, mount.target] if mount.keep else [*lower, "--tmp-overlay", mount.target]


def _covering(mount: Mount, covers: Covers) -> Iterator[str | Path]:
    source = mount.source.resolve()
    for path in covers.paths:
        if path.is_relative_to(source) and path.exists():
            target = mount.target / path.relative_to(source)
            yield from ("--tmpfs", target) if path.is_dir() else ("--ro-bind", covers.empty_file, target)
