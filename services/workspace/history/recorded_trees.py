"""Rebuilds a recorded session's trees in the private clone, from the store and the user's repository."""

import asyncio
from pathlib import Path
from typing import Self

from wakeline.contracts import record
from wakeline.contracts.agent import (
    AgentEvent,
    AgentMessage,
    AgentStarted,
    FileEdited,
    ModelReplied,
    ModelRequested,
    Thinking,
    ToolUse,
)
from wakeline.contracts.envelope import EVENTS
from wakeline.contracts.model.session import Session
from wakeline.contracts.model.task import Task
from wakeline.contracts.workspace import CheckEvent
from wakeline.event_store.bases import imported_among
from wakeline.event_store.client import Log
from wakeline.services.workspace.decisions import DECIDER
from wakeline.services.workspace.git import merges
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import Entry
from wakeline.services.workspace.git.relocation import named_root, usable_root
from wakeline.services.workspace.snapshots.bases import store_bases
from wakeline.services.workspace.snapshots.clone_setup import Gap, prepare_clone
from wakeline.services.workspace.snapshots.restoring import restore_tree

_NOT_ABOUT_TREES = (ModelRequested, ModelReplied, Thinking, AgentMessage, ToolUse, FileEdited)
_OUTLINE = tuple(wire for wire, kind in EVENTS.items() if kind not in _NOT_ABOUT_TREES)


class RecordedTrees:
    """A session as of the last event of `history`, and the clone in which `restore` rebuilds its trees."""

    def __init__(self, log: Log, cache: Path, history: record.History, root: str | None = None) -> None:
        """`root` is where the checkout is now. Only a sandbox needs one, once the base is in the store."""
        self._log = log
        self.history = history
        self._state = DECIDER.fold(history)
        self.session = self._state.session
        repository = self.session.start.repository
        self._recorded = Clone(cache.resolve(), repository, self._state.earlier)
        self.clone = Clone(cache.resolve(), repository.at(root), self._state.earlier)
        self.gaps: list[Gap] | None = None
        """The base's files that cannot be restored. None until the first `restore`."""

    @classmethod
    async def read(
        cls,
        log: Log,
        cache: Path,
        session_id: str,
        verb: str,
        repo: str | Path | None,
        *,
        at: int | None = None,
        needs_checkout: bool = False,
    ) -> Self:
        """Read a session up to the event `at`. `repo` is its moved checkout, and `verb` is for `record.opening`.

        Its `history` has each step's result, and may lack the step's other events.
        """
        history = await _outline(log, session_id, at)
        record.opening(history, verb)
        earlier = record.through(history, record.event_at(history, at).seq) if at else history
        root = await (usable_root(log, cache, history, repo) if needs_checkout else named_root(history, repo))
        return await asyncio.to_thread(cls, log, cache, earlier, root)

    async def restore(self, *trees: str) -> None:
        if self.gaps is None:
            await store_bases(self._log, self.clone)
            has_moved = self._recorded.path != self.clone.path
            if has_moved and not await imported_among(self._log, [self.history[0].session_id]):
                await store_bases(self._log, self._recorded)
            self.gaps = await prepare_clone(self._log, self.clone)
        for tree in dict.fromkeys(trees):
            await restore_tree(self._log, self.clone, self._state.snapshots, tree)

    async def combine(self, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The three-way merge, and the paths that conflict."""
        await self.restore(base, ours, theirs)
        return await asyncio.to_thread(merges.combine, self.clone, base, ours, theirs)

    def files_of(self, tree: str) -> tuple[dict[str, Entry], list[Gap]]:
        """A restored tree's files with its submodules', and the gaps for those that are left out or purged."""
        entries, missing = self.clone.entries_with_submodules(tree), []
        for gap in self.gaps or ():
            if (entry := entries.get(gap.path)) and not self.clone.git.has(entry.id):
                del entries[gap.path]
                entries |= {gap.path: Entry(entry.mode, gap.stand_in)} if gap.stand_in else {}
                missing.append(gap)
        return entries, missing

    def last_event_tree(self) -> tuple[str, str]:
        """The tree of the last event's workspace, and what that workspace is, in words."""
        *_, (last, task_id) = record.with_tasks(self.history)
        if isinstance(event := last.event, CheckEvent):
            return event.tree, "the tree that was checked"
        name: str | None = getattr(event, "workspace_id", None)
        if name is None and isinstance(event, AgentEvent):
            starts = (each.event for each in self.history if isinstance(each.event, AgentStarted))
            name = {start.agent_id: start.workspace_id for start in starts}.get(event.agent_id)
        task = self.session.tasks.get(task_id or "")
        if workspace := self.session.workspaces.get(name or (task.workspace_id if task else "")):
            return workspace.requested or workspace.tree, f"the workspace of {task_id or 'the planner'}"
        return self.session.head, "the merged work"


async def _outline(log: Log, session_id: str, at: int | None) -> record.History:
    """The events that say what the trees were, with the event `at` and the last one, whatever their types."""
    found = list(record.existing(await log.history(session_id, types=_OUTLINE), session_id))
    for until in {at, None}:
        after = max((each.seq for each in found if until is None or each.seq <= until), default=0)
        found += await log.history(session_id, after=after, until=until)
    return sorted(found, key=lambda each: each.seq)


def change_of(session: Session, task: Task) -> tuple[str, str]:
    """The trees before and after a task's work. They are the same for a task that has not started."""
    if not task.workspace_id:
        return session.head, session.head
    return task.base, task.tree if task.phase == "done" else session.tree_of(task)
