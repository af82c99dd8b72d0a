"""A command's side of hosting: join the home's host, start one if there is none, and replace one that dies."""

import asyncio
import logging
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from wakeline.contracts.base import Refused
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address, Backends, is_listening
from wakeline.launcher.hosting.locks import ELECTION, GUESTS, Lock

logger = logging.getLogger(__name__)

READY = "ready"
START_SECONDS = 60
POLL_SECONDS = 0.03
WATCH_SECONDS = 0.25


@asynccontextmanager
async def use_host(home: Home) -> AsyncIterator[Address]:
    home.prepare()
    with Lock(home.store / GUESTS) as guests:
        try:
            async with asyncio.timeout(START_SECONDS):
                address = await _join(home, guests, Backends.from_environment())
                while not await _start_if_absent(home, address) and not await is_listening(address.gateway_port):
                    await asyncio.sleep(POLL_SECONDS)
        except TimeoutError:
            raise Refused("setup", f"the host did not start in {START_SECONDS} s; see {home.logs}") from None
        keeping = asyncio.create_task(_keep_host(home, guests, address))
        try:
            yield address
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])


async def _join(home: Home, guests: Lock, backends: Backends) -> Address:
    while True:
        if alone := guests.take():
            with Lock(home.store / ELECTION) as election:
                if election.take():
                    Address.fresh(home, backends).write(home)
        # Only a command that is alone renews the address, so one that is read under the shared lock stays true.
        if guests.take(shared=True) and (address := Address.read(home)):
            if address.backends == backends:
                return address
            if not alone and await _has_company(guests):
                variable = backends.variable_that_differs(address.backends)
                raise Refused("setup", f"another command is using {home.path} with a different {variable}")
        guests.release()
        await asyncio.sleep(POLL_SECONDS)


async def _has_company(guests: Lock) -> bool:
    guests.release()
    await asyncio.sleep(WATCH_SECONDS)
    return not guests.take()


async def _keep_host(home: Home, guests: Lock, address: Address) -> None:
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        if guests.was_deleted():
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
    report = await asyncio.to_thread(_hear_from, host, address)
    if report != READY:
        raise Refused("setup", report or f"the host stopped as it started; see {home.logs / 'host.log'}")
    return True


def _hear_from(host: "subprocess.Popen[bytes]", address: Address) -> str:
    assert host.stdin and host.stdout
    threading.Thread(target=host.wait, daemon=True).start()
    with host.stdin:
        host.stdin.write(address.model_dump_json().encode())
    with host.stdout:
        return host.stdout.readline().decode(errors="replace").strip()
