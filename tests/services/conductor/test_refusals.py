"""Whatever comes between a "no" and its coder, the coder gets the reasons."""

from dataclasses import replace

import pytest

from tests.support.crew import finish
from tests.support.folding import BASE, DIGEST, started
from tests.support.stage import Stage, spec
from wakeline.contracts import conductor as said
from wakeline.contracts.agent import ModelReplied, ToolCall, Usage
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.guardian import AgentStuck, SteeringIssued
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.reviewer import ChecksJudged, Judgement, ReviewSubmitted
from wakeline.contracts.session import CommandsCorrected, MessageSent
from wakeline.contracts.settings import Limits
from wakeline.contracts.workspace import BrokenFile, ChecksCompleted, Diff, FileProblems, MergePrepared
from wakeline.services.conductor import corrections, final_gate, pipeline

WHY = "It rounds too early."
TREE = "1" * 40
MESSAGE = MessageSent(text="Use a table.", by="ann")


def handed_in(**settings):
    def model(agent):
        return finish() if agent.id == "T1.coder" and not agent.steps else None

    return Stage([spec("T1")], model, lambda use: {"tree": TREE}, **settings).play()


def judged(passed, stage="task"):
    diff = Diff(files=(), file_count=0, patch=DIGEST)
    judgement = Judgement(passed=passed, summary="" if passed else WHY, suite_green=passed, diff=diff)
    return ChecksJudged(task_id="T1", attempt=1, stage=stage, tree=TREE, judgement=judgement)


def reviewed(number, stage, verdict):
    review_id = f"T1.review{number}"
    doubts = ["A doubt, which the planner's gate is asked about."] if verdict == "approve" else []
    told = {"verdict": verdict, "comments": WHY, "concerns": doubts}
    return ReviewSubmitted(task_id="T1", review_id=review_id, stage=stage, model="b", **told)


def merged(*conflicts):
    return [
        said.TaskMoved(task_id="T1", phase="merging"),
        said.MergeRequested(task_id="T1", attempt=1, base=BASE, head=BASE, tree=TREE),
        MergePrepared(task_id="T1", attempt=1, head=BASE, tree=TREE, snapshot=None, conflicts=conflicts, notes=WHY),
    ]


APPROVED = [[judged(True)], [reviewed(1, "peer", "approve")], [reviewed(2, "planner", "approve")]]
MERGE_CHECK = said.JudgementRequested(task_id="T1", attempt=1, stage="merge", before=BASE, after=TREE)
NOES = {
    "checks": [[judged(False)]],
    "peer": [*APPROVED[:1], [reviewed(1, "peer", "rework")]],
    "planner": [*APPROVED[:2], [reviewed(2, "planner", "rework")]],
    "person": [*APPROVED, [said.GateAnswered(gate_id="T1.commit1", approved=False, comment=WHY, by="ann")]],
    "conflict": [*APPROVED[:1], merged("a.py")],
    "merge_checks": [*APPROVED[:1], [*merged(), MERGE_CHECK, judged(False, "merge")]],
}


def turned_down(cause, **settings):
    """The conductor has yet to act on it."""
    stage = handed_in(gates=("task",), attended=True, **settings)
    for events in NOES[cause]:
        stage.play().add(*events)
    return stage


def returns(stage):
    return [(each.cause, WHY in each.reasons) for each in stage.play().of(said.TaskReturned)]


@pytest.mark.parametrize("reworks", [0, 2])
@pytest.mark.parametrize("cause", NOES)
def test_a_message_goes_back_with_the_reasons_and_not_in_their_place(cause, reworks):
    stage = turned_down(cause, limits=Limits(reworks=reworks))

    stage.add(MESSAGE)

    assert returns(stage) == [(cause, True)]
    assert MESSAGE.text in stage.state["coder"].agents["T1.coder"].conversation.messages[-1]["content"]


@pytest.mark.parametrize("cause", ["checks", "peer"])
def test_a_message_waits_for_a_verdict_that_is_already_paid_for(cause):
    stage = handed_in()
    if cause == "checks":
        failed = CommandResult(command="pytest", exit_code=1, output="", seconds=1)
        stage.add(ChecksCompleted(check_id="c", tree=TREE, test=failed, lint=None))
    else:
        stage.add(judged(True))
        who = {"agent_id": "T1.review1", "task_id": "T1", "role": "reviewer", "model": "b", "step": 1}
        calls = [ToolCall(id="1", name="submit_review", arguments="{}")]
        stage.play().add(ModelReplied(**who, text="", tool_calls=calls, usage=Usage(), cost_usd=0, seconds=0))

    stage.add(MESSAGE)
    stage.play().add(*NOES[cause][-1])

    assert returns(stage) == [(cause, True)]


def test_corrected_commands_do_not_undo_a_persons_rejection():
    corrected = CommandsCorrected(commands=Commands(test="tox"), configured=None, changed=("test",))
    stage = turned_down("person")
    stage.add(corrected)
    assert not corrections.stale_tasks(stage.board)

    stage = handed_in()
    stage.add(
        said.TaskCompleted(task_id="T1", tree=TREE, commit_message="m"),
        said.FinalJudgementRequested(before=BASE, after=TREE),
        said.GateOpened(gate_id="final1", kind="final", title="t", text=""),
        said.GateAnswered(gate_id="final1", approved=False, comment=WHY, by="ann"),
        corrected,
    )
    assert final_gate.close(stage.board)[-1].feedback == WHY


def test_a_coder_that_takes_over_gets_every_reason_and_what_people_said():
    stage = turned_down("peer")
    stage.add(SteeringIssued(task_id="T1", steering_id="s", kind="refocus", text="Use decimals.", by="ann"))
    stage.play().add(said.TaskReturned(task_id="T1", attempt=3, cause="message", reasons="", base=BASE, tree=TREE))

    stage.add(AgentStuck(task_id="T1", agent_id="T1.coder", silent_seconds=1))

    job = stage.play().state["coder"].jobs["T1"]
    assert job.assigned.takeover and [each.reasons for each in job.feedback] == [WHY]
    assert [each.text for each in job.steerings] == ["Use decimals."]


@pytest.mark.parametrize(("steps", "causes"), [(200, ["files"]), (3, [])])
def test_unsettled_files_go_back_once_and_only_while_the_coder_has_steps_left(steps, causes):
    unsettled = FileProblems(broken=[BrokenFile(path="a.json", fault=WHY)])
    result = {"tree": TREE, "unsettled": unsettled}

    stage = Stage([spec("T1")], lambda agent: finish(), lambda use: result, limits=Limits(steps_per_task=steps))

    assert returns(stage) == [(cause, True) for cause in causes] and stage.board.tasks["T1"].phase == "checking"


def test_in_the_whole_edit_mode_unsettled_files_go_back_after_the_checks():
    stage = handed_in()
    unsettled = FileProblems(broken=[BrokenFile(path="a.json", fault=WHY)])
    claim = stage.board.session.start.model_copy(update={"settings": started(edit_mode="whole").settings})
    board = replace(stage.board, session=replace(stage.board.session, claim=claim))
    task = replace(board.tasks["T1"], unsettled=unsettled)

    submitted = TaskSubmitted(task_id="T1", agent_id="T1.coder", attempt=1, tree=TREE, summary="")
    assert pipeline.advance(board, replace(task, result=submitted))[0].phase == "checking"
    assert pipeline.advance(board, replace(task, result=judged(True)))[-1].cause == "files"


def test_a_clean_lone_task_skips_the_planners_gate_unless_an_older_release_left_it_there():
    approved = reviewed(1, "peer", "approve").model_copy(update={"concerns": ()})
    skipping, inside = (handed_in(gates=("task",), attended=True) for _ in range(2))
    for stage in (skipping, inside):
        stage.add(judged(True))
        stage.play().add(approved)
    (asked,) = inside.of(said.ReviewRequested)
    gate = asked.model_copy(update={"stage": "planner", "review_id": "T1.review2"})
    inside.add(said.TaskMoved(task_id="T1", phase="planner_review"), gate)

    assert skipping.play().board.tasks["T1"].phase == "awaiting_approval"
    assert inside.play().board.tasks["T1"].phase == "planner_review"
    inside.add(reviewed(2, "planner", "approve"))
    assert inside.play().board.tasks["T1"].phase == "awaiting_approval"
