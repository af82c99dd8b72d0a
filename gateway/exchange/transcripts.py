"""Recognises other agents' own transcripts by their first line, to say how to make ATIF of them."""

from typing import Any

NAMES = {"claude": "Claude Code", "codex": "Codex"}


def conversion_advice(first: Any) -> str | None:
    agent = _writer_of(first)
    return agent and (
        f"this is a {NAMES[agent]} transcript; convert the session that it saved to ATIF, and name run.json instead. "
        f"In a clone of Wakeline, this runs Harbor's converter: `uv run examples/to_atif.py {agent} FILE run.json`"
    )


def _writer_of(first: Any) -> str | None:
    match first:
        case (
            {"type": str(), "sessionId": str()}
            | {"type": "summary", "leafUuid": str()}
            | {"type": "file-history-snapshot"}
            | {"type": "system" | "result", "subtype": str(), "session_id": str()}  # From `claude -p`.
        ):
            return "claude"
        case (
            {"type": "session_meta" | "response_item" | "turn_context" | "event_msg", "payload": dict()}
            | {"type": "thread.started"}  # From `codex exec --json`.
        ):
            return "codex"
    return None
