"""Runs the publisher and the watchers beside a worker. They take turns, as GitHub asks for one request at a time."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.github import GitHubSettings
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.publisher import Checkouts, Publisher
from wakeline.gateway.github.watcher import Watcher
from wakeline.gateway.rest.endpoint import Gateway

logger = logging.getLogger(__name__)

TURN_SECONDS = 1


@asynccontextmanager
async def serve_github(
    gateway: Gateway, settings: GitHubSettings, checkouts: Checkouts, tell: Callable[[str], None]
) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """Gives a function that publishes what is due, for a command that is about to end."""
    turn = asyncio.Lock()
    async with GitHubApi.connect(gateway.github) as github:
        publisher = Publisher(gateway, github, checkouts, tell)
        watchers = [Watcher(watch, gateway, github, checkouts, tell) for watch in settings.watch]

        async def publish() -> None:
            async with turn:
                await publisher.publish_due()

        async def repeat(step: Callable[[], Awaitable[None]], seconds: float) -> None:
            while True:
                try:
                    async with turn:
                        await step()
                except (Unavailable, Refused) as error:
                    logger.warning("the store does not serve the work with GitHub: %s", error)
                await asyncio.sleep(seconds)

        steps = [(publisher.publish_due, TURN_SECONDS), *((each.poll, settings.poll_seconds) for each in watchers)]
        loops = [asyncio.create_task(repeat(*each)) for each in steps]
        try:
            yield publish
        finally:
            for loop in loops:
                loop.cancel()
            await asyncio.wait(loops)
