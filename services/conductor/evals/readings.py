"""Reads the sessions of an eval's items from the log, and gives the events that they lead to."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from wakeline.contracts.base import Event
from wakeline.contracts.check_results import CommandResult, TestResults
from wakeline.contracts.evaluation import (
    AnswerKey,
    DescribeCommit,
    EvalCommitSkipped,
    EvalTask,
    EvalTaskFound,
    SkipCause,
    Skipped,
)
from wakeline.contracts.model import fold
from wakeline.contracts.model.batch import Item
from wakeline.contracts.model.evaluation import Evaluation, has_result
from wakeline.contracts.model.session import Session
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.event_store.client import Log
from wakeline.services.conductor.evals import decisions, goals, judging
from wakeline.services.conductor.evals.decisions import ReadAttempt, ReadCheck
from wakeline.services.conductor.opening.preparation import Preparation
from wakeline.services.kit.text import one_line

ReadIssue = Callable[[str, int], Awaitable[str | None]]
"""Given a checkout and a number, that issue of its origin as a goal may quote it. None if it cannot be had."""


@dataclass(frozen=True)
class Readings:
    log: Log
    prepare: Preparation
    read_issue: ReadIssue

    async def of_check(self, read: ReadCheck) -> list[Event]:
        def skipped(cause: SkipCause, detail: str = "") -> list[Event]:
            about = {"cause": cause, "detail": one_line(detail, 500), "session_id": read.check.session_id}
            return [EvalCommitSkipped(skipped=Skipped(**dict(read.commit), **about))]

        if not has_result(read.check):
            return skipped("cannot_check", read.check.stop.reason if read.check.stop else "")
        session, runs = await self._session(read.check)
        ending = session.ending
        assert ending, "an item has its outcome from its session"
        if why := judging.why_no_task(ending):
            return skipped(*why)
        if (goal := await self._goal(read, session)) is None:
            return skipped("no_message")
        assert ending.evidence, "a task rests on Shown"
        before, after = [await self._tests(runs.get(tree)) for tree in (session.base, session.head)]
        shown = ending.evidence.shown.tests
        key = judging.answer_key(before, after, shown, ending.flaky)
        stored = await self.log.put_text(key.model_dump_json())
        task = EvalTask(**dict(read.commit), goal=goal, tests=shown, session_id=session.id, answer_key=stored)
        return [EvalTaskFound(task=task)]

    async def of_attempt(self, state: Evaluation, read: ReadAttempt) -> list[Event]:
        session, _ = await self._session(read.attempt)
        if not read.judges:
            return decisions.score(state, read, session, None)
        judge, runs = await self._session(read.judges[-1])
        key = AnswerKey.model_validate_json(await self.log.get(read.task.answer_key))
        result = runs.get(judge.head)
        fault = judging.fault_in(key, await self._tests(result), exited_well=bool(result and result.passed))
        return decisions.score(state, read, session, fault)

    async def _goal(self, read: ReadCheck, check: Session) -> str | None:
        repository, paths = check.start.repository, check.commands.test_paths
        account = await self.prepare.ask(
            DescribeCommit(worker=self.prepare.worker, repository=repository, test_paths=paths, commit=read.commit)
        )
        number = goals.closed_issue(account.message)
        return goals.goal_of(account, await self.read_issue(repository.root, number) if number else None)

    async def _session(self, item: Item) -> tuple[Session, dict[str, CommandResult | None]]:
        """With the last run of the whole suite on each tree."""
        assert item.session_id, "only an item whose session began is read"
        history = await self.log.history(item.session_id)
        checks = (each.event for each in history if isinstance(each.event, ChecksCompleted))
        runs = {each.tree: each.test for each in checks if each.purpose == "suite"}
        return await asyncio.to_thread(fold.fold, history), runs

    async def _tests(self, result: CommandResult | None) -> judging.Tests:
        if not (result and result.results):
            return {}
        return TestResults.model_validate_json(await self.log.get(result.results)).tests
