"""What pages show of a session beyond its view. It is folded once, and then only from where it was left."""

import asyncio
from collections import Counter, defaultdict
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime

from wakeline.contracts import agent, coder, conductor, reviewer, workspace
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.record import no_such_session
from wakeline.event_store.client import Log
from wakeline.gateway.dashboard.session_cache import Kept
from wakeline.gateway.views import session as view
from wakeline.gateway.views import sessions
from wakeline.gateway.views.narration import Narration, narrate

SESSIONS_KEPT = 32
ACTIVITY_LINES = 25


@dataclass(frozen=True)
class Work:
    """One task's."""

    events: int = 0
    tool_uses: int = 0
    file_edits: int = 0
    started: datetime | None = None
    summary: str = ""
    judged: reviewer.ChecksJudged | None = None
    reviews: tuple[reviewer.ReviewSubmitted, ...] = ()
    submissions: tuple[Envelope, ...] = ()
    commit_message: str | None = None


@dataclass(frozen=True)
class Effort:
    """One agent's."""

    workspace_id: str
    parent_id: str | None
    last_seen: datetime
    steps: int = 0
    tool_uses: int = 0
    tool_errors: int = 0
    cost_usd: float | None = 0.0


@dataclass
class Progress:
    state: view.SessionState
    session: SessionView
    work: defaultdict[str, Work] = field(default_factory=lambda: defaultdict(Work))
    efforts: dict[str, Effort] = field(default_factory=dict)
    workspaces: dict[str, workspace.SandboxSpawned] = field(default_factory=dict)
    released: set[str] = field(default_factory=set)
    snapshots: Counter[str] = field(default_factory=Counter)
    """By workspace."""
    suites: dict[str, workspace.CommandResult] = field(default_factory=dict)
    """The latest run of the whole test command, by tree."""
    trees: tuple[str, ...] = ()
    """The merged work after each task."""
    activity: tuple[Narration, ...] = ()
    """Newest first."""

    @property
    def tests(self) -> workspace.CommandResult | None:
        """On the latest merged work that the suite has run on."""
        return next((self.suites[tree] for tree in reversed(self.trees) if tree in self.suites), self.base_tests)

    @property
    def base_tests(self) -> workspace.CommandResult | None:
        return self.suites.get(self.session.repository.base_tree) if self.session.repository else None

    def hear(self, envelope: Envelope) -> None:
        event = envelope.event
        if task_id := envelope.data.get("task_id"):
            self.work[task_id] = _work(self.work[task_id], envelope)
        if isinstance(event, agent.AgentStarted):
            self.efforts[event.agent_id] = Effort(event.workspace_id, event.parent_id, envelope.time)
        elif isinstance(event, agent.AgentEvent) and event.agent_id in self.efforts:
            self.efforts[event.agent_id] = _effort(self.efforts[event.agent_id], envelope)
        if (line := narrate(envelope)) and line.topic != "steps":
            self.activity = (line, *self.activity[: ACTIVITY_LINES - 1])
        match event:
            case workspace.SandboxSpawned():
                self.workspaces[event.workspace_id] = event
                self.released.discard(event.workspace_id)
            case conductor.WorkspaceReleased():
                self.released.add(event.workspace_id)
            case agent.ToolCompleted(snapshot=workspace.Snapshot(), workspace_id=str(workspace_id)):
                self.snapshots[workspace_id] += 1
            case workspace.ChecksCompleted(purpose="suite", test=workspace.CommandResult() as test):
                self.suites[event.tree] = test
            case conductor.TaskCompleted():
                self.trees = (*self.trees, event.tree)


class Tracker:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._kept = Kept[Progress](log, SESSIONS_KEPT)
        self._reading = asyncio.Lock()

    async def progress(self, session_id: str) -> Progress:
        """A copy, since templates read it in another thread."""
        async with self._reading:
            progress = await self._kept.take(session_id) or await self._begin(session_id)
            async for envelope in self._log.read(session_id=session_id, after=progress.state.model.seq):
                progress.state = view.evolve(progress.state, envelope)
                progress.hear(envelope)
            self._kept.put(session_id, progress)
            own = Progress(**{name: copy(part) for name, part in vars(progress).items()})
        return replace(own, session=await sessions.as_it_is(self._log, own.state.view))

    async def _begin(self, session_id: str) -> Progress:
        history = await self._log.history(session_id)
        if not history:
            raise no_such_session(session_id)
        # A model is built when it is first used, and two threads must not do that at once.
        for envelope in {envelope.type: envelope for envelope in history}.values():
            _ = envelope.event
        return await asyncio.to_thread(fold, history)


def fold(history: list[Envelope]) -> Progress:
    state = view.fold(history)
    progress = Progress(state, state.view)
    for envelope in history:
        progress.hear(envelope)
    return progress


def _work(work: Work, envelope: Envelope) -> Work:
    work = replace(work, events=work.events + 1)
    match event := envelope.event:
        case conductor.TaskCreated():
            return Work(work.events, work.tool_uses, work.file_edits)
        case conductor.TaskAssigned():
            return replace(work, started=work.started or envelope.time)
        case agent.ToolUse():
            return replace(work, tool_uses=work.tool_uses + 1)
        case agent.FileEdited():
            return replace(work, file_edits=work.file_edits + 1)
        case coder.TaskSubmitted():
            return replace(work, summary=event.summary, submissions=(*work.submissions, envelope))
        case reviewer.ChecksJudged(stage="task"):
            return replace(work, judged=event, reviews=())
        case reviewer.ReviewSubmitted():
            return replace(work, reviews=(*work.reviews, event))
        case conductor.TaskCompleted():
            return replace(work, commit_message=event.commit_message)
    return work


def _effort(effort: Effort, envelope: Envelope) -> Effort:
    effort = replace(effort, last_seen=envelope.time)
    if charge := agent.charge_of(envelope.event):
        cost = None if effort.cost_usd is None or charge.cost_usd is None else effort.cost_usd + charge.cost_usd
        effort = replace(effort, cost_usd=cost)
    match event := envelope.event:
        case agent.ModelReplied():
            return replace(effort, steps=effort.steps + 1)
        case agent.ToolCompleted():
            return replace(effort, tool_uses=effort.tool_uses + 1, tool_errors=effort.tool_errors + event.is_error)
    return effort
