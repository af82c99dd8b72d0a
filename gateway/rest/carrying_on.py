"""After a person's command: carries on the session that waited for it, and says what has happened."""

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused, Unavailable
from wakeline.contracts.batches import is_batch_id
from wakeline.contracts.conductor import GateAnswered
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.github import GitHubEvent
from wakeline.contracts.session import CancelRequested, PauseLifted, SessionResumed
from wakeline.contracts.store import ReadEvents
from wakeline.contracts.worker import Continuation, ResumeSession
from wakeline.gateway.rest import starting
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.views import awaited
from wakeline.gateway.views.session import interrupted
from wakeline.gateway.views.sessions import STATUS_CHANGES

Said = tuple[api.Effect, str]
RUNNING: Said = ("running", "")
NOT_RUNNING = "The session is not running."


async def take_effect(gateway: Gateway, before: api.SessionView, event: Event, seq: int, by: str) -> api.Recorded:
    """`event` is the command's first, and `before` the session as it was decided on."""
    session = await gateway.sessions.view(before.session_id)
    said = await _without_resuming(gateway, before, session, event) or await _resume(gateway, session, by)
    return _reply(before, session, event, seq, said)


async def repeated(gateway: Gateway, first: Envelope) -> api.Recorded:
    """The reply to a request that was already recorded as `first`. It sets nothing to work."""
    name, seq, event = first.session_id, first.append_end, first.event
    if is_batch_id(name) or first.source != "gateway" or isinstance(event, GitHubEvent):
        return api.Recorded(seq=seq, type=first.type)
    before, session = await gateway.sessions.view_at(name, first.seq - 1), await gateway.sessions.view_at(name, seq)
    now = await gateway.sessions.view(name)
    if session.status == "running" and (now.status == "interrupted" or now.epoch > session.epoch):
        session = interrupted(session) if await _stopped_unrecorded(gateway, name, seq) else session
    if (said := await _without_resuming(gateway, before, session, event)) is None:
        said = _resumed(session) if now.epoch > session.epoch else _still_waits(session)
    return _reply(before, session, event, seq, said)


async def _stopped_unrecorded(gateway: Gateway, session_id: str, seq: int) -> bool:
    """Whether the session had no stop of its own between that event and its next claim."""
    later = ReadEvents(session_id=session_id, after=seq, types=STATUS_CHANGES, limit=1)
    return all(each.type == SessionResumed.WIRE for each in (await gateway.log.page(later)).envelopes)


async def _without_resuming(
    gateway: Gateway, before: api.SessionView, session: api.SessionView, event: Event
) -> Said | None:
    """None if this gateway is to carry the session on."""
    if not awaited.is_stopped(session):
        return RUNNING
    # A cancelled session only ends, so it waits for nothing, and needs no share of a batch's money.
    if not (isinstance(event, CancelRequested) and event.task_id is None):
        if found := await _open_item(gateway, session.session_id):
            step = _way_on(gateway, *found)
            return ("queued", step.purpose) if step else _still_waits(session)
        if not awaited.is_released(before, session):
            return _still_waits(session)
    return None if gateway.worker else ("waiting", f"{NOT_RUNNING} No server is here to carry it on.")


async def _resume(gateway: Gateway, session: api.SessionView, by: str) -> Said:
    name, worker = session.session_id, starting.chosen_worker(gateway, None)
    request = ResumeSession(worker=worker, session_id=name, options=Continuation(by=by), carries_on=session.epoch)
    try:
        await starting.ask_worker(gateway, request)
    except (Refused, Unavailable) as error:
        if (await gateway.sessions.view(name)).epoch == session.epoch:  # Or else another request got there first.
            why = error.detail if isinstance(error, Refused) else "the server's worker does not answer"
            return "waiting", f"That is kept, but the session cannot go on: {why.removesuffix('.')}."
    return _resumed(session)


def _resumed(session: api.SessionView) -> Said:
    return "resumed", "It delivers its finished tasks, and ends." if session.is_closing else "The session goes on."


def _still_waits(session: api.SessionView) -> Said:
    return "waiting", " ".join([NOT_RUNNING, *awaited.awaited(session)[:1]])


async def with_its_batch(gateway: Gateway, session: api.SessionView) -> api.SessionView:
    """Fills in `left_to_batch`, so that nobody is advised to resume what a batch is to carry on."""
    if not awaited.is_stopped(session) or session.is_closing:
        return session
    found = await _open_item(gateway, session.session_id)
    return session.model_copy(update={"left_to_batch": found and _way_on(gateway, *found)})


async def _open_item(gateway: Gateway, session_id: str) -> tuple[api.BatchView, api.ItemView] | None:
    """Only a batch's runner carries on the session of an open item, since it shares out the budget."""
    (first,) = (await gateway.log.page(ReadEvents(session_id=session_id, limit=1))).envelopes
    batch_id, _, item_id = (first.causation_id or "").partition("/")
    if not is_batch_id(batch_id):
        return None
    try:
        batch = await gateway.batches.view(batch_id)
    except Refused:  # The session was imported without its batch.
        return None
    return next(((batch, item) for item in batch.items if item.item_id == item_id and item.state != "ended"), None)


def _way_on(gateway: Gateway, batch: api.BatchView, item: api.ItemView) -> api.NextStep | None:
    """None while the item waits for a person."""
    if item.needs_person:
        return None
    is_queue, is_barred = batch.kind == "queue", batch.stop in ("budget", "deadline")
    place = f"It is {item.item_id} of the {batch.kind}"
    if not is_barred and (batch.status == "running" or (gateway.worker and is_queue)):
        command = "wakeline queue list" if is_queue else f"wakeline eval {batch.batch_id}"
        return api.NextStep(command=command, purpose=f"{place}, which carries it on.")
    command = "wakeline queue run" if is_queue else f"wakeline eval {batch.batch_id} --resume"
    why = batch.reason if is_barred else ""
    return api.NextStep(command=command, purpose=f"{place}, and goes on with `{command}`. {why}".strip())


def _reply(before: api.SessionView, session: api.SessionView, event: Event, seq: int, said: Said) -> api.Recorded:
    (effect, words), dropped = said, _dropped_task(before, event)
    goes_on = effect == "resumed" or isinstance(event, PauseLifted)
    paused = ", ".join(awaited.paused_tasks(session)) if goes_on and not session.is_closing else ""
    notes = [awaited.also_drops(before, dropped), _lifted(before, event), words, paused and f"Still paused: {paused}."]
    return api.Recorded(
        seq=seq,
        type=event.WIRE,
        effect=effect,
        note=" ".join(filter(None, notes)),
        also_dropped=tuple(task.task_id for task in awaited.dropped_with(before, dropped)),
    )


def _dropped_task(before: api.SessionView, event: Event) -> str | None:
    if isinstance(event, GateAnswered) and not event.approved:
        return next((g.task_id for g in before.gates if g.gate_id == event.gate_id and g.by_guardian), None)
    return event.task_id if isinstance(event, CancelRequested) else None


def _lifted(before: api.SessionView, event: Event) -> str:
    """Names the tasks whose own pauses were lifted by a request that named none."""
    if not isinstance(event, PauseLifted) or event.task_id or event.still_paused:
        return ""
    return (names := ", ".join(awaited.paused_tasks(before))) and f"No longer paused: {names}."
