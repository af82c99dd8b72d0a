"""Loads what `evidence/` needs from the log, and turns its conclusion into events. `replay --check` uses it too."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from wakeline.contracts.base import Event
from wakeline.contracts.check_results import Remarks, TestResults
from wakeline.contracts.commits import kind_in, strictest
from wakeline.contracts.conductor import JudgementRequested
from wakeline.contracts.evidence import TaskChange
from wakeline.contracts.history import Divergence
from wakeline.contracts.model.fold import evolve
from wakeline.contracts.record import History, was_purged
from wakeline.contracts.reviewer import ChecksJudged, EvidenceRequested, FinalJudged
from wakeline.contracts.split import Split
from wakeline.contracts.workspace import ChecksCompleted, Diff
from wakeline.services.kit.replay import difference
from wakeline.services.reviewer.decisions import DECIDER, Judge, State
from wakeline.services.reviewer.evidence.claims import ChosenKind
from wakeline.services.reviewer.evidence.examination import Conclusion, Examination, JudgedChange, TaskPart
from wakeline.services.reviewer.evidence.experiments import Experiments, Outcome, RunsNeeded

ReadBlob = Callable[[str], Awaitable[bytes]]


def changes_in(case: Judge) -> list[tuple[str, str]]:
    """The pairs of trees whose splits the judgement needs: its own, each task's, and what a follow-up adds."""
    request = case.request
    pairs = [(each.before, each.after) for each in (request, *_tasks(case))]
    delivered = None if isinstance(request, JudgementRequested) else request.delivered
    return [*pairs, (delivered, request.after)] if delivered else pairs


async def judge(state: State, case: Judge, splits: Sequence[str], read: ReadBlob) -> list[Event]:
    """The verdict, or else the checks that it still needs."""
    session, reused = state.session, dict[str, None]()
    outcomes: dict[str, Outcome] = {}
    loaded = {digest: Split.model_validate_json(await read(digest)) for digest in set(splits)}
    # 0.1.0 named tests in other ways and gave them other variables, so its runs cannot be compared with today's.
    revision = session.revision + session.start.is_from_0_1_0
    whole, *by_task = (Experiments(loaded[digest], session.commands, outcomes, reused, revision) for digest in splits)
    added = by_task.pop().split.diff if len(by_task) > len(_tasks(case)) else None
    parts = [
        TaskPart(task.task_id, _kind(state, task.task_id, its.split), its)
        for task, its in zip(_tasks(case), by_task, strict=True)
    ]
    change = _change(state, case, (await read(whole.split.diff.patch)).decode(), parts)
    examination = Examination(change, whole, session.start.repository.folder, session.settings.repeat)
    while True:
        try:
            return [_verdict(case, await asyncio.to_thread(examination.conclude), splits, added)]
        except RunsNeeded as needs:
            wanted = {check.check_id: check for check in needs.checks}
            done = [checks for check_id in wanted if (checks := state.checks.get(check_id))]
            if not done:
                unasked = [check for check_id, check in wanted.items() if check_id not in state.checks]
                return [EvidenceRequested(case=case.case, check_ids=tuple(wanted)), *unasked]
            outcomes |= {checks.check_id: await _outcome(checks, read) for checks in done}


async def first_misjudgement(history: History, read: ReadBlob) -> Divergence | None:
    """For `replay --check`: judges each change again from its recorded split and runs, and compares the verdicts."""
    state = DECIDER.initial
    for envelope in () if was_purged(history) else history:
        event = envelope.event
        if isinstance(event, ChecksJudged | FinalJudged) and (splits := event.judgement.splits):
            case = state.cases.get(getattr(event, "task_id", None))
            tree = event.tree if isinstance(event, ChecksJudged) else event.after
            # A verdict can come just after its task has moved on, and nothing is done with it then.
            if case and case.request.after == tree and len(changes_in(case)) == len(splits):
                today = (await judge(state, case, splits, read))[0]
                found = difference(event.WIRE, event.model_dump(mode="json"), today.model_dump(mode="json"))
                if found:
                    recorded, now = found if type(today) is type(event) else (event.WIRE, "more checks are needed")
                    return Divergence(seq=envelope.seq, service="reviewer", recorded=recorded, today=now)
        state = DECIDER.evolve(state, envelope, evolve(state.session, envelope))
    return None


def _tasks(case: Judge) -> Sequence[TaskChange]:
    request = case.request
    if not isinstance(request, JudgementRequested):
        return request.tasks
    own = TaskChange(task_id=request.task_id, before=request.before, after=request.after)
    return [own] if request.stage == "task" else []


def _kind(state: State, task_id: str | None, split: Split) -> ChosenKind:
    start = state.session.start
    if (spec := state.specs.get(task_id or "")) is None:
        candidate = start.repository.candidate
        in_subjects = candidate.kind if candidate else None
        kind, sources = start.kind or in_subjects, {"the commits' subjects": in_subjects}
    elif state.session.tasks[spec.id].kind_is_guessed:
        # "Add comments to posts" only sounds like documentation.
        is_wrong = spec.kind in ("docs", "test") and not split.same_code
        kind = kind_in(spec.title) if is_wrong else spec.kind
        return ChosenKind(kind, kind and "the follow-up's words")
    else:
        origin = "--kind" if state.session.tasks[spec.id].is_direct else "the plan"
        sources = {origin: spec.kind, "the task's title": kind_in(spec.title)}
        kind = strictest(filter(None, sources.values()))
    if kind is None:
        return ChosenKind()
    sources = {"--kind": state.session.given_kind} | sources
    return ChosenKind(kind, next(source for source, its in sources.items() if its == kind))


def _change(state: State, case: Judge, patch: str, parts: Sequence[TaskPart]) -> JudgedChange:
    request, session = case.request, state.session
    if not isinstance(request, JudgementRequested):
        stage: Literal["branch", "final"] = "branch" if session.start.repository.candidate else "final"
        return JudgedChange(stage, patch, parts, counterexamples=request.counterexamples)
    must_improve = session.settings.must_fix_failing_tests and request.stage == "task"
    demands = request.must_pass, must_improve, request.last_attempt, request.counterexamples
    return JudgedChange(request.stage, patch, parts, *demands)


def _verdict(case: Judge, conclusion: Conclusion, splits: Sequence[str], added: Diff | None) -> Event:
    request, judgement = case.request, conclusion.judgement.model_copy(update={"splits": tuple(splits)})
    if isinstance(request, JudgementRequested):
        which = request.model_dump(include={"task_id", "attempt", "stage"})
        return ChecksJudged(**which, tree=request.after, judgement=judgement)
    return FinalJudged(
        before=request.before,
        after=request.after,
        judgement=judgement,
        test=conclusion.after.checks.test,
        had_tests=conclusion.before.run().had_tests,
        added=added,
    )


async def _outcome(checks: ChecksCompleted, read: ReadBlob) -> Outcome:
    if checks.analysis and checks.analysis.remarks:
        return Outcome(checks, {}, Remarks.model_validate_json(await read(checks.analysis.remarks)).remarks)
    results = checks.test.results if checks.test else None
    found = TestResults.model_validate_json(await read(results)) if results else TestResults(tests={})
    return Outcome(checks, found.tests, messages=found.messages)
