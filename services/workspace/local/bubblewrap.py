"""The bubblewrap command line: what a sandbox sees, and nothing else."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from wakeline.services.workspace.inside.resource_limits import SHARED_MEMORY
from wakeline.services.workspace.local.toolchains import SYSTEM

# Without --cap-drop, root could remount what is read-only. As process 1, the runner cannot be killed from inside.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1")
ROOT = Path("/")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    access: Literal["read", "write", "copy", "empty", "link"] = "read"
    """`copy` is an overlay: it can be written, but the writes never reach `source`.

    `empty` is a read-only folder that has only what is mounted in it, and `link` is a link that leads to `source`.
    """
    mask: Path | None = None
    """For a copy: what hides or replaces files of `source`."""
    above: Path | None = None
    """For a copy: writes that an earlier sandbox kept."""
    keep: tuple[Path, Path] | None = None
    """For a copy: the folder that takes its writes, and an empty one for the kernel. Only a trial goes without."""
    topmost: Path | None = None
    """For a copy: further kept writes, over `above`."""


def bubblewrap(mounts: Sequence[Mount], uid: int | None = None, shared_bytes: int | None = None) -> list[str]:
    """Given a mount at the root, the only writable files in memory are the `shared_bytes` of /dev/shm."""
    ordered = sorted(mounts, key=lambda mount: len(mount.target.parts))
    argv: list[str | Path] = ["bwrap", *_ISOLATION]
    argv += [] if uid is None else ["--unshare-user", "--uid", str(uid), "--gid", str(uid)]
    argv += [word for mount in ordered if mount.target == ROOT for word in _mounting(mount)]
    argv += ["--proc", "/proc", "--dev", "/dev"]
    argv += ["--size", str(shared_bytes)] if shared_bytes and _takes_a_size() else []
    argv += ["--tmpfs", SHARED_MEMORY]
    argv += [word for mount in ordered if mount.target != ROOT for word in _mounting(mount)]
    last = {mount.target: mount for mount in ordered}
    for folder in ("/proc", "/dev", *(str(target) for target, mount in last.items() if mount.access == "empty")):
        argv += ["--remount-ro", folder]
    return [*map(str, argv), "--chdir", "/", "--"]


def start_error(mounts: Sequence[Mount] = ()) -> str | None:
    """What bubblewrap says, if it cannot start a sandbox with the system's folders and these."""
    argv = bubblewrap([*(Mount(path, path) for path in SYSTEM if path.exists()), *mounts])
    tried = subprocess.run([*argv, "/bin/sh", "-c", ":"], capture_output=True, stdin=subprocess.DEVNULL, check=False)
    return tried.stderr.decode(errors="replace") if tried.returncode else None


@cache
def _takes_a_size() -> bool:
    """An old bubblewrap has no such option, and a setuid one refuses it."""
    trial = ["bwrap", *_ISOLATION, "--ro-bind", "/", "/", "--size", "4096", "--tmpfs", "/dev", "/bin/sh", "-c", ":"]
    return subprocess.run(trial, capture_output=True, stdin=subprocess.DEVNULL, check=False).returncode == 0


def _mounting(mount: Mount) -> Iterator[str | Path]:
    match mount.access:
        case "read" | "write":
            yield from ("--bind" if mount.access == "write" else "--ro-bind", mount.source.resolve())
        case "empty":
            yield "--tmpfs"
        case "link":
            yield from ("--symlink", mount.source)
        case "copy":
            for each in filter(None, (mount.source.resolve(), mount.mask, mount.above, mount.topmost)):
                yield from ("--overlay-src", each)
            yield from ("--overlay", *mount.keep) if mount.keep else ("--tmp-overlay",)
    yield mount.target
