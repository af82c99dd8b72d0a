"""Asks git what is ignored, with a read-only git folder that has no index, so the agent's `.git` has no say."""

import errno
import os
from collections.abc import Collection

from wakeline.services.workspace.inside.capture import Capture
from wakeline.services.workspace.inside.jobs import Jobs

LISTING_SECONDS = 120
LISTING_BYTES = 256 * 1024 * 1024


class IgnoreRules:
    def __init__(self, jobs: Jobs, root: str, git_folder: str) -> None:
        self._jobs = jobs
        self._root = root
        self._git_folder = git_folder

    def unignored(self, folder: str = "") -> set[str]:
        """Every file and link that is not ignored. This reads the whole tree."""
        paths: set[str] = set()
        for path in self._git(folder, ["ls-files", "-z", "--others", "--exclude-standard"]):
            # git stops at a nested repository, whose files are the agent's work like any others.
            paths |= self.unignored(folder + path) if path.endswith("/") else {folder + path}
        return paths

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Those of these files and folders that are ignored. None may be in a nested repository."""
        if not paths:
            return set()
        with open(name := f"{os.environ.get('TMPDIR', '/tmp')}/.wakeline-{os.urandom(8).hex()}", "xb+") as asked:
            os.unlink(name)
            # With `./`, a name that starts with a colon is only a name.
            asked.write(os.fsencode("".join(f"./{path}\0" for path in paths)))
            asked.seek(0)
            found = self._git("", ["check-ignore", "--no-index", "-z", "--stdin"], asked.fileno(), ok=(0, 1))
        return {path.removeprefix("./") for path in found}

    def listed_in(self, index: str) -> dict[str, str]:
        """The blob id of each path in an index, such as the agent's."""
        rows = (row.partition("\t") for row in self._git("", ["ls-files", "-z", "--stage"], GIT_INDEX_FILE=index))
        return {path: fields.split()[1] for fields, _, path in rows}

    def _git(
        self, folder: str, arguments: list[str], stdin: int = 0, ok: tuple[int, ...] = (0,), **variables: str
    ) -> list[str]:
        argv = ["git", "-C", f"{self._root}/{folder}", f"--git-dir={self._git_folder}", "--work-tree=.", *arguments]
        environ = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **variables}
        job = self._jobs.start(argv, environ, Capture(LISTING_BYTES), stderr=False, stdio=(stdin, 0))
        self._jobs.wait(lambda: job.ended, LISTING_SECONDS)
        if job.exit_code not in ok or job.output.tail:
            self._jobs.kill(job)
            raise OSError(errno.EIO, "git could not list the workspace's files")
        return os.fsdecode(bytes(job.output.head)).split("\0")[:-1]
