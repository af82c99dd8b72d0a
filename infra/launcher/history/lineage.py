"""Every version of a session's files, and which versions each one came from."""

from dataclasses import dataclass, field

from wakeline.contracts import record
from wakeline.contracts.agent import AgentEvent, AgentStarted, ToolCompleted
from wakeline.contracts.conductor import Takeover, TaskAssigned, TaskCompleted, TaskCreated, WorkspaceRequested
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import BaseMoved
from wakeline.contracts.workspace import CheckEvent, FilesEdited, MergePrepared, SandboxSpawned, Snapshot


@dataclass(frozen=True, eq=False)
class Version:
    """Two versions can have the same tree, as when a step undoes another."""

    tree: str
    made_by: Envelope
    """A tool's result, a person's edit or a merge. For a base, the session's start or the sync."""
    parent: "Version | None" = field(default=None, repr=False)
    merged: "Version | None" = field(default=None, repr=False)
    """For a merge, the task's work. Its `parent` is then the head."""

    @property
    def seq(self) -> int:
        return self.made_by.seq

    @property
    def base(self) -> "Version":
        return self.ancestry()[0]

    def ancestry(self) -> list["Version"]:
        """From the base to this version, along `parent`."""
        chain = [self]
        while parent := chain[-1].parent:
            chain.append(parent)
        return chain[::-1]


class Lineage:
    def __init__(self, history: record.History, verb: str) -> None:
        self.base = Version(record.opening(history, verb).repository.base_tree, history[0])
        """After a sync, the one that it moved to."""
        self.head = self.base
        self.versions = [self.base]
        """In the order that they were made."""
        self.workspaces: dict[str, Version] = {}
        self.task_workspaces: dict[str, str] = {}
        self.completions: list[tuple[Envelope, Version]] = []
        """Each task that changed the head, and the head that it made."""
        self.rolled_back: set[Version] = set()
        """The steps that the guardian undid."""
        self._asked: dict[str, Version] = {}
        self._merges: dict[str | None, Version] = {}
        for envelope in history:
            self._fold(envelope)

    def will_hold(self, workspace_id: str) -> Version:
        return self._asked.get(workspace_id) or self.workspaces.get(workspace_id, self.head)

    def _fold(self, envelope: Envelope) -> None:
        match event := envelope.event:
            case TaskCreated():
                self.task_workspaces.pop(event.task_id, None)
            case TaskAssigned(takeover=Takeover(cause="rollback")):
                kept = self.will_hold(event.workspace_id).ancestry()
                self.rolled_back |= set(self._work_of(event.task_id).ancestry()) - set(kept)
                self.task_workspaces[event.task_id] = event.workspace_id
            case TaskAssigned():
                self.task_workspaces[event.task_id] = event.workspace_id
            case WorkspaceRequested():
                self._asked[event.workspace_id] = self._find(event.tree, self._merges.get(event.task_id), self.head)
            case SandboxSpawned() if event.workspace_id in self._asked:
                self.workspaces[event.workspace_id] = self._asked.pop(event.workspace_id)
            case ToolCompleted(snapshot=Snapshot() as snapshot, workspace_id=str(name)):
                parent = self._find(snapshot.parent, self.workspaces.get(name))
                self.workspaces[name] = self._add(Version(snapshot.tree, envelope, parent))
            case FilesEdited():
                parent = self._find(event.snapshot.parent, self.will_hold(event.workspace_id))
                self._asked.pop(event.workspace_id, None)
                self.workspaces[event.workspace_id] = self._add(Version(event.snapshot.tree, envelope, parent))
            case BaseMoved():
                self.base = self.head = self._add(Version(event.repository.base_tree, envelope))
            case MergePrepared():
                merge = Version(event.tree, envelope, self._find(event.head, self.head), self._work_of(event.task_id))
                self._merges[event.task_id] = self._add(merge)
            case TaskCompleted(commit_message=str()):
                work, merged = self._work_of(event.task_id), self._merges.get(event.task_id)
                self.head = self._find(event.tree, *((work, merged) if work.base is self.base else (merged, work)))
                self.completions.append((envelope, self.head))

    def _work_of(self, task_id: str) -> Version:
        return self.will_hold(self.task_workspaces[task_id])

    def _add(self, version: Version) -> Version:
        self.versions.append(version)
        return version

    def _find(self, tree: str, *likely: Version | None) -> Version:
        candidates = (version for group in (likely, reversed(self.versions)) for version in group)
        return next(version for version in candidates if version and version.tree == tree)


def files_at(history: record.History, seq: int) -> tuple[str, str]:
    """The tree of an event's workspace just after that event, and what that workspace is, in words."""
    record.opening(history, "checked out")
    event = record.event_at(history, seq).event
    if isinstance(event, CheckEvent):
        return event.tree, "the tree that was checked"
    past = record.through(history, seq)
    lineage = Lineage(past, "checked out")
    *_, (_, task_id) = record.with_tasks(past)
    name: str | None = getattr(event, "workspace_id", None)
    if name is None and isinstance(event, AgentEvent):
        starts = (each.event for each in past if isinstance(each.event, AgentStarted))
        name = {start.agent_id: start.workspace_id for start in starts}.get(event.agent_id)
    if name := name or lineage.task_workspaces.get(task_id or ""):
        return lineage.will_hold(name).tree, f"the workspace of {task_id or 'the planner'}"
    return lineage.head.tree, "the merged work"
