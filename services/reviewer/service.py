"""The reviewer's effects."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import assert_never

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import FinalJudgementRequested, JudgementRequested
from wakeline.contracts.reviewer import ChecksJudged, EvidenceRequested, FinalJudged
from wakeline.contracts.trees import ReadDiff
from wakeline.contracts.workspace import ChecksCompleted, Remarks, TestResults
from wakeline.services.kit.agents.crew import AskMemory, CallModel
from wakeline.services.kit.agents.harness import Harness
from wakeline.services.kit.agents.reviews import StartReview
from wakeline.services.kit.service import Context, Perform, Service
from wakeline.services.kit.trees import Tree
from wakeline.services.reviewer.decisions import DECIDER, Effect, Judge, State
from wakeline.services.reviewer.examination import Change, Examination, Finding, Needs, Outcome
from wakeline.services.reviewer.weakening.edits import files_to_read
from wakeline.services.reviewer.weakening.reach import Reach, follow

Asked = JudgementRequested | FinalJudgementRequested


@asynccontextmanager
async def attend(context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    harness = Harness(context, Path(__file__).parent / "prompts")

    async def perform(effect: Effect) -> Sequence[Event]:
        state = context.state()
        match effect:
            case Judge():
                return await _judge(context, effect)
            case StartReview(task_id):
                return await harness.start_review(state.crew.session, state.reviews[task_id], "reviewer", "reviewer")
            case CallModel(agent_id):
                return await harness.call_model(state.crew.session, state.crew.agents[agent_id])
            case AskMemory(agent_id):
                return await harness.ask_memory(state.crew.session, state.crew.agents[agent_id])
            case _:
                assert_never(effect)

    yield perform


async def _judge(context: Context[State], case: Judge) -> list[Event]:
    session = context.state().crew.session
    outcomes: dict[str, Outcome] = {}
    change = await _read_change(context, case.request)
    examination = Examination(
        change, session.commands, session.start.repository.folder, session.settings.repeat, outcomes
    )
    while True:
        try:
            return [_verdict(case.request, await asyncio.to_thread(examination.conclude))]
        except Needs as needs:
            known = context.state().checks
            wanted = {check.check_id: check for check in needs.checks}
            done = [checks for check_id in wanted if (checks := known.get(check_id))]
            if len(done) < len(wanted):
                unasked = [check for check_id, check in wanted.items() if check_id not in known]
                return [EvidenceRequested(case=case.case, check_ids=tuple(wanted)), *unasked]
            outcomes |= {checks.check_id: await _outcome(context, checks) for checks in done}


def _verdict(request: Asked, finding: Finding) -> Event:
    judgement = finding.judgement
    if isinstance(request, JudgementRequested):
        return ChecksJudged(
            task_id=request.task_id,
            attempt=request.attempt,
            stage=request.stage,
            tree=request.after,
            judgement=judgement,
        )
    base = finding.before.run()
    return FinalJudged(
        before=request.before,
        after=request.after,
        judgement=judgement,
        test=finding.after.checks.test,
        had_tests=not base.has_no_tests and not (base.result and base.result.cannot_run),
    )


async def _read_change(context: Context[State], request: Asked) -> Change:
    session = context.state().crew.session
    diff = await context.ask(ReadDiff(session_id=context.session_id, before=request.before, after=request.after))
    commands = [session.commands.test or "", *session.commands.test_fast.values()]
    reach = await _reach(context, request.before, "\n".join(commands).strip())
    paths = files_to_read(diff, reach)
    change = Change(
        stage="final",
        before=request.before,
        after=request.after,
        diff=diff,
        patch=await context.log.get_text(diff.patch),
        reach=reach,
        texts_before=await _texts(context, request.before, paths),
        texts_after=await _texts(context, request.after, paths),
    )
    if isinstance(request, FinalJudgementRequested):
        return change
    must_improve = session.settings.edit_mode == "whole" and request.stage == "task"
    return replace(
        change,
        stage=request.stage,
        must_pass=request.must_pass,
        must_improve=must_improve,
        last_attempt=request.last_attempt,
    )


async def _reach(context: Context[State], tree: str, command: str) -> Reach:
    folder = context.state().crew.session.start.repository.folder
    texts: dict[str, str] = {}
    while unread := [name for name in follow(command, texts).sources if name not in texts]:
        paths = {name: posixpath.normpath(posixpath.join(folder, name)) for name in unread}
        found = await Tree(context, tree).texts(paths.values())
        texts |= {name: found.get(path, "") for name, path in paths.items()}
    return follow(command, texts)


async def _texts(context: Context[State], tree: str, paths: Sequence[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for path in paths:  # One at a time, so that a large file cannot crowd out the others.
        texts |= await Tree(context, tree).texts([path], whole=True)
    return texts


async def _outcome(context: Context[State], checks: ChecksCompleted) -> Outcome:
    if checks.analysis and checks.analysis.remarks:
        return Outcome(checks, {}, Remarks.model_validate_json(await context.log.get(checks.analysis.remarks)).remarks)
    results = checks.test.results if checks.test else None
    return Outcome(checks, TestResults.model_validate_json(await context.log.get(results)).tests if results else {})


REVIEWER = Service("reviewer", DECIDER, attend)
