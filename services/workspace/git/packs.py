"""A repository and its delivered commits as git packs, for a workspace that cannot see the user's checkout.

The packs are not compressed, so that a secret in one is as plain to the store's guards as one in any other blob.
Every function blocks.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wakeline.contracts.base import Refused
from wakeline.contracts.repository import MAX_PACK_BYTES, Repository
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git, GitFailed, GitObject, lines, printable

UNCOMPRESSED = ("--stdout", "-q", "--compression=0", "--window=0", "--no-reuse-object")


class Packed(NamedTuple):
    repository: Repository
    packs: tuple[bytes, ...] = ()
    """The packs that `repository` names. They must be in the store before it is recorded."""


class _Part(NamedTuple):
    """The repository itself, or one of its submodules."""

    git: Git
    commit: str
    files: list[GitObject]


def object_format(repository: Repository) -> str:
    return "sha1" if len(repository.base_tree) == 40 else "sha256"


def pack_base(repository: Repository, secrets: Secrets, git: Git | None = None) -> bytes:
    """Pack the base commit with its files and submodules, and no history. It is read from `git`, or the checkout."""
    root, base = Path(repository.root), repository.base_commit
    try:
        parts = list(_parts(git or Git.of_user(root), base, "")) if base else []
        _require_room(root, sum(file.size or 0 for part in parts for file in part.files))
        for part in parts:
            _refuse_secrets(part, secrets)
        pack = _pack(parts, object_format(repository))
    except GitFailed as error:
        raise Refused("setup", f"git cannot pack {root} for sending: {error}") from error
    _require_room(root, len(pack))
    return pack


def pack_commits(git: Git, tip: str, base: str | None) -> bytes:
    return git.run("pack-objects", "--revs", *UNCOMPRESSED, stdin=lines([tip, f"^{base}"] if base else [tip]))


def _parts(git: Git, commit: str, prefix: str) -> Iterator[_Part]:
    files = []
    for each in git.objects_in(commit):
        if each.kind == "blob" and each.size is None:
            raise GitFailed(f"it lacks the content of {printable(prefix + each.path)}")
        if each.kind == "blob":
            files.append(each._replace(path=prefix + each.path))
        elif each.kind == "commit" and (submodule := git.submodule(each.path, each.id)):
            yield from _parts(submodule, each.id, f"{prefix}{each.path}/")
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
    """git packs from one repository only, so an empty one is given the objects of every part as alternates."""
    listed = [part.git.run("rev-list", "--objects", "--no-object-names", "--no-walk", part.commit) for part in parts]
    with Git.temporary(object_format) as whole:
        alternates = b"".join(bytes(part.git.path_of("objects")) + b"\n" for part in parts)
        (whole.folder / "objects/info/alternates").write_bytes(alternates)
        return whole.run("pack-objects", *UNCOMPRESSED, stdin=b"".join(listed))
