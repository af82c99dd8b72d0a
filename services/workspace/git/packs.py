"""A repository and its delivered commits as git packs, for a workspace that cannot see the user's checkout.

The packs are not compressed, so that a secret in one is as plain to the store's guards as one in any other blob.
Every function blocks.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.repository import MAX_PACK_BYTES, Repository
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git, GitFailed, printable

PLAIN = ("--stdout", "-q", "--compression=0", "--window=0", "--no-reuse-object")


class Packed(NamedTuple):
    repository: Repository
    packs: tuple[bytes, ...] = ()
    """Those that it names. They must be in the store before it is recorded."""


class _File(NamedTuple):
    path: str
    id: str
    size: int


class _Part(NamedTuple):
    """The repository itself, or one of its submodules."""

    git: Git
    commit: str
    files: list[_File]


def object_format(repository: Repository) -> str:
    return "sha1" if len(repository.base_tree) == 40 else "sha256"


def for_sending(packed: Packed, secrets: Secrets, git: Git) -> Packed:
    pack = pack_base(packed.repository, secrets, git)
    return Packed(packed.repository.model_copy(update={"pack": digest_of(pack)}), (*packed.packs, pack))


def pack_base(repository: Repository, secrets: Secrets, git: Git | None = None) -> bytes:
    """The base commit with its files and submodules, and none of its history. `git` has it, if the checkout has not."""
    root, base = Path(repository.root), repository.base_commit
    try:
        parts = list(_parts(git or Git.of_user(root), base, "")) if base else []
        _require_room(root, sum(file.size for part in parts for file in part.files))
        for part in parts:
            _refuse_secrets(part, secrets)
        pack = _pack(parts, object_format(repository))
    except GitFailed as error:
        raise Refused("setup", f"git cannot pack {root} for sending: {error}") from error
    _require_room(root, len(pack))
    return pack


def pack_commits(git: Git, tip: str, base: str | None) -> bytes:
    revisions = f"{tip}\n^{base}\n" if base else f"{tip}\n"
    return git.run("pack-objects", "--revs", *PLAIN, stdin=revisions.encode())


def _parts(git: Git, commit: str, prefix: str) -> Iterator[_Part]:
    files = []
    for record in git.records("ls-tree", "-r", "-l", "-z", commit):
        about, path = record.split("\t", 1)
        _, kind, id, size = about.split()
        if kind == "blob" and not size.isdigit():
            raise GitFailed(f"it lacks the content of {printable(prefix + path)}")
        if kind == "blob":
            files.append(_File(prefix + path, id, int(size)))
        elif submodule := git.submodule(path, id):
            yield from _parts(submodule, id, f"{prefix}{path}/")
    yield _Part(git, commit, files)


def _require_room(root: Path, size: int) -> None:
    if size > MAX_PACK_BYTES:
        raise Refused("too_large", f"{root} has {size:,} bytes to send, and the limit is {MAX_PACK_BYTES:,}")


def _refuse_secrets(part: _Part, secrets: Secrets) -> None:
    names = {part.commit: "the base commit's message"} | {file.id: printable(file.path) for file in part.files}
    for name, content in zip(names.values(), part.git.contents(list(names)), strict=True):
        if any(secrets.spans(content)):
            why = "holds the value of one of your secret variables, and sending would put it in the store"
            raise Refused("setup", f"{name} {why}; commit its removal, or unset the variable if it is no secret")


def _pack(parts: list[_Part], object_format: str) -> bytes:
    """One pack needs one repository, so an empty one borrows the objects of every part."""
    listed = [part.git.run("rev-list", "--objects", "--no-object-names", "--no-walk", part.commit) for part in parts]
    with tempfile.TemporaryDirectory() as scratch:
        whole = Git.private(Path(scratch))
        whole.run("init", "--bare", "--template=", f"--object-format={object_format}")
        lenders = b"".join(bytes(part.git.path_of("objects")) + b"\n" for part in parts)
        (whole.folder / "objects/info/alternates").write_bytes(lenders)
        return whole.run("pack-objects", *PLAIN, stdin=b"".join(listed))
