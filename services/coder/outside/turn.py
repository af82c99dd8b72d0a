"""One turn of an outside agent: what it may do meanwhile, and when it is stopped."""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.tools.table import tool_spec
from wakeline.services.coder.outside.method import must_stop, seconds_left
from wakeline.services.coder.outside.recorder import Recorder
from wakeline.services.coder.state import RunTurn, State
from wakeline.services.coder.tool_loop import handler_of
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.tool_calls import read_call
from wakeline.services.kit.service import Context
from wakeline.services.kit.text import one_line

TICK_SECONDS = 0.1
IDLE_SECONDS = 1
COMMAND_SECONDS = 10
"""How long a turn that has to stop is given to reach the end of its step: with no call running, and with one."""
FINISH_SECONDS = 15
"""How long it may go on after `finish`, for its last words."""
ANSWER_SECONDS = 45
"""How long a question may keep a turn open. Agents give up on a tool after a minute."""
CANCEL_SECONDS = 10
HANDED_IN = "End your turn now. Any later change to the files is discarded."
LATER = "End your turn now. The answer will come as your next message."

Outcome = Literal["ended", "cancelled", "hung", "deaf"]
"""`deaf` is a turn that went on after it was cancelled."""


class Turn:
    def __init__(self, context: Context[State], effect: RunTurn, recorder: Recorder) -> None:
        self._context, self._effect, self._recorder = context, effect, recorder
        self._heard = self._model_done = time.monotonic()
        self._deadline = self._heard + seconds_left(context.state().session, effect.task_id)
        self._model_calls = 0
        self._is_holding = False
        """The agent waits for a model call or an answer that it cannot have in this turn."""
        self._is_ending = False
        self._is_over = asyncio.Event()
        self._calling = asyncio.Lock()

    @property
    def agent(self) -> Agent:
        return self._context.state().agents[self._effect.agent_id]

    @property
    def must_stop(self) -> bool:
        state = self._context.state()
        return must_stop(state, state.jobs[self._effect.task_id]) or time.monotonic() >= self._deadline

    @property
    def silence(self) -> float:
        return time.monotonic() - self._heard

    @property
    def longest_silence(self) -> int:
        limits = self._context.state().session.settings.limits
        return limits.check_seconds if self._recorder.is_running_a_call else limits.model_seconds

    def on_update(self, update: Mapping[str, Any]) -> None:
        self._heard = time.monotonic()
        self._recorder.update(update)

    async def permits(self) -> bool:
        """The steps before are snapshotted first, so that each has only its own changes."""
        await self._recorder.settled()
        return not self._is_ending

    async def on_write(self, path: str, text: str) -> None:
        self._heard = time.monotonic()
        if not self._is_over.is_set():
            await self._recorder.wrote(path, text)

    @asynccontextmanager
    async def admit(self) -> AsyncIterator[int]:
        """Around each model call. One that may not be made is held, since an agent would take an error for an end."""
        if self._is_holding or self._is_ending or self.must_stop or self.agent.awaits_guidance:
            self._is_holding = True
            await self._is_over.wait()
            raise Refused("conflict", "Wakeline has ended this turn.")
        self._model_calls += 1
        try:
            async with self._recorder.model_call() as step:
                yield step
        finally:
            self._model_calls -= 1
            self._heard = self._model_done = time.monotonic()

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> ToolCompleted:
        """Records a call of one of our tools, and gives its result. It goes on even if the agent hangs up."""
        return await asyncio.shield(self._call_in_order(name, arguments))

    async def _call_in_order(self, name: str, arguments: dict[str, Any]) -> ToolCompleted:
        async with self._calling:
            await self._until(lambda: self.agent.open_call is None)
            if self._is_ending:
                raise Refused("conflict", "The turn is over, so this call was not run.")
            if name not in self.agent.start.tool_names:
                raise Refused("invalid", f"There is no tool {one_line(name, 64)!r}.")
            try:
                return await self._call(name, arguments)
            finally:
                self._heard = time.monotonic()

    async def watch(self, prompting: asyncio.Task[str], cancel: Callable[[], Awaitable[None]]) -> Outcome:
        """Waits for the turn to end, and cancels it when it has to."""
        self._heard, since = time.monotonic(), None
        while not (await asyncio.wait([prompting], timeout=TICK_SECONDS))[0]:
            now = time.monotonic()
            since = (since or now) if self._is_holding or self.must_stop else None
            if self._model_calls:
                continue  # It is paid for, and the proxy ends one that stalls.
            patience = COMMAND_SECONDS if self._recorder.is_running_a_call else IDLE_SECONDS
            if self._is_holding or (since and now - max(since, self._model_done) >= patience):
                return await self._cancel(prompting, cancel)
            if not self._calling.locked() and self.silence > self.longest_silence:
                return "hung"
        return "cancelled" if self._is_holding else "ended"

    def end(self) -> None:
        """After this, the agent can start nothing that would be recorded."""
        self._is_ending = True
        self._is_over.set()

    async def calls_recorded(self) -> None:
        """Also waits for the result of a `finish`, whose snapshot needs the sandbox as it is."""
        async with self._calling:
            while (use := self.agent.open_call) and use.workspace_id:
                await self._context.next_event()

    async def _cancel(self, prompting: asyncio.Task[str], cancel: Callable[[], Awaitable[None]]) -> Outcome:
        self._is_ending = True
        await cancel()
        await asyncio.wait([prompting], timeout=IDLE_SECONDS)
        self.end()  # An agent with one thread reads no cancel while its model request is held.
        ended, _ = await asyncio.wait([prompting], timeout=CANCEL_SECONDS)
        return "cancelled" if ended else "deaf"

    async def _call(self, name: str, arguments: dict[str, Any]) -> ToolCompleted:
        agent, spec, call_id = self.agent, tool_spec(name), await self._recorder.next_call_id()
        masked = self._context.log.secrets.mask_data(arguments)
        if isinstance(tool := read_call(name, json.dumps(masked)), str):
            invalid = ToolCompleted(**agent.ids, call_id=call_id, tool=name, output=f"Error: {tool}", is_error=True)
            await self._context.record([invalid])
            return invalid
        use = ToolUse(
            **agent.ids,
            call_id=call_id,
            tool=name,
            input=tool.model_dump(mode="json", exclude_unset=True),
            workspace_id=agent.start.workspace_id if spec.served_by == "workspace" else None,
        )
        result = await self._result_of(use)
        if not spec.is_final or result.is_error:
            return result
        self._deadline = min(self._deadline, time.monotonic() + FINISH_SECONDS)
        return result.model_copy(update={"output": f"{result.output}\n{HANDED_IN}"})

    async def _result_of(self, use: ToolUse) -> ToolCompleted:
        state, handler = self._context.state(), handler_of(use)
        job = state.jobs[self._effect.task_id]
        await self._context.record([use, *(handler.begin(state, job, use) if handler else ())])
        if handler is None:
            await self._until(lambda: self.agent.open_call is None)
            return self._recorded_result(use)

        def answer() -> list[Event]:
            state = self._context.state()
            return handler.answer(state, state.jobs[self._effect.task_id], use)

        is_unheard = use.tool == "ask_user" and not state.session.settings.attended
        if not await self._until(answer, 0 if is_unheard else ANSWER_SECONDS):
            self._is_holding = True
            await self._until(lambda: False)
            return use.result(LATER)
        await self._context.record(answer())
        return self._recorded_result(use)

    def _recorded_result(self, use: ToolUse) -> ToolCompleted:
        result = self._context.state().turns[use.agent_id].result
        return result if result and result.call_id == use.call_id else use.result(LATER)

    async def _until(self, holds: Callable[[], object], seconds: float | None = None) -> bool:
        """Waits for the fold, but not past the end of the turn."""
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        while not holds():
            if self._is_ending or time.monotonic() >= deadline:
                return False
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    await self._context.next_event()
        return True
