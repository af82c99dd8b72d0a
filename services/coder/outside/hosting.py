"""Keeps an outside agent's process from one turn to the next, and starts it again when it is gone."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, suppress
from typing import Any

from starlette.applications import Starlette
from starlette.routing import BaseRoute, Mount, Route

from wakeline.contracts.agent import ToolCompleted
from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.outside import MODEL_PATH, TOOLS_PATH, ConversationOpened, OutsideAgent
from wakeline.services.coder.outside import prompting
from wakeline.services.coder.outside.client import AcpClient, AgentError
from wakeline.services.coder.outside.method import MAX_STRIKES
from wakeline.services.coder.outside.process import AgentProcess, start_process
from wakeline.services.coder.outside.proxy.model_proxy import ModelProxy
from wakeline.services.coder.outside.state import Turns
from wakeline.services.coder.outside.tools_server import tools_app
from wakeline.services.coder.outside.turn import Turn
from wakeline.services.coder.state import State
from wakeline.services.kit.service import Context

START_SECONDS = 60
STORE_SECONDS = 2


class HostedAgent:
    """A process, with its ACP client, its proxy and its tools. `turn` is its latest turn, which may be over."""

    process: AgentProcess
    client: AcpClient

    def __init__(self, context: Context[State], agent: OutsideAgent, environ: Mapping[str, str], turn: Turn) -> None:
        self.turn, self.start = turn, turn.agent.start
        self.proxy = ModelProxy(context, self.start, agent, environ, self._admit) if agent.provider else None
        self._context, self._agent = context, agent
        self._is_resting = False
        self._stack = AsyncExitStack()

    @classmethod
    async def launch(
        cls, context: Context[State], agent: OutsideAgent, environ: Mapping[str, str], turn: Turn
    ) -> "HostedAgent":
        hosted = cls(context, agent, environ, turn)
        async with AsyncExitStack() as stack:
            await hosted._launch(stack)
            hosted._stack = stack.pop_all()
        return hosted

    @property
    def is_gone(self) -> bool:
        """Its process has ended between turns, as it does with the sandbox of a task that is over."""
        return self._is_resting and self.process.reader.at_eof()

    @property
    def _has_forgotten(self) -> bool:
        return self._agent.forgets_stopped_turns and self._context.state().turns[self.start.agent_id].was_stopped

    async def open_conversation(self) -> None:
        """A program that never answers is refused, since it is no use to start it again. One that stalls later
        raises `TimeoutError`."""
        seconds = min(START_SECONDS, self.turn.longest_silence)
        try:
            await asyncio.wait_for(self.client.initialize(), seconds)
        except TimeoutError:
            advice = "Its command must speak ACP on stdin and stdout, and flush each line"
            raise Refused("setup", f"it did not answer initialize in {seconds} s. {advice}") from None
        except ConnectionError:
            if words := await self.process.last_words():
                raise Refused("setup", f"it ended before it answered initialize: {words}") from None
            raise
        async with asyncio.timeout(seconds):
            opened = await self._load_or_begin(self._context.state().turns[self.start.agent_id])
        await self.process.mark_own()
        if opened.how == "loaded":
            await self.process.store_conversation()  # From now on it is looked for under this agent's id.
        await self._context.record([opened])

    async def wake(self, turn: Turn) -> bool:
        """False if the process cannot take another turn."""
        self.turn, self._is_resting = turn, False
        return turn.agent.start == self.start and not self._has_forgotten and await self.process.wake()

    async def keep_storing(self) -> None:
        """A step's snapshot stores the conversation too, but an agent may write late, or be killed in a step."""
        while True:
            await asyncio.sleep(STORE_SECONDS)
            if self.turn.silence < 2 * STORE_SECONDS + self._agent.settle_seconds:
                with suppress(Refused, Unavailable):
                    await self.process.store_conversation()

    async def rest(self) -> None:
        """Stores its conversation, ends its commands, and freezes it."""
        await asyncio.sleep(self._agent.settle_seconds)
        await self.process.store_conversation()
        await self.process.rest()
        self._is_resting = True

    async def aclose(self) -> None:
        """Also undoes the changes that no step has recorded."""
        await self._stack.aclose()

    async def _launch(self, stack: AsyncExitStack) -> None:
        routes: list[BaseRoute] = []
        if self.proxy:
            stack.push_async_callback(self.proxy.aclose)
            routes.append(Mount(MODEL_PATH, self.proxy.app))
        schemas = json.loads(await self._context.log.get(self.start.tools))
        routes.append(Route(TOOLS_PATH, await stack.enter_async_context(tools_app(schemas, self._call))))
        earlier = self._context.state().turns[self.start.agent_id].loadable
        owner = earlier.agent_id if earlier else None
        self.process = await start_process(self._context, self.start, Starlette(routes=routes), conversation_of=owner)
        stack.push_async_callback(self.process.aclose)
        self.client = await stack.enter_async_context(aclosing(AcpClient(self.process, self._agent)))

    async def _load_or_begin(self, turns: Turns) -> ConversationOpened:
        ids, reason = self.turn.agent.ids, "its conversation was not stored"
        if not self.client.capabilities.load_session:
            reason = f"{self.start.outside} cannot load a conversation"
        elif self._has_forgotten:
            reason = f"{self.start.outside} forgets a turn that is stopped"
        elif turns.strikes == MAX_STRIKES - 1:
            reason = "it keeps failing, and its conversation may be why"
        elif earlier := turns.loadable:
            try:
                await self.client.load_conversation(earlier.conversation_id)
                return ConversationOpened(**ids, conversation_id=earlier.conversation_id, how="loaded")
            except AgentError as error:
                reason = str(error) if self.process.has_conversation else reason
        name = await self.client.new_conversation()
        if not (turns.sent or turns.notes):
            return ConversationOpened(**ids, conversation_id=name, how="new")
        summary = prompting.summary(turns)
        return ConversationOpened(**ids, conversation_id=name, how="afresh", reason=reason, summary=summary)

    def _admit(self) -> AbstractAsyncContextManager[int]:
        return self.turn.admit()

    async def _call(self, name: str, arguments: dict[str, Any]) -> ToolCompleted:
        return await self.turn.call_tool(name, arguments)
