"""Serves the gateway, and hosts the sessions that are started through it."""

import asyncio
import os
import secrets

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen
from wakeline.gateway.dashboard.access import Access
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway
from wakeline.gateway.telegram.service import bot_token, serve_telegram
from wakeline.launcher import this_machine
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home, given_token
from wakeline.launcher.stop_signals import stop_requests
from wakeline.launcher.telemetry.metrics import Metrics
from wakeline.launcher.worker import Worker


async def up(port: int) -> None:
    screen = Screen()
    config = load_config(Home.from_environment())
    telegram, github = config.telegram, config.github.with_token(os.environ)
    bot = bot_token(telegram, os.environ)
    token = given_token() or secrets.token_hex(24)
    # While the host starts, so that the first session does not wait seconds for it.
    importing = asyncio.create_task(asyncio.to_thread(this_machine.import_litellm))
    async with connect(token) as connection, connection.log() as log:
        await importing
        with stop_requests() as stop:
            worker = Worker(log, connection.home)
            metrics = Metrics(worker.telemetry, log.bus).guarded_route(token)
            # The worker stops first, so that whoever follows a session hears that it was suspended.
            async with (
                serve_gateway(Gateway(log, worker.name, github), token, port, open_routes=[metrics]) as url,
                worker.serving(),
                serve_telegram(telegram, bot, log, url, token),
            ):
                screen.note(f"Wakeline is up at {url}. Ctrl-C stops it.")
                screen.note(f"Sign in to the dashboard: {Access(token).link(url)}", "bold")
                if bot:
                    screen.note(f"The Telegram bot is on. Its errors go to {connection.home.logs / 'commands.log'}")
                screen.note("To use it from another shell:")
                screen.result(f"export WAKELINE_URL={url}" + ("" if given_token() else f" WAKELINE_TOKEN={token}"))
                await stop.wait()
