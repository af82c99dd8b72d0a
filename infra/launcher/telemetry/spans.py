"""A session's spans, as a fold over its events. Every process works out the same ids, so no context has to travel.

A span holds names, ids and numbers. It never holds text that a person, a model or a command wrote.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from wakeline.contracts import agent, conductor, reviewer, session, workspace
from wakeline.contracts.base import Event, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model.task import SETTLED, Task, Tasks, evolve_tasks
from wakeline.contracts.pairing import Work, completed, requested

Attributes = Mapping[str, str | int | float | bool | None]
Key = Work | tuple[str, str | None]
"""A piece of work, or `task` or `phase` with a task's id."""

CONDUCTOR = "conductor"
CALLS = ("model", "tool")
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


@dataclass(frozen=True)
class Span:
    name: str
    trace_id: int
    span_id: int
    parent_id: int | None
    service: str
    """While the span is open, the service that asked for the work. Then the one that did it, which exports it."""
    start: datetime
    end: datetime
    attributes: Attributes = field(default_factory=dict)
    link: "Span | None" = None


class Spans:
    """A task is a trace, with a span for each phase. What belongs to no task is in the session's own trace."""

    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._roots: dict[str | None, Span] = {}
        self._open: dict[Key, Span] = {}
        self._tasks: Tasks = {}
        self._outside: set[str] = set()

    def calls(self) -> Iterator[Span]:
        """The model call or tool call that each agent at work is waiting for."""
        for key, span in self._open.items():
            task = span.attributes.get("wakeline.task.id")
            # A call that its task outlives gets no result. Only memory works on a task that is over.
            if key[0] in CALLS and (task is None or ("task", task) in self._open or span.service == "memory"):
                yield span

    def fold(self, envelope: Envelope) -> list[Span]:
        """Gives the spans that this event ends."""
        if envelope.is_newer_version:
            return []
        event = envelope.event
        if retired := event.retires:
            self._open = {key: span for key, span in self._open.items() if key[0] not in CALLS or key[1] not in retired}
        is_step = isinstance(event, agent.AgentEvent)
        ended = [] if is_step else [*self._fold_session(envelope), *self._fold_task(envelope)]
        is_outside = isinstance(event, agent.AgentEvent) and self._fold_outside(event, envelope)
        if (work := requested(event)) and (described := _describe_request(event)):
            self._begin(work, *described, envelope)
        elif (work := completed(event)) and work in self._open:
            span = self._end(work, _describe_result(event), envelope, envelope.source)
            if isinstance(event, agent.ModelReplied | agent.ToolCompleted) and event.seconds:
                # Our own request may be from before a pause or a crash. An outside agent's is known only later.
                start = span.end - timedelta(seconds=event.seconds)
                span = replace(span, start=start if is_outside else max(span.start, start))
            ended.append(span)
        return ended

    def _fold_outside(self, event: agent.AgentEvent, envelope: Envelope) -> bool:
        """Whether the agent is an outside one. No request comes before its model's reply, so that begins the span."""
        if isinstance(event, agent.AgentStarted) and event.outside:
            self._outside.add(event.agent_id)
        if event.agent_id not in self._outside:
            return False
        if isinstance(event, agent.ModelFailed) or (isinstance(event, agent.ModelReplied) and not event.no_call):
            self._begin(Work("model", event.agent_id), *_describe_chat(event.model, "coder"), envelope)
        return True

    def _fold_session(self, envelope: Envelope) -> Iterator[Span]:
        match envelope.event:
            case session.SessionStarted():
                self._begin_trace(None, envelope)
            case session.SessionForked():
                self._open.setdefault(("task", None), self._roots[None])
                self._open = {key: replace(span, start=envelope.time) for key, span in self._open.items()}
                self._roots = {key[1]: span for key, span in self._open.items() if key[0] == "task"}
            case session.SessionEnded(outcome=outcome):
                error = outcome if outcome in ("failed", "refused") else None
                yield from self._end_trace(None, {"wakeline.outcome": outcome, "error.type": error}, envelope)
                for unfinished in self._roots:
                    yield from self._end_trace(unfinished, {"wakeline.outcome": "unfinished"}, envelope)

    def _fold_task(self, envelope: Envelope) -> Iterator[Span]:
        name = getattr(envelope.event, "task_id", None) or ""
        before, self._tasks = self._tasks.get(name), evolve_tasks(self._tasks, envelope, head="")
        if (task := self._tasks.get(name)) is None or (before and _stage(before) == _stage(task)):
            return
        if before and before.created_seq != task.created_seq:
            yield from self._end_trace(name, {"wakeline.outcome": "replaced"}, envelope)
        if task.phase in SETTLED:
            error = {"error.type": "failed"} if task.phase == "failed" else {}
            yield from self._end_trace(name, {"wakeline.outcome": task.phase, **error}, envelope)
            return
        if ("phase", name) in self._open:
            yield self._end(("phase", name), {}, envelope, CONDUCTOR)
        if ("task", name) not in self._open:  # It is new, or a sync merges it again.
            self._begin_trace(name, envelope)
        self._begin(("phase", name), task.phase, {}, envelope)

    def _begin_trace(self, task: str | None, envelope: Envelope) -> None:
        ids = self._id(envelope, "trace", 32), self._id(envelope, "task", 16), None
        about = {"wakeline.session.id": self._session_id, "wakeline.task.id": task}
        name, link = (f"task {task}", self._roots[None]) if task else ("session", None)
        root = Span(name, *ids, CONDUCTOR, envelope.time, envelope.time, about, link)
        self._roots[task] = self._open["task", task] = root

    def _end_trace(self, task: str | None, result: Attributes, envelope: Envelope) -> Iterator[Span]:
        if ("phase", task) in self._open:
            yield self._end(("phase", task), {}, envelope, CONDUCTOR)
        if ("task", task) in self._open:
            yield self._end(("task", task), result, envelope, CONDUCTOR)

    def _begin(self, key: Key, name: str, about: Attributes, envelope: Envelope) -> None:
        task = getattr(envelope.event, "task_id", None)
        parent = self._open.get(("phase", task)) or self._roots.get(task) or self._roots[None]
        ids = parent.trace_id, self._id(envelope, key[0], 16), parent.span_id
        about = {"wakeline.session.id": self._session_id, "wakeline.task.id": task, **about}
        if key[0] in CALLS:
            about["gen_ai.conversation.id"] = f"{self._session_id}/{key[1]}"
        self._open[key] = Span(name, *ids, envelope.source, envelope.time, envelope.time, about)

    def _end(self, key: Key, result: Attributes, envelope: Envelope, service: str) -> Span:
        span = self._open.pop(key)
        attributes = {**span.attributes, **result, "wakeline.seq": envelope.seq}
        return replace(span, service=service, end=envelope.time, attributes=attributes)

    def _id(self, envelope: Envelope, purpose: str, digits: int) -> int:
        """A fork inherits its parent's events, and gets ids of its own."""
        return int(digest_of(f"{self._session_id}/{envelope.id}/{purpose}".encode())[:digits], 16)


def _stage(task: Task) -> tuple[object, ...]:
    """A new span of a phase begins whenever this changes, so also at a takeover."""
    return task.created_seq, task.phase, task.attempt, task.agent_id


def _describe_request(event: Event) -> tuple[str, Attributes] | None:
    """The span's name and first attributes. None for work that has no span of its own."""
    match event:
        case agent.ModelRequested():
            return _describe_chat(event.model, event.role)
        case agent.ToolUse():
            about = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": event.tool,
                "gen_ai.tool.call.id": event.call_id,
            }
            return f"execute_tool {event.tool}", about
        case conductor.WorkspaceRequested():
            return "start sandbox", {}
        case workspace.ChecksRequested():
            return "run checks", {"wakeline.checks.purpose": event.purpose}
        case conductor.JudgementRequested():
            return "judge checks", {"wakeline.checks.stage": event.stage}
        case conductor.MergeRequested():
            return "merge", {}
        case conductor.DeliveryRequested():
            return "deliver", {}
    return None


def _describe_chat(name: str, role: str) -> tuple[str, Attributes]:
    provider, model = name.split("/", 1) if "/" in name else ("litellm", name)
    about = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
        "gen_ai.agent.name": role,
    }
    return f"chat {model}", about


def _describe_result(event: Event) -> Attributes:
    match event:
        case agent.ModelReplied() | agent.ModelFailed():
            failure = {"error.type": event.kind} if isinstance(event, agent.ModelFailed) else {}
            if (charge := agent.charge_of(event)) is None:
                return failure
            return {
                "gen_ai.usage.input_tokens": charge.usage.input_tokens,
                "gen_ai.usage.output_tokens": charge.usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": charge.usage.cache_read_tokens,
                "gen_ai.usage.cache_write.input_tokens": charge.usage.cache_write_tokens,
                "wakeline.cost_usd": charge.cost_usd,
                **failure,
            }
        case agent.ToolCompleted():
            error = "interrupted" if event.interrupted else "tool_error" if event.is_error else None
            return {"process.exit.code": event.exit_code, "error.type": error}
        case workspace.SandboxSpawned():
            return {"wakeline.sandbox.kind": event.kind}
        case workspace.ChecksCompleted():
            passed = event.test.passed if event.test else None
            return {"wakeline.passed": passed, "wakeline.checks.cached": event.cached}
        case reviewer.ChecksJudged():
            return {"wakeline.passed": event.judgement.passed}
        case workspace.MergePrepared():
            return {"wakeline.conflicts": len(event.conflicts)}
    return {}
