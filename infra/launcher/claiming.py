"""Answers a worker's requests to open, resume, fork or sync a session: settles its settings, and records the claim."""

import asyncio
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

from wakeline.contracts import record
from wakeline.contracts.base import Event, Refused, Unavailable
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.planner import PlanSubmitted
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import CancelRequested, Claim, SessionForked, SessionResumed, SessionStarted
from wakeline.contracts.settings import Settings
from wakeline.contracts.store import Lease
from wakeline.contracts.worker import (
    CLUSTER,
    ID_ALPHABET,
    ChangeProfile,
    Claimed,
    Continuation,
    FindWorkspace,
    FollowUpSession,
    ForkSession,
    OpenSession,
    ReservedId,
    ResumeSession,
    RunOptions,
    StartRequest,
    SyncSession,
)
from wakeline.event_store.client import Log
from wakeline.event_store.images import checked_image
from wakeline.gateway.views import sessions
from wakeline.launcher import preflight
from wakeline.launcher.history import correcting, forking, syncing
from wakeline.launcher.home import Home
from wakeline.launcher.wiring import users_secrets
from wakeline.services.workspace.git import locating
from wakeline.services.workspace.git.uncommitted import pack_up

SOURCE = "worker"
HANDOVER_SECONDS = 10
"""How long a worker may take to let go of a session that has been suspended."""
WORKSPACE_SECONDS = 3

Taking = Callable[[Lease, Settings, bool], AbstractContextManager[None]]
"""Surrounds the append of a claim. It is also told whether the session is only to be wound up."""


class SessionCommands:
    def __init__(self, log: Log, home: Home, worker: str, taking: Taking = lambda *_: nullcontext()) -> None:
        self._log = log
        self._home = home
        self._worker = worker
        self._taking = taking
        self._clustered = worker == CLUSTER

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        bus = self._log.bus
        async with (
            bus.serve(OpenSession, self._open, worker=self._worker),
            bus.serve(ResumeSession, self._resume, worker=self._worker),
            bus.serve(ForkSession, self._fork, worker=self._worker),
            bus.serve(SyncSession, self._sync, worker=self._worker),
            bus.serve(FollowUpSession, self._follow_up, worker=self._worker),
            bus.serve(ChangeProfile, self._change_profile, worker=self._worker),
        ):
            yield

    async def _open(self, request: OpenSession) -> Claimed:
        opening = await asyncio.to_thread(
            preflight.prepare_opening, self._home, request.order, clustered=self._clustered
        )
        await self._require_workspace(opening.settings)
        images = [await checked_image(self._log, image) for image in request.order.images]
        started = SessionStarted(
            worker=self._worker,
            epoch=1,
            settings=opening.settings,
            goal=opening.goal,
            repository=opening.repository if request.order.sent else await self._take_in(opening, request.order),
            commands=opening.commands,
            configured=opening.configured,
            intent=request.order.intent,
            images=tuple(images),
            kind=request.order.kind,
        )
        return await self._begin(request.ticket, started)

    async def _resume(self, request: ResumeSession) -> Claimed:
        session_id = request.session_id
        session = await sessions.summary(self._log, session_id)
        if session.repository is None:
            raise record.imported(session_id, "resumed")
        if session.ending:
            raise Refused("conflict", f"session {session_id} has ended as {session.ending.outcome}")
        deadline = time.monotonic() + (HANDOVER_SECONDS if session.status == "waiting" else 0)
        while await sessions.is_hosted(self._log, session.worker, session_id):
            if time.monotonic() >= deadline:
                raise Refused("conflict", f"session {session_id} is still running; `wakeline status` shows it")
            await asyncio.sleep(0.1)
        history = await self._log.history(session_id)
        own = (envelope.event for envelope in history if envelope.session_id == session_id)
        winding_up = any(isinstance(event, CancelRequested) and event.task_id is None for event in own)
        settings = await self._settle(history, request.choices, winding_up=winding_up)
        former = record.repository(history).root
        root = former if winding_up and request.choices.repo is None else await self._root(history, request.choices)
        moved_to = None if root == former else root
        resumed = SessionResumed(worker=self._worker, epoch=session.epoch + 1, settings=settings, moved_to=moved_to)
        corrected = [] if winding_up else await self._correct(history, request.choices, root)
        if (await sessions.summary(self._log, session_id)).ending:
            raise Refused("conflict", f"session {session_id} has just ended")
        return await self._claim(session_id, resumed, *corrected, winding_up=winding_up)

    async def _fork(self, request: ForkSession) -> Claimed:
        history = await self._history(request.session_id, "forked")
        inherited = record.through(history, record.event_at(history, request.fork.at).append_end)
        words = await asyncio.to_thread(forking.first_words, inherited, request.fork)
        root = await self._root(history, request.fork)
        forked = await self._forked(request.session_id, inherited, request.fork, record.repository(inherited).at(root))
        return await self._begin(request.ticket, forked, *words, *await self._correct(inherited, request.fork, root))

    async def _sync(self, request: SyncSession) -> Claimed:
        history = await self._history(request.session_id, "synced")
        root = await self._root(history, request.sync)
        moved = await asyncio.to_thread(syncing.move_base, history, root, request.sync.onto)
        forked = await self._forked(request.session_id, history, request.sync, moved.repository)
        return await self._begin(request.ticket, forked, moved, *await self._correct(history, request.sync, root))

    async def _follow_up(self, request: FollowUpSession) -> Claimed:
        history = await self._history(request.session_id, "followed up")
        asked = await asyncio.to_thread(forking.follow_up, history, request.follow_up)
        root = await self._root(history, request.follow_up)
        forked = await self._forked(request.session_id, history, request.follow_up, record.repository(history).at(root))
        return await self._begin(request.ticket, forked, asked, *await self._correct(history, request.follow_up, root))

    async def _change_profile(self, request: ChangeProfile) -> Claimed:
        recorded = record.settings(await self._history(request.session_id, "given a profile"))
        changed = await asyncio.to_thread(
            preflight.prepare_swap, self._home, recorded, request, clustered=self._clustered
        )
        appended = await self._log.append(request.session_id, SOURCE, [changed])
        return Claimed(session_id=request.session_id, seq=appended.last_seq)

    async def _history(self, session_id: str, verb: str) -> record.History:
        history = await self._log.history(session_id)
        if not history:
            raise sessions.no_such_session(session_id)
        record.opening(history, verb)
        return history

    async def _forked(
        self, parent_id: str, inherited: record.History, choices: RunOptions, repository: Repository
    ) -> SessionForked:
        return SessionForked(
            worker=self._worker,
            epoch=1,
            settings=await self._settle(inherited, choices, winding_up=False),
            parent_id=parent_id,
            at_id=inherited[-1].id,
            goal=record.opening(inherited, "forked").goal,
            repository=repository,
        )

    async def _settle(self, history: Sequence[Envelope], choices: RunOptions, *, winding_up: bool) -> Settings:
        settings = await asyncio.to_thread(
            preflight.prepare_resumption,
            self._home,
            record.repository(history),
            record.settings(history),
            choices,
            planned=any(envelope.type == PlanSubmitted.WIRE for envelope in history),
            model_failed=record.stop_cause(history) == "model",
            winding_up=winding_up,
            clustered=self._clustered,
        )
        await self._require_workspace(settings)
        return settings

    async def _root(self, history: record.History, choices: Continuation) -> str:
        if self._clustered and record.repository(history).pack is None:
            raise preflight.not_sent()
        return await locating.usable_root(self._log, self._home.cache, history, choices.repo)

    async def _correct(self, history: record.History, choices: Continuation, root: str) -> list[Event]:
        return await asyncio.to_thread(correcting.correction, self._home, history, choices, self._log.secrets, root)

    async def _begin(self, ticket: ReservedId | None, claim: Claim, *more: Event) -> Claimed:
        session_id, cause = (ticket.session_id, ticket.cause) if ticket else (new_session_id(), None)
        return await self._claim(session_id, claim, *more, winding_up=False, cause=cause)

    async def _claim(
        self, session_id: str, claim: Claim, *more: Event, winding_up: bool, cause: str | None = None
    ) -> Claimed:
        if claim.settings.sandbox != "remote" and not winding_up:
            # Before the first event, since a goal or a message may quote one.
            (await asyncio.to_thread(users_secrets, self._home)).mask_in(self._log.secrets)
        with self._taking(Lease(name=session_id, epoch=claim.epoch, worker=self._worker), claim.settings, winding_up):
            appended = await self._log.append(session_id, SOURCE, [claim, *more], causation_id=cause)
        return Claimed(session_id=session_id, seq=appended.last_seq)

    async def _take_in(self, opening: preflight.Opening, order: StartRequest) -> Repository:
        repository, packs = await asyncio.to_thread(
            pack_up,
            opening.repository,
            self._log.secrets,
            self._home.path,
            uncommitted=order.include_uncommitted,
            to_send=opening.settings.sandbox == "remote",
        )
        for pack in packs:
            await self._log.put(pack)
        return repository

    async def _require_workspace(self, settings: Settings) -> None:
        if settings.sandbox != "remote":
            return
        try:
            await self._log.bus.ask(FindWorkspace.labelled(settings.label), timeout=1, patience=WORKSPACE_SECONDS)
        except Unavailable:
            which = f"with the label {settings.label!r}" if settings.label else "without a label"
            command = "wakeline service workspace" + (f" --label {settings.label}" if settings.label else "")
            remedy = f"run `{command}` with this WAKELINE_NATS_URL"
            remedy += "" if self._clustered else ", or pass --sandbox local"
            raise Refused("setup", f"no workspace {which} answers; {remedy}") from None


def new_worker_name() -> str:
    return f"w{os.getpid()}-{secrets.token_hex(4)}"


def new_session_id() -> str:
    """The time in hundredths of a second, and then chance."""
    number = time.time_ns() // 10**7 << 15 | secrets.randbits(15)
    return "".join(ID_ALPHABET[number >> shift & 31] for shift in range(50, -1, -5))
