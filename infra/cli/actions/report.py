"""Prints a batch's report."""

from wakeline.cli.connection import connect
from wakeline.cli.terminal import report as terminal
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.gateway.client import Client
from wakeline.gateway.views.report_markdown import markdown_of


async def report(batch_id: str, *, as_markdown: bool, as_json: bool) -> None:
    if as_markdown and as_json:
        raise Refused("invalid", "choose --markdown or --json, not both")
    async with connect() as connection:
        if as_json:
            Screen().json((await connection.client.report(batch_id)).model_dump(mode="json"))
        elif as_markdown:
            print(markdown_of(await connection.client.report(batch_id)), end="")
        else:
            await show(connection.client, batch_id)


async def show(client: Client, batch_id: str) -> None:
    terminal.show(Screen(), await client.report(batch_id))
