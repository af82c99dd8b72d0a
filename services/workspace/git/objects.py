"""Loose git objects, read and written in this process. Starting git for them would be the slowest part of a step."""

import hashlib
import re
import uuid
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from wakeline.services.kit.git import Git, GitFailed

Item = tuple[bytes, str]
"""A mode and an object's id, as a tree holds them."""
_FOLDER = b"40000"
_PACKED_KINDS = {"commit": 1, "tree": 2, "blob": 3}
_FILE_MODES = (b"100644", b"100755", b"120000")


@dataclass(frozen=True)
class Objects:
    git: Git
    algorithm: str

    def read(self, kind: str, id: str) -> bytes:
        try:
            return zlib.decompress(self._path(id).read_bytes()).partition(b"\0")[2]
        except (FileNotFoundError, zlib.error):
            return self.git.run("cat-file", kind, id)

    def write(self, kind: str, content: bytes) -> str:
        """Write a loose object. It is not synced to disk, since it can be made again from the log."""
        id = id_of(kind, content, self.algorithm)
        final = self._path(id)
        final.parent.mkdir(exist_ok=True)
        # By a rename, so that other processes see all of it or none.
        draft = final.with_name(f"tmp_obj_{uuid.uuid4().hex}")
        draft.write_bytes(zlib.compress(_stored(kind, content), zlib.Z_BEST_SPEED))
        draft.replace(final)
        return id

    def find(self, tree: str, path: bytes) -> str | None:
        """The blob at a path."""
        name, slash, rest = path.partition(b"/")
        mode, id = self._items(tree).get(name, (b"", ""))
        if slash:
            return self.find(id, rest) if mode == _FOLDER else None
        return id if mode.startswith((b"100", b"120")) else None

    def edit(self, tree: str, changes: Mapping[bytes, Item | None], also: Collection[bytes] = ()) -> str:
        """Write `tree` with these changes, by path. None deletes a file. `also` lists further modes to allow."""
        for path, item in changes.items():
            if b"\0" in path or b"" in path.split(b"/") or (item and item[0] not in (*_FILE_MODES, *also)):
                raise GitFailed(f"git cannot hold {path.decode(errors='replace')!r} as that kind of file")
        return self._write_items(self._edited(self._items(tree), changes))

    def _edited(self, items: dict[bytes, Item], changes: Mapping[bytes, Item | None]) -> dict[bytes, Item]:
        below: dict[bytes, dict[bytes, Item | None]] = defaultdict(dict)
        here: dict[bytes, Item] = {}
        for path, item in changes.items():
            name, slash, rest = path.partition(b"/")
            if slash:
                below[name][rest] = item
            elif item:
                here[name] = item
            else:
                items.pop(name, None)
        for name, inner in below.items():
            mode, id = items.get(name, (b"", ""))
            if left := self._edited(self._items(id) if mode == _FOLDER else {}, inner):
                items[name] = _FOLDER, self._write_items(left)
            elif mode == _FOLDER:
                del items[name]
        return items | here

    def _items(self, tree: str) -> dict[bytes, Item]:
        rows = re.findall(rb"(?s)0*(\d+) ([^\0]+)\0(.{%d})" % (len(tree) // 2), self.read("tree", tree))
        return {name: (mode, id.hex()) for mode, name, id in rows}

    def _write_items(self, items: Mapping[bytes, Item]) -> str:
        # git sorts a folder as if its name ended in a slash.
        names = sorted(items, key=lambda name: name + b"/" if items[name][0] == _FOLDER else name)
        rows = (b"%s %s\0%s" % (items[name][0], name, bytes.fromhex(items[name][1])) for name in names)
        return self.write("tree", b"".join(rows))

    def _path(self, id: str) -> Path:
        return self.git.folder / f"objects/{id[:2]}/{id[2:]}"


def id_of(kind: str, content: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, _stored(kind, content)).hexdigest()


def packed(kind: str, content: bytes) -> bytes:
    """An entry of a pack: its kind and the lowest four bits of its size, then the other bits, seven to a byte."""
    header, rest = bytearray([_PACKED_KINDS[kind] << 4 | len(content) & 15]), len(content) >> 4
    while rest:
        header[-1] |= 128
        header.append(rest & 127)
        rest >>= 7
    return bytes(header) + zlib.compress(content, zlib.Z_BEST_SPEED)


def _stored(kind: str, content: bytes) -> bytes:
    return b"%s %d\0%s" % (kind.encode(), len(content), content)
