"""Follows a line from a commit into the session that delivered it, and through its snapshots to one step."""

import asyncio
from pathlib import Path

from wakeline.contracts import record
from wakeline.contracts.base import Message
from wakeline.event_store.client import Log
from wakeline.launcher.history import steps
from wakeline.launcher.history.commits import Commits, Line
from wakeline.launcher.history.lineage import Lineage, Version
from wakeline.launcher.history.squashes import squashed_session
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.history.recorded_trees import RecordedTrees


class Authorship(Message):
    commit: str
    """The commit that brought the line."""
    reason: str | None = None
    """Why there is no step."""
    delivered_by: str | None = None
    step: steps.Step | None = None
    reviews: tuple[steps.Review, ...] = ()
    approvals: tuple[steps.Approval, ...] = ()


class Tracer:
    def __init__(self, log: Log, cache: Path, commits: Commits) -> None:
        self._log = log
        self._cache = cache
        self._commits = commits

    async def trace(self, line: Line) -> Authorship:
        line, history = await self._delivered(line)
        session_id, task_id = self._commits.trailers(line.commit)
        described = self._commits.describe(line.commit)
        if not session_id and (history := await squashed_session(self._log, self._commits, line, self._past)):
            session_id = history[-1].session_id
        if not session_id:
            return Authorship(commit=line.commit, reason=f"Wakeline did not write this line. It is from {described}")
        lineage = Lineage(history, "blamed") if history else None
        completions = lineage.completions if lineage else []
        heads = [head for done, head in completions if task_id in ("", done.data["task_id"])]
        if not lineage or not heads:
            reason = f"This line is from {described}, but its task in session {session_id} is not in this store."
            return Authorship(commit=line.commit, reason=reason)
        past = self._past(history)
        versions = [version for version in lineage.versions if version.seq <= heads[-1].seq]
        await past.restore(*(version.tree for version in versions))
        file = File(line.path, "100644", self._commits.content(line.commit, line.path) or b"")
        version, there = await asyncio.to_thread(_follow, past.clone, versions, file, line.number)
        if version is None:
            reason = f"Wakeline did not write this line. It was put into {described} after delivery."
            return Authorship(commit=line.commit, reason=reason)
        if version.parent is None:
            base = record.repository(record.through(history, version.seq)).base_commit or ""
            if self._commits.resolve(base) is None:
                reason = f"This line is from {base[:12]}, a base of session {session_id} that the repository has lost."
                return Authorship(commit=line.commit, reason=reason)
            return await self.trace(Line(base, there.path, there.number))
        step = steps.account_of(history, version.made_by)
        reviews, approvals = steps.verdicts_on(history, step)
        commit = self._commits.origin(line).commit
        return Authorship(
            commit=commit, delivered_by=session_id, step=step, reviews=tuple(reviews), approvals=tuple(approvals)
        )

    def _past(self, history: record.History) -> RecordedTrees:
        return RecordedTrees(self._log, self._cache, history, root=str(self._commits.root))

    async def _delivered(self, line: Line) -> tuple[Line, record.History]:
        """The line as a commit has it, and the history of the session that the commit names.

        A whole task's diff can mistake one of two equal lines for the other, so git is asked only as far back as the
        last delivery. From there the snapshots say more.
        """
        if delivery := self._commits.last_delivery(line.commit, line.path):
            there = self._commits.origin(line, since=delivery)
            if there.commit == delivery and (history := await self._history(delivery)):
                return there, history
        origin = self._commits.origin(line)
        return origin, await self._history(origin.commit)

    async def _history(self, commit: str) -> record.History:
        session_id, _ = self._commits.trailers(commit)
        return await self._log.history(session_id) if session_id.isascii() and session_id.isalnum() else []


def _follow(clone: Clone, versions: list[Version], file: File, number: int) -> tuple[Version | None, Line]:
    """Make each version a commit in the private clone, so that git follows the line through edits, moves and merges.

    The delivered file goes on top, since its commit may have been rebased or amended. None means that it was.
    """
    made: dict[Version, str] = {}
    for version in versions:
        parents = [made[parent] for parent in (version.merged, version.parent) if parent]
        if version.merged and version.merged.base is not version.base:
            # git asks the first parent first, and a line that both bases have belongs to the new one.
            parents.reverse()
        made[version] = _commit(clone, version.tree, parents, version.made_by.id)
    tip = _commit(clone, clone.write_tree(versions[-1].tree, [file]), [made[versions[-1]]], "delivered")
    found = Commits(clone.path).origin(Line(tip, file.path, number))
    return next((version for version, commit in made.items() if commit == found.commit), None), found


def _commit(clone: Clone, tree: str, parents: list[str], message: str) -> str:
    identity = ("-c", "user.name=Wakeline", "-c", "user.email=wakeline@localhost")
    git = clone.git.using(GIT_AUTHOR_DATE="@0 +0000", GIT_COMMITTER_DATE="@0 +0000")
    links = (word for parent in dict.fromkeys(parents) for word in ("-p", parent))
    return git.text(*identity, "commit-tree", tree, *links, stdin=message.encode())
