"""Backs up this home's SQLite store, or moves it to PostgreSQL. Both read its file, and start no host."""

import asyncio
import os
import time
from pathlib import Path

from wakeline.cli.connection import is_remote
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.integrity import Verification
from wakeline.event_store.backup import back_up, move_to_postgres
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import STORE_URL, host_folder

HOST_LEAVES_SECONDS = 5


async def backup(destination: Path, *, as_json: bool) -> None:
    if os.environ.get(STORE_URL):
        raise Refused("setup", f"{STORE_URL} is set, so the store is in PostgreSQL; back it up with pg_dump")
    found = back_up(_home().store, destination.resolve())
    _report(found, f"to {destination}", as_json=as_json)


async def move_store(*, as_json: bool) -> None:
    if not (url := os.environ.get(STORE_URL)):
        raise Refused("setup", f"set {STORE_URL} to the PostgreSQL database that the store should move to")
    home = _home()
    deadline = time.monotonic() + HOST_LEAVES_SECONDS
    while (host_folder(home) / "pid").exists() and time.monotonic() < deadline:
        await asyncio.sleep(0.1)  # A host lingers for a moment after the last command.
    _report(move_to_postgres(home.store, url), "to PostgreSQL", as_json=as_json)
    Screen().note(f"Keep {STORE_URL} set from now on. The old file is still in {home.store}; delete it when you like.")


def _home() -> Home:
    if is_remote():
        raise Refused("setup", "WAKELINE_URL is set, but this command works only where the store's files are")
    return Home.from_environment()


def _report(found: Verification, where: str, *, as_json: bool) -> None:
    screen = Screen()
    if as_json:
        screen.json({"ok": True, **found.model_dump(mode="json")})
        return
    screen.result(f"Copied {found.events:,} events and their {found.blobs:,} blobs {where}, and verified them.")
    if found.anchor:
        screen.result(f"Anchor: {found.anchor.seq}:{found.anchor.chain}")
