"""Trees as other services see them: diffs and texts, with secrets masked. Every function blocks."""

import json
import os
import posixpath
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal

from wakeline.contracts.diffs import split_by_file
from wakeline.contracts.trees import BlobIds, BlobTexts, FileTexts
from wakeline.contracts.workspace import FileDiff
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import printable
from wakeline.services.kit.paths import upwards
from wakeline.services.workspace.git.clone import LINK, REGULAR, Clone, Entry

MAX_TEXT_CHARS = 200_000
MAX_TEXT_BYTES = 800_000
MAX_BLOB_BYTES = 500_000
MAX_LINKS = 5
_STATUSES: dict[bytes, Literal["added", "deleted"]] = {b"A": "added", b"D": "deleted"}


def diff(clone: Clone, before: str, after: str, secrets: Secrets | None) -> list[tuple[FileDiff, str]]:
    """Each changed file, with its patch. With no `secrets`, nothing is masked."""
    if not (report := clone.diff(before, after)):
        return []
    summary, _, patch = report.partition(b"\0\0")
    records = summary.split(b"\0")
    count = len(records) // 3
    files = map(_file_diff, records[: 2 * count : 2], records[2 * count :])
    patches = split_by_file(patch.decode(errors="replace"))
    return [(file, secrets.mask(text) if secrets else text) for file, text in zip(files, patches, strict=True)]


def binary_patch(clone: Clone, before: str, after: str) -> bytes:
    """A patch from which `git apply` makes `after`, byte for byte."""
    return clone.git.run("diff-tree", "-r", "--no-renames", "--patch", "--binary", before, after)


def _file_diff(raw: bytes, numstat: bytes) -> FileDiff:
    added, removed, path = numstat.split(b"\t", 2)
    binary = added == b"-"
    return FileDiff(
        path=path.decode(errors="replace"),
        status=_STATUSES.get(raw[-1:], "modified"),
        added=0 if binary else int(added),
        removed=0 if binary else int(removed),
        binary=binary,
    )


def texts(
    clone: Clone, entries: Mapping[str, Entry], paths: Sequence[str], secrets: Secrets, as_documents: bool = False
) -> FileTexts:
    found: dict[str, str] = {}
    targets: dict[str, str] = {}
    clipped = []
    chars, size = MAX_TEXT_CHARS, MAX_TEXT_BYTES
    for path in dict.fromkeys(paths):
        target = _follow_links(clone, entries, path) if as_documents else path
        if (entry := entries.get(target)) is None or entry.mode not in REGULAR:
            continue
        if target != path:
            targets[path] = printable(target)
        if chars <= 0:
            clipped.append(path)
            continue
        content = clone.read(entry.id)
        is_wide = as_documents and content.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        if "\0" not in text:
            text = secrets.mask(text)
            # In the reply's JSON, a character takes up to six bytes.
            found[path] = text[: min(chars, size // 6)] if _json_size(text[:chars]) > size else text[:chars]
            chars, size = chars - len(found[path]), size - _json_size(found[path])
            if len(found[path]) < len(text):
                clipped.append(path)
    return FileTexts(texts=found, clipped=tuple(clipped), targets=targets)


def _follow_links(clone: Clone, entries: Mapping[str, Entry], path: str) -> str:
    """The real path, through links to files and to folders. One that leaves the tree names none of its entries."""
    for _ in range(MAX_LINKS):
        if not (link := next((each for each in upwards(path) if each in entries and entries[each].mode == LINK), None)):
            break
        target = posixpath.join(posixpath.dirname(link), os.fsdecode(clone.read(entries[link].id)))
        path = posixpath.normpath(target + path.removeprefix(link))
    return path


def blob_ids(clone: Clone, tree: str, offset: int) -> BlobIds:
    files = [(printable(path), entry.id) for path, entry in clone.entries(tree).items() if entry.mode in REGULAR]
    sizes = accumulate(_json_size(path) + len(blob) + 6 for path, blob in files[offset:])
    end = offset + sum(size <= MAX_TEXT_BYTES for size in sizes)
    return BlobIds(ids=dict(files[offset:end]), next_offset=end if offset < end < len(files) else None)


def blob_texts(clone: Clone, blobs: Sequence[str], secrets: Secrets) -> BlobTexts:
    small = [blob for blob, size in zip(blobs, clone.sizes(blobs), strict=True) if size <= MAX_BLOB_BYTES]
    found: dict[str, str] = {}
    room = MAX_TEXT_BYTES
    for place, (blob, content) in enumerate(zip(small, clone.git.contents(small), strict=True)):
        text = secrets.mask(content.decode("utf-8-sig", errors="replace"))
        if b"\0" in content or (size := _json_size(text)) > MAX_TEXT_BYTES:
            continue
        if size > room:
            return BlobTexts(texts=found, rest=tuple(small[place:]))
        found[blob], room = text, room - size
    return BlobTexts(texts=found, rest=())


def _json_size(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode()) - 2


def holds_text(clone: Clone, tree: str, text: str) -> bool:
    return bool(clone.git.run("grep", "--files-with-matches", "--fixed-strings", "-e", text, tree, ok=(0, 1)))
