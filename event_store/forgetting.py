"""`forget` erases whole sessions, in one transaction.

An erased event is replaced by an EVENT_FORGOTTEN, in the log and in its index. So a read by type does not find it, and
a fold skips it: no reader meets a known type with its content gone. The store refuses to read such a session whole.
"""

from collections.abc import Iterator

from wakeline.contracts.base import Refused
from wakeline.contracts.batches import BatchItemAdded
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.evaluation import EvalOpened
from wakeline.contracts.integrity import (
    SYSTEM_SESSION,
    ContentForgotten,
    Erasures,
    EventForgotten,
    Forget,
    Forgetting,
    SessionForgotten,
)
from wakeline.contracts.model.spend import NO_SPEND, add_charge
from wakeline.contracts.references import digests_in
from wakeline.contracts.session import RunImported, SessionForked, SessionResumed, SessionStarted
from wakeline.event_store import forget_scope
from wakeline.event_store.database import Transaction
from wakeline.event_store.forget_scope import Scope
from wakeline.event_store.integrity import erasures_of, overwrite, record_event, require_sound
from wakeline.event_store.record import Record

_NEW_WORK = tuple(
    kind.WIRE for kind in (SessionStarted, SessionForked, SessionResumed, RunImported, BatchItemAdded, EvalOpened)
)


def preview(log: Transaction, request: Forget) -> Forgetting:
    return _scope(log, request).summary


def forget(log: Transaction, request: Forget) -> Forgetting:
    """May raise after it has written, so the caller must be able to roll back."""
    if log.states(after=request.as_of, types=_NEW_WORK):
        raise Refused("conflict", "work has begun since the list was made, so nothing was erased; run this again")
    scope = _scope(log, request)
    if scope.summary.is_empty:
        return scope.summary
    needed = require_sound(log, scope.leaves)
    payloads = dict(_erase_others(log, scope))
    for session_id in scope.summary.sessions:
        payloads |= _erase_session(log, session_id, request)
    erasures = log.blobs.put(Erasures(payloads=payloads, blobs={}).model_dump_json().encode())
    event = ContentForgotten(by=request.by, reason=request.reason, events=len(payloads), erasures=erasures)
    seq = record_event(log, SYSTEM_SESSION, event)
    rewritten = (record for each in (*scope.rewritten, seq) for record in log.matching(after=each - 1, until=each))
    # Not only the blobs that the sessions named: diffs and lists of files are stored for reading, under no event.
    log.blobs.keep_only(needed.union(*(digests_in(record.envelope) for record in rewritten)))
    return scope.summary.model_copy(update={"seq": seq})


def _scope(log: Transaction, request: Forget) -> Scope:
    history = [record.envelope for record in log.matching(types=forget_scope.TYPES)]
    return forget_scope.scope_of(history, request, log.head())


def _erase_session(log: Transaction, session_id: str, request: Forget) -> dict[str, str]:
    payloads, spend, began = {}, NO_SPEND, log.began
    for record in log.matching(session_id=session_id):
        spend, began = add_charge(spend, record.envelope.event), min(began, record.envelope.time)
        payloads[record.envelope.id] = _erase(log, record)
    if payloads:  # An eval can name a session that was refused before it began.
        who = request.model_dump(include={"by", "reason"})
        record_event(
            log, session_id, SessionForgotten(**who, began=began, events=len(payloads), cost_usd=spend.cost_usd)
        )
    return payloads


def _erase_others(log: Transaction, scope: Scope) -> Iterator[tuple[str, str]]:
    for seq in (*scope.erased, *scope.rewritten):
        (record,) = log.matching(after=seq - 1, until=seq)
        event = scope.rewritten.get(seq)
        left = overwrite(log, record, data=event.model_dump(mode="json")) if event else _erase(log, record)
        yield record.envelope.id, left


def _erase(log: Transaction, record: Record) -> str:
    left = EventForgotten(was=record.envelope.type, was_version=record.envelope.version)
    return overwrite(log, record, type=left.WIRE, version=left.VERSION, data=left.model_dump())


def unfinished(log: Transaction) -> list[tuple[Envelope, list[int]]]:
    """Each CONTENT_FORGOTTEN whose events may still be in JetStream or the database's files, with their `seq`s."""
    recorded = [record.envelope for record in log.matching(types=(ContentForgotten.WIRE,))]
    return [
        (each, sorted(filter(None, map(log.seq_of, erasures_of(log, each).payloads))))
        for each in recorded
        if not log.blobs.named([_finished_name(each)])
    ]


def mark_finished(log: Transaction, erasure: Envelope) -> None:
    log.blobs.give_names({_finished_name(erasure): erasure.data["erasures"]})


def _finished_name(erasure: Envelope) -> str:
    return f"forgotten/{erasure.id}"
