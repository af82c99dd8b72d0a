"""Records an outside agent's turn as the usual `agent.*` events, and shows its words while they are written."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Self

from wakeline.contracts.agent import AgentMessage, AgentStarted, Thinking, ToolCompleted
from wakeline.contracts.base import Event
from wakeline.contracts.live import LiveFrame
from wakeline.contracts.outside import ModelCallStarted
from wakeline.services.coder.outside.process import record_step
from wakeline.services.coder.outside.shares import share_of
from wakeline.services.coder.outside.storable import Storable
from wakeline.services.coder.outside.transcript import Chunk, Entry, Result, Transcript
from wakeline.services.kit.agents.model_calls import LiveReply, live_reply
from wakeline.services.kit.background import stop
from wakeline.services.kit.service import Context

TICK_SECONDS = 0.25
LATE_SECONDS = 0.25
AHEAD_SECONDS = 0.01
"""An agent that waits for no model may already have made its next edit. This lets that report arrive."""
MAX_BACKLOG = 1000
"""Results that wait to be recorded. Past this, new calls are only counted, or a flood would keep its turn going."""


class TurnReport(NamedTuple):
    last_words: str
    error: str | None
    """The agent's own sign that its model failed."""


class Recorder:
    """One for each turn. Once entered, it records in order, in a task of its own."""

    def __init__(self, context: Context[Any], start: AgentStarted, *, after: tuple[int, int], is_proxied: bool) -> None:
        """`after` is the agent's last step, and the index of the last call in it."""
        self._context, self._start, self._is_proxied = context, start, is_proxied
        repository = context.state().session.start.repository
        folder, storable = str(PurePosixPath(repository.root, repository.folder)), Storable(context.log.secrets.mask)
        self._transcript = Transcript(start, folder, storable, after, is_proxied=is_proxied)
        self._queue: asyncio.Queue[Entry | asyncio.Future[None]] = asyncio.Queue()
        self._backlog: deque[Result | ToolCompleted] = deque()
        self._is_over = False
        self._showing = AsyncExitStack()
        self._live: LiveReply | None = None

    async def __aenter__(self) -> Self:
        self._writing, self._ticking = asyncio.create_task(self._write()), asyncio.create_task(self._tick())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ticking.cancel()
        await stop(self._writing)

    @property
    def is_running_a_call(self) -> bool:
        return bool(self._transcript.running)

    def update(self, update: Mapping[str, Any]) -> None:
        if not self._is_over:
            self._transcript.update(update, time.monotonic(), is_flooded=len(self._backlog) >= MAX_BACKLOG)
            self._send()

    async def settled(self) -> None:
        """For an agent that waits to be allowed a call. Returns once that call and all before it are recorded."""
        await self._late_results(but_for=(key := self._transcript.latest))
        self._transcript.permit(key)
        await self._recorded()

    @asynccontextmanager
    async def model_call(self) -> AsyncIterator[int]:
        """Gives the call's step. The call waits for the last step's snapshot, so the two steps' files stay apart."""
        await self._late_results()
        step = self._transcript.begin_model_call()
        try:
            await self._recorded(
                ModelCallStarted(agent_id=self._start.agent_id, task_id=self._start.task_id, step=step)
            )
            yield step
        finally:
            self._transcript.end_model_call(step)

    async def next_call_id(self) -> str:
        """For a call of one of Wakeline's tools. What came before it is recorded first."""
        await self._late_results()
        call_id = self._transcript.own_call()
        await self._recorded()
        return call_id

    async def wrote(self, path: str, text: str) -> None:
        self._transcript.wrote(path, text)
        await self._recorded()

    async def end_turn(self) -> TurnReport:
        transcript, self._is_over = self._transcript, True
        transcript.end_turn(time.monotonic())
        await self._recorded()
        error = (transcript.last_words or "it gave no reason") if transcript.has_failed else None
        return TurnReport(transcript.last_words, error)

    async def _late_results(self, but_for: str | None = None) -> None:
        """An agent may ask to go on just before it reports its last call's end. Or that call may still be running."""
        deadline = time.monotonic() + LATE_SECONDS
        while self._transcript.running - {but_for} and time.monotonic() < deadline:
            await asyncio.sleep(LATE_SECONDS / 25)

    async def _recorded(self, *last: Event) -> None:
        self._transcript.entries += last
        self._send()
        reached = asyncio.get_running_loop().create_future()
        self._queue.put_nowait(reached)
        await asyncio.wait([reached, self._writing], return_when=asyncio.FIRST_COMPLETED)
        if not reached.done():
            self._writing.result()

    def _send(self) -> None:
        for entry in self._transcript.entries:
            if isinstance(entry, Result | ToolCompleted):
                self._backlog.append(entry)
            self._queue.put_nowait(entry)
        self._transcript.entries.clear()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._transcript.tick()
            self._send()

    async def _write(self) -> None:
        async with self._showing:
            while True:
                match entry := await self._queue.get():
                    case asyncio.Future():
                        entry.set_result(None)
                    case Chunk():
                        await self._show(entry)
                    case Result():
                        await self._record_step(entry)
                    case Event():
                        await self._context.record([entry])
                if isinstance(entry, Result | ToolCompleted):
                    self._backlog.popleft()
                if isinstance(entry, AgentMessage | Thinking):
                    await self._stop_showing()

    async def _record_step(self, step: Result) -> None:
        if not self._is_proxied and len(self._backlog) == 1:
            await asyncio.sleep(AHEAD_SECONDS)
        later = [each.use for each in self._backlog if isinstance(each, Result) and each is not step]
        share = share_of(step.use, later)
        await record_step(self._context, step.use, step.result, only_if_changed=step.only_if_changed, share=share)

    async def _show(self, chunk: Chunk) -> None:
        if self._live is None or self._live.blank.step != chunk.step:
            await self._stop_showing()
            who = self._start.model_dump(include={"agent_id", "task_id", "role"})
            blank = LiveFrame(session_id=self._context.session_id, step=chunk.step, **who)
            self._live = await self._showing.enter_async_context(live_reply(self._context.log, blank))
        self._live.add(chunk.kind, chunk.text)

    async def _stop_showing(self) -> None:
        self._live = None
        await self._showing.aclose()
