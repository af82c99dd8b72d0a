"""The planner's effects."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import assert_never

from wakeline.contracts.base import Event
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.tools import READ_ONLY_TOOLS
from wakeline.services.kit.crew import AskMemory, CallModel
from wakeline.services.kit.harness import Harness, Post
from wakeline.services.kit.recall import Topic
from wakeline.services.kit.reviews import StartReview
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.trees import Tree
from wakeline.services.planner import brief
from wakeline.services.planner.decisions import DECIDER, Effect, PrepareBrief, StartPlanning, State

PLANNER_TOOLS = (*READ_ONLY_TOOLS, "search_code", "submit_plan")


@asynccontextmanager
async def attend(context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    harness = Harness(context.log, Path(__file__).parent / "prompts")

    async def perform(effect: Effect) -> Sequence[Event]:
        state = context.state()
        session = state.crew.session
        match effect:
            case PrepareBrief():
                return [await _prepare_brief(context)]
            case StartPlanning(agent_id, request):
                model = session.settings.models.for_planner()
                topic = Topic(f"{session.start.goal}\n{request.feedback}", with_code_map=True)
                post = Post(agent_id, None, "planner", model, request.workspace_id, PLANNER_TOOLS, topic=topic)
                return await harness.start(session, post, "planner", "plan", request=request)
            case StartReview(task_id):
                return await harness.start_review(session, state.reviews[task_id], "planner", "gate")
            case CallModel(agent_id):
                return await harness.call_model(session, state.crew.agents[agent_id])
            case AskMemory(agent_id):
                return await harness.ask_memory(session, state.crew.agents[agent_id])
            case _:
                assert_never(effect)

    yield perform


async def _prepare_brief(context: Context[State]) -> BriefPrepared:
    start = context.state().crew.session.start
    repository = start.repository

    async def read(folder: str) -> brief.Folder:
        tree = Tree(context, repository.base_tree, folder)
        paths = await tree.paths()
        return brief.Folder(paths, await tree.texts(brief.documents(paths)))

    here = await read(repository.folder)
    return brief.prepare(start.commands, repository.folder, here, await read("") if repository.folder else here)


PLANNER = Service("planner", DECIDER, attend)
