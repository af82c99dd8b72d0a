"""Runs git through GitPython, on the user's repository or on a private one."""

import io
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen
from typing import BinaryIO

NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
_QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false")
# Others, such as the GIT_DIR and GIT_INDEX_FILE of a hook that started us, would point git at the wrong repository.
_USERS_VARIABLES = ("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_CEILING_")
# A partial clone would otherwise go to its remote for every object that it is asked about and lacks.
_JUST_LOOKING = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}


class GitFailed(Exception):
    """Holds git's own reason, as one line."""


@dataclass(frozen=True)
class Git:
    """No hook runs, and nothing is written that was not asked for. Every method blocks."""

    folder: Path
    environ: Mapping[str, str]

    @classmethod
    def of_user(cls, folder: Path) -> "Git":
        environ = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_USERS_VARIABLES)
        }
        return cls(folder, environ | _JUST_LOOKING)

    @classmethod
    def private(cls, folder: Path) -> "Git":
        return cls(folder, {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": str(folder), **NO_USER_CONFIG})

    def using(self, **variables: str) -> "Git":
        return Git(self.folder, {**self.environ, **variables})

    def signed_by(self, name: str, email: str, date: str | None = None) -> "Git":
        """Its commits have this author and committer."""
        ident = {"NAME": name, "EMAIL": email} | ({"DATE": date} if date else {})
        return self.using(**{f"GIT_{who}_{key}": ident[key] for who in ("AUTHOR", "COMMITTER") for key in ident})

    @contextmanager
    def start(self, *args: str, stdin: int | BinaryIO = PIPE, detached: bool = True) -> Iterator["Popen[bytes]"]:
        """A running git, which is waited for when the block is left. A detached one cannot use the terminal."""
        # Imported here, since GitPython runs git as it is imported, and fails on a machine that has none.
        import git

        # GitPython only adds to this process's variables, so `env` removes those that git must not have.
        unset = (f"-u{name}" for name in os.environ.keys() - self.environ.keys())
        command = ["/usr/bin/env", *unset, "git", "-C", str(self.folder), *_QUIET, *args]
        running = git.Git("/").execute(
            command, istream=stdin, as_process=True, env=self.environ, start_new_session=detached
        )
        assert running.proc
        with running.proc as process:
            yield process

    def run(self, *args: str, stdin: bytes | BinaryIO = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        with self.start(*args, stdin=PIPE if isinstance(stdin, bytes) else stdin) as process:
            return _finish(process, stdin, ok)

    def write_to(self, file: BinaryIO, *args: str, stdin: bytes | BinaryIO) -> None:
        """For output that may not fit in memory. The file is left at its start."""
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
        asked = "".join(f"{id}\n" for id in objects).encode()
        stream = io.BytesIO(self.run("cat-file", "--batch=%(objectsize)", stdin=asked))
        return [stream.read(int(stream.readline()) + 1)[:-1] for _ in objects]

    def resolve(self, name: str) -> str | None:
        return self.text("rev-parse", "--verify", "--quiet", "--end-of-options", name, ok=(0, 1)) or None

    def has(self, id: str) -> bool:
        """Also False where there is no repository."""
        return self.text("cat-file", "-t", id, ok=(0, 128)) != ""

    def has_files_of(self, root: str, *, besides: Sequence[str] = ()) -> bool:
        """Of a commit or a tree. Those of the trees in `besides` are not looked for."""
        listing = ("rev-list", "--objects", "--quiet", "--missing=print", f"{root}^{{tree}}")
        try:
            return not self.run(*listing, *(f"^{tree}" for tree in besides), "--")
        except GitFailed:
            return False

    def submodules(self, root: str) -> dict[str, str]:
        """Their commits, by path."""
        rows = (record.split("\t", 1) for record in self.records("ls-tree", "-r", "-d", "-z", root))
        return {path: about.split()[2] for about, path in rows if " commit " in about}

    def submodule(self, path: str, commit: str) -> "Git | None":
        """None unless it is checked out, and has that commit."""
        git = Git.of_user(self.folder / path)
        return git if (git.folder / ".git").exists() and git.resolve(f"{commit}^{{commit}}") else None

    def path_of(self, name: str) -> Path:
        """Where a file of the git folder is, which in a worktree is not under `.git`."""
        return self.folder / self.text("rev-parse", "--git-path", name)


def _finish(process: "Popen[bytes]", stdin: bytes | BinaryIO, ok: tuple[int, ...]) -> bytes:
    output, errors = process.communicate(stdin if isinstance(stdin, bytes) else None)
    if process.returncode not in ok:
        reason = " ".join(errors.decode(errors="replace").split()).removeprefix("fatal: ")
        raise GitFailed(reason[:500] or f"git exited with {process.returncode}")
    return output


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
