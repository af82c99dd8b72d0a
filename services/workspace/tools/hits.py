"""Grep's hits, masked as they are in their files. One line of a private key need not look like one by itself."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.sandboxes.sandbox import Declined

MAX_FILES = 20
_BASE64_ROW = re.compile(
    r"""(?P<path>.+?)(?P<sign>[:-])(?P<number>\d+)(?P=sign)(?P<line>[ \t"'#]*[A-Za-z0-9+/]{4,}=*(\\n)?["',;+ ]*)"""
)


async def masked_hits(found: bytes, read: Callable[[str], Awaitable[bytes]], secrets: Secrets) -> bytes:
    rows = found.decode(errors="replace").split("\n")
    files: dict[str, list[str]] = {}
    for index, row in enumerate(rows):
        hit = _BASE64_ROW.fullmatch(row) if len(row) < 1000 else None
        if hit is None:
            continue
        if hit["path"] not in files and len(files) < MAX_FILES:
            files[hit["path"]] = []
            with suppress(Declined):
                files[hit["path"]] = _masked_lines(await read(hit["path"]), secrets)
        for line in files.get(hit["path"], [])[int(hit["number"]) - 1 :][:1]:
            rows[index] = row[: hit.start("line")] + line.removesuffix("\r")
    return "\n".join(rows).encode()


def _masked_lines(content: bytes, secrets: Secrets) -> list[str]:
    return secrets.mask(content.decode("utf-8-sig", errors="replace")).split("\n") if b"-END " in content else []
