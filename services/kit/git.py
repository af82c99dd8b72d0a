"""Runs git on the user's repository, through GitPython, or on a private one."""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any, BinaryIO, NamedTuple, cast

from wakeline.contracts.bases import ObjectKind
from wakeline.contracts.cuts import error_line
from wakeline.services.kit.git_cancellation import ended_by_cancellation

OLDEST_GIT = (2, 38)
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_OPTIONS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false")
# Other GIT_ variables, such as the GIT_DIR of a hook that started us, would point git at the wrong repository.
_USERS_VARIABLES = ("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_CEILING_")
# A partial clone would otherwise go to its remote for every object that it is asked about and lacks.
_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}


class GitFailed(Exception):
    """Holds git's own reason, as one line."""


class GitObject(NamedTuple):
    kind: ObjectKind
    id: str
    size: int | None
    """None for a submodule's commit, and for a blob that the repository lacks."""
    path: str = ""


@dataclass(frozen=True)
class Git:
    """git on one repository. No hook runs, and nothing is written that was not asked for. Every method blocks."""

    folder: Path
    environ: Mapping[str, str]
    is_private: bool = False

    @classmethod
    def of_user(cls, folder: Path) -> "Git":
        """With the user's own config and environment."""
        environ = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_USERS_VARIABLES)
        }
        return cls(folder, environ | _READ_ONLY)

    @classmethod
    def private(cls, folder: Path) -> "Git":
        """For a bare repository of Wakeline's, with none of the user's config or variables."""
        environ = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": str(folder), **NO_USER_CONFIG}
        return cls(folder, environ, is_private=True)

    @classmethod
    @contextmanager
    def temporary(cls, object_format: str, parent: Path | None = None) -> Iterator["Git"]:
        """An empty bare repository, which is deleted when the block is left."""
        with tempfile.TemporaryDirectory(dir=parent) as folder:
            git = cls.private(Path(folder))
            git.run("init", "--bare", "--template=", f"--object-format={object_format}")
            yield git

    def using(self, **variables: str) -> "Git":
        return replace(self, environ={**self.environ, **variables})

    def with_author(self, name: str, email: str, date: str | None = None) -> "Git":
        """Commits made with the result have this author and committer."""
        ident = {"NAME": name, "EMAIL": email} | ({"DATE": date} if date else {})
        return self.using(**{f"GIT_{who}_{key}": ident[key] for who in ("AUTHOR", "COMMITTER") for key in ident})

    @contextmanager
    def start(self, *args: str, stdin: int | BinaryIO = PIPE, detached: bool = True) -> Iterator["Popen[bytes]"]:
        """A running git, which is waited for when the block is left. A detached one cannot use the terminal."""
        with self._spawn(["git", "-C", str(self.folder.absolute()), *_OPTIONS, *args], stdin, detached) as process:
            try:
                with ended_by_cancellation(process):
                    yield process
            except BaseException:
                # Ctrl-C does not reach a detached git, and leaving the block would wait for it.
                process.terminate()
                raise

    @contextmanager
    def _spawn(self, command: list[str], stdin: int | BinaryIO, detached: bool) -> Iterator["Popen[bytes]"]:
        """GitPython can only add to this process's variables. Removing some takes `env`, a second program."""
        try:
            if self.is_private:
                pipes: dict[str, Any] = {"stdin": stdin, "stdout": PIPE, "stderr": PIPE}
                process = Popen(command, env=self.environ, cwd="/", start_new_session=detached, **pipes)
            else:
                # GitPython runs `git version` as it is imported, and the import fails on a machine that has no git.
                import git

                unset = [f"-u{name}" for name in os.environ if name and name not in self.environ]
                command = ["/usr/bin/env", *unset, *command] if unset else command
                running = git.Git("/").execute(
                    command, istream=stdin, as_process=True, env=self.environ, start_new_session=detached
                )
                process = cast("Popen[bytes]", running.proc)
        except (ImportError, FileNotFoundError) as error:
            raise GitFailed(f"git cannot be started: {error_line(error, 300)}") from error
        with process:
            yield process

    def run(self, *args: str, stdin: bytes | BinaryIO = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        with self.start(*args, stdin=PIPE if isinstance(stdin, bytes) else stdin) as process:
            return _finish(process, stdin, ok)

    def finds(self, *args: str) -> bool:
        """Whether `git grep` has a match. It stops at the first."""
        with self.start("grep", "--quiet", *args) as process:
            _finish(process, b"", (0, 1))
            return process.returncode == 0

    def write_to(self, file: BinaryIO, *args: str, stdin: bytes | BinaryIO) -> None:
        """Write output that may not fit in memory to a file, and rewind the file."""
        with self.start(*args, stdin=PIPE if isinstance(stdin, bytes) else stdin) as process:
            output, process.stdout = process.stdout, None
            assert output
            with ThreadPoolExecutor(1) as thread, output:
                finished = thread.submit(_finish, process, stdin, (0,))
                shutil.copyfileobj(output, file)
            finished.result()
        file.seek(0)

    def text(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).removesuffix("\n")

    def records(self, *args: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*args)).split("\0")[:-1]

    def contents(self, objects: Sequence[str]) -> list[bytes]:
        stream = io.BytesIO(self.run("cat-file", "--batch=%(objectsize)", stdin=lines(objects)) if objects else b"")
        try:
            return [stream.read(int(stream.readline()) + 1)[:-1] for _ in objects]
        except ValueError as error:
            raise GitFailed(f"{self.folder} lacks an object") from error

    def existing(self, names: Collection[str]) -> list[GitObject]:
        """The named objects that the repository has."""
        rows = self.text("cat-file", "--batch-check", stdin=lines(names)).splitlines() if names else []
        found = (row for row in map(str.split, rows) if row[-1].isdigit())
        return [GitObject(cast(ObjectKind, kind), id, int(size)) for id, kind, size in found]

    def entries(self, *args: str) -> Iterator[tuple[str, str, str]]:
        """The path, mode and id of each entry that `git ls-tree` lists."""
        rows = (record.split("\t", 1) for record in self.records("ls-tree", "-z", *args))
        return ((path, about[:6], about.rpartition(" ")[2]) for about, path in rows)

    def objects_in(self, root: str) -> Iterator[GitObject]:
        """Every folder, file and submodule of a commit or a tree, with its size."""
        for record in self.records("ls-tree", "-r", "-t", "-l", "-z", "--full-tree", root):
            about, path = record.split("\t", 1)
            _, kind, id, size = about.split()
            yield GitObject(cast(ObjectKind, kind), id, int(size) if size.isdigit() else None, path)

    def changes(self, before: str, after: str, *options: str) -> Iterator[tuple[str, str, str]]:
        """The path, new mode and new id of each entry that differs between two trees."""
        records = self.records("diff-tree", "-r", "-z", "--no-renames", *options, before, after)
        rows = zip(map(str.split, records[::2]), records[1::2], strict=True)
        return ((path, about[1], about[3]) for about, path in rows)

    def resolve(self, name: str) -> str | None:
        return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", name, ok=(0, 1)) or None

    def commit_of(self, name: str) -> str | None:
        return self.resolve(f"{name}^{{commit}}")

    def has(self, id: str) -> bool:
        """Whether the object exists. False too if the folder is no repository."""
        return self.text("cat-file", "-t", id, ok=(0, 128)) != ""

    def has_files_of(self, root: str, *, besides: Sequence[str] = ()) -> bool:
        """Whether every file of a commit or a tree is here. Files of the trees in `besides` are not checked."""
        listing = ("rev-list", "--objects", "--quiet", "--missing=print", f"{root}^{{tree}}")
        try:
            return not self.run(*listing, *(f"^{tree}" for tree in besides), "--")
        except GitFailed:
            return False

    def submodules(self, root: str) -> dict[str, str]:
        """The commit of each submodule of a commit or a tree, by path."""
        return {path: id for path, mode, id in self.entries("-r", "-d", root) if mode == "160000"}

    def submodule(self, path: str, commit: str) -> "Git | None":
        """The submodule's repository, if it is checked out and has that commit."""
        git = Git.of_user(self.folder / path)
        return git if (git.folder / ".git").exists() and git.commit_of(commit) else None

    def path_of(self, name: str) -> Path:
        """Where a file of the git folder is, which in a worktree is not under `.git`."""
        return self.folder / self.text("rev-parse", "--git-path", name)

    def common_folder(self) -> Path:
        """The git folder that all worktrees share."""
        return self.folder / self.text("rev-parse", "--git-common-dir")


def git_problem() -> str | None:
    """Why this machine's git cannot be used, if it cannot."""
    if (program := shutil.which("git")) is None:
        return "git is not installed; run: sudo apt-get install git (on macOS: brew install git)"
    try:
        version = _version_of(program, Path(program).stat().st_ctime_ns)
    except GitFailed as error:
        return str(error)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return (
            f"{version} is too old, as merging needs {OLDEST_GIT[0]}.{OLDEST_GIT[1]}; on Ubuntu, run: "
            "sudo add-apt-repository ppa:git-core/ppa && sudo apt-get install git"
        )
    return None


@cache
def _version_of(_program: str, _installed: int) -> str:
    """Asked again only when another git is on PATH, or this one has been replaced."""
    return Git.of_user(Path("/")).text("version")


def lines(items: Iterable[str], end: str = "\n") -> bytes:
    """A list of ids or paths, as git reads it from its input."""
    return os.fsencode("".join(item + end for item in items))


def _finish(process: "Popen[bytes]", stdin: bytes | BinaryIO, ok: tuple[int, ...]) -> bytes:
    output, errors = process.communicate(stdin if isinstance(stdin, bytes) else None)
    if process.returncode not in ok:
        reason = error_line(errors.decode(errors="replace"), 500).removeprefix("fatal: ")
        raise GitFailed(reason or f"git exited with {process.returncode}")
    return output


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
