"""An event as a line for people: its topic, its tone, what happened, and any text that goes with it. No I/O."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from wakeline.contracts import (
    agent,
    board,
    coder,
    conductor,
    coordination,
    guardian,
    memory,
    planner,
    reviewer,
    session,
)
from wakeline.contracts import workspace as space
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.gateway.views.session import describe_call
from wakeline.gateway.views.wording import counted, spaced, withheld_notice

Topic = Literal["session", "tasks", "tests", "reviews", "people", "guardian", "discoveries", "memory", "code", "steps"]
Tone = Literal["", "good", "busy", "warn", "bad"]
Told = tuple[Tone, str, str]

OUTCOME_TONES: dict[str, Tone] = {"unverified": "warn", "failed": "bad", "refused": "bad"}
RESULT_TONES: dict[str, Tone] = {"recovered": "good", "failed": "bad"}


class Line(NamedTuple):
    envelope: Envelope
    topic: Topic
    tone: Tone
    words: str
    text: str

    @property
    def task_id(self) -> str | None:
        return self.envelope.data.get("task_id")


def narrate(envelope: Envelope) -> Line | None:
    """None for an event that is only bookkeeping."""
    for topic, tell in TELLERS.items():
        if told := tell(envelope.event):
            return Line(envelope, topic, *told)
    return None


def _steps(event: Event) -> Told | None:
    match event:
        case agent.AgentStarted():
            return "", f"A {'subagent' if event.parent_id else event.role} started on {event.model}", ""
        case agent.Thinking():
            return "", f"{event.agent_id} thought", event.text
        case agent.AgentMessage():
            return "", f"{event.agent_id} said", event.text
        case agent.ToolUse():
            return "", describe_call(event), ""
        case agent.ContextCompacted():
            return "", f"The steps before {event.keep_from} left the context", event.notes
        case space.SandboxSpawned():
            return "", f"Sandbox ready ({event.kind})", ""
    return None


def _session(event: Event) -> Told | None:
    match event:
        case session.SessionStarted():
            return "busy", "Session started", event.goal
        case session.SessionForked():
            return "busy", f"Forked from {event.parent_id}", ""
        case session.RunImported():
            return "", f"Imported a run of {event.agent}", event.goal
        case session.SessionResumed():
            return "busy", "Session resumed", ""
        case session.SessionSuspended():
            return "warn", "Session stopped, and can be resumed", event.reason
        case session.SessionEnded():
            return (
                OUTCOME_TONES.get(event.outcome, "good"),
                f"Session ended as {event.outcome}",
                "\n".join(event.reasons),
            )
        case session.ServiceFailed():
            return "bad", f"The {event.service} failed", event.error
        case agent.ModelFailed(kind="interrupted"):
            return "warn", f"{event.model} is asked again", event.error
        case agent.ImagesWithheld():
            return "warn", withheld_notice(event), ""
        case agent.ModelFailed():
            return "bad", f"{event.model} gave no reply", event.error
    return None


def _tasks(event: Event) -> Told | None:
    match event:
        case planner.PlanSubmitted():
            return "", f"Planned {counted(len(event.tasks), 'task')}", event.summary
        case planner.PlanAbandoned():
            return "bad", "The planner reached no plan", event.reason
        case conductor.TaskCreated():
            return "", f"Task created: {event.spec.title}", ""
        case conductor.TaskAssigned():
            return "busy", f"{'Taken over by' if event.takeover else 'Assigned to'} {event.model}", ""
        case coder.TaskSubmitted():
            return "", f"Handed in attempt {event.attempt}", event.summary
        case coder.TaskAbandoned():
            return "bad", "The coder gave up", event.reason
        case conductor.TaskMoved():
            return "", f"Moved to {spaced(event.phase)}", ""
        case conductor.TaskReturned():
            return "warn", f"Sent back to its coder ({spaced(event.cause)})", event.reasons
        case conductor.TaskFailed():
            return "bad", "Task failed", event.reason
        case conductor.TaskCancelled():
            return "warn", "Task cancelled", event.reason
        case coordination.TaskAmended():
            return "", "Task amended", event.reason
        case coordination.TaskOrdered():
            return "warn", f"Waits for {', '.join(event.after)}", f"They collide in {', '.join(event.paths)}."
    return None


def _tests(event: Event) -> Told | None:
    match event:
        case reviewer.ChecksJudged(judgement=found):
            checks = "Checks" if event.stage == "task" else "Checks on the merged work"
            return ("good", f"{checks} passed", "") if found.passed else ("bad", f"{checks} failed", found.summary)
        case reviewer.FinalJudged(judgement=found) if event.test:
            return ("good", "The suite passes", "") if found.suite_green else ("bad", "The suite fails", found.summary)
    return None


def _reviews(event: Event) -> Told | None:
    if not isinstance(event, reviewer.ReviewSubmitted):
        return None
    verdict = {"approve": "approved", "rework": "asked for changes", "unknown": "gave no verdict"}[event.verdict]
    tone: Tone = "good" if event.verdict == "approve" else "warn"
    return tone, f"{event.model} {verdict} ({event.stage} review)", event.comments


def _people(event: Event) -> Told | None:
    match event:
        case conductor.GateOpened():
            return "warn", f"Gate opened. {event.title}", event.text if event.kind == "question" else ""
        case conductor.GateAnswered(automatic=True):
            return "", "Gate passed with no person looking", ""
        case conductor.GateAnswered(approved=True):
            return "good", f"{'Answered' if event.comment else 'Approved'} by {event.by}", event.comment
        case conductor.GateAnswered():
            return "warn", f"Turned down by {event.by}", event.comment
        case session.MessageSent():
            return "busy", f"Message from {event.by}", event.text
        case session.PauseRequested():
            return "warn", "Pause requested", event.reason
        case session.PauseLifted():
            return "busy", f"Pause lifted by {event.by}", ""
        case session.CancelRequested():
            return "warn", f"Cancelled by {event.by}", ""
    return None


def _board(event: Event) -> Told | None:
    """An edit and a dependency are told by the amendment that comes with them."""
    match event:
        case board.TaskLinked(kind="related"):
            return "", f"Related to {event.other_id} by {event.by}", ""
        case board.TaskUnlinked(kind="related"):
            return "", f"Unlinked from {event.other_id} by {event.by}", ""
        case board.TaskPromoted():
            return "busy", f"Chosen to start next by {event.by}", ""
        case board.TaskCommented():
            return "", f"Comment from {event.by}", event.text
    return None


def _guardian(event: Event) -> Told | None:
    match event:
        case guardian.SignalRaised():
            return "warn", f"Signal: {spaced(event.kind)}", event.detail
        case guardian.AlignmentAssessed(score=None):
            return "", "Alignment unknown", event.reasons
        case guardian.AlignmentAssessed():
            return "good" if event.band == "on_track" else "warn", f"Alignment {event.score}%", event.reasons
        case guardian.SteeringIssued():
            return "warn", f"Intervention by {event.by}: {spaced(event.kind)}", event.text
        case guardian.SteeringResolved():
            return RESULT_TONES.get(event.result, ""), f"Result of {spaced(event.kind)}: {event.result}", ""
        case guardian.AgentStuck():
            return "bad", f"{event.agent_id} has been silent for {event.silent_seconds:g} s", ""
    return None


def _discoveries(event: Event) -> Told | None:
    match event:
        case coordination.DiscoveryMade():
            return "busy", f"Discovered ({spaced(event.type)}): {event.title}", event.description
        case coordination.DiscoveryAccepted():
            return "good", f"Discovery {event.discovery_id} accepted by {event.by}", ""
    return None


def _memory(event: Event) -> Told | None:
    match event:
        case memory.MemorySaved():
            return "", f"Saved a memory ({spaced(event.memory_type)})", event.content
        case memory.MemorySearched():
            return "", f"Searched memory: {counted(len(event.matches), 'match', 'matches')}", event.query
        case memory.PlaybookCurated() if event.changes:
            texts = "\n".join(change.text for change in event.changes)
            return "", f"Made {counted(len(event.changes), 'change')} to the playbook", texts
        case memory.PatternExtracted():
            return "", f"Pattern extracted by {event.by}: {event.name}", ""
        case memory.MemoryFailed():
            return "warn", "Memory could not learn from the task", event.error
    return None


def _code(event: Event) -> Told | None:
    match event:
        case agent.FileEdited():
            return "", f"{event.status.capitalize()} {event.path} (+{event.added} -{event.removed})", ""
        case space.FilesEdited():
            return "busy", f"{event.by} edited {counted(len(event.paths), 'file')}", "\n".join(event.paths)
        case space.MergePrepared() if event.conflicts:
            return "warn", f"Merge conflicts in {', '.join(event.conflicts)}", event.notes
        case conductor.TaskCompleted():
            return "good", "Merged", (event.commit_message or "").partition("\n")[0]
        case space.BranchDelivered():
            return "good", f"Delivered {event.branch} with {counted(len(event.commits), 'commit')}", ""
    return None


TELLERS: dict[Topic, Callable[[Event], Told | None]] = {
    "session": _session,
    "tasks": _tasks,
    "code": _code,
    "tests": _tests,
    "reviews": _reviews,
    "people": lambda event: _people(event) or _board(event),
    "guardian": _guardian,
    "discoveries": _discoveries,
    "memory": _memory,
    "steps": _steps,
}
