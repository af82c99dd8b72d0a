"""The conductor against a world that answers in any order, with any verdict, while a person interferes."""

from typing import get_args

from tests.support.folding import BASE, DIGEST, Fold, started
from wakeline.contracts import conductor as said
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.coder import TaskAbandoned, TaskSubmitted
from wakeline.contracts.evidence import ClaimResult, Evidence
from wakeline.contracts.planner import BriefPrepared, PlanSubmitted, TaskSpec
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.reviewer import ChecksJudged, FinalJudged, Judgement, ReviewSubmitted
from wakeline.contracts.session import (
    CancelRequested,
    CommandsCorrected,
    PauseRequested,
    SessionEnded,
    SessionResumed,
    SessionSuspended,
)
from wakeline.contracts.settings import Limits, WipPhase
from wakeline.contracts.workspace import BranchDelivered, ChecksCompleted, ChecksRequested, Diff, MergePrepared
from wakeline.services.conductor.corrections import with_withdrawals
from wakeline.services.conductor.decisions import DECIDER


class Simulation(Fold):
    def __init__(self, random, corrections=0):
        super().__init__(DECIDER.evolve, DECIDER.initial)
        self.random = random
        self.corrections = corrections
        self.owed = []
        self.red = {BASE: random.random() < 0.2}
        wip = {random.choice(get_args(WipPhase)): 1} if corrections else {}
        limits = Limits(reworks=1, parallel_tasks=random.choice([2, 4]), wip=wip)
        start = started(limits=limits, gates=("plan", "task", "final"), attended=random.random() < 0.5)
        brief = BriefPrepared(stacks=(), commands=Commands(test="t"), guidance="", readme="", layout="")
        self.add(start, brief)

    def play(self):
        for _ in range(2000):
            if self.of(SessionEnded):
                return
            decided = DECIDER.decide(self.state)
            if decided and (not self.owed or self.random.random() < 0.8):
                self.add(*decided)
                self.owed += decided
                if isinstance(decided[-1], SessionSuspended):
                    self.add(SessionResumed(worker="w", epoch=2, settings=self.events[0].settings))
                    self.answer_one()
            else:
                assert self.owed, "the session is stuck, and nobody is told"
                self.answer_one()
            self.interfere()
        raise AssertionError("the session does not end")

    def answer_one(self):
        self.add(*self.answer(self.owed.pop(self.random.randrange(len(self.owed)))))

    def interfere(self):
        if self.random.random() < 0.01:
            task_id = self.random.choice([None, *self.state.tasks])
            paused = PauseRequested(task_id=task_id, reason="")
            self.add(self.random.choice([paused, paused, CancelRequested(task_id=task_id, by="me")]))
        if self.corrections and self.chance(self.corrections) and not self.session.ending:
            self.correct()

    def correct(self):
        corrected = CommandsCorrected(commands=Commands(test="t"), configured=None, changed=("env",))
        self.add(*with_withdrawals(self.state, corrected), self.of(BriefPrepared)[0])
        dropped = ChecksRequested | said.JudgementRequested | said.FinalJudgementRequested
        self.owed = [asked for asked in self.owed if not isinstance(asked, dropped)]

    def chance(self, share):
        return self.random.random() < share

    def tree(self):
        tree = f"{len(self.red):040x}"
        self.red[tree] = self.chance(0.2)
        return tree

    def result(self, tree):
        return CommandResult(command="t", exit_code=int(self.red[tree]), seconds=0, output="")

    def judgement(self, asked):
        passed = self.red[asked.before] or not self.red[asked.after]
        diff = Diff(files=(), file_count=0, patch=DIGEST)
        green, holds = ClaimResult.of(not self.red[asked.after], ""), ClaimResult.of(True, "")
        evidence = Evidence(green=green, kept=holds, shown=holds, connected=holds)
        gaps = ("Not Shown",) * self.chance(0.2)
        return Judgement(passed=passed, summary="", suite_green=green.holds, diff=diff, evidence=evidence, gaps=gaps)

    def answer(self, asked):
        match asked:
            case ChecksRequested():
                return [ChecksCompleted(**asked.subject, test=self.result(asked.tree), lint=None)]
            case said.PlanRequested():
                done = {entry.task_id for entry in asked.board if entry.phase == "done"}
                ids = [name for name in "abcd"[: self.random.randint(1, 4)] if name not in done]
                needs = [[other for other in ids[:n] if self.chance(0.3)] for n in range(len(ids))]
                tasks = [
                    TaskSpec(id=i, title="t", description="", depends_on=d) for i, d in zip(ids, needs, strict=True)
                ]
                return [PlanSubmitted(round=asked.round, tasks=tasks)]
            case said.GateOpened() if asked.gate_id in self.session.gates:
                return [
                    said.GateAnswered(
                        gate_id=asked.gate_id, approved=self.chance(0.9), comment="So." * self.chance(0.7), by="me"
                    )
                ]
            case said.TaskAssigned() | said.TaskReturned() if self.state.tasks[asked.task_id].attempt == asked.attempt:
                who = {"task_id": asked.task_id, "agent_id": "coder"}
                submitted = TaskSubmitted(**who, attempt=asked.attempt, tree=self.tree(), summary="")
                return [TaskAbandoned(**who, reason="") if self.chance(0.05) else submitted]
            case said.JudgementRequested():
                which = {"task_id": asked.task_id, "attempt": asked.attempt, "stage": asked.stage}
                return [ChecksJudged(**which, tree=asked.after, judgement=self.judgement(asked))]
            case said.FinalJudgementRequested():
                found = {"judgement": self.judgement(asked), "test": self.result(asked.after), "had_tests": True}
                return [FinalJudged(before=asked.before, after=asked.after, **found)]
            case said.ReviewRequested():
                verdict = self.random.choice(["approve"] * 8 + ["rework", "unknown"])
                which = {"task_id": asked.task_id, "review_id": asked.review_id, "stage": asked.stage}
                return [ReviewSubmitted(**which, model="m", verdict=verdict, comments="")]
            case said.MergeRequested():
                which = {"task_id": asked.task_id, "attempt": asked.attempt, "head": asked.head}
                return [MergePrepared(**which, tree=self.tree(), snapshot=None, conflicts=["f"] * self.chance(0.2))]
            case said.DeliveryRequested():
                return [BranchDelivered(branch=asked.branch, commits=[commit.tree for commit in asked.commits])]
        return []
