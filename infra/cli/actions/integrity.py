"""Checks the hash chain, and erases a secret from the store and from every copy in the cache."""

import codecs
import getpass
import os
import re
import sys

from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import NewVerification
from wakeline.contracts.integrity import MAX_SECRET_CHARS, Anchor, Purge
from wakeline.launcher import stdin, this_machine

DAMAGED = 1
SHORTEST_SECRET = 8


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
        purges = f" Recorded purges account for {found.purged_events:,} of them." if found.purged_events else ""
        screen.result(f"The log is sound: {found.events:,} events, and their {found.blobs:,} blobs.{purges}")
        if found.anchor:
            screen.result(f"Anchor: {found.anchor.seq}:{found.anchor.chain}")
    return DAMAGED if found.fault else 0


def _read_secret() -> str:
    typed = getpass.getpass("The secret to erase: ") if sys.stdin.isatty() else _piped()
    return typed.removeprefix("\ufeff").strip()


def _piped() -> str:
    content = stdin.read_bytes("the secret", MAX_SECRET_CHARS)
    # PowerShell and Notepad save UTF-16, and a secret that was misread would be reported as not in the log.
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8", errors="replace").replace("\r\n", "\n")


async def purge(reason: str, *, as_json: bool) -> None:
    secret = _read_secret()
    if len(secret) < SHORTEST_SECRET:
        raise Refused("invalid", f"give the secret on stdin; it must have at least {SHORTEST_SECRET} characters")
    request = Purge(secret=secret, by=person(), reason=reason)
    async with connect() as connection:
        if connection.address is None:
            raise Refused("setup", "WAKELINE_URL is set, but a purge must also erase the caches by the store; unset it")
        await _require_quiet(connection)
        purged = await this_machine.purge(connection.home, connection.address, connection.secrets, request)
        await _erase_copies(connection)
    screen = Screen()
    if any(connection.home.edits.glob("*/*")):
        screen.note(f"The folders that you took over, in {connection.home.edits}, are left as they are.")
    if as_json:
        screen.json(purged.model_dump(mode="json"))
    elif purged.seq is None:
        screen.result("The log does not hold that secret.")
    else:
        screen.result(
            f"Erased from {purged.events:,} events and {purged.blobs:,} blobs. Event {purged.seq} records it."
        )
        screen.note("Revoke it too: providers, exports, consumers and delivered branches may have copies.")


async def _require_quiet(connection: Connection) -> None:
    for session in await connection.client.sessions(limit=sys.maxsize, unfinished=True):
        if session.status == "running":
            raise Refused("conflict", f"session {session.session_id} is running and could record it again; pause it")


async def _erase_copies(connection: Connection) -> None:
    home = connection.home
    await connection.client.rebuild()
    for folder in home.cache.iterdir():
        if folder.is_dir() and folder.name not in ("host", "jetstream", "views", "logs"):
            this_machine.remove_folder(folder)
    for log_file in home.logs.iterdir():
        os.truncate(log_file, 0)


def _parse_anchor(text: str) -> Anchor:
    if not (found := re.fullmatch(r"([1-9]\d{0,17}):([0-9a-f]{64})", text.strip())):
        raise Refused("invalid", "an anchor is SEQ:HASH, as `wakeline verify` prints it")
    return Anchor(seq=int(found[1]), chain=found[2])
