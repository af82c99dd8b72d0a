"""A command's side of hosting: join the home's host, start one if there is none, and replace one that dies."""

import asyncio
import fcntl
import logging
import os
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Self, cast

from wakeline.contracts.base import Refused
from wakeline.event_store.retry import poll
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address, Backends, is_listening

logger = logging.getLogger(__name__)

READY = "ready"
START_SECONDS = 60
POLL_SECONDS = 0.03
WATCH_SECONDS = 0.25
ELECTION = "host.lock"
IN_USE = "guests.lock"


class Lock:
    """An `flock`. It is held until it is released, or until every process that has its descriptor closes it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def take(self, *, shared: bool = False) -> bool:
        try:
            fcntl.flock(self.descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def was_deleted(self) -> bool:
        try:
            return not os.path.samestat(os.fstat(self.descriptor), self._path.stat())
        except FileNotFoundError:
            return True


@asynccontextmanager
async def use_host(home: Home) -> AsyncIterator[Address]:
    async def is_up() -> bool:
        return await _start_if_absent(home, address) or await is_listening(address.gateway_port)

    home.prepare()
    with Lock(home.store / IN_USE) as in_use, ExitStack() as ports:
        try:
            async with asyncio.timeout(START_SECONDS):
                address = cast(Address, await poll(partial(_try_to_join, home, in_use, ports), every=POLL_SECONDS))
                await poll(is_up, every=POLL_SECONDS)
        except TimeoutError:
            raise Refused("setup", f"the host did not start in {START_SECONDS} s; see {home.logs}") from None
        keeping = asyncio.create_task(_keep_host(home, in_use, address))
        try:
            yield address
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])


async def _try_to_join(home: Home, in_use: Lock, ports: ExitStack) -> Address | None:
    """None while a host that this command cannot use is still leaving."""
    backends = Backends.from_environment()
    if alone := in_use.take():
        with Lock(home.store / ELECTION) as election:
            if election.take():
                Address.fresh(home, backends, ports).write(home)
    # Only a command that is alone renews the address, so one that is read under the shared lock stays true.
    if in_use.take(shared=True) and (address := Address.read(home)):
        if (mismatch := address.mismatch(backends)) is None:
            return address
        if not alone and await _is_shared(in_use):
            raise Refused("setup", f"another command is using {home.path} with {mismatch}")
    in_use.release()
    return None


async def _is_shared(in_use: Lock) -> bool:
    in_use.release()
    await asyncio.sleep(WATCH_SECONDS)
    return not in_use.take()


async def _keep_host(home: Home, in_use: Lock, address: Address) -> None:
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        if in_use.was_deleted():
            return  # The store went with it, and a new, empty one would only hide that.
        try:
            if Address.read(home) is None:
                address.write(home)
            await _start_if_absent(home, address)
        except (Refused, OSError) as error:
            logger.warning("could not replace the host: %s", error)


async def _start_if_absent(home: Home, address: Address) -> bool:
    with Lock(home.store / ELECTION) as election:
        if not election.take():
            return False
        home.prepare()
        with (home.logs / "host.log").open("ab") as log:
            host = subprocess.Popen(
                [sys.executable, "-I", "-m", "wakeline.launcher.hosting.host", home.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[election.descriptor],
                start_new_session=True,
                cwd="/",
            )
    report = await asyncio.to_thread(_read_report, host, address)
    if report != READY:
        raise Refused("setup", report or f"the host stopped as it started; see {home.logs / 'host.log'}")
    return True


def _read_report(host: "subprocess.Popen[bytes]", address: Address) -> str:
    assert host.stdin and host.stdout
    threading.Thread(target=host.wait, daemon=True).start()
    with host.stdin:
        host.stdin.write(address.model_dump_json().encode())
    with host.stdout:
        return host.stdout.readline().decode(errors="replace").strip()
