"""`query`, `rebuild` and `verify`, through the gateway. `backup` and `move-store`, on this home's files."""

import asyncio
import os
import re
import sys
import time
from pathlib import Path

from wakeline.cli import stdin
from wakeline.cli.caller import is_remote
from wakeline.cli.connection import connect
from wakeline.cli.terminal import rows
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts.audit import MAX_RESULT_BYTES, MAX_ROWS, MAX_SQL_CHARS, Query
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import NewVerification
from wakeline.contracts.integrity import Anchor, Verification
from wakeline.gateway.audit.spreadsheet import csv_lines
from wakeline.launcher import this_machine
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import STORE_URL

INCOMPLETE = 1
LIMITS = {"rows": f"{MAX_ROWS:,} rows", "bytes": f"{MAX_RESULT_BYTES:,} bytes"}
DAMAGED = 1
HOST_LEAVES_SECONDS = 5


async def query(sql: str, *, as_json: bool, as_csv: bool) -> int:
    if as_json and as_csv:
        raise Refused("invalid", "choose --json or --csv, and not both")
    request = Query(sql=stdin.read_text("the query", MAX_SQL_CHARS) if sql == "-" else sql)
    async with connect() as connection:
        result = await connection.client.query(request)
    screen = Screen()
    if as_json:
        for row in rows.objects(result):
            screen.json(row)
    elif as_csv:
        sys.stdout.writelines(csv_lines(result))
    else:
        sys.stdout.writelines(rows.table_lines(result))
    sys.stdout.flush()
    if result.truncated is None:
        return 0
    complain(
        f"the result is incomplete: it stops after {len(result.rows):,} rows, at the limit of "
        f"{LIMITS[result.truncated]}. Select less, or page with WHERE seq > N ORDER BY seq"
    )
    return INCOMPLETE


async def rebuild(*, as_json: bool) -> None:
    async with connect() as connection:
        rebuilt = await connection.client.rebuild()
    if as_json:
        Screen().json(rebuilt.model_dump())
    else:
        Screen().result(f"Rebuilt the views from {rebuilt.events:,} events in {rebuilt.seconds:.1f} s.")


async def verify(anchor: str | None, *, as_json: bool) -> int:
    request = NewVerification(anchor=None if anchor is None else _parse_anchor(anchor))
    async with connect() as connection:
        found = await connection.client.verify(request)
    screen = Screen()
    if as_json:
        screen.json({"ok": found.fault is None, **found.model_dump(mode="json")})
    elif found.fault:
        screen.result(f"Event {found.fault.seq} {found.fault.problem}.")
    else:
        purges = f" Recorded erasures account for {found.purged_events:,} of them." if found.purged_events else ""
        screen.result(f"The log is sound: {found.events:,} events, and their {found.blobs:,} blobs.{purges}")
        if found.anchor:
            screen.result(f"Anchor: {found.anchor.seq}:{found.anchor.chain}")
    return DAMAGED if found.fault else 0


def _parse_anchor(text: str) -> Anchor:
    if not (found := re.fullmatch(r"([1-9]\d{0,17}):([0-9a-f]{64})", text.strip())):
        raise Refused("invalid", "an anchor is SEQ:HASH, as `wakeline verify` prints it")
    return Anchor(seq=int(found[1]), chain=found[2])


async def backup(destination: Path, *, as_json: bool) -> None:
    if os.environ.get(STORE_URL):
        raise Refused("setup", f"{STORE_URL} is set, so the store is in PostgreSQL; back it up with pg_dump")
    found = this_machine.back_up(_home().store, destination.resolve())
    _report_copy(found, f"to {destination}", as_json=as_json)


async def move_store(*, as_json: bool) -> None:
    if not (url := os.environ.get(STORE_URL)):
        raise Refused("setup", f"set {STORE_URL} to the PostgreSQL database that the store should move to")
    home = _home()
    deadline = time.monotonic() + HOST_LEAVES_SECONDS
    while (home.host / "pid").exists() and time.monotonic() < deadline:
        await asyncio.sleep(0.1)  # A host lingers for a moment after the last command.
    _report_copy(this_machine.move_to_postgres(home.store, url), "to PostgreSQL", as_json=as_json)
    Screen().note(f"Keep {STORE_URL} set from now on. The old file is still in {home.store}; delete it when you like.")


def _home() -> Home:
    if is_remote():
        raise Refused("setup", "WAKELINE_URL is set, but this command works only where the store's files are")
    return Home.from_environment()


def _report_copy(found: Verification, where: str, *, as_json: bool) -> None:
    screen = Screen()
    if as_json:
        screen.json({"ok": True, **found.model_dump(mode="json")})
        return
    screen.result(f"Copied {found.events:,} events and their {found.blobs:,} blobs {where}, and verified them.")
    if found.anchor:
        screen.result(f"Anchor: {found.anchor.seq}:{found.anchor.chain}")
