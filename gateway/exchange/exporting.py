"""Exports sessions from the log as they stood at one moment, and reports the secrets that they hold."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import chain

from wakeline.contracts.agent import AgentStarted
from wakeline.contracts.base import Refused, Unavailable, digest_of
from wakeline.contracts.bases import StoreOldBases
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import ExportReport, NewExport
from wakeline.contracts.record import no_such_session
from wakeline.contracts.references import blobs_of, change_lists_of, possible_blobs_of
from wakeline.contracts.session import RunImported, SessionForked
from wakeline.contracts.workspace import ChangeList
from wakeline.event_store.bases import get_present
from wakeline.event_store.client import LONG_SECONDS, Log
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.exchange import archive, bases, files, to_atif
from wakeline.gateway.exchange.bundles import SessionBundle, named_blobs
from wakeline.gateway.views.sessions import BEGINNINGS

PURGED = "purged"
Export = tuple[ExportReport, Iterable[bytes]]
"""The report, and the lines of the file."""


async def export(log: Log, request: NewExport) -> Export:
    session_ids = list(
        dict.fromkeys(request.sessions or [each.session_id async for each in log.read(types=BEGINNINGS)])
    )
    if not session_ids:
        raise Refused("not_found", "there are no sessions yet")
    report, lines = await (_as_atif if request.format == "atif" else _as_archive)(log, session_ids, request)
    return (report if request.files else report.model_copy(update={"files": {}})), lines


async def _as_archive(log: Log, session_ids: Sequence[str], request: NewExport) -> Export:
    head = await log.head()
    bundles: dict[str, SessionBundle] = {}
    blobs: dict[str, bytes] = {}
    left_out = []
    for session_id in session_ids:
        try:
            bundles |= await _lineage(log, session_id, head, blobs)
        except Refused as refusal:
            if refusal.code != PURGED or request.sessions:
                raise
            left_out.append(f"session {session_id} is left out: {refusal.detail}")
    if not bundles:
        raise Refused(PURGED, left_out[0])
    oldest_first = sorted(bundles.values(), key=lambda bundle: bundle.envelopes[0].seq)
    marked = [replace(bundle, only_ancestor=bundle.session_id not in session_ids) for bundle in oldest_first]
    _check_size(size := await asyncio.to_thread(lambda: sum(map(len, archive.pack(marked)))))
    with suppress(Unavailable):  # Separate services have no old checkouts to read from.
        await log.bus.ask(StoreOldBases(session_ids=tuple(bundles)), timeout=LONG_SECONDS)
    envelopes = [envelope for bundle in marked for envelope in bundle.envelopes]
    gathered, notes = await bases.gather(log, envelopes, files.MAX_BYTES - size)
    report = await _examine(log, len(bundles), envelopes, blobs, gathered)
    report = report.model_copy(update={"left_out": tuple(left_out), "notes": tuple(notes)})
    return report, archive.pack(marked, gathered)


async def _as_atif(log: Log, session_ids: Sequence[str], request: NewExport) -> Export:
    head = await log.head()
    histories = [await log.history(each, until=head) for each in session_ids]
    lines = [await _trajectory(log, *each) for each in zip(session_ids, histories, strict=True)]
    envelopes = [envelope for history in histories for envelope in history]
    gathered, _ = await bases.gather(log, envelopes, files.MAX_BYTES)
    blobs = dict(gathered.blobs)
    report = await _examine(log, len(session_ids), envelopes, blobs, gathered)
    stored = report.files if request.report and request.files else ()
    return report, chain((archive.blob_line(digest, blobs[digest]) for digest in stored), lines)


async def _lineage(log: Log, session_id: str, head: int, blobs: dict[str, bytes]) -> dict[str, SessionBundle]:
    """The bundles of a session and its ancestors, by id. Adds the blobs that it reads to `blobs`."""
    envelopes = tuple([envelope async for envelope in log.read(session_id=session_id, until=head)])
    if not envelopes:
        raise no_such_session(session_id)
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
    """A session as one line of ATIF. It is masked again, since a secret may have become known after it was stored."""
    if not history:
        raise no_such_session(session_id)
    if isinstance(run := history[0].event, RunImported):
        return (await asyncio.to_thread(log.secrets.mask, await log.get_text(run.original))).encode()
    starts = [envelope.event for envelope in history if isinstance(envelope.event, AgentStarted)]
    prompts = {digest: await log.get(digest) for digest in {digest for start in starts for digest in blobs_of(start)}}
    with files.at(f"session {session_id}"):
        trajectory = await asyncio.to_thread(to_atif.convert, history, prompts, version("wakeline"))
    data = trajectory.model_dump(mode="json", exclude_none=True)
    return files.line_of(await asyncio.to_thread(log.secrets.mask_data, data))


async def _examine(
    log: Log, sessions: int, envelopes: Sequence[Envelope], blobs: dict[str, bytes], gathered: bases.Bases
) -> ExportReport:
    """Searches the events and the stored files for secrets. Adds the blobs that it reads to `blobs`."""

    async def read(digest: str) -> bytes:
        if digest not in blobs:
            blobs[digest] = gathered.blobs[digest] if digest in gathered.blobs else await log.get(digest)
        return blobs[digest]

    lists = {digest for envelope in envelopes for digest in change_lists_of(envelope.event)}
    changes = [change for digest in lists for change in ChangeList.model_validate_json(await read(digest)).changes]
    paths: dict[str, tuple[str, ...]] = {}
    for path, digest in sorted({(each.path, each.content) for each in changes if each.content} | bases.files(gathered)):
        await read(digest)
        paths[digest] = (*paths.get(digest, ()), log.secrets.mask_known(path))

    def search(secrets: Secrets) -> ExportReport:
        exposed = {secrets.mask(path) for each in paths if _holds_one(blobs[each], secrets) for path in paths[each]}
        events = {each.id for each in envelopes if secrets.mask_event(each.event, each.data) != each.data}
        return ExportReport(
            sessions=sessions, exposed_paths=tuple(sorted(exposed)), exposed_events=tuple(events), files=paths
        )

    return await asyncio.to_thread(search, log.secrets)


def _holds_one(content: bytes, secrets: Secrets) -> bool:
    return any(secrets.spans(content)) if b"\0" in content else bool(secrets.find(content.decode(errors="replace")))
