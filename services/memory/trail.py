"""A task's way from its coder to its outcome, folded from its events, and the record that the executor makes of it."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from wakeline.contracts.agent import AgentStarted, FileEdited, ToolCompleted, ToolUse
from wakeline.contracts.base import Event, digest_of
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.conductor import TaskAssigned, TaskReturned
from wakeline.contracts.coordination import TaskAmended
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.memory import ExecutionDetails, MemoryPreloaded, MemorySaved, Shown, TaskRecord
from wakeline.contracts.reviewer import ChecksJudged, ReviewSubmitted
from wakeline.services.kit.text import clip, one_line
from wakeline.services.memory.knowledge.text_rules import task_type

KEPT_MOVES = 80
KEPT_VERDICTS = 12
KEPT_NAMES = 40


@dataclass(frozen=True)
class Trail:
    assigned: TaskAssigned
    began: datetime
    work: str
    """The id of the event that last handed the task on. A fork shares it with its parent until their work parts."""
    coders: frozenset[str] = frozenset()
    calls: dict[str, str] = field(default_factory=dict)
    """By agent, its open call in a few words."""
    moves: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    verdicts: tuple[str, ...] = ()
    returns: tuple[str, ...] = ()
    retries: int = 0
    summary: str = ""
    shown: Shown = field(default_factory=Shown)
    lesson_ids: tuple[str, ...] = ()


def short_id(*parts: str) -> str:
    return "m" + digest_of("\0".join(parts).encode())[:15]


def follow(trail: Trail, envelope: Envelope) -> Trail:
    match event := envelope.event:
        case TaskAssigned():
            return replace(trail, assigned=event, work=envelope.id)
        case TaskAmended():
            return replace(trail, assigned=trail.assigned.model_copy(update={"spec": event.spec}))
        case AgentStarted(role="coder"):
            return replace(trail, coders=trail.coders | {event.agent_id})
        case TaskSubmitted():
            return replace(trail, summary=event.summary, work=envelope.id)
        case TaskReturned():
            returns = (*trail.returns, one_line(f"Sent back ({event.cause}): {event.reasons}", 600))
            return replace(trail, returns=returns[-KEPT_VERDICTS:], retries=trail.retries + 1)
        case ChecksJudged():
            return _judged(trail, f"Checks {'passed' if event.judgement.passed else 'failed'}", event.judgement.summary)
        case ReviewSubmitted():
            return _judged(trail, f"Review by the {event.stage}: {event.verdict}", event.comments)
        case MemorySaved():
            return replace(trail, lesson_ids=_with(trail.lesson_ids, event.memory_id))
    return _by_a_coder(trail, event) if getattr(event, "agent_id", None) in trail.coders else trail


def record(trail: Trail, session_id: str, failure: str | None, now: datetime) -> TaskRecord:
    spec = trail.assigned.spec
    details = ExecutionDetails(
        tools_used=trail.tools,
        files_modified=trail.files,
        duration_seconds=max(round((now - trail.began).total_seconds()), 0),
        retry_count=trail.retries,
        steps=trail.steps,
        errors=(*trail.returns, *([] if failure is None else [one_line(f"Failed: {failure}", 600)])),
    )
    return TaskRecord(
        task_id=f"{session_id}.{spec.id}",
        description=clip(f"{spec.title}\n\n{spec.description}".strip(), 10_000),
        task_type=task_type(spec.title, spec.kind),
        agent_id=trail.assigned.agent_id,
        outcome="success" if failure is None else "failure",
        learnings=clip(trail.summary, 4000),
        details=details,
    )


def _by_a_coder(trail: Trail, event: Event) -> Trail:
    match event:
        case MemoryPreloaded(shown=shown):
            both = {name: tuple(dict.fromkeys((*ids, *getattr(shown, name)))) for name, ids in trail.shown}
            return replace(trail, shown=Shown(**both))
        case ToolUse():
            subject = one_line(str(event.input.get("file_path") or next(iter(event.input.values()), "")), 150)
            steps = _with(trail.steps, f"Run {subject}") if event.tool == "Bash" else trail.steps
            calls = {**trail.calls, event.agent_id: f"{event.tool}({subject})"}
            return replace(trail, calls=calls, steps=steps, tools=_with(trail.tools, event.tool))
        case ToolCompleted():
            went_wrong = event.is_error or bool(event.exit_code)
            result = "failed: " + " ".join(clip(event.output, 400).split()) if went_wrong else "ok"
            calls = dict(trail.calls)
            move = f"{calls.pop(event.agent_id, event.tool)} -> {result}"
            return replace(trail, calls=calls, moves=(*trail.moves, move)[-KEPT_MOVES:])
        case FileEdited(path=path):
            return replace(trail, files=_with(trail.files, path), steps=_with(trail.steps, f"Change {path}"))
    return trail


def _judged(trail: Trail, verdict: str, words: str) -> Trail:
    return replace(trail, verdicts=(*trail.verdicts, f"{verdict}. {clip(words, 1500)}")[-KEPT_VERDICTS:])


def _with(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return names if name in names or len(names) >= KEPT_NAMES else (*names, name)
