"""The private nats-server: started with credentials, restarted if it dies, and never left behind."""

import asyncio
import json
import logging
import os
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import JETSTREAM
from wakeline.event_store.private_files import write_private
from wakeline.event_store.retry import poll
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import NATS_USER, READER_USER, Address, is_listening
from wakeline.launcher.hosting.ports import LOOPBACK

logger = logging.getLogger(__name__)

MISSING = "nats-server is not installed: run `sudo apt-get install nats-server` (on macOS: `brew install nats-server`)"
START_SECONDS = 30
API_PREFIX = "wakeline.jetstream"
"""What readers send their JetStream requests to, in place of `$JS.API`."""
POLL_SECONDS = 0.02

# The shell becomes the server, and leaves a watcher on stdin. However the host ends, that pipe closes, and the watcher
# ends the process group that the two of them share.
DIE_WITH_HOST = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@" 3<&- </dev/null'


def find_nats_server() -> str | None:
    return shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin:/usr/local/sbin")


@asynccontextmanager
async def private_nats(home: Home, address: Address) -> AsyncIterator[None]:
    server = _Server(home, address)
    try:
        try:
            await server.start()
        except Refused:
            # Its data is only a copy of the store, and damage to it is the one cause that can be repaired here.
            shutil.rmtree(server.data, ignore_errors=True)
            await server.start()
        keeping = asyncio.create_task(server.keep_running())
        try:
            yield
        finally:
            keeping.cancel()
    finally:
        server.stop()


class _Server:
    def __init__(self, home: Home, address: Address) -> None:
        self.data = home.cache / "jetstream"
        self._log = home.logs / "nats.log"
        self._config = home.host / "nats.conf"
        self._address = address
        self._process: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        self.stop()
        if (program := find_nats_server()) is None:
            raise Refused("setup", MISSING)
        port = self._address.nats_port
        write_private(self._config, json.dumps({"listen": f"{LOOPBACK}:{port}", "accounts": accounts(self._address)}))
        with self._log.open("wb") as log:
            self._process = process = subprocess.Popen(
                ["/bin/sh", "-c", DIE_WITH_HOST, "nats", program, "-c", self._config, "-js", "-sd", self.data],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                # By default, Go lets its heap grow to twice what it holds.
                env={"PATH": os.environ.get("PATH", os.defpath), "GOGC": "40"},
                start_new_session=True,
            )

        async def has_started_or_exited() -> bool:
            return process.poll() is not None or await is_listening(port)

        if await poll(has_started_or_exited, every=POLL_SECONDS, seconds=START_SECONDS) and process.returncode is None:
            return
        last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise Refused("setup", f"nats-server did not start: {last_line or 'it gave no reason'}")

    async def keep_running(self) -> None:
        while True:
            await asyncio.sleep(0.2)
            if self._process is None or self._process.poll() is not None:
                logger.warning("nats-server stopped; starting it again")
                try:
                    await self.start()
                except (Refused, OSError) as error:
                    logger.warning("%s", error)

    def stop(self) -> None:
        if self._process:
            # Leaving the block closes its stdin, which ends a server that ignored the signal.
            with self._process as process, suppress(subprocess.TimeoutExpired):
                process.terminate()
                process.wait(1)
            self._process = None


def accounts(address: Address) -> dict[str, Any]:
    """Wakeline's own account, and a read-only one for users' consumers.

    Permissions on subjects would not be enough. NATS checks neither the reply subject of a request nor the deliver
    subject of a push consumer, so either could make the server itself publish on our subjects. Only three requests
    lead from the readers' account into ours, and readers cannot create consumers: `wakeline consumer` does.
    """
    requests = (f"CONSUMER.INFO.{JETSTREAM}.*", f"CONSUMER.MSG.NEXT.{JETSTREAM}.*")
    acknowledgements = f"$JS.ACK.{JETSTREAM}.*.*.*.*.*.*"
    ways_in = {f"{API_PREFIX}.{request}": f"$JS.API.{request}" for request in requests}
    ways_in[acknowledgements] = acknowledgements
    reader = {
        "user": READER_USER,
        "password": address.reader_password,
        "permissions": {"publish": list(ways_in), "subscribe": ["_INBOX.>"]},
    }
    return {
        "WAKELINE": {
            "jetstream": "enabled",
            "users": [{"user": NATS_USER, "password": address.nats_password}],
            "exports": [{"service": ours, "response_type": "stream"} for ours in ways_in.values()],
        },
        "READERS": {
            "users": [reader],
            "imports": [
                {"service": {"account": "WAKELINE", "subject": ours}, "to": theirs} for theirs, ours in ways_in.items()
            ],
        },
    }
