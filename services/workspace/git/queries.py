"""Trees as other services see them: diffs and texts, with secrets masked. Every function blocks."""

import json
import os
import posixpath
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal

from wakeline.contracts.diffs import split_by_file
from wakeline.contracts.groups import in_groups
from wakeline.contracts.trees import BlobIds, BlobTexts, FileList, FileTexts
from wakeline.contracts.workspace import FileDiff
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git, printable
from wakeline.services.kit.paths import upwards
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import LINK, REGULAR, Entry
from wakeline.services.workspace.snapshots.long_lines import with_short_lines

MAX_TEXT_CHARS = 200_000
MAX_TEXT_BYTES = 800_000
MAX_BLOB_BYTES = 500_000
MAX_LINKS = 5
BLOBS_AT_ONCE = 200
PATHS_AT_ONCE = 12_000
_STATUSES: dict[bytes, Literal["added", "deleted"]] = {b"A": "added", b"D": "deleted"}


def diff(
    clone: Clone, before: str, after: str, secrets: Secrets | None, *, is_judged: bool = True
) -> list[tuple[FileDiff, str]]:
    """Each changed file, with its patch. With no `secrets`, nothing is masked and no line is shortened."""
    if not (report := clone.diff(before, after)):
        return []
    summary, _, patch = report.partition(b"\0\0")
    records = summary.split(b"\0")
    count = len(records) // 3
    files = map(_file_diff, records[: 2 * count : 2], records[2 * count :])
    patches = split_by_file(patch.decode(errors="replace"))
    shown = [with_short_lines(secrets.mask(text), is_judged=is_judged) for text in patches] if secrets else patches
    return list(zip(files, shown, strict=True))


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
    git: Git, entries: Mapping[str, Entry], paths: Sequence[str], secrets: Secrets, as_documents: bool = False
) -> FileTexts:
    found: dict[str, str] = {}
    real = {path: _follow_links(git, entries, path) if as_documents else path for path in paths}
    files = {path: target for path, target in real.items() if target in entries and entries[target].mode in REGULAR}
    contents = _in_batches(git, [entries[target].id for target in files.values()])
    clipped = []
    chars, size = MAX_TEXT_CHARS, MAX_TEXT_BYTES
    for path in files:
        if chars <= 0:
            clipped.append(path)
            continue
        content = next(contents)
        is_wide = as_documents and content.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
        text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        if "\0" not in text:
            text = secrets.mask(text)
            # In the reply's JSON, a character takes up to six bytes.
            found[path] = text[: min(chars, size // 6)] if _json_size(text[:chars]) > size else text[:chars]
            chars, size = chars - len(found[path]), size - _json_size(found[path])
            if len(found[path]) < len(text):
                clipped.append(path)
    targets = {path: printable(target) for path, target in files.items() if target != path}
    return FileTexts(texts=found, clipped=tuple(clipped), targets=targets)


def _in_batches(git: Git, blobs: Sequence[str]) -> Iterator[bytes]:
    for group in in_groups(blobs, BLOBS_AT_ONCE):
        yield from git.contents(group)


def _follow_links(git: Git, entries: Mapping[str, Entry], path: str) -> str:
    """The real path, through links to files and to folders. One that leaves the tree names none of its entries."""
    for _ in range(MAX_LINKS):
        if not (link := next((each for each in upwards(path) if each in entries and entries[each].mode == LINK), None)):
            break
        target = posixpath.join(posixpath.dirname(link), os.fsdecode(git.run("cat-file", "blob", entries[link].id)))
        path = posixpath.normpath(target + path.removeprefix(link))
    return path


def paths(entries: Mapping[str, Entry], offset: int) -> FileList:
    names, next_offset = _page(entries, offset, beside_each=3)
    return FileList(paths=tuple(names), next_offset=next_offset)


def blob_ids(entries: Mapping[str, Entry], offset: int) -> BlobIds:
    names, next_offset = _page(entries, offset, beside_each=70)
    pairs = zip(names, islice(entries.values(), offset, None), strict=False)
    return BlobIds(ids={name: blob for name, (mode, blob) in pairs if mode in REGULAR}, next_offset=next_offset)


def _page(entries: Mapping[str, Entry], offset: int, *, beside_each: int) -> tuple[list[str], int | None]:
    """Paths that fit in a reply with so many more bytes for each, and where the next page begins."""
    count = PATHS_AT_ONCE
    while True:
        names = printable("\0".join([*islice(entries, offset, offset + count), ""])).split("\0")[:-1]
        if count == 1 or _json_size("".join(names)) + beside_each * len(names) <= MAX_TEXT_BYTES:
            return names, offset + count if offset + count < len(entries) else None
        count //= 2


def blob_texts(git: Git, blobs: Sequence[str], secrets: Secrets) -> BlobTexts:
    huge = {each.id for each in git.existing(blobs) if (each.size or 0) > MAX_BLOB_BYTES}
    small = [blob for blob in blobs if blob not in huge]
    found: dict[str, str] = {}
    room = MAX_TEXT_BYTES
    for place, (blob, content) in enumerate(zip(small, git.contents(small), strict=True)):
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
    return clone.git.finds("--fixed-strings", "-e", text, tree)
