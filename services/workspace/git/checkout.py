"""What a session needs to know about the user's checkout. Nothing here writes to it."""

import os
import posixpath
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import islice
from pathlib import Path

from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.commits import Conventions
from wakeline.contracts.project_commands import REPOSITORY_FILE, RepositoryFile
from wakeline.contracts.repository import Author, Repository
from wakeline.services.kit.git import Git, GitFailed, git_problem, printable
from wakeline.services.workspace.git.conventions import conventions_of

MAX_UNCOMMITTED = 100
REPO_HINT = "say where it is now with --repo"
ANONYMOUS = Author(name="Wakeline", email="wakeline@localhost")
_HOSTED = re.compile(r"(?!file:)([\w+]+://)?([^/]*@)?(?P<host>[^/:]+)(:\d+/|[:/])/*(?P<name>.+?)(\.git)?/*")


def inspect_repository(path: Path, base: str | None) -> Repository:
    if problem := git_problem():
        raise Refused("bad_request", problem)
    if not path.is_dir():
        raise Refused("bad_request", f"{printable(str(path))} is not a folder")
    if printable(real := str(path.resolve())) != real:
        raise Refused("bad_request", f"the path {printable(real)} is not valid UTF-8; rename the folder")
    try:
        return _inspect(path.resolve(), base)
    except GitFailed as error:
        if "not a git repository" in str(error):
            raise Refused("bad_request", f"{path} is not in a git repository; run `git init` there") from error
        if "must be run in a work tree" in str(error):
            why = "is a bare repository or a git folder, and has no files; name a clone or a worktree of it"
            raise Refused("bad_request", f"{path} {why}") from error
        raise Refused("bad_request", f"git cannot read a checkout at {path}: {error}") from error


def delivery_problem(repository: Repository) -> str | None:
    common = Git.of_user(Path(repository.root)).common_folder()
    for folder in (common / "objects", common / "refs"):
        if not os.access(folder, os.W_OK):
            return f"you cannot write to {folder}, so no branch could be delivered; work on a clone of your own"
    return None


def missing_checkout(repository: Repository) -> str | None:
    """Why the checkout is no longer at a recorded repository's path, if it is not."""
    if repository.pack:
        return None
    root = Path(repository.root)
    if not os.path.lexists(root / ".git"):
        return f"the session's repository is no longer at {root}; {REPO_HINT}"
    try:
        Git.of_user(root).resolve("HEAD")
    except GitFailed as error:
        return f"git cannot read the session's repository at {root}: {error}"
    return None


def has_identity(repository: Repository) -> bool:
    """Whether the checkout at its path has the identity that was recorded."""
    git = Git.of_user(Path(repository.root))
    return _identity(git, git.resolve("HEAD")) == repository.identity


def is_older(git: Git, time: datetime) -> bool:
    """Whether the repository was created before `time`. Some of the files that `git init` writes never change."""
    return any(part.lstat().st_mtime < time.timestamp() for part in git.common_folder().resolve().iterdir())


def is_as_delivered(repository: Repository, file: RepositoryFile) -> bool:
    """Whether a session's commit was the last to change the checkout's `wakeline.toml`, and no person has since."""
    git = Git.of_user(Path(repository.root))
    if repository.candidate or not Path(repository.root, ".git").exists() or not git.resolve("HEAD"):
        return False
    path = Path(file.name).relative_to(repository.root).as_posix()
    base = [f"^{repository.base_commit}"] if repository.base_commit else []
    paths = [path, posixpath.join(repository.folder, REPOSITORY_FILE)]
    last = git.text("--literal-pathspecs", "rev-list", "-1", "--ignore-missing", "HEAD", *base, "--", *paths)
    if not last or not git.text("rev-list", "--no-walk", "--grep=^Wakeline-Session: ", last):
        return False
    blob = git.resolve(f"HEAD:{path}")
    committed = git.run("cat-file", "blob", blob).decode("utf-8-sig", "replace") if blob else ""
    return file.text.splitlines() == committed.splitlines()


def _inspect(path: Path, base: str | None) -> Repository:
    root = Path(Git.of_user(path).text("rev-parse", "--show-toplevel"))
    git = Git.of_user(root)
    commit = git.commit_of(base or "HEAD")
    if base and commit is None:
        raise Refused("bad_request", f"the base {base!r} is not a branch, tag or commit of {root}")
    folder = "/".join(path.relative_to(root).parts)
    with ThreadPoolExecutor() as threads:  # Each of these waits for git. The slowest start first.
        identity = threads.submit(_identity, git, commit)
        uncommitted = threads.submit(_uncommitted_paths, git)
        authorship = threads.submit(_authorship, git, commit)
        tree = _whole_tree(git, commit, base or "HEAD")
        if folder and commit and git.resolve(f"{commit}:{folder}") is None:
            raise Refused(
                "bad_request", f"{path} has no committed files in {root}; commit some, or run `git init` there"
            )
        name = base or git.text("symbolic-ref", "--quiet", "--short", "HEAD", ok=(0, 1)) or "HEAD"
        absent = tuple(map(printable, islice(_absent_submodules(git, tree), MAX_UNCOMMITTED)))
    author, conventions = authorship.result()
    return Repository(
        root=str(root),
        folder=folder,
        base_commit=commit,
        base_tree=tree,
        base_name=printable(name),
        author=author,
        conventions=conventions,
        identity=identity.result(),
        uncommitted=tuple(map(printable, uncommitted.result()[:MAX_UNCOMMITTED])),
        absent_submodules=absent,
    )


def _whole_tree(git: Git, commit: str | None, name: str) -> str:
    if commit is None:
        return git.text("hash-object", "-t", "tree", "--stdin")
    if not git.has_files_of(commit):
        raise Refused(
            "bad_request",
            f"{git.folder} lacks some files of {name}, as a partial clone does until they are checked out; fetch "
            f"them with `git archive {commit[:12]} >/dev/null`",
        )
    return git.text("rev-parse", f"{commit}^{{tree}}")


def _authorship(git: Git, commit: str | None) -> tuple[Author, Conventions]:
    author = _author(git)
    return author, conventions_of(git, commit, None if author == ANONYMOUS else author.email)


def _identity(git: Git, commit: str | None) -> str:
    """A digest of the repository's origin. Commits would not do: a template gives unrelated projects the same ones."""
    origin = _origin(git, visited=set())
    if isinstance(origin, str):
        return origin
    # A path can be used again for another project, so its first commit counts too. A shallow clone has to ask for it.
    is_shallow, _, common = git.text("rev-parse", "--is-shallow-repository", "--git-common-dir").partition("\n")
    source, tip = (origin, origin.resolve("HEAD")) if is_shallow == "true" else (git, commit)
    folder = git.folder / common if origin is git else origin.common_folder()
    first = source.text("rev-list", "--first-parent", "--max-parents=0", tip) if tip else ""
    return digest_of(os.fsencode(f"{folder.resolve()}\0{first}"))[:32]


def hosted_identity(url: str) -> str | None:
    """The identity of the repository at an address. None for a path."""
    hosted = _HOSTED.fullmatch(url) if ":" in url else None
    return digest_of(os.fsencode(f"{hosted['host']}/{hosted['name']}".lower()))[:32] if hosted else None


def _origin(git: Git, visited: set[Path]) -> Git | str:
    """Follow remotes through local clones, to a hosted one's identity or to the repository that has no remote."""
    url = _remote_url(git)
    if identity := hosted_identity(url):
        return identity
    if not url or (own := git.common_folder().resolve()) in visited:
        return git
    try:
        return _origin(Git.of_user(git.folder / url.removeprefix("file://")), visited | {own})
    except GitFailed:
        return git


def _remote_url(git: Git) -> str:
    """That of `origin`, or else of the first remote by name. Empty if there is none."""
    found = git.text("config", "-z", "--get-regexp", r"^remote\..+\.", ok=(0, 1)).split("\0")[:-1]
    config = {key: value for key, _, value in (each.partition("\n") for each in found)}
    remotes = {key.rpartition(".")[0] for key in config}
    remote = "remote.origin" if "remote.origin" in remotes else min(remotes, default="")
    return config.get(f"{remote}.url", "")


def _author(git: Git) -> Author:
    ident = git.text("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT", ok=(0, 128))
    found = re.match(r"(.+) <(.*)>", printable(ident))
    return Author(name=found[1], email=found[2]) if found else ANONYMOUS


def changed_paths(git: Git, *, untracked: str = "normal", unstaged: bool = False) -> list[str]:
    status = git.records("status", "--porcelain", "-z", "--no-renames", f"--untracked-files={untracked}")
    return [line[3:] for line in status if not unstaged or line[1] != " "]


def _uncommitted_paths(git: Git) -> list[str]:
    """The changes that a session would leave out. Unignored dependency folders do not count: sandboxes get them."""
    return [
        path
        for path in changed_paths(git)
        if not (f"/{path}".endswith("/node_modules/") or os.path.lexists(git.folder / path / "pyvenv.cfg"))
    ]


def _absent_submodules(git: Git, tree: str) -> Iterator[str]:
    for path, id in git.submodules(tree).items():
        if submodule := git.submodule(path, id):
            yield from (f"{path}/{inner}" for inner in _absent_submodules(submodule, id))
        else:
            yield path
