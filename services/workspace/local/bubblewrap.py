"""Builds the bubblewrap command line from a list of mounts, and checks that bubblewrap works on this machine."""

import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from wakeline.contracts.cuts import error_line
from wakeline.services.workspace.inside.resource_limits import SHARED_MEMORY
from wakeline.services.workspace.local.toolchains import SYSTEM

# Without --cap-drop, root could remount what is read-only. As process 1, the runner cannot be killed from inside.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1")
ROOT = Path("/")
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    access: Literal["read", "write", "copy", "empty", "link"] = "read"
    """`copy` is an overlay: it can be written, but the writes never reach `source`.

    `empty` is a read-only folder that has only what is mounted in it, and `link` is a link that leads to `source`.
    """
    mask: Path | None = None
    """An overlay's layer that hides or replaces files of `source`."""
    above: Path | None = None
    """An overlay's layer with a set-up's additions to a cache, or with import redirects."""
    keep: tuple[Path, Path] | None = None
    """An overlay's upper and work folders. Without them, its writes go to memory."""
    topmost: Path | None = None
    """An overlay's layer with what an inferred set-up wrote. It lies over `above`."""


def bubblewrap(mounts: Sequence[Mount], uid: int | None = None, shared_bytes: int | None = None) -> list[str]:
    """The command line. If a mount covers `/`, only /dev/shm keeps files in memory, up to `shared_bytes`."""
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
    """bubblewrap's error output if it cannot start with the system's folders and these mounts, or else None."""
    argv = bubblewrap([*(Mount(path, path) for path in SYSTEM if path.exists()), *mounts])
    tried = subprocess.run([*argv, "/bin/sh", "-c", ":"], capture_output=True, stdin=subprocess.DEVNULL, check=False)
    return tried.stderr.decode(errors="replace") if tried.returncode else None


@cache
def _takes_a_size() -> bool:
    """Whether `--size` works. An old bubblewrap lacks it, and a setuid one refuses it."""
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


def local_problem(*, confined: bool) -> str | None:
    if sys.platform != "linux":
        return "the kinds `local` and `none` need Linux; use --sandbox docker"
    if shutil.which("bash") is None:
        return "bash is not installed; run: sudo apt-get install bash"
    if not confined:
        return None
    if shutil.which("bwrap") is None:
        return "the sandbox needs bubblewrap; run: sudo apt-get install bubblewrap"
    if (said := start_error()) is None:
        return None
    cause = error_line(said, 200)
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return (
            f"AppArmor blocks the sandbox ({cause}); run: sudo apt-get install apparmor-profiles && sudo cp "
            "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
            "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
        )
    return (
        f"the sandbox cannot start ({cause}); it needs user namespaces, so run: sudo sysctl -w "
        "user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1 (in a container, allow them there; "
        "--sandbox none runs agents unconfined)"
    )
