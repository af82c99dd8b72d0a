"""The planner's effects."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import assert_never

from wakeline.contracts.base import Event
from wakeline.contracts.planner import BriefPrepared, QuestionAnswered
from wakeline.contracts.tools import tools_for
from wakeline.contracts.trees import FileTexts, ReadFiles
from wakeline.services.kit.agents.effects import AgentEffects, AgentSpec, Topic
from wakeline.services.kit.agents.reviews import StartReview
from wakeline.services.kit.agents.state import AskMemory, CallMcpServer, CallModel
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.suite_output import red_base
from wakeline.services.kit.trees import Tree
from wakeline.services.planner import brief, references
from wakeline.services.planner.decisions import (
    DECIDER,
    CheckAnswer,
    Effect,
    PrepareBrief,
    StartPlanning,
    StartRouting,
    State,
)


@asynccontextmanager
async def open_handler(context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    effects = AgentEffects(context, Path(__file__).parent / "prompts")

    async def perform(effect: Effect) -> Sequence[Event]:
        state = context.state()
        session = state.session
        model = session.settings.models.for_planner()
        match effect:
            case PrepareBrief():
                return [await _prepare_brief(context)]
            case StartRouting(agent_id):
                spec = AgentSpec(agent_id, None, "planner", model, "", tools_for("router"))
                return await effects.start(session, spec, "router", "message")
            case StartPlanning(agent_id, request) if request.reason == "question":
                topic, tools = Topic(session.start.goal, with_code_map=True), tools_for("researcher")
                spec = AgentSpec(agent_id, None, "planner", model, request.workspace_id, tools, topic=topic)
                return await effects.start(session, spec, "researcher", "message")
            case CheckAnswer(agent_id):
                return [await _check_answer(context, agent_id)]
            case StartPlanning(agent_id, request):
                topic, tools = (
                    Topic(f"{session.start.goal}\n{request.feedback}", with_code_map=True),
                    tools_for("planner"),
                )
                spec = AgentSpec(agent_id, None, "planner", model, request.workspace_id, tools, topic=topic)
                return await effects.start(session, spec, "planner", "plan", request=request, red=red_base(session))
            case StartReview(task_id):
                return await effects.start_review(session, state.reviews[task_id], "planner", "gate")
            case CallModel() | AskMemory() | CallMcpServer():
                return await effects.call(effect)
            case _:
                assert_never(effect)

    yield perform


async def _check_answer(context: Context[State], agent_id: str) -> QuestionAnswered:
    state = context.state()
    repository, answer = state.session.start.repository, references.handed_in(state.agents[agent_id])
    assert answer, "only an answer that was handed in is checked"
    citations = references.cited(answer, posixpath.join(repository.root, repository.folder))
    tree = Tree(context, repository.base_tree, repository.folder)
    texts: dict[str, str] = {}
    for path in {each.path for each in citations}.intersection(await tree.paths()):
        texts |= await tree.texts([path], whole=True)
    return QuestionAnswered(text=answer.answer, references=tuple(references.check(each, texts) for each in citations))


async def _prepare_brief(context: Context[State]) -> BriefPrepared:
    session = context.state().session
    repository = session.start.repository

    async def read(paths: Sequence[str]) -> FileTexts:
        tree = repository.base_tree
        return await context.ask(
            ReadFiles(session_id=context.session_id, tree=tree, paths=tuple(paths), as_documents=True)
        )

    paths = await Tree(context, repository.base_tree).paths()
    texts = await brief.documents(paths, repository.folder, read)
    return await asyncio.to_thread(brief.prepare, session.given, repository.folder, paths, texts)


PLANNER = Service("planner", DECIDER, open_handler)
