"""Commits the checkout's uncommitted changes with a scratch index, leaving the repository alone. All of it blocks."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.repository import MAX_PACK_BYTES, Included, Repository
from wakeline.contracts.worker import StartRequest
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.commit_messages import restyled, sign_off
from wakeline.services.kit.git import Git, GitFailed, lines, printable
from wakeline.services.workspace.git.candidates import repository_of, with_candidates_files
from wakeline.services.workspace.git.checkout import MAX_UNCOMMITTED, changed_paths
from wakeline.services.workspace.git.listings import DELETED, SUBMODULE
from wakeline.services.workspace.git.packs import Packed, pack_base, pack_commits
from wakeline.services.workspace.sandboxes.defaults import LITTER, is_within

SUBJECT = "chore: include uncommitted changes"
BODY = "They were in the checkout when the work on this branch began."
_CREDENTIALS = re.compile(
    r"(^|/)(\.env(rc)?([._-](?!(example|sample|template|dist)$)[^/]*)?|[^/]*\.(env|pem|key|p12|pfx|jks|keystore|tfvars)"
    r"|[^/]*\.(ppk|kdbx|kubeconfig|tfvars\.json)|kubeconfig|\.htpasswd|\.?token(\.(json|txt|pickle))?|\.docker/config\.json"
    r"|[^/]*\.tfstate(\.backup)?|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|npmrc|pypirc|pgpass|git-credentials|dev\.vars)"
    r"|([^/]*[._-])?(credentials?|secrets?|service.?account)([._-][^/]*)?\.(json|ya?ml|toml|ini|txt)|credentials"
    r"|\.(ssh|aws|gnupg|kube)/.*)(~|\.(bak|old|orig|save|swp))?$",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\r?\n|\\n)")
# A split index keeps a part of itself in the repository, wherever its own file is.
_STAGING = ("-c", "core.splitIndex=false", "-c", "core.safecrlf=false")


def pack_up(repository: Repository, secrets: Secrets, home: Path, *, uncommitted: bool, to_send: bool) -> Packed:
    """Make the packs that the store needs before a session starts on a checkout. `home` is Wakeline's own folder."""
    with tempfile.TemporaryDirectory() as scratch:
        git, packed = Git.of_user(Path(repository.root)), Packed(repository)
        if uncommitted:
            try:
                _require_no_merge(git)
                git = _with_scratch_index(git, Path(scratch))
                _stage(git, home)
                packed = _commit(git, repository, secrets)
            except (GitFailed, OSError) as error:
                raise Refused("setup", f"cannot include the uncommitted changes of {git.folder}: {error}") from error
        packed = with_candidates_files(packed, secrets)
        if not to_send:
            return packed
        pack = pack_base(packed.repository, secrets, git)
        return Packed(packed.repository.model_copy(update={"pack": digest_of(pack)}), (*packed.packs, pack))


def pack_for_upload(start: StartRequest, secrets: Secrets, home: Path) -> Packed:
    repository = repository_of(Path(start.repo), start.base, start.check, uncommitted=start.include_uncommitted)
    return pack_up(repository, secrets, home, uncommitted=start.include_uncommitted, to_send=True)


def _require_no_merge(git: Git) -> None:
    if conflicts := git.records("ls-files", "-z", "--unmerged"):
        path = printable(conflicts[0].partition("\t")[2])
        raise Refused("setup", f"{path} has an unresolved conflict; resolve it, or leave out --include-uncommitted")
    if git.path_of("MERGE_HEAD").exists():
        raise Refused("setup", "a merge is in progress; commit it, or leave out --include-uncommitted")


def _with_scratch_index(user: Git, scratch: Path) -> Git:
    """The user's git, with their filters and line endings, but with an index and new objects of its own."""
    (scratch / "objects/info").mkdir(parents=True)
    (scratch / "objects/info/alternates").write_bytes(bytes(user.path_of("objects")) + b"\n")
    if (index := user.path_of("index")).exists():
        # git trusts an entry only if it is older than the index, so the copy keeps its time.
        shutil.copy2(index, scratch / "index")
    return user.using(GIT_INDEX_FILE=str(scratch / "index"), GIT_OBJECT_DIRECTORY=str(scratch / "objects"))


def _stage(git: Git, home: Path) -> None:
    new = _untracked_work(git, home)
    _require_room(git.folder, [*new, *changed_paths(git, untracked="no")])
    git.run(*_STAGING, "add", "--update", "--sparse")
    git.run(*_STAGING, "update-index", "--add", "--replace", "-z", "--stdin", stdin=lines(new, "\0"))


def _untracked_work(git: Git, home: Path) -> list[str]:
    """The untracked files to include. Litter and likely credentials are included only if the user stages them."""
    litter = (f"--exclude={pattern}" for pattern in LITTER)
    paths = git.records("ls-files", "-z", "--others", "--exclude-standard", *litter)
    virtualenvs = [path.rpartition("/")[0] for path in paths if path.endswith("/pyvenv.cfg")]
    not_work = [*virtualenvs, os.path.relpath(home.resolve(), git.folder)]
    # A path that ends in a slash is a repository of its own.
    files = (path for path in paths if not (path.endswith("/") or is_within(path, not_work)))
    return [path for path in files if not (_CREDENTIALS.search(path) or _is_a_key(git.folder / path))]


def _is_a_key(path: Path) -> bool:
    if path.is_symlink():
        return False
    with path.open("rb") as file:
        return bool(_PRIVATE_KEY.search(file.read(4096)))


def _require_room(root: Path, paths: Sequence[str]) -> None:
    sizes = {path: (root / path).lstat().st_size for path in paths if os.path.lexists(root / path)}
    if (total := sum(sizes.values())) > MAX_PACK_BYTES:
        largest = printable(max(sizes, key=sizes.__getitem__))
        excess = f"the uncommitted files have {total:,} bytes, and the limit is {MAX_PACK_BYTES:,}"
        raise Refused("too_large", f"{excess}; commit or ignore the largest, such as {largest}")


def _commit(git: Git, repository: Repository, secrets: Secrets) -> Packed:
    tree, parent, author = git.text(*_STAGING, "write-tree"), repository.base_commit, repository.author
    if tree == repository.base_tree:
        return Packed(repository)
    changes = {printable(path): (mode, id) for path, mode, id in git.changes(repository.base_tree, tree)}
    blobs = {path: id for path, (mode, id) in changes.items() if mode not in (DELETED, SUBMODULE)}
    for path, content in zip(blobs, git.contents(list(blobs.values())), strict=True):
        if any(secrets.spans(content + path.encode())):
            why = "holds the value of one of your secret variables, and including it would put that in the store"
            raise Refused("setup", f"{secrets.mask(path)} {why}; take it out, or ignore or stash the file")
    as_user = git.with_author(author.name, author.email)
    message = "\n\n".join([restyled(SUBJECT, repository.conventions, list(changes)), BODY, *sign_off(repository)])
    commit = as_user.text("commit-tree", "--no-gpg-sign", tree, *(("-p", parent) if parent else ()), "-m", message)
    pack = pack_commits(git, commit, parent)
    included = Included(parent=parent, pack=digest_of(pack), paths=tuple(changes)[:MAX_UNCOMMITTED])
    left_out = tuple(map(printable, changed_paths(git, unstaged=True)[:MAX_UNCOMMITTED]))
    update = {"base_commit": commit, "base_tree": tree, "included": included, "uncommitted": left_out}
    return Packed(repository.model_copy(update=update), (pack,))
