"""The content of the base's Git LFS files, where the user has fetched it. Everything here blocks."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from wakeline.services.workspace.git.clone import Clone, Entry, File

MAX_BYTES = 2_000_000_000
MAX_POINTER_BYTES = 1024
_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:([0-9a-f]{64})\s+size (\d+)\s*")


@dataclass(frozen=True)
class LargeFile:
    source: Path
    pointer: bytes
    size: int
    blob: str
    """The id that the content would have as a git blob."""


class LargeFiles:
    """No filter is run: the content comes from the user's LFS cache or checkout, if it has the pointer's digest."""

    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._by_pointer = {} if clone.repository.pack else _find(clone)
        self._by_content = {file.blob: file for file in self._by_pointer.values()}
        self.sizes = {id: file.size for id, file in self._by_pointer.items()}
        """By the id of each pointer's blob."""

    def checked_out(self, entries: Mapping[str, Entry]) -> dict[str, LargeFile]:
        known = self._by_pointer
        found = {path: known[entry.id] for path, entry in entries.items() if entry.id in known} if known else {}
        return {path: file for path, file in found.items() if entries[path].mode.startswith("100")}

    def stored(self, files: Sequence[File], filters: Mapping[str, str]) -> list[File]:
        """A file that was only moved, copied or put back becomes its pointer again."""

        def as_stored(file: File) -> File:
            known = filters.get(file.path) == "lfs" and self._by_content.get(self._clone.blob_id(file.content))
            return replace(file, content=known.pointer) if known else file

        return list(map(as_stored, files))


def _find(clone: Clone) -> dict[str, LargeFile]:
    """By the id of each pointer's blob. The smallest come first, until the room is used up."""
    found, room = {}, MAX_BYTES
    pointers = _pointers(clone)
    store = _store(clone) if pointers else Path()
    for size, digest, path, id, pointer in sorted(pointers):
        for source in (store / digest[:2] / digest[2:4] / digest, clone.user.folder / path):
            if id not in found and size <= room and (blob := _blob_id(source, size, digest, clone.object_format)):
                found[id], room = LargeFile(source, pointer, size, blob), room - size
    return found


def _pointers(clone: Clone) -> list[tuple[int, str, str, str, bytes]]:
    entries = clone.entries(clone.repository.base_tree)
    files = {path: entry.id for path, entry in entries.items() if entry.mode.startswith("100")}
    if not any(b"filter=lfs" in clone.read(id) for path, id in files.items() if path.endswith(".gitattributes")):
        return []
    paths = [path for path, name in clone.filters(list(files)).items() if name == "lfs"]
    sizes = clone.sizes([files[path] for path in paths])
    small = [path for path, size in zip(paths, sizes, strict=True) if size < MAX_POINTER_BYTES]
    contents = zip(small, clone.read_all([files[path] for path in small]), strict=True)
    parsed = ((path, content, _POINTER.fullmatch(content)) for path, content in contents)
    return [(int(told[2]), told[1].decode(), path, files[path], content) for path, content, told in parsed if told]


def _store(clone: Clone) -> Path:
    user = clone.user
    common = user.folder / user.text("rev-parse", "--git-common-dir")
    return common / user.text("config", "--type=path", "--default=lfs", "lfs.storage") / "objects"


def _blob_id(source: Path, size: int, digest: str, algorithm: str) -> str | None:
    """None unless the file is the one that the pointer describes."""
    with suppress(OSError):
        if source.is_file() and source.stat().st_size == size:
            plain, blob = hashlib.sha256(), hashlib.new(algorithm, b"blob %d\0" % size)
            with source.open("rb") as file:
                while chunk := file.read(2**20):
                    plain.update(chunk)
                    blob.update(chunk)
            return blob.hexdigest() if plain.hexdigest() == digest else None
    return None
