"""Makes room in a full context with no model call, so that it costs nothing, cannot fail and replays exactly."""

import json
from collections.abc import Sequence

from wakeline.contracts.agent import ContextCompacted
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN, ContextEntry
from wakeline.services.kit.text import clip, one_line, subject_of

FULL = 0.8
# A compaction spoils the provider's cache, so each one frees enough for many steps.
AFTERWARDS = 0.4
NOTES = 0.1
MAX_NOTES_CHARS = 30_000
SHORTEST_RESULT = 400

_HEADING = (
    "Your earlier steps were removed to make room. The files keep every change that you made: read them again when "
    "you need them. This is what you did:"
)
_TODO_HEADING = "\n\nYour to-do list:\n"


def compaction(agent: Agent) -> ContextCompacted | None:
    """What to drop, or None when there is room, or when nothing worth dropping is left."""
    if agent.tokens <= agent.window * FULL or not agent.steps:
        return None
    entries = agent.conversation.entries
    density = 1 + agent.undercount / (agent.start.prefix_tokens + agent.conversation.tokens)
    fixed = agent.start.prefix_tokens + sum(entry.tokens for entry in entries if entry.step is None)
    room = int(agent.window * AFTERWARDS / density) - fixed
    keep_from = _first_step_that_fits(entries, room, agent.steps)
    summary = _summary(agent, [entry for entry in entries if entry.step and entry.step < keep_from])
    proposal = ContextCompacted(
        **agent.ids,
        keep_from=keep_from,
        notes=_notes(agent, summary),
        summary=summary.strip(),
        result_chars=_result_chars([entry for entry in entries if (entry.step or 0) >= keep_from], room),
    )
    freed = agent.conversation.tokens - agent.conversation.compacted(proposal).tokens
    return proposal if freed > agent.conversation.tokens // 20 else None


def _first_step_that_fits(entries: Sequence[ContextEntry], room: int, last_step: int) -> int:
    for entry in reversed(entries):
        if entry.step:
            room -= entry.tokens
            if room < 0:
                return min(entry.step + 1, last_step)
    return 1


def _result_chars(kept: Sequence[ContextEntry], room: int) -> int | None:
    results = [entry for entry in kept if entry.message["role"] == "tool"]
    if not results or sum(entry.tokens for entry in kept) <= room:
        return None
    return max(room * CHARS_PER_TOKEN // len(results), SHORTEST_RESULT)


def _summary(agent: Agent, dropped: Sequence[ContextEntry]) -> str:
    limit = min(int(agent.window * NOTES * CHARS_PER_TOKEN), MAX_NOTES_CHARS)
    return clip("\n".join(filter(None, [agent.summary, *map(_note, dropped)])), limit)


def _notes(agent: Agent, summary: str) -> str:
    todos = "\n".join(f"- [{todo.status}] {one_line(todo.content, 200)}" for todo in agent.todos)
    return f"{_HEADING}\n{summary}{_TODO_HEADING + todos if todos else ''}" if summary else ""


def _note(entry: ContextEntry) -> str:
    message = entry.message
    match message["role"]:
        case "assistant":
            calls = [_call_note(**call["function"]) for call in message.get("tool_calls", ())]
            return " ".join(filter(None, [f"{entry.step}.", one_line(message["content"] or "", 400), *calls]))
        case "tool":
            return f"   -> {one_line(message['content'], 100)}"
    return ""


def _call_note(name: str, arguments: str) -> str:
    return f"{name}({subject_of(json.loads(arguments), 120)})"
