"""The endpoints that set a session to work. Each asks a worker, which records its claim on the session."""

from collections.abc import Awaitable

from wakeline.contracts import gateway as api
from wakeline.contracts.ask import NewFollowUp
from wakeline.contracts.base import Refused, Request
from wakeline.contracts.model.session import check_ours
from wakeline.contracts.worker import (
    Claimed,
    Continuation,
    FollowUp,
    FollowUpSession,
    Fork,
    ForkSession,
    OpenSession,
    ReservedId,
    ResumeSession,
    StartRequest,
    Sync,
    SyncSession,
)
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.idempotency import create_once
from wakeline.gateway.views import sessions

CLAIM_SECONDS = 180


async def start(gateway: Gateway, body: api.NewSession, key: str | None) -> api.SessionView:
    """Start a session."""
    order = StartRequest(**body.model_dump(exclude={"worker"}))

    def create(ticket: ReservedId | None) -> Awaitable[Claimed]:
        return ask_worker(gateway, OpenSession(worker=_chosen_worker(gateway, body.worker), order=order, ticket=ticket))

    return await _at_claim(gateway, await create_once(gateway.log, key, "start", order, create))


async def check(gateway: Gateway, body: api.NewCheck, key: str | None) -> api.SessionView:
    """Start a session that judges a branch by experiment, with no model. Its ending has the evidence."""
    return await start(gateway, body.session, key)


async def fork(gateway: Gateway, body: api.NewFork, session_id: str, key: str | None) -> api.SessionView:
    """Start a new session from one of this session's events."""
    check_ours(session_id, (await sessions.summary(gateway.log, session_id)).status)
    asked = Fork(**body.model_dump(exclude={"worker"}))

    def create(ticket: ReservedId | None) -> Awaitable[Claimed]:
        worker = _chosen_worker(gateway, body.worker)
        return ask_worker(gateway, ForkSession(worker=worker, session_id=session_id, fork=asked, ticket=ticket))

    return await _at_claim(gateway, await create_once(gateway.log, key, f"fork {session_id}", asked, create))


async def sync(gateway: Gateway, body: api.NewSync, session_id: str, key: str | None) -> api.SessionView:
    """Start a new session that merges this finished one's tasks again, onto another commit."""
    check_ours(session_id, (await sessions.summary(gateway.log, session_id)).status)
    asked = Sync(**body.model_dump(exclude={"worker"}))

    def create(ticket: ReservedId | None) -> Awaitable[Claimed]:
        worker = _chosen_worker(gateway, body.worker)
        return ask_worker(gateway, SyncSession(worker=worker, session_id=session_id, sync=asked, ticket=ticket))

    return await _at_claim(gateway, await create_once(gateway.log, key, f"sync {session_id}", asked, create))


async def follow_up(gateway: Gateway, body: NewFollowUp, session_id: str, key: str | None) -> api.SessionView:
    """Start a new session that adds to this finished one's branch."""
    check_ours(session_id, (await sessions.summary(gateway.log, session_id)).status)
    asked = FollowUp(**body.model_dump(exclude={"worker"}))

    def create(ticket: ReservedId | None) -> Awaitable[Claimed]:
        worker = _chosen_worker(gateway, body.worker)
        request = FollowUpSession(worker=worker, session_id=session_id, follow_up=asked, ticket=ticket)
        return ask_worker(gateway, request)

    return await _at_claim(gateway, await create_once(gateway.log, key, f"follow {session_id}", asked, create))


async def resume(gateway: Gateway, body: api.Resumption, session_id: str) -> api.SessionView:
    """Continue a session that is waiting or was interrupted. This lifts every pause."""
    check_ours(session_id, (await sessions.summary(gateway.log, session_id)).status)
    choices = Continuation(**body.model_dump(exclude={"worker"}))
    request = ResumeSession(worker=_chosen_worker(gateway, body.worker), session_id=session_id, choices=choices)
    return await _at_claim(gateway, await ask_worker(gateway, request))


def _chosen_worker(gateway: Gateway, named: str | None) -> str:
    if worker := named or gateway.worker:
        return worker
    raise Refused("invalid", "this gateway has no worker of its own: name one, or use `wakeline up`")


async def ask_worker(gateway: Gateway, request: Request[Claimed]) -> Claimed:
    return await gateway.log.bus.ask(request, timeout=CLAIM_SECONDS)


async def _at_claim(gateway: Gateway, claimed: Claimed) -> api.SessionView:
    """The session as it was then, so that following the feed from its `seq` misses nothing."""
    return await sessions.recorded_view(gateway.log, claimed.session_id, until=claimed.seq)
