"""The endpoints that set a session to work. Each asks a worker, which records its claim on the session."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from wakeline.contracts import gateway as api
from wakeline.contracts.ask import NewFollowUp
from wakeline.contracts.base import Message, Refused, Request
from wakeline.contracts.model.session import check_ours
from wakeline.contracts.session import PauseRequested, SessionResumed
from wakeline.contracts.store import ReadEvents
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
POLL_SECONDS = 0.1


async def start(gateway: Gateway, body: api.NewSession, key: str | None) -> api.SessionView:
    """Start a session."""
    if not body.repo.startswith("/"):
        return await _start_at_address(gateway, body, key)
    asked = StartRequest(**body.model_dump(exclude={"worker"}))
    return await _create(gateway, key, "start", body.worker, asked, partial(OpenSession, start=asked))


async def _start_at_address(gateway: Gateway, body: api.NewSession, key: str | None) -> api.SessionView:
    """The server downloads the base, and the session then runs as on a repository that was sent."""
    if body.sent or body.captured or body.check or body.include_uncommitted:
        raise Refused("invalid", "a repository's address goes with no upload, check or uncommitted changes")

    async def create(reserved: ReservedId | None) -> Claimed:
        if gateway.download is None:
            raise Refused("invalid", "only a server, such as `wakeline up`, starts a session from an address")
        worker, sent = chosen_worker(gateway, body.worker), await gateway.download(body.repo, body.base)
        asked = StartRequest(**body.model_dump(exclude={"worker"}) | {"repo": sent.repository.root, "sent": sent})
        return await ask_worker(gateway, OpenSession(worker=worker, start=asked, reserved=reserved))

    return await _at_claim(gateway, await create_once(gateway.log, key, "start", body, create))


async def check(gateway: Gateway, body: api.NewCheck, key: str | None) -> api.SessionView:
    """Start a session that judges a branch by experiment, with no model. Its ending has the evidence."""
    return await start(gateway, body.session, key)


async def fork(gateway: Gateway, body: api.NewFork, session_id: str, key: str | None) -> api.SessionView:
    """Start a new session from one of this session's events."""
    await _check_ours(gateway, session_id)
    asked = Fork(**body.model_dump(exclude={"worker"}))
    request = partial(ForkSession, session_id=session_id, fork=asked)
    return await _create(gateway, key, f"fork {session_id}", body.worker, asked, request)


async def sync(gateway: Gateway, body: api.NewSync, session_id: str, key: str | None) -> api.SessionView:
    """Start a new session that merges this finished one's tasks again, onto another commit."""
    await _check_ours(gateway, session_id)
    asked = Sync(**body.model_dump(exclude={"worker"}))
    request = partial(SyncSession, session_id=session_id, sync=asked)
    return await _create(gateway, key, f"sync {session_id}", body.worker, asked, request)


async def follow_up(gateway: Gateway, body: NewFollowUp, session_id: str, key: str | None) -> api.SessionView:
    """Start a new session that adds to this finished one's branch."""
    await _check_ours(gateway, session_id)
    asked = FollowUp(**body.model_dump(exclude={"worker"}))
    request = partial(FollowUpSession, session_id=session_id, follow_up=asked)
    return await _create(gateway, key, f"follow {session_id}", body.worker, asked, request)


async def resume(gateway: Gateway, body: api.Resumption, session_id: str) -> api.SessionView:
    """Continue a session that is waiting or was interrupted, or join one that an answer has carried on."""
    await _check_ours(gateway, session_id)
    options = Continuation(**body.model_dump(exclude={"worker", "unpause"}))
    worker = chosen_worker(gateway, body.worker)
    request = ResumeSession(worker=worker, session_id=session_id, options=options, unpause=body.unpause)
    if joined := await _join(gateway, request):
        return await _at_claim(gateway, joined)
    try:
        return await _at_claim(gateway, await ask_worker(gateway, request))
    except Refused as refused:
        if refused.code not in ("conflict", "fenced") or not (joined := await _join(gateway, request)):
            raise
        return await _at_claim(gateway, joined)


async def _join(gateway: Gateway, request: ResumeSession) -> Claimed | None:
    """The claim that carried the session on, if that does what is asked. If not, the session stops after its step."""
    log, name = gateway.log, request.session_id
    latest = ReadEvents(session_id=name, types=(SessionResumed.WIRE,), newest_first=True, limit=1)
    for envelope in (await log.page(latest)).envelopes:
        if not (isinstance(claim := envelope.event, SessionResumed) and claim.carries_on):
            return None
        session = await gateway.sessions.view(name)
        if session.status == "running" and not (session.is_closing or _is_met(request, claim)):
            by = request.options.by
            pause = PauseRequested(reason=f"Paused by {by}, to resume it with other options.", by=by)
            await log.append(name, "gateway", [pause])
            while session.status == "running" and session.epoch == claim.epoch:
                await asyncio.sleep(POLL_SECONDS)
                session = await gateway.sessions.view(name)
        if session.status in ("running", "ended") and session.epoch == claim.epoch:
            if request.options.test is not None:
                why = f"an answer has already taken session {name} past its checks, so its tests cannot change"
                raise Refused("conflict", f"{why}; `wakeline fork` and `wakeline check` take --test")
            return Claimed(session_id=name, seq=envelope.append_end)
    return None


def _is_met(request: ResumeSession, claim: SessionResumed) -> bool:
    settings = claim.settings
    as_it_runs = Continuation(auto_approve=settings.auto_approve, attended=settings.attended, by=request.options.by)
    return (request.worker, request.options, request.unpause) == (claim.worker, as_it_runs, ())


async def _create(
    gateway: Gateway,
    key: str | None,
    target: str,
    worker: str | None,
    asked: Message,
    request: Callable[..., Request[Claimed]],
) -> api.SessionView:
    """`request` lacks its `worker` and `reserved` fields. A repeat with the same key needs no worker."""

    def create(reserved: ReservedId | None) -> Awaitable[Claimed]:
        return ask_worker(gateway, request(worker=chosen_worker(gateway, worker), reserved=reserved))

    return await _at_claim(gateway, await create_once(gateway.log, key, target, asked, create))


async def _check_ours(gateway: Gateway, session_id: str) -> None:
    check_ours(session_id, (await sessions.summary(gateway.log, session_id)).status)


def chosen_worker(gateway: Gateway, named: str | None) -> str:
    if worker := named or gateway.worker:
        return worker
    raise Refused("invalid", "this gateway has no worker of its own: name one, or use `wakeline up`")


async def ask_worker(gateway: Gateway, request: Request[Claimed]) -> Claimed:
    return await gateway.log.bus.ask(request, timeout=CLAIM_SECONDS)


async def _at_claim(gateway: Gateway, claimed: Claimed) -> api.SessionView:
    """The session as it was then, so that following the feed from its `seq` misses nothing."""
    return await gateway.sessions.view_at(claimed.session_id, claimed.seq)
