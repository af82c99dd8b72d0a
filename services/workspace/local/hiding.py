"""How files are kept out of the mounts and the copies that would show them. Everything here blocks."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wakeline.services.workspace.local.bubblewrap import Mount

Hidden = Mapping[Path, str]
"""By real path, each with the text that takes its place, if any."""


def without(mounts: Sequence[Mount], hidden: Hidden, folder: Path) -> Iterator[Mount]:
    """`folder` is an empty one, for what is put in their place."""
    targets = {mount.target for mount in mounts}
    for number, mount in enumerate(mounts):
        found = _below(mount.source, hidden) if mount.access in ("read", "copy") else {}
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


def replace_in_copy(original: Path, copy: Path, hidden: Hidden) -> None:
    """For a copy that has only just been made without the hidden files."""
    for below, text in _below(original, hidden).items():
        if text:
            (copy / below).write_bytes(os.fsencode(text))


def _below(source: Path, hidden: Hidden) -> dict[Path, str]:
    """Only the outermost. Strings are compared, because pathlib is slow at it."""
    real = source.resolve()
    start = f"{real}/"
    inside = {path: text for path, text in hidden.items() if f"{path}/".startswith(start) and path.exists()}
    return {path.relative_to(real): text for path, text in inside.items() if inside.keys().isdisjoint(path.parents)}
