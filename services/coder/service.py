"""The coder's effects."""

import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import assert_never

from wakeline.contracts.agent import UserMessage
from wakeline.contracts.base import Event
from wakeline.contracts.coder import FilesProposed, TaskAbandoned
from wakeline.contracts.mcp import TOOLS_MISSING, McpServer
from wakeline.services.coder import whole
from wakeline.services.coder.decisions import (
    DECIDER,
    CallServer,
    Effect,
    GiveFeedback,
    ReadWholeFiles,
    StartCoder,
    StartSubagent,
)
from wakeline.services.coder.mcp.toolbox import Offer, Toolbox
from wakeline.services.coder.state import Job, State
from wakeline.services.kit import llm
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.conversation import CHARS_PER_TOKEN
from wakeline.services.kit.agents.crew import AskMemory, CallModel
from wakeline.services.kit.agents.harness import Harness, Post
from wakeline.services.kit.agents.recall import Topic
from wakeline.services.kit.paths import is_test
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.trees import Tree

SUBAGENT_TOOLS = ("Bash", "Monitor", "Read", "Write", "Edit", "Glob", "Grep", "search_code", "find_memory", "finish")
CODER_TOOLS = (*SUBAGENT_TOOLS, "TodoWrite", "Subagent", "ask_user", "report_discovery", "save_memory")
MAX_WHOLE_CHARS = 60_000

Servers = Callable[[], Mapping[str, McpServer]]
"""Reads the MCP servers from the config as it is today."""


@asynccontextmanager
async def attend(
    servers: Servers, environ: Mapping[str, str], context: Context[State]
) -> AsyncIterator[Perform[Effect]]:
    open_calls = filter(None, (agent.open_call for agent in context.state().crew.agents.values()))
    toolbox = Toolbox(servers(), environ, context.log.secrets, begun=open_calls)
    harness = Harness(context.log, Path(__file__).parent / "prompts")
    limits = context.state().crew.session.settings.limits
    deadlines: dict[str | None, float] = {}
    """By task, when the model call that is under way becomes overdue."""

    def alive() -> list[str]:
        now, jobs = time.monotonic(), context.state().jobs
        return [job.agent_id for task_id, job in jobs.items() if job.working and now <= deadlines.get(task_id, now)]

    async def call_model(agent: Agent) -> list[Event]:
        deadlines[agent.start.task_id] = time.monotonic() + llm.longest_call(limits)
        try:
            return await harness.call_model(context.state().crew.session, agent)
        finally:
            deadlines.pop(agent.start.task_id, None)

    async def perform(effect: Effect) -> Sequence[Event]:
        state = context.state()
        session = state.crew.session
        if isinstance(effect, CallModel):
            return await call_model(state.crew.agents[effect.agent_id])
        if isinstance(effect, AskMemory):
            return await harness.ask_memory(session, state.crew.agents[effect.agent_id])
        if isinstance(effect, CallServer):
            use = state.crew.agents[effect.agent_id].open_call
            assert use, "a server is called only for a recorded call"
            return [await toolbox.call(use)]
        job = state.jobs[effect.task_id]
        match effect:
            case StartCoder() if session.settings.edit_mode == "whole":
                return await _start_whole(context, harness, job)
            case StartCoder():
                known = {"job": job.assigned, "checks": state.checks.get(job.tree), "returned": job.feedback}
                post = replace(_post(job), topic=Topic.of(job.assigned.spec, with_code_map=True))
                offer = await toolbox.offer()
                post = replace(post, mcp_tools=offer.schemas)
                return [*await harness.start(session, post, "coder", "assignment", **known), *_told(post, offer)]
            case StartSubagent(invoked=invoked):
                post = replace(_post(job), agent_id=invoked.subagent_id, parent_id=job.agent_id, tools=SUBAGENT_TOOLS)
                return await harness.start(session, post, "subagent", "delegation", prompt=invoked.prompt)
            case GiveFeedback(task_id):
                text = harness.render("feedback", session, returned=job.returned)
                return [UserMessage(agent_id=job.agent_id, task_id=task_id, origin="feedback", text=text)]
            case ReadWholeFiles():
                return [await _read_whole(context, job)]
            case _:
                assert_never(effect)

    context.vouchers.append(alive)
    async with aclosing(toolbox):
        yield perform


def _told(post: Post, offer: Offer) -> list[Event]:
    text = TOOLS_MISSING + "\n".join(offer.gaps)
    return [UserMessage(agent_id=post.agent_id, task_id=post.task_id, origin="task", text=text)] if offer.gaps else []


def _post(job: Job) -> Post:
    assigned = job.assigned
    return Post(job.agent_id, assigned.task_id, "coder", assigned.model, assigned.workspace_id, CODER_TOOLS)


async def _start_whole(context: Context[State], harness: Harness, job: Job) -> list[Event]:
    state = context.state()
    session = state.crew.session
    test = state.checks[job.tree].test
    failing = test.output if test and not test.passed else ""
    tree = Tree(context, job.tree, session.start.repository.folder)
    paths = await tree.paths()
    clues = [
        job.assigned.spec.description,
        session.wanted,
        *(message.text for message in session.messages),
        failing,
    ]
    # A failing test often names only itself, and its imports lead to the code.
    tests = await tree.texts(filter(is_test, whole.candidates(paths, clues)), whole=True)
    ranked = whole.candidates(paths, [*clues, *tests.values()])
    window = await llm.context_window(job.assigned.model, session.settings) * CHARS_PER_TOKEN
    room = min(window // 3, MAX_WHOLE_CHARS)
    shown = whole.choose(ranked, await tree.texts(ranked, whole=True), session.wanted, room)
    if too_large := whole.unshown(ranked, shown, session.wanted):
        reason = f"{too_large} does not fit in the {room:,} characters that the whole edit mode can show and get back"
        return [TaskAbandoned(task_id=job.assigned.task_id, agent_id=job.agent_id, reason=reason)]
    # A small model that loses its way writes until its context is full.
    longest = sum(map(len, shown.editable.values())) // 2 + 1500
    post = replace(
        _post(job),
        tools=("Write", "finish"),
        shows_tools=False,
        files=tuple(shown.editable),
        parameters={"max_tokens": longest},
    )
    return await harness.start(session, post, "whole", "files", shown=shown, failing=failing, job=job)


async def _read_whole(context: Context[State], job: Job) -> FilesProposed:
    crew = context.state().crew
    agent = crew.agents[job.agent_id]
    assert agent.reply, "files are read only out of a recorded reply"
    tree = Tree(context, job.tree, crew.session.start.repository.folder)
    editable = await tree.texts(agent.start.files)
    files = whole.files_in(agent.reply.text, editable, set(await tree.paths()), cut_off=agent.reply.cut_off)
    fault = whole.shortfall(files, editable, crew.session.wanted)
    return FilesProposed(**agent.speaker, files={} if fault else files, fault=fault or "")


def coder_service(servers: Servers, environ: Mapping[str, str]) -> Service[State, Effect]:
    return Service("coder", DECIDER, partial(attend, servers, environ))
