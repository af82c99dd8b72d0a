"""Reads a history through the gateway. No model is called, and no command is run."""

import json
from dataclasses import asdict

from wakeline.cli.connection import connect
from wakeline.cli.terminal import timeline
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts import record
from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import SessionForked
from wakeline.gateway.client import Client


async def replay(prefix: str, until: int | None, task_id: str | None, agent_id: str | None, *, as_json: bool) -> None:
    screen = Screen()
    events = list(record.with_tasks(await _history(prefix)))
    record.require("task", task_id, [task for _, task in events])
    record.require("agent", agent_id, [envelope.data.get("agent_id") for envelope, _ in events])
    for envelope, task in events:
        if until is not None and envelope.seq > until:
            break
        if task_id not in (None, task) or agent_id not in (None, envelope.data.get("agent_id")):
            continue
        if as_json:
            screen.json(envelope.model_dump(mode="json"))
        else:
            timeline.show(screen, envelope, task)


async def request(prefix: str, seq: int, *, as_json: bool) -> None:
    from wakeline.launcher.history.requests import rebuild

    async with connect() as connection:
        history = await _read(connection.client, (await connection.find(prefix)).session_id)
        rebuilt = await rebuild(history, seq, connection.client.blob_text)
    print(json.dumps(rebuilt, indent=None if as_json else 2))


async def check(prefix: str, until: int | None, *, as_json: bool) -> int:
    from wakeline.launcher.history.divergence import first_divergence
    from wakeline.launcher.history.misjudgement import first_misjudgement

    screen = Screen()
    async with connect() as connection:
        history = await _read(connection.client, (await connection.find(prefix)).session_id)
        record.opening(history, "checked")
        checked = [envelope for envelope in history if until is None or envelope.append_end <= until]
        found = first_divergence(checked)
        earlier = [envelope for envelope in checked if found is None or envelope.seq < found.seq]
        found = await first_misjudgement(earlier, connection.client.blob_text) or found
    if as_json:
        screen.json(
            {"session_id": history[-1].session_id, "events": len(checked), "divergence": found and asdict(found)}
        )
    elif found:
        screen.result(f"The first divergence is at seq {found.seq}, in the {found.service} service.", "bold red")
        screen.result(f"  recorded: {found.recorded}\n  today:    {found.today}")
    else:
        screen.result(f"No divergence in {len(checked):,} events: today's code decides as was recorded.", "green")
    return 1 if found else 0


async def _history(prefix: str) -> record.History:
    async with connect() as connection:
        return await _read(connection.client, (await connection.find(prefix)).session_id)


async def _read(client: Client, session_id: str) -> list[Envelope]:
    own = [envelope async for envelope in client.events(session_id=session_id)]
    if not own or not isinstance(fork := own[0].event, SessionForked):
        return own
    parents = await _read(client, fork.parent_id)
    at = next((envelope.seq for envelope in parents if envelope.id == fork.at_id), None)
    if at is None:
        raise Refused("damaged", f"session {session_id} was forked from an event of {fork.parent_id} that is not here")
    return [*record.through(parents, at), *own]
