from tests.support.folding import BASE, DIGEST, Fold, started
from wakeline.contracts import conductor as said
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.reviewer import ChecksJudged, Judgement
from wakeline.contracts.workspace import Diff, MergePrepared
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.conductor.merge_queue import merge_next


def run_queue(count, *, breaks=None, conflicts=None):
    """Task N is bit N of a tree's id. Gives the tasks that each check tested, those merged, and those sent back."""
    log = Fold(DECIDER.evolve, DECIDER.initial)
    log.add(started(), said.PlanRequested(round=1, reason="goal", workspace_id="p"))
    for n in range(count):
        spec, who = TaskSpec(id=str(n), title="t", description=""), {"task_id": str(n), "agent_id": "a", "attempt": 1}
        log.add(
            said.TaskCreated(task_id=spec.id, spec=spec, round=1),
            said.TaskAssigned(**who, spec=spec, model="m", workspace_id=spec.id, tree=BASE),
            TaskSubmitted(**who, tree=f"{1 << n:040x}", summary=""),
            said.TaskMoved(task_id=spec.id, phase="queued"),
        )
    tested = []
    while events := merge_next(log.state):
        log.add(*events)
        match asked := events[-1]:
            case said.MergeRequested():
                merged = f"{int(asked.head, 16) | int(asked.tree, 16):040x}"
                clash = ["f"] * (asked.task_id == str(conflicts))
                log.add(
                    MergePrepared(
                        task_id=asked.task_id, attempt=1, head=asked.head, tree=merged, snapshot=None, conflicts=clash
                    )
                )
            case said.JudgementRequested():
                tested.append([n for n in range(count) if (int(asked.after, 16) ^ int(asked.before, 16)) >> n & 1])
                diff = Diff(files=(), file_count=0, patch=DIGEST)
                judgement = Judgement(passed=breaks not in tested[-1], summary="", suite_green=True, diff=diff)
                log.add(
                    ChecksJudged(task_id=asked.task_id, attempt=1, stage="merge", tree=asked.after, judgement=judgement)
                )
    merged = [int(event.task_id) for event in log.of(said.TaskCompleted)]
    assert int(log.session.head, 16) == sum(1 << n for n in merged) and len(log.session.commits) == len(merged)
    return tested, merged, [(int(event.task_id), event.cause) for event in log.of(said.TaskReturned)]


def test_a_batch_is_tested_once():
    assert run_queue(5) == ([[1, 2, 3, 4]], [0, 1, 2, 3, 4], [])


def test_a_failing_batch_is_halved_and_only_the_cause_goes_back():
    tested, merged, returned = run_queue(9, breaks=6)

    assert tested == [[1, 2, 3, 4, 5, 6, 7, 8], [1, 2, 3, 4], [5, 6], [5], [7, 8]]
    assert (merged, returned) == ([0, 1, 2, 3, 4, 5, 7, 8], [(6, "merge_checks")])


def test_a_conflict_ends_the_batch_and_holds_up_nobody():
    assert run_queue(5, conflicts=3) == ([[1, 2], [4]], [0, 1, 2, 4], [(3, "conflict")])
