"""The planner's effects."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from wakeline.contracts.base import Event
from wakeline.contracts.model.session import Session
from wakeline.contracts.planner import BriefPrepared, QuestionAnswered
from wakeline.services.kit.agents.effects import AgentEffects, AgentSpec
from wakeline.services.kit.agents.reviews import StartReview
from wakeline.services.kit.agents.state import StartAgent
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.suite_output import red_base
from wakeline.services.kit.trees import Tree
from wakeline.services.planner import brief, references
from wakeline.services.planner.decisions import DECIDER, CheckAnswer, Effect, PrepareBrief, StartPlanning, State


@asynccontextmanager
async def open_handler(context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    effects = AgentEffects(context, Path(__file__).parent / "prompts")

    async def perform(effect: Effect) -> Sequence[Event]:
        match effect:
            case PrepareBrief():
                prepared = await _prepare_brief(context)
                if not context.state().session.start.repository.candidate:
                    # While the base's checks run. What fails here fails again when the planner starts.
                    asyncio.get_running_loop().run_in_executor(None, effects.warm_up, "planner", "plan")
                return [prepared]
            case CheckAnswer(agent_id):
                return [await _check_answer(context, agent_id)]
            case StartPlanning():
                return await _start_planning(effects, context.state().session, effect)
            case StartReview(task_id):
                return await effects.start_review(context.state().reviews[task_id])
            case StartAgent():
                return await effects.start(AgentSpec("router", effect.agent_id), "message")
        return await effects.call(effect)

    yield perform


async def _start_planning(effects: AgentEffects, session: Session, start: StartPlanning) -> list[Event]:
    request, goal = start.request, session.start.goal
    if request.reason == "question":
        spec = AgentSpec("researcher", start.agent_id, workspace_id=request.workspace_id, topic=goal)
        return await effects.start(spec, "message")
    spec = AgentSpec("planner", start.agent_id, workspace_id=request.workspace_id, topic=f"{goal}\n{request.feedback}")
    return await effects.start(spec, "plan", request=request, red=red_base(session))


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
    tree, folder = Tree(context, session.base), session.start.repository.folder
    paths = await tree.paths()
    texts = await brief.documents(paths, folder, tree.documents)
    prepared = await asyncio.to_thread(brief.prepare, session.given, folder, paths, texts)
    return await brief.with_guidance(prepared, folder, paths, tree.documents)


PLANNER = Service("planner", DECIDER, open_handler)
