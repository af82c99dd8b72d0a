"""The client's half of `blame`: reads the user's repository, and asks a gateway about the commits that it finds.

No hook, filter or textconv of the repository runs.
"""

import codecs
import io
import os
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Protocol
from zlib import crc32

from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import SessionSummary
from wakeline.contracts.history import MAX_ADDED_LINES, MAX_BLAMED_LINES, Blame, BlameQuery, LineOrigin
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import Git, GitFailed, printable


class Line(NamedTuple):
    commit: str
    path: str
    number: int


class BlameClient(Protocol):
    async def line_origin(self, query: BlameQuery) -> LineOrigin: ...
    async def sessions(self, *, limit: int) -> list[SessionSummary]: ...


async def blame(client: BlameClient, secrets: Secrets, folder: Path, file: str, number: int, rev: str | None) -> Blame:
    """Find the step that wrote a line. With no `rev`, try HEAD and then the newest delivered branch with the file."""
    repository = _Repository(client, folder)
    root, given = repository.git.folder, folder / file
    if not (place := given.parent.resolve() / given.name).is_relative_to(root):
        raise Refused("invalid", f"{file} is outside the repository {root}")
    if rev is not None and repository.commit(rev) is None:
        raise Refused("not_found", f"{rev!r} is not a branch, tag or commit of {root}")
    path = place.relative_to(root).as_posix()

    async def look(name: str) -> Blame | None:
        commit = repository.commit(name)
        if commit is None or number > len(lines := io.BytesIO(repository.content(commit, path)).readlines()):
            return None
        text = secrets.mask(b"".join(lines).decode(errors="replace")).split("\n")[number - 1].removesuffix("\r")
        try:
            found = await repository.trace(Line(commit, path, number))
        except GitFailed as error:
            raise Refused("setup", f"git cannot blame {printable(path)}: {error}") from error
        return found.model_copy(update={"file": printable(path), "line": number, "rev": name, "text": text})

    found, branch = await look(rev or "HEAD"), None
    if rev is None and not (found and found.step):
        branch = await repository.newest_branch(path)
    if branch and (there := await look(branch)) and (there.step or not found):
        return there
    if found is None:
        tried = " or ".join(filter(None, [rev or "HEAD", branch]))
        raise Refused("not_found", f"there is no line {number} of {path} at {tried}")
    return found


def last_change(git: Git, line: Line, *, since: str | None = None) -> Line:
    """Where a line was last changed. A line that is older than `since` is given as it stands in that commit."""
    if since == line.commit:
        return line
    revisions = [line.commit, *([f"^{since}"] if since else [])]
    options = ("--porcelain", "--no-textconv", "--no-ignore-revs-file", f"-L{line.number},{line.number}")
    report = git.run("blame", *options, *revisions, "--", line.path)
    commit, number = report.split()[:2]
    name = re.findall(rb"(?m)^filename (.*)$", report)[0]
    path = codecs.escape_decode(name[1:-1])[0] if name.startswith(b'"') else name
    return Line(commit.decode(), os.fsdecode(path), int(number))


def added_lines(before: bytes, after: bytes) -> set[int]:
    """The checksums of the new lines, but for blank ones, with no white space at their ends."""
    old, new = ({line.strip() for line in content.splitlines()} for content in (before, after))
    return set(map(crc32, new - old - {b""}))


class _Repository:
    """The user's repository, whose lines `trace` follows to a commit and then through the gateway to a step."""

    def __init__(self, client: BlameClient, folder: Path) -> None:
        self._client = client
        git = Git.of_user(folder.absolute())
        try:
            root = git.text("rev-parse", "--show-toplevel", ok=(0, 128)) or git.text("rev-parse", "--absolute-git-dir")
        except GitFailed as error:
            raise Refused("bad_request", f"{folder} is not in a git repository") from error
        # A partial clone has to fetch a file's earlier versions, as it does for the user's own `git blame`.
        self.git = Git.of_user(Path(root)).using(GIT_LITERAL_PATHSPECS="1", GIT_NO_LAZY_FETCH="0")

    def commit(self, name: str) -> str | None:
        return self.git.resolve(f"{name}^{{commit}}")

    def content(self, commit: str, path: str) -> bytes:
        """Empty for a file that the commit does not have."""
        return self.git.run("cat-file", "blob", f"{commit}:{path}", ok=(0, 128))

    async def newest_branch(self, path: str) -> str | None:
        for session in await self._client.sessions(limit=sys.maxsize):
            ending = session.ending
            if ending and ending.branch and ending.commit and self.commit(ending.commit):
                tip = self.commit(f"refs/heads/{ending.branch}")
                if tip and self.content(tip, path):
                    return ending.branch
        return None

    async def trace(self, line: Line) -> Blame:
        line, found = await self._ask_since_delivery(line)
        described, session_id = self._show(line.commit, "%h by %an: %s"), found.session_id
        match found.origin:
            case "step":
                verdicts = {"reviews": found.reviews, "approvals": found.approvals}
                commit = last_change(self.git, line).commit
                return Blame(commit=commit, delivered_by=session_id, step=found.step, **verdicts)
            case "base" if found.base_line:
                if self.commit(base := found.base_line[0]):
                    return await self.trace(Line(*found.base_line))
                reason = f"This line is from {base[:12]}, a base of session {session_id} that the repository has lost."
            case "not_stored":
                reason = f"This line is from {described}, but its task in session {session_id} is not in this store."
            case "after_delivery":
                reason = f"Wakeline did not write this line. It was put into {described} after delivery."
            case _:
                reason = f"Wakeline did not write this line. It is from {described}"
        return Blame(commit=line.commit, reason=reason)

    async def _ask_since_delivery(self, line: Line) -> tuple[Line, LineOrigin]:
        """git is asked only as far back as the last delivery, since a whole task's diff can confuse two equal lines."""
        newest = ("rev-list", "-1", "--topo-order", "--grep=^Wakeline-Session: ", line.commit, "--", line.path)
        if (delivery := self.git.text(*newest)) and self._trailer(delivery, "Session"):
            there = last_change(self.git, line, since=delivery)
            if there.commit == delivery and (found := await self._ask(there)).origin != "not_stored":
                return there, found
        origin = last_change(self.git, line)
        return origin, await self._ask(origin)

    async def _ask(self, line: Line) -> LineOrigin:
        content, first = self.content(line.commit, line.path), max(line.number - MAX_BLAMED_LINES // 2, 0)
        query = BlameQuery(
            repo=printable(str(self.git.folder)),
            path=printable(line.path),
            lines=tuple(map(crc32, io.BytesIO(content).readlines()[first : first + MAX_BLAMED_LINES])),
            number=line.number - first,
            session_id=self._trailer(line.commit, "Session"),
            task_id=self._trailer(line.commit, "Task"),
            added=sorted(added_lines(self.content(f"{line.commit}^", line.path), content))[:MAX_ADDED_LINES],
            committed=datetime.fromtimestamp(int(self._show(line.commit, "%ct")), UTC),
        )
        return await self._client.line_origin(query)

    def _trailer(self, commit: str, key: str) -> str:
        return self._show(commit, f"%(trailers:key=Wakeline-{key},valueonly,separator=%x20)").strip()

    def _show(self, commit: str, format: str) -> str:
        return printable(self.git.text("log", "-1", "--no-show-signature", f"--format={format}", commit, "--"))
