"""`wakeline up`: a gateway with a worker of its own, for the sessions that are started through it."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from wakeline.contracts.base import Refused
from wakeline.contracts.github import NO_TOKEN
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.dashboard.access import BrowserAccess
from wakeline.gateway.github.service import serve_github
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway
from wakeline.gateway.telegram.service import bot_token, serve_telegram
from wakeline.launcher import this_machine
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address
from wakeline.launcher.telemetry.metrics import MetricsApp
from wakeline.launcher.wiring import download_repository
from wakeline.launcher.worker import Worker


class LocalServer:
    def __init__(self, home: Home, tell: Callable[[str], None]) -> None:
        """Refuses a config that cannot work, before any host is started."""
        self._home, self._config, self._tell = home, load_config(home), tell
        self.bot = bot_token(self._config.telegram, os.environ)
        self._github, self.watches = self._config.github.with_token(os.environ), self._config.github.watch
        if self.watches and self._github.token is None:
            raise Refused("setup", f"the config has [[github.watch]], so {NO_TOKEN}")

    def sign_in_link(self, url: str, token: str) -> str:
        return BrowserAccess(token).link(url)

    @asynccontextmanager
    async def serving(self, address: Address, secrets: Secrets, port: int, token: str) -> AsyncIterator[str]:
        """Gives the gateway's URL."""
        async with this_machine.open_log(address, secrets) as log:
            worker = Worker(log, self._home)
            download = partial(download_repository, log, self._home, self._github)
            gateway = Gateway(log, worker.name, self._github, download, self._home.checkpoints)
            metrics = MetricsApp(worker.telemetry, log.bus).guarded_route(token, gateway.tokens)
            # The worker stops first, so that whoever follows a session sees that it was suspended.
            async with (
                serve_gateway(gateway, token, port, open_routes=[metrics]) as url,
                this_machine.serve_publishing(log.bus),
                worker.serving(takes_the_queue=True),
                serve_telegram(self._config.telegram, self.bot, log, url, token),
                serve_github(gateway, self._config.github, this_machine.checkouts(self._home), self._tell),
            ):
                yield url
