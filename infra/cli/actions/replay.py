"""`wakeline replay`: a session's timeline, one request to a model, or a check of its decisions."""

import json

from wakeline.cli.connection import connect
from wakeline.cli.terminal import timeline
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts import record


async def replay(prefix: str, until: int | None, task_id: str | None, agent_id: str | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        history = await connection.client.history((await connection.find(prefix)).session_id)
    events = list(record.with_tasks(history))
    record.require("task", task_id, [task for _, task in events])
    record.require("agent", agent_id, [envelope.data.get("agent_id") for envelope in history])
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
    async with connect() as connection:
        sent = await connection.client.model_request((await connection.find(prefix)).session_id, seq)
    print(json.dumps(sent.model_dump(mode="json"), indent=None if as_json else 2))


async def check(prefix: str, until: int | None, *, as_json: bool) -> int:
    screen = Screen()
    async with connect() as connection:
        result = await connection.client.check_replay((await connection.find(prefix)).session_id, until)
    if as_json:
        screen.json(result.model_dump(mode="json"))
    elif found := result.divergence:
        screen.result(f"The first divergence is at seq {found.seq}, in the {found.service} service.", "bold red")
        screen.result(f"  recorded: {found.recorded}\n  today:    {found.today}")
    else:
        screen.result(f"No divergence in {result.events:,} events: today's code decides as was recorded.", "green")
    return 1 if result.divergence else 0
