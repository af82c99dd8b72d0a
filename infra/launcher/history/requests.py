"""The request that a model was sent at one step, rebuilt by the folds that built it."""

import json
from collections.abc import Awaitable, Callable
from functools import reduce
from typing import Any

from wakeline.contracts import record
from wakeline.contracts.agent import AgentEvent, ModelRequested
from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.launcher.history.divergence import deciders


async def rebuild(history: record.History, seq: int, blob_text: Callable[[str], Awaitable[str]]) -> dict[str, Any]:
    envelope, request = _request_behind(history, seq)
    decider = deciders()[envelope.source]
    state = reduce(decider.evolve, record.through(history, envelope.seq), decider.initial)
    conversation = state.agents[request.agent_id].conversation
    system, tools = await blob_text(request.system), await blob_text(request.tools)
    for part, rebuilt, recorded in (
        ("system prompt", digest_of(system.encode()), request.system),
        ("list of tools", digest_of(tools.encode()), request.tools),
        ("conversation", conversation.digest, request.messages),
    ):
        if rebuilt != recorded:
            why = "has had a secret purged from it" if record.was_purged(history) else "does not fit its recorded hash"
            raise Refused("damaged", f"request {envelope.seq} cannot be rebuilt exactly: its {part} {why}")
    return {
        "seq": envelope.seq,
        "agent_id": request.agent_id,
        "step": request.step,
        "model": request.model,
        "system": system,
        "messages": conversation.messages,
        "tools": json.loads(tools),
        "parameters": request.parameters,
    }


def _request_behind(history: record.History, seq: int) -> tuple[Envelope, ModelRequested]:
    """A reply, a call or a result stands for the request that led to it."""
    named = record.event_at(history, seq)
    if isinstance(named.event, AgentEvent):
        for envelope in reversed(record.through(history, seq)):
            request = envelope.event
            if isinstance(request, ModelRequested) and request.agent_id == named.event.agent_id:
                if envelope.source in deciders():
                    return envelope, request
                break
    raise Refused("invalid", f"event {seq} ({named.type}) is not part of a step whose request was recorded")
