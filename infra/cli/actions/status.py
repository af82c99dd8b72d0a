"""Shows sessions, their status and their events."""

from contextlib import aclosing

from wakeline.cli.connection import connect
from wakeline.cli.terminal import board, gates, health, outcome
from wakeline.cli.terminal.screen import Screen


async def sessions(limit: int, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        found = await connection.client.sessions(limit=limit)
    if as_json:
        for session in found:
            screen.json(session.model_dump(mode="json") | outcome.headline(session))
    elif found:
        screen.out.print(board.session_table(found))
    else:
        screen.note('There are no sessions yet. Start one with `wakeline run "GOAL"`.')


async def status(prefix: str | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        session = await connection.view(prefix)
        figures = await connection.client.health(session.session_id)
        if as_json:
            shown = session.model_dump(mode="json") | outcome.result(session)
            screen.json(shown | {"health": figures.model_dump(mode="json")})
            return
        screen.out.print(board.heading(session), soft_wrap=True)
        screen.out.print(board.board(session))
        if not session.imported_from:
            health.show(screen, figures, has_ended=session.ending is not None)
        for gate in session.gates:
            await gates.show(screen.out, connection.client, gate)
    screen.result("")
    outcome.describe(screen, session)


async def events(prefix: str | None, after: int, *, follow: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        session_id = None if prefix is None else (await connection.find(prefix)).session_id
        read = connection.client.follow if follow else connection.client.events
        async with aclosing(read(session_id=session_id, after=after)) as envelopes:
            async for envelope in envelopes:
                screen.json(envelope.model_dump(mode="json"))
