"""Downloads one commit of a repository at an https address that a server's user gave. Everything blocks.

git gets none of this machine's config or credentials, follows no redirect and reads no submodule.
Nothing is checked out.
"""

import os
import re
import signal
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import TimeoutExpired

from wakeline.contracts.base import Refused
from wakeline.contracts.cuts import error_line
from wakeline.contracts.github import GitHubAccess
from wakeline.contracts.repository import MAX_PACK_BYTES, Repository
from wakeline.services.kit.git import NO_USER_CONFIG, Git, GitFailed
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.publishing import with_token

MAX_SECONDS = 120
MAX_ENTRIES = 200_000
_ADDRESS = re.compile(r"(?ai)https://(?P<host>[a-z0-9.-]+(:\d{1,5})?)(?P<path>(/[\w~][\w.~-]*?)+)(\.git)?/?")
_NETWORK_VARIABLES = ("PATH", "HTTPS_PROXY", "NO_PROXY", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "SSL_CERT_FILE")
_CLONE = (
    *("-c", "http.followRedirects=false", "clone", "--quiet", "--template="),
    *("--depth=1", "--no-tags", "--no-checkout", "--no-recurse-submodules"),
)


def as_pasted(url: str) -> str:
    """Without what comes along from a browser's address bar: spaces, a query and a fragment."""
    return re.sub(r"[?#][^@]*$", "", url.strip())


def root_for(url: str, hosts: Collection[str]) -> str:
    """Where sandboxes have the files. Refuses an address that may not be downloaded, without repeating it."""
    if re.match(r"https?://[^/]*@", url, re.I):
        raise Refused("invalid", "a repository's address may hold no user name or password")
    if (found := _ADDRESS.fullmatch(url)) is None:
        raise Refused("invalid", "a repository's address must look like https://HOST/OWNER/NAME")
    if (host := found["host"].lower().removesuffix(":443")) not in hosts:
        listed = f"only from {', '.join(hosts)}" if hosts else "from no host"
        remedy = f"its operator can add {host} to `repository_hosts` in its config"
        raise Refused("invalid", f"this server downloads repositories {listed}; {remedy}")
    return f"/repositories/{host.partition(':')[0]}{found['path']}"


@contextmanager
def downloaded(url: str, base: str | None, access: GitHubAccess, parent: Path) -> Iterator[Repository]:
    """`base` is a branch or a tag. The repository is in a folder below `parent` until the block is left."""
    with tempfile.TemporaryDirectory(dir=parent, prefix="download-") as scratch:
        folder = Path(scratch, "repository")
        variables = {name: value for name, value in os.environ.items() if name.upper() in _NETWORK_VARIABLES}
        variables |= {**NO_USER_CONFIG, "HOME": scratch, "GIT_ALLOW_PROTOCOL": "https", "LC_ALL": "C"}
        git = Git(Path(scratch), variables, is_private=True)
        try:
            _clone(with_token(git, access), *([f"--branch={base}"] if base else []), "--", url, str(folder))
            _require_room(Git.private(folder / ".git"))
        except GitFailed as error:
            raise Refused("invalid", f"the repository {url} cannot be downloaded: {_cause(error, access)}") from error
        yield inspect_repository(folder, base).model_copy(update={"uncommitted": ()})


def _clone(git: Git, *arguments: str) -> None:
    deadline = time.monotonic() + MAX_SECONDS
    with git.start(*_CLONE, *arguments) as process:
        try:
            while _bytes_in(git.folder) <= MAX_PACK_BYTES:
                if time.monotonic() > deadline:
                    raise GitFailed(f"it took more than {MAX_SECONDS} seconds")
                with suppress(TimeoutExpired):
                    errors = process.communicate(timeout=0.1)[1].decode(errors="replace")
                    if process.returncode:
                        raise GitFailed(error_line(errors.rpartition("fatal: ")[2], 500))
                    return
            raise _too_large()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # With the helpers that it started.


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def _require_room(git: Git) -> None:
    """A small download can describe any number of files, so the listing is read only up to the limits."""
    if git.commit_of("HEAD") is None:
        raise GitFailed("its default branch has no commit")
    total = 0
    with git.start("ls-tree", "-r", "-t", "-l", "HEAD") as process:
        for count, line in enumerate(process.stdout or (), 1):
            total += int(size) if (size := line.split()[3]).isdigit() else 0
            if total > MAX_PACK_BYTES or count > MAX_ENTRIES:
                raise _too_large()


def _too_large() -> Refused:
    limits = f"{MAX_PACK_BYTES:,} bytes or {MAX_ENTRIES:,} files and folders"
    return Refused("too_large", f"the repository is over the limit of {limits}")


def _cause(error: GitFailed, access: GitHubAccess) -> str:
    if re.search(r"returned error: 30\d", str(error)):
        return "it has moved, and no redirect is followed. Give its present address"
    if re.match("repository '.*' not found", str(error)):
        return "there is none at that address. Give the repository's own, and not that of a page or a branch in it"
    if "could not read Username" in str(error):
        return f"it is private or does not exist. A private one must be on {access.web}, and open to the server's token"
    return str(error)
