"""Sessions out of the log, as they stood at one moment."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import chain

from wakeline.contracts.agent import AgentStarted
from wakeline.contracts.base import Refused, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.references import blobs_of, change_lists_of, possible_blobs_of
from wakeline.contracts.session import RunImported, SessionForked
from wakeline.contracts.workspace import ChangeList
from wakeline.event_store.bases import get_present
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.exchange import archive, bases, files, to_atif
from wakeline.gateway.exchange.bundles import SessionBundle, named_blobs
from wakeline.gateway.views.sessions import BEGINNINGS

PURGED = "purged"
File = tuple[str, bytes]


@dataclass(frozen=True)
class Exposure:
    paths: tuple[str, ...] = ()
    events: int = 0
    """How many were recorded before their secret could be recognised."""


@dataclass(frozen=True)
class Export:
    content: bytes
    sessions: int
    exposure: Exposure
    left_out: tuple[str, ...] = ()
    """For each session that is not in it, the reason."""
    notes: tuple[str, ...] = ()
    """On the files of bases that are not in it."""


async def every_session(log: Log) -> list[str]:
    return [envelope.session_id async for envelope in log.read(types=BEGINNINGS)]


async def as_archive(log: Log, session_ids: Sequence[str], *, skip_purged: bool = False) -> Export:
    head = await log.head()
    bundles: dict[str, SessionBundle] = {}
    blobs: dict[str, bytes] = {}
    left_out = []
    for session_id in session_ids:
        try:
            bundles |= await _lineage(log, session_id, head, blobs)
        except Refused as refusal:
            if refusal.code != PURGED or not skip_purged:
                raise
            left_out.append(f"session {session_id} is left out: {refusal.detail}")
    if not bundles:
        raise Refused(PURGED, left_out[0])
    oldest_first = sorted(bundles.values(), key=lambda bundle: bundle.envelopes[0].seq)
    marked = [replace(bundle, only_ancestor=bundle.session_id not in session_ids) for bundle in oldest_first]
    _check_size(size := sum(map(len, archive.pack(marked))))
    envelopes = [envelope for bundle in marked for envelope in bundle.envelopes]
    gathered, notes = await bases.gather(log, envelopes, files.MAX_BYTES - size)
    exposed = await examine(log, envelopes, blobs, bases.files(gathered))
    return Export(b"".join(archive.pack(marked, gathered)), len(bundles), exposed, tuple(left_out), tuple(notes))


async def as_atif(log: Log, session_ids: Sequence[str]) -> Export:
    head = await log.head()
    histories = [await log.history(each, until=head) for each in session_ids]
    content = b"".join([await _trajectory(log, *each) for each in zip(session_ids, histories, strict=True)])
    envelopes = [envelope for history in histories for envelope in history]
    gathered, _ = await bases.gather(log, envelopes, files.MAX_BYTES)
    exposed = await examine(log, envelopes, {}, bases.files(gathered))
    return Export(content, len(session_ids), exposed)


async def _lineage(log: Log, session_id: str, head: int, blobs: dict[str, bytes]) -> dict[str, SessionBundle]:
    envelopes = tuple([envelope async for envelope in log.read(session_id=session_id, until=head)])
    own = {}
    for envelope in envelopes:
        blobs |= await get_present(log, possible_blobs_of(envelope))
        with files.at(f"session {session_id}, event {envelope.seq}"):
            for digest in named_blobs(envelope, blobs):
                if digest not in blobs:
                    blobs[digest] = await _intact(log, digest, session_id)
                own[digest] = blobs[digest]
    _check_size(sum(map(len, blobs.values())))
    bundle = SessionBundle("the store", envelopes, own)
    fork = bundle.beginning
    ancestors = await _lineage(log, fork.parent_id, head, blobs) if isinstance(fork, SessionForked) else {}
    return ancestors | {session_id: bundle}


async def _intact(log: Log, digest: str, session_id: str) -> bytes:
    content = await log.get(digest)
    if digest_of(content) != digest:
        raise Refused(
            PURGED,
            f"a secret was purged from blob {digest[:12]} of session {session_id}, so no archive of it could be "
            "checked on import; --format atif still exports its transcripts",
        )
    return content


def _check_size(size: int) -> None:
    if size > files.MAX_BYTES:
        limit = f"{files.MAX_BYTES / 2**20:g} MiB"
        raise Refused("too_large", f"the archive would be over the {limit} that an import takes; export fewer sessions")


async def _trajectory(log: Log, session_id: str, history: Sequence[Envelope]) -> bytes:
    """Masked again, for what was recorded before its secret could be recognised."""
    if isinstance(run := history[0].event, RunImported):
        return log.secrets.mask(await log.get_text(run.original)).encode()
    starts = [envelope.event for envelope in history if isinstance(envelope.event, AgentStarted)]
    prompts = {digest: await log.get(digest) for digest in {digest for start in starts for digest in blobs_of(start)}}
    with files.at(f"session {session_id}"):
        trajectory = to_atif.convert(history, prompts, version("wakeline"))
    return files.line_of(log.secrets.mask_data(trajectory.model_dump(mode="json", exclude_none=True)))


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
