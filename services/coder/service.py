"""Performs the coder's effects, and says which of its agents are alive."""

import asyncio
import importlib
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeline.contracts.agent import SYSTEM_LABEL, ModelFailed, UserMessage
from wakeline.contracts.base import Event, Refused, Unavailable
from wakeline.contracts.coder import FilesProposed, TaskAbandoned
from wakeline.contracts.findings import FindingsShared
from wakeline.contracts.mcp import McpServer
from wakeline.contracts.outside import Agents
from wakeline.contracts.tools.table import AgentKind
from wakeline.services.coder import follow_ups, whole_files
from wakeline.services.coder.decisions import DECIDER
from wakeline.services.coder.findings.message import Sharing
from wakeline.services.coder.mcp.toolbox import McpOffer, McpTools
from wakeline.services.coder.state import (
    CodingTask,
    Effect,
    GiveFeedback,
    ReadWholeFiles,
    RunTurn,
    StartSubagent,
    StartWholeFiles,
    State,
)
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN
from wakeline.services.kit.agents.effects import AgentEffects, AgentSpec, topic_of
from wakeline.services.kit.agents.state import CallMcpServer, CallModel, StartAgent
from wakeline.services.kit.guidance.folders import from_root
from wakeline.services.kit.paths import PathClassifier
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.trees import Tree

if TYPE_CHECKING:
    from wakeline.services.coder.outside.runs import OutsideAgents

TOOLS_MISSING = f"{SYSTEM_LABEL} Some tools are missing. Work without them, and say so if it matters."
MAX_WHOLE_CHARS = 60_000

Servers = Callable[[], Mapping[str, McpServer]]
"""Reads the MCP servers from the config as it is today."""


@asynccontextmanager
async def open_handler(
    servers: Servers, environ: Mapping[str, str], agents: Agents, context: Context[State]
) -> AsyncIterator[Perform[Effect]]:
    coder = _Coder(servers, environ, agents, context)
    context.live_agents.append(coder.alive)
    async with aclosing(coder.mcp_tools), aclosing(coder):
        yield coder.perform


class _Coder:
    def __init__(self, servers: Servers, environ: Mapping[str, str], agents: Agents, context: Context[State]) -> None:
        state = context.state()
        open_calls = filter(None, (agent.open_call for agent in state.agents.values()))
        # A server runs outside the sandbox, where it can read today's code.
        offered = {} if state.session.start.repository.hidden_future else servers()
        self.mcp_tools = McpTools(offered, environ, context.log, begun=open_calls)
        self._context, self._environ, self._agents = context, environ, agents
        self._outside: OutsideAgents | None = None
        self._effects = AgentEffects(context, Path(__file__).parent / "prompts")
        limits = state.session.settings.limits
        self._longest_silence = limits.outage_seconds + limits.model_seconds
        self._deadlines: dict[str, float] = {}
        """By agent, when its model will have written nothing for too long, over all the tries at one reply."""

    def alive(self) -> list[str]:
        now, state = time.monotonic(), self._context.state()
        waiting = (state.agents[agent_id] for agent_id, deadline in self._deadlines.items() if deadline < now)
        overdue = {agent.start.parent_id or agent.id for agent in waiting if agent.request}
        return [job.agent_id for job in state.open_jobs if job.agent_id not in overdue]

    async def perform(self, effect: Effect) -> Sequence[Event]:
        state = self._context.state()
        match effect:
            case CallModel():
                return await self._call_model(effect)
            case CallMcpServer(agent_id):
                use = state.agents[agent_id].open_call
                assert use, "a server is called only for a recorded call"
                return [await self.mcp_tools.call(use)]
            case RunTurn():
                return await self._run_turn(effect)
            case StartWholeFiles(task_id):
                return await _start_whole(self._context, self._effects, state.jobs[task_id])
            case StartSubagent(task_id, agent_id, prompt):
                job = state.jobs[task_id]
                spec = replace(_spec(job, "subagent"), agent_id=agent_id, parent_id=job.agent_id)
                return await self._effects.start(spec, "delegation", prompt=prompt)
            case StartAgent(task_id):
                return await self._start(state, state.jobs[task_id])
            case GiveFeedback(task_id):
                job = state.jobs[task_id]
                text = self._effects.render("feedback", returned=job.returned)
                return [UserMessage(agent_id=job.agent_id, task_id=task_id, origin="feedback", text=text)]
            case ReadWholeFiles(task_id):
                return [await _read_whole(self._context, state.jobs[task_id])]
        return await self._effects.call(effect)

    async def aclose(self) -> None:
        if self._outside:
            await self._outside.aclose()

    async def _run_turn(self, turn: RunTurn) -> list[Event]:
        # The SDKs take two seconds to import, which must not hold up the session's other work.
        module = await asyncio.to_thread(importlib.import_module, "wakeline.services.coder.outside.runs")
        self._outside = self._outside or module.OutsideAgents(self._context, self._agents, self._environ)
        return await self._outside.run_turn(turn)

    async def _call_model(self, call: CallModel) -> list[Event]:
        def extend_deadline() -> None:
            self._deadlines[call.agent_id] = time.monotonic() + self._longest_silence

        if call.agent_id not in self._deadlines:
            extend_deadline()
        events: list[Event] = []
        try:
            events = await self._effects.call(call, extend_deadline)
            return events
        finally:
            if not any(isinstance(event, ModelFailed) and event.kind == "interrupted" for event in events):
                self._deadlines.pop(call.agent_id, None)

    async def _start(self, state: State, job: CodingTask) -> list[Event]:
        is_outside = state.session.settings.outside_coder(job.assigned.model)
        offer = McpOffer() if is_outside else await self.mcp_tools.offer()
        spec = _spec(job, "coder", topic=topic_of(state.task_of(job).spec), mcp_tools=offer.schemas)
        spec = replace(spec, works_on=[from_root(path, state.session) for path in state.task_of(job).spec.files])
        values = _prompt_values(state, job) | {"checks": state.checks.get(job.tree)}
        if state.task_of(job).is_direct:
            events = await follow_ups.start(self._context, self._effects, job, spec, values)
        else:
            shared = await _findings_for(self._context, state, job)
            shown = [from_root(path, state.session) for path in shared.files] if shared else []
            spec = replace(spec, works_on=[*spec.works_on, *shown], with_code_map=not shown)
            started, *told = await self._effects.start(spec, "assignment", **values)
            # A model acts best on a task that follows its material.
            events = [started, *filter(None, [shared]), *told]
        if gaps := offer.gaps:
            text, task_id = "\n".join([TOOLS_MISSING, *gaps]), spec.task_id
            events += [
                UserMessage(agent_id=job.agent_id, task_id=task_id, origin="task", text=text, missing_tools=gaps)
            ]
        return events


async def _findings_for(context: Context[State], state: State, job: CodingTask) -> FindingsShared | None:
    session, task = state.session, state.task_of(job)
    sharing, tree = Sharing(state.findings, task, session), Tree(context, session.tree_of(task))

    async def text_of(path: str) -> str:
        """Each is asked for alone, so that a huge file takes no room from the others."""
        with suppress(Refused, Unavailable):
            return "".join((await tree.texts([from_root(path, session)], whole=True)).values())
        return ""

    texts = await asyncio.gather(*map(text_of, sharing.paths))
    return sharing.message({path: text for path, text in zip(sharing.paths, texts, strict=True) if text})


def _prompt_values(state: State, job: CodingTask) -> dict[str, object]:
    """The task, and what its earlier agents were told. A person's words that none read still come as a message."""
    unread = state.session.steerings.by_people(job.assigned.task_id)
    steerings = [each for each in job.steerings if each not in unread]
    takes_over = bool(job.assigned.takeover) or job.agent_id in state.agents
    told = {"takes_over": takes_over, "feedback": job.feedback, "steerings": steerings}
    return {"job": job.assigned, "spec": state.task_of(job).spec, **told}


def _spec(job: CodingTask, kind: AgentKind, **more: Any) -> AgentSpec:
    assigned = job.assigned
    return AgentSpec(kind, job.agent_id, assigned.task_id, assigned.workspace_id, assigned.model, **more)


async def _start_whole(context: Context[State], effects: AgentEffects, job: CodingTask) -> list[Event]:
    state = context.state()
    session = state.session
    test = state.checks[job.tree].test
    failing = test.report if test and not test.passed else ""
    tree = Tree(context, job.tree, session.start.repository.folder)
    paths, sides = await tree.paths(), PathClassifier(session.commands.test_paths)
    messages = [message.text for message in session.messages]
    clues = [state.task_of(job).spec.description, session.wanted, *messages, failing]
    # A failing test often names only itself, and its imports lead to the code.
    tests = await tree.texts(filter(sides.is_test, whole_files.candidates(paths, clues, sides)), whole=True)
    ranked = whole_files.candidates(paths, [*clues, *tests.values()], sides)
    window = session.settings.traits_of(job.assigned.model).context_window * CHARS_PER_TOKEN
    room = min(window // 3, MAX_WHOLE_CHARS)
    shown = whole_files.choose(ranked, await tree.texts(ranked, whole=True), session.wanted, room, sides)
    if too_large := whole_files.unshown(ranked, shown, session.wanted, sides):
        reason = f"{too_large} does not fit in the {room:,} characters that the whole edit mode can show and get back"
        return [TaskAbandoned(task_id=job.assigned.task_id, agent_id=job.agent_id, reason=reason)]
    # A small model that loses its way writes until its context is full.
    longest = sum(map(len, shown.editable.values())) // 2 + 1500
    spec = _spec(job, "whole_files", files=tuple(shown.editable), parameters={"max_tokens": longest})
    return await effects.start(spec, "files", shown=shown, failing=failing, **_prompt_values(state, job))


async def _read_whole(context: Context[State], job: CodingTask) -> FilesProposed:
    state = context.state()
    agent = state.agents[job.agent_id]
    assert agent.reply, "files are read only out of a recorded reply"
    tree = Tree(context, job.tree, state.session.start.repository.folder)
    editable = await tree.texts(agent.start.files)
    files = whole_files.files_in(agent.reply.text, editable, set(await tree.paths()), cut_off=agent.reply.cut_off)
    fault = whole_files.shortfall(files, editable, state.session.wanted)
    return FilesProposed(**agent.ids, files={} if fault else files, fault=fault or "")


def coder_service(servers: Servers, environ: Mapping[str, str], agents: Agents = dict) -> Service[State, Effect]:
    return Service("coder", DECIDER, partial(open_handler, servers, environ, agents))
