"""Performs `RunTurn`: prompts an outside agent, and says how its turn ended."""

import asyncio
from collections.abc import Mapping

from wakeline.contracts.base import Event, Refused
from wakeline.contracts.outside import Agents, TurnFailed
from wakeline.services.coder.outside import endings, prompting
from wakeline.services.coder.outside.client import AgentError
from wakeline.services.coder.outside.endings import Stopped
from wakeline.services.coder.outside.hosting import HostedAgent
from wakeline.services.coder.outside.recorder import Recorder
from wakeline.services.coder.outside.turn import Turn
from wakeline.services.coder.state import RunTurn, State
from wakeline.services.kit.models.call import with_images
from wakeline.services.kit.service import Context


class OutsideAgents:
    """One session's, by agent id."""

    def __init__(self, context: Context[State], agents: Agents, environ: Mapping[str, str]) -> None:
        self._context, self._agents, self._environ = context, agents, environ
        self._hosted: dict[str, HostedAgent] = {}

    async def run_turn(self, effect: RunTurn) -> list[Event]:
        state = self._context.state()
        start, place = state.agents[effect.agent_id].start, state.turns[effect.agent_id].place
        async with Recorder(self._context, start, after=place, is_proxied=start.model != start.outside) as recorder:
            turn = Turn(self._context, effect, recorder)
            try:
                stopped = await self._wind_up(turn, await self._run(turn))
                report = await recorder.end_turn()
            except BaseException:
                turn.end()
                await self._close(effect.agent_id)
                raise
        turns = self._context.state().turns[effect.agent_id]
        stopped = stopped._replace(last_words=report.last_words, signalled_error=report.error)
        events = endings.events(turn.agent, turns, stopped)
        if isinstance(events[-1], TurnFailed) or stopped.how == "deaf":
            await self._close(effect.agent_id)
        return events

    async def aclose(self) -> None:
        await asyncio.gather(*map(self._close, list(self._hosted)))

    async def _run(self, turn: Turn) -> Stopped:
        try:
            hosted = await self._host(turn)
        except (Refused, AgentError) as error:
            return Stopped("setup", str(error))
        except TimeoutError:
            return Stopped("hang", "it did not open a conversation")
        except ConnectionError:
            return Stopped("crash")
        return Stopped("unprompted") if turn.must_stop else await self._prompt(hosted, turn)

    async def _host(self, turn: Turn) -> HostedAgent:
        agent_id, name = turn.agent.id, turn.agent.start.outside or ""
        if (hosted := self._hosted.get(agent_id)) and await hosted.wake(turn):
            return hosted
        for gone in [agent_id, *(key for key, each in self._hosted.items() if each.is_gone)]:
            await self._close(gone)
        if (agent := self._agents().get(name)) is None:
            raise Refused("setup", f"the config has no [agents.{name}]")
        hosted = self._hosted[agent_id] = await HostedAgent.launch(self._context, agent, self._environ, turn)
        await hosted.open_conversation()
        return hosted

    async def _prompt(self, hosted: HostedAgent, turn: Turn) -> Stopped:
        agent, log = turn.agent, self._context.log
        lacking = prompting.prompt(agent, self._context.state().turns[agent.id], await log.get_text(agent.start.system))
        messages = await with_images([entry.message for entry in lacking], hosted.client.sees, log.get)
        text = "\n\n".join(message["content"] for message in messages)
        images = [(image["media_type"], image["data"]) for message in messages for image in message.get("images", ())]
        hosted.client.listener = turn
        asking = asyncio.create_task(hosted.client.prompt(text, images))
        storing = asyncio.create_task(hosted.keep_storing())
        try:
            outcome = await turn.watch(asking, hosted.client.cancel)
        finally:
            hosted.client.listener = None
            asking.cancel()
            storing.cancel()
        error = asking.exception() if asking.done() else None
        if outcome == "hung":
            return Stopped("hang", f"it did nothing for {turn.longest_silence:,} s")
        if outcome != "ended":
            return Stopped("deaf" if outcome == "deaf" or isinstance(error, ConnectionError) else "cancelled")
        if isinstance(error, AgentError):
            return Stopped("error", str(error))
        return Stopped("crash") if isinstance(error, ConnectionError) else Stopped("ended", asking.result())

    async def _wind_up(self, turn: Turn, stopped: Stopped) -> Stopped:
        """Leaves nothing running that could call the model or change a file."""
        turn.end()
        await turn.calls_recorded()
        if (hosted := self._hosted.get(turn.agent.id)) is None:
            return stopped
        if hosted.proxy:
            await hosted.proxy.cut_off()
            stopped, hosted.proxy.failure = stopped._replace(model_failure=hosted.proxy.failure), None
        if stopped.how == "crash":
            words = await hosted.process.last_words() or "its sandbox was lost"
            stopped = stopped._replace(detail=f"its process ended: {words}")
        await hosted.rest()
        return stopped

    async def _close(self, agent_id: str) -> None:
        if hosted := self._hosted.pop(agent_id, None):
            await hosted.aclose()
