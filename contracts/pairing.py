"""Pairs a request with its result: both events map to the same `Work`."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from wakeline.contracts import agent, conductor, planner, reviewer, workspace
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope

WorkKind = Literal["model", "tool", "sandbox", "checks", "judgement", "review", "merge", "delivery", "plan", "gate"]
ToolEvent = agent.ToolUse | agent.ToolCompleted | agent.FileEdited | agent.SubagentInvoked

_WORDS: dict[WorkKind, str] = {
    "model": "a model call for {subject}",
    "tool": "call {number} of {subject}",
    "sandbox": "preparing {subject} with {tree}",
    "checks": "check {subject}",
    "judgement": "judging try {number} of {subject} at {tree:.12}",
    "review": "review {subject}",
    "merge": "merging {subject}, try {number}",
    "delivery": "the delivery",
    "plan": "plan {number}",
    "gate": "gate {subject}",
}


class Work(NamedTuple):
    """Identifies one piece of requested work within a session. `str` gives it in words."""

    kind: WorkKind
    subject: str = ""
    """The id of the agent, workspace, check, task, review or gate. Empty for the session as a whole."""
    number: str | int = ""
    """The call's id, the task's attempt or the plan's round."""
    tree: str = ""

    def __str__(self) -> str:
        if self.kind == "judgement" and not self.subject:
            return f"judging the final tree {self.tree[:12]}"
        return _WORDS[self.kind].format_map(self._asdict())


def tool_call(event: ToolEvent) -> Work:
    """The call that a use, a result, an edit or a hand-over to a subagent belongs to."""
    return Work("tool", event.agent_id, event.call_id)


def requested(event: Event) -> Work | None:
    """The work that this event asks for."""
    match event:
        case agent.ModelRequested():
            return Work("model", event.agent_id)
        case agent.ToolUse():
            return tool_call(event)
        case conductor.WorkspaceRequested():
            return Work("sandbox", event.workspace_id, tree=event.tree)
        case workspace.ChecksRequested():
            return Work("checks", event.check_id)
        case conductor.JudgementRequested():
            return Work("judgement", event.task_id, event.attempt, event.after)
        case conductor.FinalJudgementRequested():
            return Work("judgement", tree=event.after)
        case conductor.ReviewRequested():
            return Work("review", event.review_id)
        case conductor.MergeRequested():
            return Work("merge", event.task_id, event.attempt)
        case conductor.DeliveryRequested():
            return Work("delivery")
        case conductor.PlanRequested():
            return Work("plan", number=event.round)
        case conductor.GateOpened():
            return Work("gate", event.gate_id)
    return None


def completed(event: Event) -> Work | None:
    """The work that this event is the result of. An invalid tool call has a result, and no request."""
    match event:
        case agent.ModelReplied() | agent.ModelFailed():
            return Work("model", event.agent_id)
        case agent.ToolCompleted():
            return tool_call(event)
        case workspace.SandboxSpawned():
            return Work("sandbox", event.workspace_id, tree=event.tree)
        case workspace.ChecksCompleted():
            return Work("checks", event.check_id)
        case reviewer.ChecksJudged():
            return Work("judgement", event.task_id, event.attempt, event.tree)
        case reviewer.FinalJudged():
            return Work("judgement", tree=event.after)
        case reviewer.ReviewSubmitted():
            return Work("review", event.review_id)
        case workspace.MergePrepared():
            return Work("merge", event.task_id, event.attempt)
        case workspace.BranchDelivered():
            return Work("delivery")
        case planner.PlanSubmitted() | planner.PlanAbandoned():
            return Work("plan", number=event.round)
        case conductor.GateAnswered() | conductor.GateWithdrawn():
            return Work("gate", event.gate_id)
    return None


def with_requests(history: Iterable[Envelope]) -> Iterator[tuple[Envelope, Envelope | None]]:
    """Each event, with the request that it answers, if it is a result."""
    waiting: dict[Work, Envelope] = {}
    for envelope in history:
        if envelope.is_newer_version:
            yield envelope, None
            continue
        done = completed(envelope.event)
        yield envelope, waiting.pop(done, None) if done else None
        if work := requested(envelope.event):
            waiting[work] = envelope
