"""Every version of a session's files, which versions each came from, and the step that made it."""

from dataclasses import dataclass, field

from wakeline.contracts import record
from wakeline.contracts.agent import (
    AgentMessage,
    AgentStarted,
    FileEdited,
    ModelReplied,
    Thinking,
    ToolCompleted,
    ToolUse,
)
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import (
    GateAnswered,
    GateOpened,
    Takeover,
    TaskAssigned,
    TaskCompleted,
    TaskCreated,
    WorkspaceRequested,
)
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.guardian import SteeringAcknowledged, SteeringIssued
from wakeline.contracts.history import Step, StepApproval, StepReview
from wakeline.contracts.model.fold import evolve
from wakeline.contracts.model.session import UNOPENED
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.session import BaseMoved
from wakeline.contracts.workspace import FilesEdited, MergePrepared, Snapshot


@dataclass(frozen=True, eq=False)
class Version:
    """A session's files after one change. Two versions can have the same tree, as when a step undoes another."""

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
    """The graph of a session's versions, which `blame` and `bisect` walk."""

    def __init__(self, history: record.History) -> None:
        self.base = Version(record.repository(history[:1]).base_tree, history[0])
        """After a sync, the new base."""
        self.head = self.base
        self.versions = [self.base]
        """In the order that they were made."""
        self.merged_heads: list[tuple[str, Version]] = []
        """The id of each task that changed the head, and the head that it made."""
        self.rolled_back: set[Version] = set()
        """The steps that the guardian undid."""
        self._workspaces: dict[str, Version] = {}
        """What each workspace holds, or will hold once it has been reset."""
        self._merges: dict[str | None, Version] = {}
        self._session = UNOPENED
        for envelope in history:
            self._fold(envelope)
            self._session = evolve(self._session, envelope)

    def _fold(self, envelope: Envelope) -> None:
        match event := envelope.event:
            case TaskAssigned(takeover=Takeover(cause="rollback")):
                kept = self._workspaces.get(event.workspace_id, self.head).ancestry()
                self.rolled_back |= set(self._work_of(event.task_id).ancestry()) - set(kept)
            case WorkspaceRequested():
                likely = self._merges.get(event.task_id), self.head
                self._workspaces[event.workspace_id] = self._find(event.tree, *likely)
            case ToolCompleted(snapshot=Snapshot() as snapshot) | FilesEdited(snapshot=snapshot) if event.workspace_id:
                name = event.workspace_id
                parent = self._find(snapshot.parent, self._workspaces.get(name))
                version = self._add(Version(snapshot.tree, envelope, parent))
                # A call that ends while its workspace waits for a reset leaves nothing behind.
                if isinstance(event, FilesEdited) or not self._session.workspaces[name].requested:
                    self._workspaces[name] = version
            case BaseMoved():
                self.base = self.head = self._add(Version(event.repository.base_tree, envelope))
            case MergePrepared():
                merge = Version(event.tree, envelope, self._find(event.head, self.head), self._work_of(event.task_id))
                self._merges[event.task_id] = self._add(merge)
            case TaskCompleted(commit_message=str()):
                work, merged = self._work_of(event.task_id), self._merges.get(event.task_id)
                self.head = self._find(event.tree, *((work, merged) if work.base is self.base else (merged, work)))
                self.merged_heads.append((event.task_id, self.head))

    def _work_of(self, task_id: str) -> Version:
        return self._workspaces.get(self._session.tasks[task_id].workspace_id, self.head)

    def _add(self, version: Version) -> Version:
        self.versions.append(version)
        return version

    def _find(self, tree: str, *likely: Version | None) -> Version:
        """The first of `likely` that has this tree, or else the latest version that has it."""
        candidates = (version for group in (likely, reversed(self.versions)) for version in group)
        return next(version for version in candidates if version and version.tree == tree)


def step_of(history: record.History, made_by: Envelope) -> Step:
    """Describes the event that made a version."""
    task_id = made_by.data["task_id"]
    events = [envelope.event for envelope in record.through(history, made_by.append_end)]
    title = [event.spec.title for event in events if isinstance(event, TaskCreated) and event.task_id == task_id][-1]
    step = Step(kind="merge", seq=made_by.seq, session_id=made_by.session_id, task_id=task_id, task_title=title)
    if isinstance(edit := made_by.event, FilesEdited):
        return step.model_copy(update={"kind": "edit", "edited_by": edit.by, "diff": edit.diff})
    if not isinstance(result := made_by.event, ToolCompleted):
        return step
    own = [event for event in events if getattr(event, "agent_id", None) == result.agent_id]
    use = [event for event in own if isinstance(event, ToolUse) and event.call_id == result.call_id][-1]
    details = {
        "kind": "call",
        "agent_id": result.agent_id,
        "tool": use.tool,
        "input": use.input,
        "edits": tuple(event for event in own if isinstance(event, FileEdited) and event.call_id == result.call_id),
    }
    return step.model_copy(update=details | (_reported_origin(own, use) if use.reported else _origin(events, own)))


def _origin(events: list[Event], own: list[Event]) -> dict[str, object]:
    """What asked for an agent's latest call: its model, or an intervention."""
    for event in reversed(own):
        match event:
            case ModelReplied(step=step, model=model):
                return {"step": step, "model": model, "reasoning": _words(own, step)}
            case SteeringAcknowledged(steering_id=name) if event.call:
                issued = next(each for each in events if isinstance(each, SteeringIssued) and each.steering_id == name)
                return {"injected_by": issued.by, "reasoning": issued.text}
    return {}


def _reported_origin(own: list[Event], use: ToolUse) -> dict[str, object]:
    """An outside agent's latest reply may be a later step's, or a side model's."""
    model = [event.model for event in own if isinstance(event, AgentStarted)][-1]
    return {"step": use.step, "model": model, "reasoning": _words(own, use.step)}


def _words(own: list[Event], step: int) -> str:
    return "\n\n".join(each.text for each in own if isinstance(each, Thinking | AgentMessage) and each.step == step)


def verdicts_on(history: record.History, step: Step) -> tuple[list[StepReview], list[StepApproval]]:
    """The reviews and answers between a step and its task's merge, with those on its plan and on the whole result."""
    reviews: list[StepReview] = []
    approvals: list[StepApproval] = []
    kinds: dict[str, str] = {}
    plan: list[StepApproval] = []
    is_merged = False
    for envelope, task_id in record.with_tasks(history):
        is_later = task_id == step.task_id and envelope.seq > step.seq and not is_merged
        match event := envelope.event:
            case GateOpened():
                kinds[event.gate_id] = event.kind
            case GateAnswered() if kinds.get(event.gate_id) == "plan":
                plan = [StepApproval(**dict(event), seq=envelope.seq)]
            case GateAnswered() if is_merged and kinds.get(event.gate_id) == "final":
                approvals.append(StepApproval(**dict(event), seq=envelope.seq))
            case TaskCreated() if task_id == step.task_id and not is_merged:
                approvals = list(plan)
            case GateAnswered() if is_later and kinds.get(event.gate_id) == "task":
                approvals.append(StepApproval(**dict(event), seq=envelope.seq))
            case ReviewSubmitted() if is_later:
                reviews.append(StepReview(**dict(event), seq=envelope.seq))
            case TaskCompleted() if is_later:
                is_merged = True
    return reviews, approvals
