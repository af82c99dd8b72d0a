"""Answers the requests that set a session to work. Each ends in one append, which begins with the worker's claim."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial, reduce

from wakeline.contracts import record
from wakeline.contracts.base import Event, Refused, Unavailable
from wakeline.contracts.checkout import FindNewBase, LocateCheckout, StoreCheckout
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model import fold
from wakeline.contracts.model.session import Session
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import BaseMoved, Claim, SessionEnded, SessionForked, SessionResumed
from wakeline.contracts.settings import Settings
from wakeline.contracts.store import Lease, ReadEvents
from wakeline.contracts.worker import (
    CLUSTER,
    ID_ALPHABET,
    ChangeProfile,
    ChildSessionRequest,
    Claimed,
    Continuation,
    FindWorkspace,
    FollowUpSession,
    ForkSession,
    OpenSession,
    ReservedId,
    ResumeSession,
    SyncSession,
)
from wakeline.event_store.client import Log
from wakeline.event_store.images import checked_image
from wakeline.event_store.retry import poll
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.conductor.opening import decisions
from wakeline.services.conductor.opening.preparation import Preparation, UserConfig
from wakeline.services.conductor.opening.settings import not_sent
from wakeline.services.conductor.service import CONDUCTOR

RELEASE_SECONDS = 10
"""How long a worker may take to let go of a session that has been suspended."""
WORKSPACE_SECONDS = 3
CHECKOUT_SECONDS = 600

OnClaim = Callable[[Lease, Settings, bool], AbstractContextManager[None]]
"""Surrounds the append of a claim. Its last argument says that the session is cancelled, and has only to end."""


class SessionCommands:
    def __init__(self, log: Log, worker: str, config: UserConfig, on_claim: OnClaim = lambda *_: nullcontext()) -> None:
        self._log = log
        self._worker = worker
        self._config = config
        self._on_claim = on_claim
        self.prepare = Preparation(worker, config, partial(log.bus.ask, timeout=CHECKOUT_SECONDS))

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
        start, started = request.start, await self.prepare.start(request.start)
        await self._require_workspace(started.settings)
        images = tuple([await checked_image(self._log, image) for image in start.images])
        repository, whole = started.repository, started.settings.sandbox == "remote"
        if not (start.sent or start.captured):
            wanted = StoreCheckout(
                worker=self._worker,
                repository=repository,
                uncommitted=start.include_uncommitted,
                whole=whole,
                work_of=start.work_of,
            )
            repository = await self.prepare.ask(wanted)
        started = started.model_copy(update={"repository": repository, "images": images})
        return await self._begin(request.reserved, started)

    async def _resume(self, request: ResumeSession) -> Claimed:
        name = request.session_id
        history, board = await self._read(name, "resumed")
        board.session.check_open()
        epoch = (board.session.claim or board.session.start).epoch + 1
        options = decisions.options_of(request, board.session)
        await self._wait_for_release(board.session)
        if await self._has_newer_events(board.session):
            history, board = await self._read(name, "resumed")
        former, is_cancelled = board.session.start.repository, board.session.cancelled_by is not None
        settings = await self.prepare.continuation(board, options, is_cancelled=is_cancelled)
        await self._require_workspace(settings)
        here = former if is_cancelled and options.repo is None else await self._locate(board.session, history, options)
        moved_to = None if here.root == former.root else here.root
        resumed = SessionResumed(
            worker=self._worker,
            epoch=epoch,
            settings=settings,
            moved_to=moved_to,
            by=options.by,
            still_paused=tuple(each for each in board.session.paused_tasks if each not in request.unpause),
            carries_on=request.carries_on is not None,
        )
        corrected = [] if is_cancelled else await self._corrections(board, here, options)
        if board.session.ending or await self._has_newer_events(board.session, SessionEnded.WIRE):
            raise Refused("conflict", f"session {name} has just ended")
        return await self._claim(name, resumed, corrected, is_cancelled=is_cancelled)

    async def _fork(self, request: ForkSession) -> Claimed:
        history, fork = await self._history(request.session_id, "forked"), request.fork
        inherited = record.through(history, record.event_at(history, fork.at).append_end)
        board = await asyncio.to_thread(DECIDER.fold, inherited)
        message = await asyncio.to_thread(decisions.fork_message, board, inherited, fork)
        # The checkout may have moved since the event that is forked from.
        latest = await asyncio.to_thread(reduce, fold.evolve, history[len(inherited) :], board.session)
        here = board.session.start.repository.at((await self._locate(latest, history, fork)).root)
        return await self._begin_child(request, fork, board, inherited[-1], here, message)

    async def _sync(self, request: SyncSession) -> Claimed:
        name, sync = request.session_id, request.sync
        history, board = await self._read(name, "synced")
        here = await self._locate(board.session, history, sync)
        branch, commit = decisions.branch_to_sync(board.session)
        find_base = FindNewBase(
            worker=self._worker, session_id=name, repository=here, branch=branch, commit=commit, onto=sync.onto
        )
        moved = BaseMoved(repository=await self.prepare.ask(find_base))
        return await self._begin_child(request, sync, board, history[-1], here, [moved], moved.repository)

    async def _follow_up(self, request: FollowUpSession) -> Claimed:
        history, board = await self._read(request.session_id, "followed up")
        asked = decisions.follow_up(board.session, request.follow_up)
        here = await self._locate(board.session, history, request.follow_up)
        return await self._begin_child(request, request.follow_up, board, history[-1], here, [asked])

    async def _change_profile(self, request: ChangeProfile) -> Claimed:
        session = await asyncio.to_thread(fold.fold, await self._history(request.session_id, "given a profile"))
        changed = await self.prepare.profile_change(request, session.settings)
        appended = await self._log.append(request.session_id, CONDUCTOR.name, [changed])
        return Claimed(session_id=request.session_id, seq=appended.last_seq)

    async def _begin_child(
        self,
        request: ChildSessionRequest,
        options: Continuation,
        board: Board,
        at: Envelope,
        here: Repository,
        events: Sequence[Event],
        new_base: Repository | None = None,
    ) -> Claimed:
        """Begins a session that inherits `board`, which is the fold up to `at`."""
        forked = SessionForked(
            worker=self._worker,
            epoch=1,
            settings=await self.prepare.continuation(board, options),
            parent_id=request.session_id,
            at_id=at.id,
            goal=decisions.goal_of_child(board.session, events),
            repository=new_base or here,
            by=options.by,
        )
        await self._require_workspace(forked.settings)
        return await self._begin(request.reserved, forked, *events, *await self._corrections(board, here, options))

    async def _history(self, session_id: str, verb: str) -> record.History:
        history = record.existing(await self._log.history(session_id), session_id)
        record.opening(history, verb)
        return history

    async def _read(self, session_id: str, verb: str) -> tuple[record.History, Board]:
        history = await self._history(session_id, verb)
        return history, await asyncio.to_thread(DECIDER.fold, history)

    async def _has_newer_events(self, session: Session, *types: str) -> bool:
        later = ReadEvents(session_id=session.id, after=session.seq, types=types, limit=1)
        return bool((await self._log.page(later)).envelopes)

    async def _wait_for_release(self, session: Session) -> None:
        worker, is_waiting = (session.claim or session.start).worker, session.status == "waiting"

        async def is_free() -> bool:
            # A cluster's processes come and go, and whichever are up carry on with a session that is running.
            return is_waiting if worker == CLUSTER else not await self._log.is_hosting(worker, session.id)

        if not await poll(is_free, every=0.1, seconds=RELEASE_SECONDS if is_waiting else 0):
            raise Refused("conflict", f"session {session.id} is still running; `wakeline status` shows it")

    async def _locate(self, session: Session, history: record.History, options: Continuation) -> Repository:
        """The session's repository at the path that it has today."""
        repository = session.start.repository
        if repository.pack:
            repository.check_movable(options.repo)
            return repository
        if self.prepare.clustered:
            raise not_sent()
        began = history[0].time
        return await self.prepare.ask(
            LocateCheckout(worker=self._worker, repository=repository, began=began, folder=options.repo)
        )

    async def _corrections(self, board: Board, here: Repository, options: Continuation) -> list[Event]:
        if options.config is not None and not here.pack:
            raise Refused("invalid", "`config` is for a repository that was sent; this one's checkout is read")
        if today := await asyncio.to_thread(self._config.commands_today, here, options):
            # The record is masked, so a secret would otherwise count as an edit every time.
            masked = self._log.secrets.mask_data(today.in_files.model_dump(mode="json"))
            today = replace(today, in_files=Commands(**masked))
        return decisions.correct_commands(board, today, options.test)

    async def _begin(self, reserved: ReservedId | None, claim: Claim, *more: Event) -> Claimed:
        session_id, cause = (reserved.session_id, reserved.cause) if reserved else (new_session_id(), None)
        return await self._claim(session_id, claim, more, cause=cause)

    async def _claim(
        self, name: str, claim: Claim, more: Sequence[Event], *, is_cancelled: bool = False, cause: str | None = None
    ) -> Claimed:
        if claim.settings.sandbox != "remote" and not is_cancelled:
            # Before the first event, since a goal or a message may quote a secret.
            await asyncio.to_thread(self._config.mask_secrets, self._log.secrets)
        with self._on_claim(Lease(name=name, epoch=claim.epoch, worker=self._worker), claim.settings, is_cancelled):
            appended = await self._log.append(name, CONDUCTOR.name, [claim, *more], causation_id=cause)
        return Claimed(session_id=name, seq=appended.last_seq)

    async def _require_workspace(self, settings: Settings) -> None:
        if settings.sandbox != "remote":
            return
        try:
            await self._log.bus.ask(FindWorkspace.labelled(settings.label), timeout=1, retry_seconds=WORKSPACE_SECONDS)
        except Unavailable:
            which = f"with the label {settings.label!r}" if settings.label else "without a label"
            command = "wakeline service workspace" + (f" --label {settings.label}" if settings.label else "")
            remedy = f"run `{command}` with this WAKELINE_NATS_URL"
            remedy += "" if self.prepare.clustered else ", or pass --sandbox local"
            raise Refused("setup", f"no workspace {which} answers; {remedy}") from None


def new_session_id() -> str:
    """The time in hundredths of a second, and then 15 random bits."""
    number = time.time_ns() // 10**7 << 15 | secrets.randbits(15)
    return "".join(ID_ALPHABET[number >> shift & 31] for shift in range(50, -1, -5))
