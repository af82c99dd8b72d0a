"""Files into the log. Everything is read and checked before anything is stored."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import RunImported, SessionForked
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.exchange import archive, bases, files, from_atif
from wakeline.gateway.exchange.bundles import SessionBundle

PUTS_AT_ONCE = 16


@dataclass(frozen=True)
class Arrival:
    bundle: SessionBundle
    is_new: bool


def load(paths: Sequence[Path], secrets: Secrets, now: datetime) -> list[SessionBundle]:
    bundles: list[SessionBundle] = []
    for path, values in zip(paths, files.read(paths), strict=True):
        if not (found := list(_bundles(values, secrets, now))):
            raise Refused("invalid", f"{path}: the file holds no session")
        bundles += found
    return bundles


def _bundles(values: Iterator[files.Value], secrets: Secrets, now: datetime) -> Iterator[SessionBundle]:
    for value in values:
        if archive.is_header(value.data):
            yield from archive.unpack(value, values)
        elif from_atif.is_trajectory(value.data):
            yield from_atif.convert(value, secrets, now)
        else:
            raise Refused("invalid", f"{value.place}: neither the start of a Wakeline archive nor an ATIF trajectory")


async def admit(log: Log, bundles: Iterable[SessionBundle]) -> list[Arrival]:
    """Store the sessions that are not here yet, all or none."""
    arrivals = []
    known: dict[str, Sequence[Envelope]] = {}
    for bundle in _distinct(bundles, log.secrets):
        here = await _stored(log, bundle.session_id)
        if here:
            _check_same(bundle, here, log.secrets)
        else:
            await _check_parent(log, bundle, known)
            _check_secrets(bundle, log.secrets)
        known[bundle.session_id] = here or bundle.envelopes
        arrivals.append(Arrival(bundle, is_new=not here))
    for each in {id(arrival.bundle.bases): arrival.bundle.bases for arrival in arrivals}.values():
        await bases.store(log, each)
    if new := [arrival.bundle for arrival in arrivals if arrival.is_new]:
        envelopes = _in_sequence(new)
        contents = iter({digest: content for bundle in new for digest, content in bundle.blobs.items()}.values())
        while batch := list(islice(contents, PUTS_AT_ONCE)):
            await asyncio.gather(*map(log.put, batch))
        await log.import_sessions(envelopes)
    return arrivals


async def _stored(log: Log, session_id: str) -> list[Envelope]:
    return [envelope async for envelope in log.read(session_id=session_id)]


def _distinct(bundles: Iterable[SessionBundle], secrets: Secrets) -> Iterable[SessionBundle]:
    """Of several copies of a session, the longest."""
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
    return kept.values()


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
    """The first held event that differs, as far as both copies go."""
    if arriving[0].id == held[0].id and isinstance(held[0].event, RunImported):
        return None  # That id is a hash of the whole run, while times and masks depend on where it was imported.
    for ours, theirs in zip(held, arriving, strict=False):
        if ours.id != theirs.id or secrets.mask_data(ours.data) != secrets.mask_data(theirs.data):
            return ours
    return None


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


def _check_secrets(bundle: SessionBundle, secrets: Secrets) -> None:
    # The log masks events, but a blob is named by its hash and cannot be changed.
    for digest, content in bundle.blobs.items():
        if any(secrets.spans(content)):
            raise Refused(
                "invalid",
                f"{bundle.place}: blob {digest[:12]} of session {bundle.session_id} holds the value of one of your "
                "secret variables, and secrets stay out of the log; if it is no secret, unset that variable",
            )


def _in_sequence(bundles: Iterable[SessionBundle]) -> list[Envelope]:
    """Each file numbers its events in its own way."""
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
