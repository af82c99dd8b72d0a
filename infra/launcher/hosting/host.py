"""The host process. It inherits the election lock, reads its address on stdin, and reports one line on stdout."""

import asyncio
import logging
import os
import signal
import sys
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from wakeline.contracts.base import Refused, Unavailable
from wakeline.event_store.imports import import_large
from wakeline.event_store.private_files import write_private
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address
from wakeline.launcher.hosting.election import IN_USE, READY, Lock
from wakeline.launcher.hosting.nats_server import private_nats
from wakeline.launcher.process import tune_process

logger = logging.getLogger(__name__)

LINGER_SECONDS = 1.0
"""Long enough for the next command of a script to find the host still there."""
POLL_SECONDS = 0.1


async def serve(home: Home, address: Address, in_use: Lock) -> None:
    pid_file = home.host / "pid"
    write_private(pid_file, str(os.getpid()))
    async with AsyncExitStack() as stack:
        stack.callback(pid_file.unlink, missing_ok=True)
        # Imported while NATS starts, which takes as long if a consumer keeps a large stream.
        importing = asyncio.create_task(asyncio.to_thread(import_large, "wakeline.launcher.hosting.hosted"))
        if not address.external_nats:
            await stack.enter_async_context(private_nats(home, address))
        await stack.enter_async_context((await importing).serve_home(home, address))
        _report(READY)
        if await _until_unused(in_use, pid_file):
            (home.host / Address.NAME).unlink(missing_ok=True)


async def _until_unused(in_use: Lock, pid_file: Path) -> bool:
    """False when the host must leave first, as when its cache is deleted. The commands then elect another."""
    told_to_stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, told_to_stop.set)
    last_needed = time.monotonic()
    while pid_file.exists() and not in_use.was_deleted() and not told_to_stop.is_set():
        if not in_use.take():
            last_needed = time.monotonic()
        elif time.monotonic() - last_needed >= LINGER_SECONDS:
            return True
        else:
            in_use.release()
        await asyncio.sleep(POLL_SECONDS)
    return False


def _report(line: str) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{' '.join(line.split())}\n".encode(errors="replace"))


def main() -> None:
    tune_process()
    home = Home(Path(sys.argv[1]))
    address = Address.model_validate_json(sys.stdin.buffer.read())
    with home.logging_to("host", address.secrets()), Lock(home.store / IN_USE) as in_use:
        try:
            asyncio.run(serve(home, address, in_use))
        except Exception as error:  # Whatever the cause, the command that is waiting must be told.
            logger.exception("the host failed")
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            known = isinstance(error, Refused | Unavailable)
            _report(address.secrets().mask(str(error) if known else f"the host failed: {error!r}"))
            sys.exit(1)


if __name__ == "__main__":
    main()
