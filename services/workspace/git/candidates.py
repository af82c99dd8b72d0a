"""Inspects a branch that `wakeline check` is to judge: its base, its kind and its files. Every function blocks."""

import posixpath
from pathlib import Path

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.commits import KIND_TRAILER, CommitKind, kind_in, strictest
from wakeline.contracts.repository import MAX_PACK_BYTES, Candidate, Repository
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git, lines, printable
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.listings import DELETED, SUBMODULE
from wakeline.services.workspace.git.packs import UNCOMPRESSED, Packed

_USUAL_NAMES = ("main", "master", "trunk", "develop")


def repository_of(path: Path, base: str | None, check: str | None, *, uncommitted: bool = False) -> Repository:
    """The repository that a session starts from. `check` names a branch that is only to be judged."""
    if check and uncommitted:
        raise Refused("invalid", "a check judges commits, so it cannot include uncommitted changes")
    return _inspect_branch(path, check, base) if check else inspect_repository(path, base)


def _inspect_branch(path: Path, ref: str, base: str | None) -> Repository:
    """The base is the merge base with `base`, so that later work there does not look as if the branch undid it."""
    git = Git.of_user(Path(inspect_repository(path, None).root))
    tip = _commit(git, ref)
    base = base or _default_branch(git, tip)
    fork = git.text("merge-base", _commit(git, base), tip, ok=(0, 1))
    if not fork:
        remedy = "; this clone is shallow, so run `git fetch --unshallow`" * git.path_of("shallow").exists()
        raise Refused("bad_request", f"{ref!r} has no commit in common with {base!r}{remedy}")
    repository, tree = inspect_repository(path, fork), git.text("rev-parse", f"{tip}^{{tree}}")
    if tree == repository.base_tree:
        remedy = "commit your work first, or name an earlier base, such as --base HEAD~1"
        raise Refused("bad_request", f"{ref!r} changes nothing against {base!r}; {remedy}")
    if not git.has_files_of(tip):
        raise Refused("bad_request", f"this partial clone lacks some files of {ref!r}; check it out once")
    name = (ref == "HEAD" and git.text("symbolic-ref", "--quiet", "--short", "HEAD", ok=(0, 1))) or ref
    candidate = Candidate(name=printable(name), commit=tip, tree=tree, kind=_kind(git, fork, tip))
    # Uncommitted changes are worth a warning only if the judged commit is the one that is checked out.
    uncommitted = repository.uncommitted if tip == git.resolve("HEAD") else ()
    return repository.model_copy(
        update={"base_name": printable(base), "candidate": candidate, "uncommitted": uncommitted}
    )


def _kind(git: Git, fork: str, tip: str) -> CommitKind | None:
    fields = f"--format=%s%n%(trailers:key={KIND_TRAILER},valueonly,separator=%x20)"
    records = git.records("log", "-z", "--no-show-signature", "--no-merges", fields, f"{fork}..{tip}")
    kinds_by_commit = (
        (kind_in(subject), kind_in(f"{kind}: x")) for subject, _, kind in (each.partition("\n") for each in records)
    )
    return strictest(strictest(filter(None, kinds)) for kinds in kinds_by_commit)


def _commit(git: Git, ref: str) -> str:
    if commit := git.commit_of(ref):
        return commit
    remedy = "; this clone is shallow, so it may need `git fetch --unshallow`" * git.path_of("shallow").exists()
    raise Refused("bad_request", f"{ref!r} is not a branch, tag or commit of {git.folder}{remedy}")


def _default_branch(git: Git, tip: str) -> str:
    """The default branch, local or on origin, whichever the tip is fewer commits ahead of."""
    default = git.text("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD", ok=(0, 1)).partition("/")[2]
    for name in filter(None, (default, *_USUAL_NAMES)):
        if found := [each for each in (name, f"origin/{name}") if git.commit_of(each)]:
            ahead = {each: int(git.text("rev-list", "--count", tip, f"^{_commit(git, each)}")) for each in found}
            return min(found, key=lambda each: (ahead[each] == 0, ahead[each]))
    raise Refused("bad_request", f"{git.folder} has no default branch, such as main; name the base with --base")


def file_at_base(repository: Repository, name: str) -> tuple[str, bytes]:
    """The name and the content of a file in the base commit: the working folder's, or else the root's."""
    git = Git.of_user(Path(repository.root))
    for path in (posixpath.join(repository.folder, name), name):
        if blob := git.resolve(f"{repository.base_commit}:{path}"):
            return f"{path} in {repository.base_name}", git.run("cat-file", "blob", blob)
    return name, b""


def with_candidates_files(packed: Packed, secrets: Secrets, git: Git | None = None) -> Packed:
    """Add a pack of the branch's changed files, so that the session can be replayed after the branch has gone."""
    repository = packed.repository
    if (candidate := repository.candidate) is None or candidate.pack:
        return packed
    git = git or Git.of_user(Path(repository.root))
    changes = git.changes(repository.base_tree, candidate.tree, "-t")
    new = {id: path for path, mode, id in changes if mode not in (DELETED, SUBMODULE)}
    if (size := sum(each.size or 0 for each in git.existing(new))) > MAX_PACK_BYTES:
        raise Refused("too_large", f"the changed files have {size:,} bytes, and the limit is {MAX_PACK_BYTES:,}")
    for path, content in zip(new.values(), git.contents(list(new)), strict=True):
        if any(secrets.spans(content)):
            why = "holds the value of one of your secret variables, and checking it would put that in the store"
            raise Refused("setup", f"{printable(path)} {why}; take it out, or unset the variable if it is no secret")
    pack = git.run("pack-objects", *UNCOMPRESSED, stdin=lines([candidate.tree, *new]))
    stored = candidate.model_copy(update={"pack": digest_of(pack)})
    return Packed(repository.model_copy(update={"candidate": stored}), (*packed.packs, pack))
