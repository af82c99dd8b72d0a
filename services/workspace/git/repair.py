"""Finds what a full disk, a power cut or a cleaner has damaged in a git folder of the cache. Everything blocks.

Only the damaged files are removed, since other sessions may be using the rest. Whoever needs them makes them again.
"""

import hashlib
import os
import re
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from wakeline.contracts.base import Message
from wakeline.services.workspace.folders import remove_folder

INVENTORY = "wakeline.json"
UNSYNCED_NS = 60 * 10**9
"""Loose objects are not synced, so a power cut can damage one for this long, and leave its times as they are."""
ABANDONED_SECONDS = 60 * 60
"""A git that is ended leaves the pack that it was writing."""
_PARTS = (".pack", ".idx", ".rev")


class _Inventory(Message):
    sound_at: int = 0
    """Files that have not changed since then are not read again."""
    packs: frozenset[str] = frozenset()
    shallow: frozenset[str] = frozenset()


def write_layout(folder: Path, algorithm: str, attributes: str) -> None:
    """Create a bare repository, or repair everything in one except its objects."""
    for name in ("objects", "objects/pack", "objects/info", "refs", "refs/bases", "info"):
        if not (folder / name).is_dir():
            remove_folder(folder / name)
            (folder / name).mkdir()
    version = "1\n[extensions]\nobjectFormat = sha256" if algorithm == "sha256" else "0"
    config = f"[core]\nbare = true\nrepositoryFormatVersion = {version}\n"
    for name, text in {"HEAD": "ref: refs/heads/main\n", "config": config, "info/attributes": attributes}.items():
        if _read(folder / name) != text.encode():
            _replace(folder / name, text)
    for name in ("packed-refs", "objects/info/alternates"):
        remove_folder(folder / name)
    for ref in (folder / "refs/bases").iterdir():
        if _read(ref) != f"{ref.name}\n".encode():
            remove_folder(ref)


def discard_damaged(folder: Path, algorithm: str, *, thoroughly: bool = False) -> bool:
    """Delete damaged objects and packs. Returns whether any history may be missing."""
    known = _Inventory()
    with suppress(ValidationError):
        known = _Inventory.model_validate_json(_read(folder / INVENTORY))
    since = 0 if thoroughly else known.sound_at
    for place in folder.glob("objects/[0-9a-f][0-9a-f]/"):
        for file in os.scandir(place):
            is_new = not file.name.startswith("tmp_") and file.stat().st_ctime_ns >= since - UNSYNCED_NS
            if is_new and not _is_intact_object(Path(file), algorithm):
                remove_folder(Path(file))
    damaged = [name for name in _packs(folder) | known.packs if not _is_intact_pack(folder, name, algorithm, since)]
    for part in (part for name in damaged for part in folder.glob(f"objects/pack/{name}.*")):
        remove_folder(part)
    for draft in folder.glob("objects/pack/tmp_*"):
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                remove_folder(draft)
    is_legible = re.fullmatch(rb"([0-9a-f]{40}\n|[0-9a-f]{64}\n)*", _read(folder / "shallow"))
    return bool(damaged) or not is_legible or not known.shallow <= shallow_commits(folder)


def take_inventory(folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder) as new:
        now = os.fstat(new.fileno()).st_ctime_ns  # Files get their times from a clock of their own, which lags.
    found = _Inventory(sound_at=now, packs=_packs(folder), shallow=shallow_commits(folder))
    _replace(folder / INVENTORY, found.model_dump_json())


def shallow_commits(folder: Path) -> frozenset[str]:
    """The commits whose parents the repository does not have."""
    return frozenset(re.findall(r"(?m)^(?:[0-9a-f]{40}|[0-9a-f]{64})$", _read(folder / "shallow").decode("latin-1")))


def set_shallow_commits(folder: Path, commits: frozenset[str]) -> None:
    if commits:
        _replace(folder / "shallow", "".join(f"{commit}\n" for commit in sorted(commits)))
    else:
        remove_folder(folder / "shallow")


def _packs(folder: Path) -> frozenset[str]:
    return frozenset(file.stem for file in folder.glob("objects/pack/pack-*"))


def _is_intact_object(file: Path, algorithm: str) -> bool:
    try:
        return hashlib.new(algorithm, zlib.decompress(_read(file))).hexdigest() == file.parent.name + file.name
    except zlib.error:
        return False


def _is_intact_pack(folder: Path, name: str, algorithm: str, since: int) -> bool:
    pack, index, reverse = (folder / "objects/pack" / f"{name}{suffix}" for suffix in _PARTS)
    files = [pack, index, *([reverse] if reverse.exists() else [])]
    try:
        return all(file.stat().st_ctime_ns < since or _ends_in_its_hash(file, algorithm) for file in files)
    except OSError:
        return False


def _ends_in_its_hash(path: Path, algorithm: str) -> bool:
    found = hashlib.new(algorithm)
    left = path.stat().st_size - found.digest_size
    with path.open("rb") as file:
        while left > 0 and (chunk := file.read(min(left, 2**20))):
            found.update(chunk)
            left -= len(chunk)
        return file.read() == found.digest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _replace(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(text)
    if path.is_dir():
        remove_folder(path)
    draft.replace(path)
