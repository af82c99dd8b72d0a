"""What git knows about a line. No hook, filter or textconv of the repository runs. Every method blocks."""

import codecs
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import git

from wakeline.contracts.base import Refused

_INERT = [f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "log.showSignature=false", "log.follow=false"]


@dataclass(frozen=True)
class Line:
    commit: str
    path: str
    number: int


class Commits:
    def __init__(self, folder: Path) -> None:
        try:
            with git.Repo(folder, search_parent_directories=True, expand_vars=False) as repo:
                self.root = Path(repo.working_dir).resolve()
                self._git = repo.git
        except (git.InvalidGitRepositoryError, git.NoSuchPathError) as error:
            raise Refused("bad_request", f"{folder} is not in a git repository") from error
        self._git.set_persistent_git_options(c=_INERT, literal_pathspecs=True, no_replace_objects=True)

    def resolve(self, name: str) -> str | None:
        found: str = self._git.rev_parse(
            "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}", with_exceptions=False
        )
        return found or None

    def content(self, commit: str, path: str) -> bytes | None:
        try:
            content: bytes = self._git.cat_file(
                "blob", f"{commit}:{path}", stdout_as_string=False, strip_newline_in_stdout=False
            )
        except git.GitCommandError:
            return None
        return content

    def origin(self, line: Line, *, since: str | None = None) -> Line:
        """Where a line was last changed. A line that is older than `since` is given as it stands in that commit."""
        if since == line.commit:
            return line
        revisions = [line.commit, *([f"^{since}"] if since else [])]
        options = ("--porcelain", "--no-textconv", "--no-ignore-revs-file", f"-L{line.number},{line.number}")
        report: bytes = self._git.blame(*options, *revisions, "--", line.path, stdout_as_string=False)
        commit, number = report.split()[:2]
        name = re.findall(rb"(?m)^filename (.*)$", report)[0]
        path = codecs.escape_decode(name[1:-1])[0] if name.startswith(b'"') else name
        return Line(commit.decode(), os.fsdecode(path), int(number))

    def trailers(self, commit: str) -> tuple[str, str]:
        """The session and the task that a commit names. Each is empty if it names none."""
        keys = "%x00".join(f"%(trailers:key=Wakeline-{key},valueonly,separator=%x20)" for key in ("Session", "Task"))
        session_id, task_id = self._git.log("-1", f"--format={keys}", commit, "--").split("\0")
        return session_id.strip(), task_id.strip()

    def last_delivery(self, commit: str, path: str) -> str | None:
        """The newest of Wakeline's commits that changed a file."""
        found: str = self._git.rev_list("-1", "--topo-order", "--grep=^Wakeline-Session: ", commit, "--", path)
        return found or None

    def time(self, commit: str) -> datetime:
        return datetime.fromtimestamp(int(self._git.log("-1", "--format=%ct", commit, "--")), UTC)

    def describe(self, commit: str) -> str:
        words: str = self._git.log("-1", "--format=%h by %an: %s", commit, "--")
        return words
