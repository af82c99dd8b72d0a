"""The reviewer's effects."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import assert_never

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import JudgementRequested
from wakeline.contracts.reviewer import ChecksJudged
from wakeline.contracts.workspace import ReadDiff, TestResults
from wakeline.services.kit.crew import CallModel
from wakeline.services.kit.harness import Harness
from wakeline.services.kit.reviews import StartReview
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.trees import Tree
from wakeline.services.reviewer.decisions import DECIDER, Effect, Judge, State
from wakeline.services.reviewer.reach import Reach, follow
from wakeline.services.reviewer.tester import Evidence, Side, judge
from wakeline.services.reviewer.weakening import files_to_read


@asynccontextmanager
async def attend(context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    harness = Harness(context.log, Path(__file__).parent / "prompts")

    async def perform(effect: Effect) -> Sequence[Event]:
        state = context.state()
        match effect:
            case Judge(request):
                return [await _judge(context, request)]
            case StartReview(task_id):
                return await harness.start_review(state.crew.session, state.reviews[task_id], "reviewer", "reviewer")
            case CallModel(agent_id):
                return await harness.call_model(state.crew.session, state.crew.agents[agent_id])
            case _:
                assert_never(effect)

    yield perform


async def _judge(context: Context[State], request: JudgementRequested) -> ChecksJudged:
    state = context.state()
    diff = await context.ask(ReadDiff(session_id=context.session_id, before=request.before, after=request.after))
    test = state.checks[request.after].test
    reach = await _reach(context, request.before, test.command if test else "")
    paths = files_to_read(diff, reach)
    evidence = Evidence(
        before=await _side(context, request.before, paths),
        after=await _side(context, request.after, paths),
        diff=diff,
        reach=reach,
        patch=await context.log.get_text(diff.patch),
        must_pass=request.must_pass,
        must_improve=state.crew.session.settings.edit_mode == "whole",
        last_attempt=request.last_attempt,
    )
    judgement = await asyncio.to_thread(judge, evidence)
    return ChecksJudged(task_id=request.task_id, attempt=request.attempt, stage=request.stage, judgement=judgement)


async def _reach(context: Context[State], tree: str, command: str) -> Reach:
    folder = context.state().crew.session.start.repository.folder
    texts: dict[str, str] = {}
    while unread := [name for name in follow(command, texts).sources if name not in texts]:
        paths = {name: posixpath.normpath(posixpath.join(folder, name)) for name in unread}
        found = await Tree(context, tree).texts(paths.values())
        texts |= {name: found.get(path, "") for name, path in paths.items()}
    return follow(command, texts)


async def _side(context: Context[State], tree: str, paths: Sequence[str]) -> Side:
    checks = context.state().checks[tree]
    results = checks.test.results if checks.test else None
    tests = TestResults.model_validate_json(await context.log.get(results)).tests if results else None
    texts: dict[str, str] = {}
    for path in paths:  # One at a time, so that a large file cannot crowd out the others.
        texts |= await Tree(context, tree).texts([path], whole=True)
    return Side(checks=checks, tests=tests, texts=texts)


REVIEWER = Service("reviewer", DECIDER, attend)
