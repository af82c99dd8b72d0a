"""Reads and writes git's objects and packs without starting git, which would be the slowest part of a step."""

import hashlib
import re
import zlib
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git.running_git import RunningGit

Item = tuple[bytes, str]
"""A mode and an object's id, as a tree holds them."""
_FOLDER = b"40000"
_PACKED_KINDS = {"commit": 1, "tree": 2, "blob": 3}
_PIECE_BYTES = 16_384
"""zlib copies all that follows a stream, so it is given little at a time."""
_FILE_MODES = (b"100644", b"100755", b"120000")


class Objects:
    def __init__(self, git: Git, algorithm: str) -> None:
        self._git = git
        self._algorithm = algorithm
        self._row = re.compile(rb"(?s)0*(\d+ [^\0]+\0.{%d})" % hashlib.new(algorithm).digest_size)
        self._packs = RunningGit(git, "cat-file", "--batch=%(objecttype)")

    def close(self) -> None:
        self._packs.close()

    def read(self, kind: str, id: str) -> bytes:
        with suppress(FileNotFoundError, zlib.error):
            return zlib.decompress(self._path(id).read_bytes()).partition(b"\0")[2]
        found, _, content = self._packs.ask(f"{id}\n".encode()).partition(b"\n")
        return content[:-1] if found == kind.encode() else self._git.run("cat-file", kind, id)

    def write(self, kind: str, content: bytes) -> str:
        """Write a loose object. It is not synced to disk, since it can be made again from the log."""
        id = id_of(kind, content, self._algorithm)
        final = self._path(id)
        final.parent.mkdir(exist_ok=True)
        # By a rename, so that other processes see all of it or none. A tree is mostly ids, which do not compress.
        draft = final.with_name(f"tmp_obj_{token_hex(16)}")
        draft.write_bytes(zlib.compress(_stored(kind, content), 0 if kind == "tree" else zlib.Z_BEST_SPEED))
        draft.replace(final)
        return id

    def find(self, tree: str, path: bytes) -> str | None:
        """The blob at a path."""
        name, slash, rest = path.partition(b"/")
        if (found := self._folder(tree).get(name + slash)) is None:
            return None
        mode, id = found
        return self.find(id, rest) if slash else id if mode.startswith((b"100", b"120")) else None

    def edit(self, tree: str, changes: Mapping[bytes, Item | None], also: Collection[bytes] = ()) -> str:
        """Write `tree` with these changes, by path. None deletes a file. `also` lists further modes to allow."""
        for path, item in changes.items():
            if b"\0" in path or b"" in path.split(b"/") or (item and item[0] not in (*_FILE_MODES, *also)):
                raise GitFailed(f"git cannot hold {path.decode(errors='replace')!r} as that kind of file")
        return self.write("tree", self._edited(self._folder(tree), changes))

    def _edited(self, folder: "_Folder", changes: Mapping[bytes, Item | None]) -> bytes:
        below: dict[bytes, dict[bytes, Item | None]] = defaultdict(dict)
        here: dict[bytes, Item] = {}
        for path, item in changes.items():
            name, slash, rest = path.partition(b"/")
            if slash:
                below[name][rest] = item
            elif item:
                here[name] = item
            else:
                folder.remove(name, name + b"/")
        for name, inner in below.items():
            before = folder.get(name + b"/")
            if content := self._edited(self._folder(before[1]) if before else _Folder([]), inner):
                folder.put(name, (_FOLDER, self.write("tree", content)))
            else:
                folder.remove(name + b"/")
        for name, item in here.items():
            folder.put(name, item)
        return b"".join(folder.rows)

    def _folder(self, tree: str) -> "_Folder":
        return _Folder(self._row.findall(self.read("tree", tree)))

    def _path(self, id: str) -> Path:
        return self._git.folder / f"objects/{id[:2]}/{id[2:]}"


@dataclass
class _Folder:
    """A tree's rows, in git's order. Only those that a search meets are parsed, since there can be thousands."""

    rows: list[bytes]

    def get(self, key: bytes) -> Item | None:
        for row in self.rows[self._place(key)]:
            return row.partition(b" ")[0], row.partition(b"\0")[2].hex()
        return None

    def put(self, name: bytes, item: Item) -> None:
        self.remove(name, name + b"/")
        insort(self.rows, b"%s %s\0%s" % (item[0], name, bytes.fromhex(item[1])), key=_key_of)

    def remove(self, *keys: bytes) -> None:
        for key in keys:
            del self.rows[self._place(key)]

    def _place(self, key: bytes) -> slice:
        at = bisect_left(self.rows, key, key=_key_of)
        return slice(at, at + (at < len(self.rows) and _key_of(self.rows[at]) == key))


def _key_of(row: bytes) -> bytes:
    """git sorts a folder as if its name ended in a slash."""
    mode, _, name = row.partition(b"\0")[0].partition(b" ")
    return name + b"/" if mode == _FOLDER else name


def id_of(kind: str, content: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, _stored(kind, content)).hexdigest()


def pack_of(blobs: Collection[bytes], algorithm: str) -> bytes:
    body = b"".join([pack_header(len(blobs)), *(packed("blob", content) for content in blobs)])
    return body + hashlib.new(algorithm, body).digest()


def pack_header(count: int) -> bytes:
    return b"PACK\0\0\0\2" + count.to_bytes(4)


def packed(kind: str, content: bytes) -> bytes:
    """An entry of a pack: its kind and the lowest four bits of its size, then the other bits, seven to a byte."""
    header, rest = bytearray([_PACKED_KINDS[kind] << 4 | len(content) & 15]), len(content) >> 4
    while rest:
        header[-1] |= 128
        header.append(rest & 127)
        rest >>= 7
    return bytes(header) + zlib.compress(content, zlib.Z_BEST_SPEED)


def unpacked(pack: bytes) -> Iterator[tuple[str, bytes, bytes]]:
    """The kind, the content and the zlib stream of each entry of a pack that has no deltas."""
    kinds, view, at = {number: kind for kind, number in _PACKED_KINDS.items()}, memoryview(pack), 12
    try:
        for _ in range(int.from_bytes(pack[8:12])):
            kind = kinds[pack[at] >> 4 & 7]
            while pack[at] & 128:
                at += 1
            stream, parts, start = zlib.decompressobj(), [], (at := at + 1)
            while not stream.eof and at < len(pack):
                parts.append(stream.decompress(piece := view[at : at + _PIECE_BYTES]))
                at += len(piece) - len(stream.unused_data)
            yield kind, b"".join(parts), pack[start:at]
    except (zlib.error, LookupError) as error:
        raise GitFailed("an object is damaged") from error


def _stored(kind: str, content: bytes) -> bytes:
    return b"%s %d\0%s" % (kind.encode(), len(content), content)
