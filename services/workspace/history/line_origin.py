"""The server's half of `blame`: follows a line back through a session's snapshots to the step that wrote it."""

import asyncio
import io
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from zlib import crc32

from wakeline.contracts import record
from wakeline.contracts.agent import FileEdited
from wakeline.contracts.base import Refused
from wakeline.contracts.history import MAX_ADDED_LINES, BlameQuery, LineOrigin
from wakeline.contracts.session import SessionStarted
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.workspace import BranchDelivered
from wakeline.event_store.client import Log
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.history.blame import Line, added_lines, last_change
from wakeline.services.workspace.history.lineage import Lineage, Version, step_of, verdicts_on
from wakeline.services.workspace.history.recorded_trees import RecordedTrees

DELIVERIES_TRIED = 50
CLOCK_SKEW = timedelta(minutes=5)


async def find_line_origin(log: Log, cache: Path, query: BlameQuery) -> LineOrigin:
    is_here = query.repo is not None and await asyncio.to_thread(os.path.exists, f"{query.repo}/.git")
    trees_of = partial(RecordedTrees, log, cache, root=query.repo if is_here else None)
    session_id = query.session_id or await _squashed_session(log, query, trees_of)
    if session_id is None:
        return LineOrigin(origin="no_session")
    history = await log.history(session_id) if session_id.isascii() and session_id.isalnum() else []
    lineage = Lineage(history) if history and isinstance(history[0].event, SessionStarted) else None
    heads = [head for task_id, head in lineage.merged_heads if query.task_id in ("", task_id)] if lineage else []
    if not lineage or not heads:
        return LineOrigin(origin="not_stored", session_id=session_id)
    trees = await asyncio.to_thread(trees_of, history)
    versions = [version for version in lineage.versions if version.seq <= heads[-1].seq]
    await trees.restore(*(version.tree for version in versions))
    version, line = await asyncio.to_thread(_follow, trees.clone, versions, query)
    if version is None:
        return LineOrigin(origin="after_delivery", session_id=session_id)
    if version.parent is None:
        base = record.repository(record.through(history, version.seq)).base_commit or ""
        return LineOrigin(origin="base", session_id=session_id, base_line=(base, line.path, line.number))
    step = step_of(history, version.made_by)
    reviews, approvals = verdicts_on(history, step)
    return LineOrigin(origin="step", session_id=session_id, step=step, reviews=reviews, approvals=approvals)


def _follow(clone: Clone, versions: Sequence[Version], query: BlameQuery) -> tuple[Version | None, Line]:
    """Make each version a commit in the private clone, so that git follows the line through edits, moves and merges.

    The asker's file goes on top, since its commit may have been rebased or amended. None means the line came that way.
    """
    last, path = versions[-1], query.path
    git = clone.git.with_author("Wakeline", "wakeline@localhost", "@0 +0000")

    def commit(tree: str, parents: list[str], message: str) -> str:
        links = (word for parent in dict.fromkeys(parents) for word in ("-p", parent))
        return git.text("commit-tree", tree, *links, stdin=message.encode())

    made: dict[Version, str] = {}
    for version in versions:
        parents = [made[parent] for parent in (version.merged, version.parent) if parent]
        if version.merged and version.merged.base is not version.base:
            # git asks the first parent first, and a line that both bases have belongs to the new one.
            parents.reverse()
        made[version] = commit(version.tree, parents, version.made_by.id)
    known = {crc32(text): text for text in io.BytesIO(clone.read_path(last.tree, path))}
    content = b"".join(known.get(checksum, b"a line with checksum %d\n" % checksum) for checksum in query.lines)
    tip = commit(clone.write_tree(last.tree, [File(path, "100644", content)]), [made[last]], "delivered")
    found = last_change(git, Line(tip, path, query.number))
    return next((version for version, id in made.items() if id == found.commit), None), found


async def _squashed_session(
    log: Log, query: BlameQuery, trees_of: Callable[[record.History], RecordedTrees]
) -> str | None:
    """For a commit with no trailers: the latest session most of whose new lines in the file the commit also adds."""
    # Of a very large change only the lowest checksums were sent, so only those are compared.
    highest = max(query.added) if len(query.added) == MAX_ADDED_LINES else 2**32
    page = await log.page(ReadEvents(types=(BranchDelivered.WIRE,), newest_first=True))
    made = (each for each in page.envelopes if not each.data.get("withheld"))
    deliveries = [each for each in made if not query.committed or each.time - CLOCK_SKEW <= query.committed]
    for delivery in deliveries[:DELIVERIES_TRIED]:
        history = await log.history(delivery.session_id)
        if not any(each.type == FileEdited.WIRE and each.data["path"] == query.path for each in history):
            continue
        trees = await asyncio.to_thread(trees_of, history)
        ends = trees.session.base, trees.session.head
        try:
            await trees.restore(*ends)
        except Refused:
            continue  # Its files are lost or purged, and it may be another repository's.
        before, after = [await asyncio.to_thread(trees.clone.read_path, tree, query.path) for tree in ends]
        written = {checksum for checksum in added_lines(before, after) if checksum <= highest}
        if 2 * len(written.intersection(query.added)) > len(written):
            return delivery.session_id
    return None
