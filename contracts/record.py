"""Pure look-ups in a session's recorded events: its start, its repository, an event by `seq`, and its task."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateEvent, GateOpened
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.integrity import PURGED
from wakeline.contracts.model.fold import fold
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import (
    BaseMoved,
    Claim,
    SessionStarted,
)

History = Sequence[Envelope]
"""The events that a session inherits, and then its own."""


def existing(history: History, session_id: str) -> History:
    if not history:
        raise no_such_session(session_id)
    return history


def opening(history: History, verb: str) -> SessionStarted:
    """Refuses a run that has no files or decisions. `verb` says what then cannot be done to it, as in "bisected"."""
    if not isinstance(start := history[0].event, SessionStarted):
        name, why = history[-1].session_id, "was imported from another tool, without its files and decisions"
        raise Refused("conflict", f"session {name} {why}, so it cannot be {verb}; `wakeline replay` shows it")
    return start


def repository(history: History) -> Repository:
    """With the base and the path that the history ends on."""
    return fold(each for each in history if isinstance(each.event, Claim | BaseMoved)).start.repository


def was_purged(history: History) -> bool:
    """A purge rewrites conversations, and so the hashes that their requests recorded no longer fit."""
    return any(PURGED in json.dumps(envelope.data) for envelope in history)


def event_at(history: History, seq: int) -> Envelope:
    if found := next((envelope for envelope in history if envelope.seq == seq), None):
        return found
    name = history[-1].session_id
    span = f"its events lie between {history[0].seq} and {history[-1].seq}"
    raise Refused("not_found", f"session {name} has no event {seq}; {span}, and `wakeline replay {name}` lists them")


def through(history: History, seq: int) -> list[Envelope]:
    return [envelope for envelope in history if envelope.seq <= seq]


def appends(history: History) -> Iterator[list[Envelope]]:
    return (list(append) for _, append in groupby(history, key=lambda envelope: envelope.append_end))


def with_tasks(history: History) -> Iterator[tuple[Envelope, str | None]]:
    """Each event and the task that it is about. An answer does not name one, but its gate does."""
    gates: dict[str, str | None] = {}
    for envelope in history:
        event = envelope.event
        if isinstance(event, GateOpened):
            gates[event.gate_id] = event.task_id
        yield envelope, gates.get(event.gate_id) if isinstance(event, GateEvent) else getattr(event, "task_id", None)


def require(kind: str, name: str | None, known: Sequence[str | None]) -> None:
    if name is not None and name not in known:
        names = ", ".join(dict.fromkeys(filter(None, known))) or "none"
        raise Refused("not_found", f"the session has no {kind} {name[:100]!r}; it has {names}")


def no_such_session(session_id: str) -> Refused:
    return Refused("not_found", f"there is no session {session_id[:100]!r}; `wakeline sessions` lists them")
