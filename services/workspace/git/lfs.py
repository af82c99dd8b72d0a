"""The content of the base's Git LFS files, where the user has fetched it. Everything here blocks."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.listings import REGULAR, Entry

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
        """The size of each file's content, by the id of its pointer's blob."""

    def checked_out(self, entries: Mapping[str, Entry]) -> dict[str, LargeFile]:
        known = self._by_pointer
        return {path: known[id] for path, (mode, id) in entries.items() if id in known and mode in REGULAR}

    def stored(self, files: Sequence[File], filters: Mapping[str, str]) -> list[File]:
        """A file that was only moved, copied or put back becomes its pointer again."""

        def as_stored(file: File) -> File:
            known = filters.get(file.path) == "lfs" and self._by_content.get(self._clone.blob_id(file.content))
            return replace(file, content=known.pointer) if known else file

        return list(map(as_stored, files))


def _find(clone: Clone) -> dict[str, LargeFile]:
    """The available files, by their pointers' blob ids. The smallest come first, up to `MAX_BYTES` in all."""
    if not (pointers := _pointers(clone)):
        return {}
    found, room, user = {}, MAX_BYTES, clone.user
    store = user.common_folder() / user.text("config", "--type=path", "--default=lfs", "lfs.storage") / "objects"
    for size, digest, path, id, pointer in sorted(pointers):
        for source in (store / digest[:2] / digest[2:4] / digest, clone.user.folder / path):
            if id not in found and size <= room and (blob := _blob_id(source, size, digest, clone.object_format)):
                found[id], room = LargeFile(source, pointer, size, blob), room - size
    return found


def _pointers(clone: Clone) -> list[tuple[int, str, str, str, bytes]]:
    entries = clone.entries(clone.repository.base_tree)
    files = {path: entry.id for path, entry in entries.items() if entry.mode in REGULAR}
    if not any(b"filter=lfs" in clone.read(id) for path, id in files.items() if path.endswith(".gitattributes")):
        return []
    paths = [path for path, name in clone.filters(list(files)).items() if name == "lfs"]
    sizes = clone.sizes([files[path] for path in paths])
    small = [path for path, size in zip(paths, sizes, strict=True) if size < MAX_POINTER_BYTES]
    contents = zip(small, clone.git.contents([files[path] for path in small]), strict=True)
    parsed = ((path, content, _POINTER.fullmatch(content)) for path, content in contents)
    return [(int(match[2]), match[1].decode(), path, files[path], content) for path, content, match in parsed if match]


def _blob_id(source: Path, size: int, digest: str, algorithm: str) -> str | None:
    """The id that the file would have as a git blob, or None if it does not have this size and digest."""
    with suppress(OSError):
        if source.is_file() and source.stat().st_size == size:
            plain, blob = hashlib.sha256(), hashlib.new(algorithm, b"blob %d\0" % size)
            with source.open("rb") as file:
                while chunk := file.read(2**20):
                    plain.update(chunk)
                    blob.update(chunk)
            return blob.hexdigest() if plain.hexdigest() == digest else None
    return None
