"""Clones a remote repository, and pushes a delivered branch to GitHub. All but `serve_publishing` block.

The token reaches git in its environment, and only for the host that it came with.
"""

import asyncio
import base64
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.github import FindOrigin, GitHubAccess, GitHubHost, OriginRepository, PushBranch, Pushed
from wakeline.contracts.repository import Repository
from wakeline.event_store.bus import Bus
from wakeline.services.kit.ci_files import is_ci_file
from wakeline.services.kit.git import Git, GitFailed, printable
from wakeline.services.workspace.git.checkout import hosted_identity, inspect_repository
from wakeline.services.workspace.git.signing import Signer, current_commit

CLONES = "clones"
ORIGIN = "refs/remotes/origin/"
_TRANSPORT_VARIABLES = ("GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "GIT_ASKPASS")
_URL = re.compile(r"(https?://|ssh://(\w[\w.-]*@)?|\w[\w.-]*@)(?P<place>\w[\w.-]*(:\d+)?[:/][\w./~-]+?)(\.git)?/?")


@asynccontextmanager
async def serve_publishing(bus: Bus) -> AsyncIterator[None]:
    async def find_origin(request: FindOrigin) -> OriginRepository:
        return OriginRepository(
            repository=await asyncio.to_thread(origin_of, GitHubHost(api_url=request.api_url), request.root)
        )

    async with bus.serve(FindOrigin, find_origin), bus.serve(PushBranch, lambda each: asyncio.to_thread(push, each)):
        yield


def clone_folder(home: Path, url: str) -> Path:
    found = _URL.fullmatch(url)
    parts = re.split("[:/]+", found["place"]) if found else []
    if not parts or {".", "..", ".git"}.intersection(parts):
        raise Refused("invalid", "--repo must be a folder, or an https or ssh address with no user's password in it")
    return home.joinpath(CLONES, *parts)


def clones_of(home: Path, identity: str) -> list[Path]:
    """The clones of a repository that `clone` has made."""
    found = []
    for folder, inner, _ in os.walk(home / CLONES):
        if ".git" in inner:
            inner.clear()
            origin = Git.of_user(Path(folder)).text("config", "--get", "remote.origin.url", ok=(0, 1, 128))
            found += [Path(folder)] if hosted_identity(origin) == identity else []
    return sorted(found)


def clone(home: Path, access: GitHubAccess, url: str, base: str | None) -> tuple[Path, str | None]:
    """Clone, or bring the clone up to date. Returns its folder, and the name that the base has there."""
    folder = clone_folder(home, url)
    git = _authenticated(folder, access)
    try:
        if (folder / ".git").exists():
            git.run("fetch", "--quiet", "--prune", "origin")
        else:
            _authenticated(home, access).run("clone", "--quiet", "--origin", "origin", "--", url, str(folder))
        default = git.text("symbolic-ref", "--quiet", f"{ORIGIN}HEAD", ok=(0, 1)).removeprefix(ORIGIN)
        if default and git.text("branch", "--show-current") == default:
            # wakeline.toml is read from the checked-out files.
            git.run("merge", "--quiet", "--ff-only", ORIGIN + default)
        name = base or default
        return folder, f"origin/{name}" if name and git.resolve(ORIGIN + name) else base
    except GitFailed as error:
        raise Refused("setup", f"cannot clone {url} into {folder}: {error}") from error


def origin_of(host: GitHubHost, root: str) -> str:
    try:
        remote = Git.of_user(Path(root)).text("config", "--get", "remote.origin.url", ok=(0, 1))
    except GitFailed as error:
        raise Refused("setup", f"git cannot read the repository at {root}: {error}") from error
    if name := host.repository_at(remote):
        return name
    raise Refused("setup", f"{root} has no remote `origin` on {host.web}; for another host, set github.api_url")


def base_branch(repository: Repository) -> str | None:
    """The base's name on the remote, if it is a branch there. A base that only this machine has is refused."""
    if repository.included:
        raise Refused(
            "setup", "the branch holds changes that you had not committed; push it yourself, or sync it first"
        )
    holding = ("for-each-ref", "--format=%(refname:strip=3)", f"--contains={repository.base_commit}", ORIGIN)
    try:
        branches = Git.of_user(Path(repository.root)).text(*holding).split() if repository.base_commit else []
    except GitFailed as error:
        raise Refused("setup", f"git cannot find the base in {repository.root}: {error}") from error
    if not branches:
        raise Refused("setup", f"{repository.base_name} has commits that origin lacks; push them yourself first")
    name = repository.base_name.removeprefix("origin/")
    return name if name in branches and name != "HEAD" else None


def ci_files(request: PushBranch) -> list[str]:
    """Those that any commit of the push changes, even if a later one undoes that."""
    git = Git.of_user(Path(request.checkout.root))
    known = [request.checkout.base_commit, *(each.commit for each in request.published)]
    listing = ("-r", "-m", "-z", "--root", "--name-only", "--no-commit-id", "--no-renames", "--ignore-submodules=none")
    try:
        commit = current_commit(git, request.local_branch, request.commit)
        commits = git.run("rev-list", commit, *(f"^{each}" for each in known if each), "--")
        paths = git.text("diff-tree", "--stdin", *listing, stdin=commits).split("\0")
    except GitFailed as error:
        raise Refused("setup", f"git cannot list the commits of {request.local_branch}: {error}") from error
    return sorted({printable(path) for path in paths if is_ci_file(path)})


def push(request: PushBranch) -> Pushed:
    below = next((each.branch for each in request.published if each.commit == request.checkout.base_commit), None)
    base, git = below or base_branch(request.checkout), _authenticated(Path(request.checkout.root), request.access)
    commit = current_commit(git, request.local_branch, request.commit)
    # Wakeline never force-pushes, so commits that go out unsigned would stay so.
    if request.unsigned and commit == request.commit and Signer(git).is_enabled:
        raise Refused("conflict", f"its commits are not signed; run `wakeline sign {request.session_id}` first")
    only_this = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
    try:
        git.run(
            "push",
            *only_this,
            f"{request.access.web}/{request.repository}.git",
            f"{commit}:refs/heads/{request.branch}",
        )
    except GitFailed as error:
        raise Refused("github", f"cannot push {request.branch}: {error}") from error
    return Pushed(branch=request.branch, commit=commit, base=base)


def _authenticated(folder: Path, access: GitHubAccess) -> Git:
    transport = {name: value for name, value in os.environ.items() if name.startswith(_TRANSPORT_VARIABLES)}
    return with_token(Git.of_user(folder).using(**transport), access)


def with_token(git: Git, access: GitHubAccess) -> Git:
    settings = [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", "60"), ("advice.pushUpdateRejected", "false")]
    if token := access.token:
        basic = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        scope = f"http.{access.web}/"
        # The empty value drops any header of the user's own. git would take ours along on a redirect.
        settings += [(f"{scope}.extraHeader", value) for value in ("", f"Authorization: Basic {basic}")]
        settings += [(f"{scope}.followRedirects", "false")]
    first = int(git.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(first + len(settings))}
    for index, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return git.using(**variables)


def check_publishable(access: GitHubAccess, repo: Path, base: str | None) -> str:
    """Refuse if no pull request could be opened from this base. Returns the name of origin's repository."""
    repository = inspect_repository(repo, base)
    name = origin_of(access, repository.root)
    base_branch(repository)
    return name
