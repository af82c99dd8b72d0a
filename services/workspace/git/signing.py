"""Reads, copies and signs commits, and finds a delivered branch whether or not it has been signed. All blocks."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import IO

from wakeline.contracts.cuts import error_line
from wakeline.services.kit.git import Git, GitFailed

SIGNING_SECONDS = 20
"""Long enough to touch a security key, or to approve in a password manager."""
_USUAL_PROGRAMS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
_KEY_COMMAND = "gpg.ssh.defaultkeycommand"


class NotSigned(Exception):
    """Holds the reason, as one line."""


@dataclass(frozen=True)
class Commit:
    id: str
    raw: bytes

    @property
    def _headers(self) -> list[bytes]:
        return re.split(rb"\n(?! )", self.raw.partition(b"\n\n")[0])

    @property
    def message(self) -> bytes:
        return self.raw.partition(b"\n\n")[2]

    @property
    def is_signed(self) -> bool:
        return any(header.startswith(b"gpgsig") for header in self._headers)

    @property
    def content(self) -> tuple[bytes, ...]:
        """The headers and the message, without the parents and the signature, which signing changes."""
        return (*(header for header in self._headers if not header.startswith((b"gpgsig", b"parent "))), self.message)

    def header(self, name: str) -> list[str]:
        rows = (os.fsdecode(header).partition(" ") for header in self._headers)
        return [value for key, _, value in rows if key == name]

    def with_parent(self, parent: str | None) -> bytes:
        """The raw commit with another parent, and no signature."""
        tree, *others, message = self.content
        return b"\n".join([tree, *([f"parent {parent}".encode()] if parent else []), *others, b"", message])


@dataclass(frozen=True)
class Signer:
    """Signs as the user's own `git commit` would, but runs no hook and no file of their checkout."""

    git: Git
    interactive: bool = False
    """A person asked for the signature, so the signing program may prompt at the terminal, with no time limit."""
    trusts_the_checkout: bool = False

    @cached_property
    def is_enabled(self) -> bool:
        return self.git.text("config", "--type=bool", "commit.gpgSign", ok=(0, 1, 128)) == "true"

    def sign(self, commit: Commit, parent: str | None) -> str:
        """Write a signed commit with the same content, and return its id. Raises `NotSigned`."""
        with tempfile.TemporaryDirectory() as scratch:
            (message := Path(scratch, "message")).write_bytes(commit.message)
            # In an empty folder, no relative path can lead to a file that an agent wrote.
            folder = self.git.folder if self.trusts_the_checkout else Path(tempfile.mkdtemp(dir=scratch))
            environ = {**self._environ, **_identities(commit), "GIT_WORK_TREE": str(folder)}
            options = (word for each in (*self._options(), "i18n.commitEncoding=UTF-8") for word in ("-c", each))
            arguments = ["-S", "-F", str(message), *(("-p", parent) if parent else ()), *commit.header("tree")]
            return self._run(Git(folder, environ), *options, "commit-tree", *arguments)

    def _run(self, git: Git, *args: str) -> str:
        stdin = os.fdopen(0, "rb", closefd=False) if self.interactive else subprocess.DEVNULL
        with git.start(*args, stdin=stdin, detached=not self.interactive) as process:
            try:
                process.wait(None if self.interactive else SIGNING_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise NotSigned(f"signing took over {SIGNING_SECONDS} s, and may have wanted a passphrase") from None
            if process.returncode:
                said = re.sub(r"(?m)^\[GNUPG:\].*|^(error|fatal): ", "", _read_available(process.stderr))
                raise NotSigned(error_line(said, 300) or f"git exited with {process.returncode}")
            return _read_available(process.stdout).strip()

    @cached_property
    def _environ(self) -> dict[str, str]:
        environ = {**self.git.environ, "GIT_DIR": self.git.text("rev-parse", "--absolute-git-dir")}
        if not self.interactive:
            # With it, gpg would ask for a passphrase on a terminal where nobody may be looking.
            environ.pop("GPG_TTY", None)
        folders = os.get_exec_path(environ)
        kept = (
            each for each in folders if self.trusts_the_checkout or (each[:1] == "/" and not self._is_in_checkout(each))
        )
        return environ | {"PATH": os.pathsep.join(kept)}

    def _options(self) -> Iterator[str]:
        """The settings that name a file, made absolute. Raises `NotSigned` if one could start an agent's file."""
        settings = self._settings()
        kind = settings.get("gpg.format", "openpgp")
        program = settings.get(name := f"gpg.{kind}.program", _USUAL_PROGRAMS.get(kind, "gpg"))
        if "/" in program:
            program = str(self.git.folder / os.path.expanduser(program))  # noqa: PTH111 - Path's raises for `~nobody`.
            yield f"{name}={program}"
        key = settings.get("user.signingkey", "")
        if kind == "ssh" and key and os.path.isfile(self.git.folder / key):  # noqa: PTH113 - a key is too long a name.
            yield f"user.signingkey={self.git.folder / key}"
        command = settings.get(_KEY_COMMAND, "") if kind == "ssh" and not key else ""
        words = re.findall(r"""[^\s'";|&<>()=]+""", command)
        programs = (
            word if "/" in word else shutil.which(word, path=self._environ["PATH"]) for word in (program, *words)
        )
        for found in (*programs, *words):
            if found and os.path.lexists(self.git.folder / found) and self._is_in_checkout(found):
                raise self._refusal(f"signing would run {found}")

    def _settings(self) -> dict[str, str]:
        wanted = r"^(gpg\.|user\.signingkey$)"
        records = self.git.text("config", "-z", "--show-origin", "--get-regexp", wanted, ok=(0, 1)).split("\0")[:-1]
        settings = {}
        for origin, setting in zip(records[::2], records[1::2], strict=True):
            name, _, value = setting.partition("\n")
            file = origin.removeprefix("file:")
            if name.endswith(("program", "command")) and file != origin and self._is_in_checkout(file):
                raise self._refusal(f"{name} is set by {file}")
            settings["gpg.openpgp.program" if name == "gpg.program" else name] = value
        return settings

    def _refusal(self, what: str) -> NotSigned:
        remedy = "; check out the session's base first" * self.interactive
        return NotSigned(f"{what}, which is in your checkout, where agents' files can be{remedy}")

    def _is_in_checkout(self, path: str) -> bool:
        """Whether a path is among a checkout's files, or is reached through a link that is."""
        if self.trusts_the_checkout:
            return False
        named = Path(os.path.normpath(self.git.folder / path))
        on_the_way = (each.parent.resolve() / each.name for each in (named, *named.parents))
        places = [(self.git.folder / path).resolve(), *on_the_way]
        inside = (place.relative_to(root) for place in places for root in self._checkouts if place.is_relative_to(root))
        is_a_checkout = places[0] in self._checkouts
        return is_a_checkout or any(within.parts and within.parts[0] != ".git" for within in inside)

    @cached_property
    def _checkouts(self) -> set[Path]:
        records = self.git.records("worktree", "list", "--porcelain", "-z")
        listed = (Path(record.removeprefix("worktree ")) for record in records if record.startswith("worktree "))
        # A bare repository and a submodule's git folder are listed too.
        return {self.git.folder.resolve(), *(folder.resolve() for folder in listed if (folder / ".git").exists())}


def _read_available(pipe: IO[bytes] | None) -> str:
    """An agent that gpg starts can hold the pipe open, so its end is not waited for."""
    assert pipe
    os.set_blocking(pipe.fileno(), False)
    return (pipe.read() or b"").decode(errors="replace")


def _identities(commit: Commit) -> dict[str, str]:
    variables: dict[str, str] = {}
    for who in ("author", "committer"):
        if (found := re.fullmatch(r"(.*) <(.*)> (\d+ \S+)", "".join(commit.header(who)))) is None:
            raise GitFailed(f"commit {commit.id[:12]} has no {who}")
        given = {"NAME": found[1], "EMAIL": found[2], "DATE": f"@{found[3]}"}
        variables |= {f"GIT_{who.upper()}_{key}": value for key, value in given.items()}
    return variables


def read(git: Git, ids: Sequence[str]) -> list[Commit]:
    return [Commit(id, raw) for id, raw in zip(ids, git.contents(ids), strict=True)]


def chain(git: Git, base: str | None, tip: str, most: int | None = None) -> list[Commit]:
    """The commits from the base to the tip, the oldest first."""
    ids = git.text("rev-list", "--first-parent", "--reverse", tip, *([f"^{base}"] if base else []), "--").split()
    return read(git, ids[:most])


def longest_shared(git: Git, base: str | None, wanted: Sequence[Commit], tips: Iterable[str]) -> list[Commit]:
    """The longest prefix of `wanted` that one of these tips already has, signed or not."""

    def shared(tip: str) -> list[Commit]:
        found = chain(git, base, tip, len(wanted))
        rows = zip(found, wanted, [base, *(each.id for each in found)], strict=False)
        return [row[0] for row in takewhile(lambda row: _is_same_commit(*row), rows)]

    return max(map(shared, dict.fromkeys(tips)), key=len, default=[])


def _is_same_commit(commit: Commit, wanted: Commit, parent: str | None) -> bool:
    return commit.content == wanted.content and commit.header("parent") == ([parent] if parent else [])


def branches(git: Git) -> dict[str, str]:
    rows = git.text("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads").split("\n")
    return {name: commit for name, _, commit in (row.partition(" ") for row in rows if row)}


def branches_named_like(git: Git, wanted: str) -> dict[str, str]:
    """The branches that a delivery to this name can have made, with their tips."""
    return {name: tip for name, tip in branches(git).items() if name.startswith((wanted, wanted.replace("/", "-")))}


def delivered_branches(git: Git, branch: str, commit: str) -> Iterator[tuple[str, str]]:
    """The name and the tip of each branch that is as it was delivered, apart from signatures."""
    if git.commit_of(commit):
        (delivered,), found = read(git, [commit]), branches_named_like(git, branch)
        tips = zip(found, read(git, list(found.values())), strict=True)
        yield from ((name, tip.id) for name, tip in tips if tip.content == delivered.content)


def current_commit(git: Git, branch: str, commit: str) -> str:
    """A delivered commit, or the one that took its place when it was signed."""
    return next((tip for _, tip in delivered_branches(git, branch, commit)), commit)


def copy_commits(
    git: Git, commits: Sequence[Commit], onto: str | None, signer: Signer | None
) -> tuple[list[str], str | None]:
    """Copy commits on top of `onto`, signing each until signing fails. Returns their ids, and why it failed."""
    made, failure = list[str](), None
    for commit in commits:
        parent = made[-1] if made else onto
        try:
            if signer and not failure:
                made.append(signer.sign(commit, parent))
                continue
        except NotSigned as error:
            failure = str(error)
        made.append(git.text("hash-object", "-w", "-t", "commit", "--stdin", stdin=commit.with_parent(parent)))
    return made, failure
