"""The bubblewrap command line: what a sandbox sees, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# Without --cap-drop, root could remount what is read-only. As process 1, the runner cannot be killed from inside.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1")


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    access: Literal["read", "write", "copy"] = "read"
    """`copy` can be written, but the writes stay in the sandbox."""


def bubblewrap(mounts: Sequence[Mount], *, hidden: Path | None = None, overlays: bool = False) -> list[str]:
    """`hidden` is covered wherever a folder of the user's would show it."""
    argv = ["bwrap", *_ISOLATION, "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    for mount in sorted(mounts, key=lambda mount: len(mount.target.parts)):
        source, target = mount.source.resolve(), str(mount.target)
        if mount.access == "copy" and overlays:
            argv += ["--overlay-src", str(source), "--tmp-overlay", target]
        else:
            argv += ["--bind" if mount.access == "write" else "--ro-bind", str(source), target]
        if hidden and hidden.is_relative_to(source):
            argv += ["--tmpfs", str(mount.target / hidden.relative_to(source))]
    return [*argv, "--chdir", "/", "--"]
