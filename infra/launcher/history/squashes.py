"""Finds the session behind a commit that has no trailers, as a squash merge leaves it."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from wakeline.contracts import record
from wakeline.contracts.agent import FileEdited
from wakeline.contracts.base import Refused
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.workspace import BranchDelivered
from wakeline.event_store.client import Log
from wakeline.launcher.history.commits import Commits, Line
from wakeline.launcher.history.lineage import Lineage
from wakeline.services.workspace.history.recorded_trees import RecordedTrees

DELIVERIES_TRIED = 50
CLOCK_SKEW = timedelta(minutes=5)


async def squashed_session(
    log: Log, commits: Commits, line: Line, past_of: Callable[[record.History], RecordedTrees]
) -> record.History:
    """The latest session that had delivered what the commit adds to the line's file. Empty if there is none."""
    added = _lines(commits.content(line.commit, line.path)) - _lines(commits.content(f"{line.commit}^", line.path))
    latest = commits.time(line.commit) + CLOCK_SKEW
    page = await log.page(ReadEvents(types=(BranchDelivered.WIRE,), newest_first=True))
    for delivery in [each for each in page.envelopes if each.time <= latest][:DELIVERIES_TRIED]:
        history = await log.history(delivery.session_id)
        if not any(each.type == FileEdited.WIRE and each.data["path"] == line.path for each in history):
            continue
        if not (completions := Lineage(history, "blamed").completions):
            continue
        past, trees = past_of(history), (record.repository(history).base_tree, completions[-1][1].tree)
        try:
            await past.restore(*trees)
        except Refused:
            continue  # Its files are lost or purged, and it may be another repository's.
        before, after = [_lines(await asyncio.to_thread(past.clone.read_path, tree, line.path)) for tree in trees]
        if 2 * len((after - before) & added) > len(after - before):
            return history
    return []


def _lines(content: bytes | None) -> set[bytes]:
    return {line.strip() for line in (content or b"").splitlines()} - {b""}
