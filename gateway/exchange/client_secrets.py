"""A client's half of export and import: it looks for the values of its own secret variables.

A gateway finds secrets by their shape and by its own variables. It may have been started by another shell or another
person, and it is never sent a client's secrets.
"""

import base64
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from wakeline.contracts.gateway import ExportReport
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Client
from wakeline.gateway.exchange import files

_BLOB_LINE = b'{"blob":'


class ExportFilter:
    """Searches an export's lines for the client's secrets. The export must be asked for with `files`."""

    def __init__(self, report: ExportReport, secrets: Secrets, *, as_atif: bool) -> None:
        self.exposed_paths = set(map(secrets.mask_known, report.exposed_paths))
        self.exposed_events = set(report.exposed_events)
        self._unseen = dict(report.files)
        self._secrets = secrets
        self._as_atif = as_atif

    def apply(self, line: bytes) -> bytes:
        """What to write for this line. An archive stays exact, and ATIF is masked."""
        if self._unseen and line.startswith(_BLOB_LINE):
            blob = json.loads(line)
            paths = self._unseen.pop(blob["blob"], ())
            if paths and _in_blob(blob, self._secrets):
                self.exposed_paths.update(map(self._secrets.mask, paths))
            return b"" if self._as_atif else line
        if _in_line(line, self._secrets):
            if self._as_atif:
                return files.line_of(self._secrets.mask_data(json.loads(line)))
            if event := json.loads(line).get("event"):
                self.exposed_events.add(event["id"])
        return line


async def without_secrets(client: Client, given: Iterable[files.File], secrets: Secrets) -> list[files.File]:
    """The files to upload. One that holds a secret is replaced by an archive of its sessions, masked."""
    uploads = []
    for file, values in files.parse(given):
        holds_one = any(_in_line(files.line_of(each.data), secrets) or _in_blob(each.data, secrets) for each in values)
        uploads.append(await _masked(client, file, secrets) if holds_one else file)
    return uploads


async def _masked(client: Client, file: files.File, secrets: Secrets) -> files.File:
    # Imported here, because few files need them, and they load the store's client.
    from wakeline.gateway.exchange import archive, importing
    from wakeline.gateway.exchange.bases import Bases

    bundles, bases = [], Bases()
    for bundle in importing.distinct(importing.load([file], secrets, datetime.now(UTC)), secrets):
        # The gateway stores no blob of a session that it has already.
        if (refusal := importing.secret_in_blobs(bundle, secrets)) and not await _has(client, bundle.session_id):
            raise refusal
        masked = (
            each.model_copy(update={"data": secrets.mask_event(each.event, each.data)}) for each in bundle.envelopes
        )
        bundles.append(replace(bundle, envelopes=tuple(masked)))
        bases.listings.update(bundle.bases.listings)
        bases.blobs.update(bundle.bases.blobs)
    return files.File(f"{file.name} (with its secrets masked)", b"".join(archive.pack(bundles, bases)))


async def _has(client: Client, session_id: str) -> bool:
    return any(each.session_id == session_id for each in await client.sessions(limit=200, prefix=session_id))


def _in_line(line: bytes, secrets: Secrets) -> bool:
    """`line` is JSON as `files.line_of` writes it."""
    return any(json.dumps(value)[1:-1].encode() in line for value in secrets.hidden)


def _in_blob(record: Any, secrets: Secrets) -> bool:
    """False for anything but an archive's blob. The gateway refuses a damaged one."""
    with suppress(TypeError, KeyError, ValueError):
        text = record["base64"]
        content = base64.b64decode(f"{text}==", altchars=b"-_")  # pydantic also takes URL-safe or unpadded base64.
        return any(os.fsencode(value) in content for value in secrets.hidden)
    return False
