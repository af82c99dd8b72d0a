"""Recognises other agents' own transcripts by their first line, to say how to make ATIF of them."""

from typing import Any

CONVERT = "convert it to ATIF first, as with `uvx atif-make FILE -o run.json`, and name run.json instead"


def conversion_advice(first: Any) -> str | None:
    agent = _writer_of(first)
    return agent and f"this is a {agent} transcript; {CONVERT}"


def _writer_of(first: Any) -> str | None:
    match first:
        case (
            {"type": str(), "sessionId": str()}
            | {"type": "summary", "leafUuid": str()}
            | {"type": "file-history-snapshot"}
            | {"type": "system" | "result", "subtype": str(), "session_id": str()}  # From `claude -p`.
        ):
            return "Claude Code"
        case (
            {"type": "session_meta" | "response_item" | "turn_context" | "event_msg", "payload": dict()}
            | {"type": "thread.started"}  # From `codex exec --json`.
        ):
            return "Codex"
    return None
