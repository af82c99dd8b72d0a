"""Which of the exported sessions' files hold a secret. Files are stored exactly, so they cannot be masked."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from wakeline.contracts.envelope import Envelope
from wakeline.contracts.references import change_lists_of
from wakeline.contracts.workspace import ChangeList
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets

File = tuple[str, bytes]


@dataclass(frozen=True)
class Exposure:
    paths: tuple[str, ...] = ()
    events: int = 0
    """How many were recorded before their secret could be recognised."""


async def examine(
    log: Log, envelopes: Sequence[Envelope], blobs: Mapping[str, bytes], more: Iterable[File]
) -> Exposure:
    """`blobs` are those that have been read already, and `more` the files that no event names."""

    async def read(digest: str) -> bytes:
        return blobs[digest] if digest in blobs else await log.get(digest)

    lists = {digest for envelope in envelopes for digest in change_lists_of(envelope.event)}
    changes = [change for digest in lists for change in ChangeList.model_validate_json(await read(digest)).changes]
    written = [(change.path, await read(change.content)) for change in changes if change.content]
    return await asyncio.to_thread(_exposure, envelopes, chain(written, more), log.secrets)


def _exposure(envelopes: Iterable[Envelope], files: Iterable[File], secrets: Secrets) -> Exposure:
    paths = {secrets.mask(path) for path, content in files if _holds_one(content, secrets)}
    events = sum(secrets.mask_event(each.event, each.data) != each.data for each in envelopes)
    return Exposure(tuple(sorted(paths)), events)


def _holds_one(content: bytes, secrets: Secrets) -> bool:
    return any(secrets.spans(content)) if b"\0" in content else bool(secrets.find(content.decode(errors="replace")))
