from typing import get_args

import pytest

from tests.gateway.story import ENDED, created, envelopes, gate, started
from tests.support.crew import finish
from tests.support.folding import DIGEST
from tests.support.stage import Stage, spec
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import Phase, ReviewRequested, TaskAssigned, TaskMoved, TaskReturned
from wakeline.contracts.model.board import CommentOnTask, EditTask, LinkTask, MoveTask, UnlinkTask, meaning
from wakeline.contracts.model.commands import decide
from wakeline.contracts.model.fold import fold
from wakeline.contracts.reviewer import ChecksJudged, Judgement
from wakeline.contracts.settings import Limits
from wakeline.contracts.workspace import Diff

PASSED = Judgement(passed=True, summary="", suite_green=True, diff=Diff(files=(), file_count=0, patch=DIGEST))


def session_of(events):
    return fold(envelopes(*events))


def ask(events, command):
    return decide(command, session_of(events))


def link(task_id, other_id, kind="depends_on", command=LinkTask):
    return command(task_id=task_id, kind=kind, other_id=other_id)


def test_only_four_kinds_of_move_are_allowed_and_none_skips_a_stage():
    allowed = {}
    for phase in get_args(Phase):
        session = session_of([started(), created("T1"), TaskMoved(task_id="T1", phase=phase)])
        for to in get_args(Phase):
            try:
                allowed[phase, to] = meaning(session, session.tasks["T1"], to)
            except Refused:
                continue

    submitted = ("ordered", "checking", "peer_review", "planner_review", "awaiting_approval", "queued", "merging")
    assert allowed == {
        ("pending", "coding"): "start",
        ("awaiting_approval", "queued"): "approve",
        **{(phase, "coding"): "send_back" for phase in submitted},
        **{(phase, "cancelled"): "cancel" for phase in ("pending", "coding", *submitted)},
    }


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (link("T1", "T2"), "cycle: T[12] needs T[12] needs"),
        (link("T1", "T1"), "itself"),
        (link("T1", "T9"), "T9"),
        (link("T2", "T1"), "already linked"),
        (link("T3", "T1"), "has started"),
        (link("T1", "T4"), "will not be merged"),
        (link("T1", "T2", command=UnlinkTask), "no such link"),
        (EditTask(task_id="T1", title="A task"), "changes nothing"),
        (EditTask(task_id="T4", title="New"), "already failed"),
        (MoveTask(task_id="T2", to="coding"), "before T1 is merged"),
        (MoveTask(task_id="T3", to="coding"), "what its coder should change"),
        (MoveTask(task_id="T3", to="queued"), "name the gate_id"),
        (MoveTask(task_id="T3", to="queued", gate_id="T3.commit1"), "is not open"),
    ],
)
def test_a_refusal_gives_its_reason(command, reason):
    events = [started(), *map(created, ("T1", "T2", "T3", "T4")), TaskMoved(task_id="T4", phase="failed")]
    events += [TaskMoved(task_id="T3", phase="awaiting_approval"), gate("T3.commit2", "task", task_id="T3")]
    events += ask(events, link("T2", "T1"))

    with pytest.raises(Refused, match=reason):
        ask(events, command)


def test_related_is_mutual_and_an_ended_session_takes_no_change():
    events = [started(), created("T1"), created("T2")]
    events += ask(events, link("T1", "T2", "related"))
    assert [task.related for task in session_of(events).tasks.values()] == [("T2",), ("T1",)]
    events += ask(events, link("T2", "T1", "related", UnlinkTask))
    assert [task.related for task in session_of(events).tasks.values()] == [(), ()]
    with pytest.raises(Refused, match="has ended"):
        ask([*events, ENDED], CommentOnTask(task_id="T1", text="Late"))


def test_the_conductor_starts_a_promoted_task_first_and_holds_a_linked_one():
    specs = [spec("T1", "Parse", priority="critical"), spec("T2", "Print"), spec("T3", "Sort", priority="low")]
    stage = Stage(specs, lambda _: None, limits=Limits(parallel_tasks=2))
    stage.add(*ask(stage.events, MoveTask(task_id="T3", to="coding")))
    stage.add(*ask(stage.events, link("T1", "T2")))

    assert [each.task_id for each in stage.play().of(TaskAssigned)] == ["T3", "T2"]


def test_new_wording_reopens_submitted_work_and_reaches_the_coder_and_the_reviewer():
    stage = Stage([spec("T1", files=("a.py",), must_pass=("test_a",))], lambda _: finish()).play()
    stage.add(*ask(stage.events, EditTask(task_id="T1", priority="high")))
    assert not stage.play().of(TaskReturned)

    stage.add(*ask(stage.events, EditTask(task_id="T1", acceptance=("It is quick.",))))
    stage.play()
    stage.add(ChecksJudged(task_id="T1", attempt=2, stage="task", tree=stage.board.tasks["T1"].tree, judgement=PASSED))

    (review,) = stage.play().of(ReviewRequested)
    assert review.spec == spec(
        "T1", files=("a.py",), must_pass=("test_a",), priority="high", acceptance=("It is quick.",)
    )
    assert "1. It is quick." in str(stage.state["coder"].agents["T1.coder"].conversation.messages)


def test_a_submitted_task_goes_back_to_its_coder_with_the_comment():
    stage = Stage([spec("T1")], lambda _: finish()).play()
    back = MoveTask(task_id="T1", to="coding", comment="Use a set.")

    stage.add(*ask(stage.events, back))

    assert [each.cause for each in stage.play().of(TaskReturned)] == ["message"]
    assert "Use a set." in str(stage.state["coder"].agents["T1.coder"].conversation.messages)
    at_gate = [*stage.events, TaskMoved(task_id="T1", phase="awaiting_approval"), gate("g", "task", task_id="T1")]
    (answer,) = ask(at_gate, back)
    assert (answer.gate_id, answer.approved, answer.comment) == ("g", False, "Use a set.")
