"""Imports archives and ATIF files into the log. Everything is read and checked before anything is stored."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import ImportedSession
from wakeline.contracts.masks import MASK
from wakeline.contracts.session import RunImported, SessionForked
from wakeline.event_store.bases import put_missing
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.exchange import archive, bases, files, from_atif
from wakeline.gateway.exchange.bundles import SessionBundle
from wakeline.gateway.exchange.transcripts import conversion_advice

GOAL_CHARS = 1000


def load(given: Iterable[files.File], secrets: Secrets, now: datetime) -> list[SessionBundle]:
    bundles: list[SessionBundle] = []
    for file, values in files.parse(given):
        if not (found := list(_bundles(values, secrets, now))):
            raise Refused("invalid", f"{file.name}: the file holds no session")
        bundles += found
    return bundles


def _bundles(values: Iterator[files.Value], secrets: Secrets, now: datetime) -> Iterator[SessionBundle]:
    for value in values:
        if archive.is_header(value.data):
            yield from archive.unpack(value, values)
        elif files.is_trajectory(value.data):
            yield from_atif.convert(value, secrets, now)
        else:
            fault = conversion_advice(value.data) or "neither the start of a Wakeline archive nor an ATIF trajectory"
            raise Refused("invalid", f"{value.place}: {fault}")


async def store(log: Log, bundles: Iterable[SessionBundle]) -> list[ImportedSession]:
    """Stores the sessions that are not here yet, all or none."""
    bundles, new = await asyncio.to_thread(distinct, bundles, log.secrets), {}
    known: dict[str, Sequence[Envelope]] = {}
    for bundle in bundles:
        if here := await _stored(log, bundle.session_id):
            await asyncio.to_thread(_check_same, bundle, here, log.secrets)
        else:
            await _check_parent(log, bundle, known)
            if refusal := await asyncio.to_thread(secret_in_blobs, bundle, log.secrets):
                raise refusal
            new[bundle.session_id] = bundle
        known[bundle.session_id] = here or bundle.envelopes
    envelopes = await asyncio.to_thread(_in_sequence, new.values())
    for each in {id(bundle.bases): bundle.bases for bundle in bundles}.values():
        await bases.store(log, each)
    if new:
        await put_missing(log, {digest: content for each in new.values() for digest, content in each.blobs.items()})
        await log.import_sessions(envelopes)
    return [_report(bundle, log.secrets, is_new=bundle.session_id in new) for bundle in bundles]


def _report(bundle: SessionBundle, secrets: Secrets, *, is_new: bool) -> ImportedSession:
    first = bundle.beginning
    return ImportedSession(
        session_id=bundle.session_id,
        imported=is_new,
        events=len(bundle.envelopes),
        source_id=first.source_id if isinstance(first, RunImported) else None,
        goal=secrets.mask(first.goal)[:GOAL_CHARS],
    )


async def _stored(log: Log, session_id: str) -> list[Envelope]:
    return [envelope async for envelope in log.read(session_id=session_id)]


def distinct(bundles: Iterable[SessionBundle], secrets: Secrets) -> list[SessionBundle]:
    """One bundle for each session: the longest copy. Copies that disagree are refused."""
    kept: dict[str, SessionBundle] = {}
    for bundle in bundles:
        other = kept.setdefault(bundle.session_id, bundle)
        if other is bundle:
            continue
        if _difference(bundle.envelopes, other.envelopes, secrets):
            raise Refused(
                "conflict", f"{bundle.place}: session {bundle.session_id} is not the same as in {other.place}"
            )
        longest = max(other, bundle, key=lambda each: len(each.envelopes))
        only_ancestor = other.only_ancestor and bundle.only_ancestor
        kept[bundle.session_id] = replace(longest, only_ancestor=only_ancestor)
    return list(kept.values())


def _check_same(bundle: SessionBundle, here: Sequence[Envelope], secrets: Secrets) -> None:
    if bundle.only_ancestor:
        return
    problem = f"{bundle.place}: session {bundle.session_id} is already here"
    if differs := _difference(bundle.envelopes, here, secrets):
        raise Refused("conflict", f"{problem}, and differs from event {differs.seq} on; import it into another home")
    if len(here) < len(bundle.envelopes):
        counts = f"{len(here):,} of the file's {len(bundle.envelopes):,} events"
        raise Refused("conflict", f"{problem} with only {counts}; import it into another home")


def _difference(arriving: Sequence[Envelope], held: Sequence[Envelope], secrets: Secrets) -> Envelope | None:
    """The first event of `held` that differs from `arriving`. The longer copy's extra events are ignored."""
    if arriving[0].id == held[0].id and isinstance(held[0].event, RunImported):
        return None  # That id is a hash of the whole run, while times and masks depend on where it was imported.
    for ours, theirs in zip(held, arriving, strict=False):
        if ours.id != theirs.id or not _same_but_for_masks(theirs, ours, secrets):
            return ours
    return None


def _same_but_for_masks(arriving: Envelope, held: Envelope, secrets: Secrets) -> bool:
    """A client may have masked a secret that is not known here, and so cannot be masked in the held copy."""
    if arriving.data == held.data or str(arriving.data).count(MASK) > str(held.data).count(MASK):
        return True
    return bool(secrets.mask_data(arriving.data) == secrets.mask_data(held.data))


async def _check_parent(log: Log, bundle: SessionBundle, known: dict[str, Sequence[Envelope]]) -> None:
    if not isinstance(fork := bundle.beginning, SessionForked):
        return
    problem = f"{bundle.place}: session {bundle.session_id} is a fork of {fork.parent_id}"
    ancestor = fork
    while True:
        events = known.get(ancestor.parent_id) or await _stored(log, ancestor.parent_id)
        if not events:
            raise Refused("invalid", f"{problem}, which is neither here nor earlier in the import")
        if any(envelope.id == fork.at_id for envelope in events):
            return
        if not isinstance(first := events[0].event, SessionForked):
            raise Refused("conflict", f"{problem}, and this copy of that session lacks the event it was forked at")
        ancestor = first


def secret_in_blobs(bundle: SessionBundle, secrets: Secrets) -> Refused | None:
    """The refusal for a blob that holds a secret. A blob is named by its hash, so it cannot be masked."""
    for digest, content in bundle.blobs.items():
        if any(secrets.spans(content)):
            return Refused(
                "invalid",
                f"{bundle.place}: blob {digest[:12]} of session {bundle.session_id} holds the value of one of your "
                "secret variables, and secrets stay out of the log; if it is no secret, unset that variable",
            )
    return None


def _in_sequence(bundles: Iterable[SessionBundle]) -> list[Envelope]:
    """All the events, numbered again from 1, because the `seq` of different files may overlap."""
    envelopes: list[Envelope] = []
    ids = set()
    for bundle in bundles:
        for envelope in bundle.envelopes:
            if envelope.id in ids:
                raise Refused("invalid", f"{bundle.place}: two events have the id {envelope.id}")
            ids.add(envelope.id)
            seq = len(envelopes) + 1
            end = seq + envelope.append_end - envelope.seq
            envelopes.append(envelope.model_copy(update={"seq": seq, "append_end": end}))
    return envelopes
