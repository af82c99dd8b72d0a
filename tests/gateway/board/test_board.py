import asyncio
from typing import get_args

import pytest

from tests.gateway.story import ENDED, created, envelopes, gate, started
from tests.support.crew import finish
from tests.support.folding import DIGEST
from tests.support.stage import Stage, spec
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import Phase, ReviewRequested, TaskAssigned, TaskMoved, TaskReturned
from wakeline.contracts.gateway import Link, Move, NewComment, TaskEdit
from wakeline.contracts.reviewer import ChecksJudged, Judgement
from wakeline.contracts.settings import Limits
from wakeline.contracts.workspace import Diff
from wakeline.gateway.board import moves, rules
from wakeline.gateway.views import session as view
from wakeline.gateway.views.listings import task_of

PASSED = Judgement(passed=True, summary="", suite_green=True, diff=Diff(files=(), file_count=0, patch=DIGEST))


def session_of(events):
    first, *rest = envelopes(*events)
    return view.fold(first, rest)


def ask(events, rule, task_id, body):
    session = session_of(events)
    return rule(session, task_of(session, task_id), body)


def needs(other_id):
    return Link(kind="depends_on", other_id=other_id)


def test_only_four_kinds_of_move_are_allowed_and_none_skips_a_stage():
    allowed = {}
    for phase in get_args(Phase):
        session = session_of([started(), created("T1"), TaskMoved(task_id="T1", phase=phase)])
        for to in get_args(Phase):
            try:
                allowed[phase, to] = moves.meaning(session, session.tasks[0], to)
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
    ("rule", "task_id", "body", "reason"),
    [
        (rules.link, "T1", needs("T2"), "cycle: T[12] needs T[12] needs"),
        (rules.link, "T1", needs("T1"), "itself"),
        (rules.link, "T1", needs("T9"), "T9"),
        (rules.link, "T2", needs("T1"), "already linked"),
        (rules.link, "T3", needs("T1"), "has started"),
        (rules.link, "T1", needs("T4"), "will not be merged"),
        (rules.unlink, "T1", needs("T2"), "no such link"),
        (rules.edit, "T1", TaskEdit(title="A task"), "changes nothing"),
        (rules.edit, "T4", TaskEdit(title="New"), "already failed"),
        (moves.move, "T2", Move(to="coding"), "before T1 is merged"),
        (moves.move, "T3", Move(to="coding"), "what its coder should change"),
        (moves.move, "T3", Move(to="queued"), "name the gate_id"),
        (moves.move, "T3", Move(to="queued", gate_id="T3.commit1"), "is not open"),
    ],
)
def test_a_refusal_gives_its_reason(rule, task_id, body, reason):
    events = [started(), *map(created, ("T1", "T2", "T3", "T4")), TaskMoved(task_id="T4", phase="failed")]
    events += [TaskMoved(task_id="T3", phase="awaiting_approval"), gate("T3.commit2", "task", task_id="T3")]
    events += ask(events, rules.link, "T2", needs("T1"))

    with pytest.raises(Refused, match=reason):
        ask(events, rule, task_id, body)


def test_related_is_mutual_and_an_ended_session_takes_no_change():
    events = [started(), created("T1"), created("T2")]
    events += ask(events, rules.link, "T1", Link(kind="related", other_id="T2"))
    assert [task.related for task in session_of(events).tasks] == [("T2",), ("T1",)]
    events += ask(events, rules.unlink, "T2", Link(kind="related", other_id="T1"))
    assert [task.related for task in session_of(events).tasks] == [(), ()]
    with pytest.raises(Refused, match="has ended"):
        ask([*events, ENDED], rules.comment, "T1", NewComment(text="Late"))


def test_the_conductor_starts_a_promoted_task_first_and_holds_a_linked_one():
    specs = [spec("T1", "Parse", priority="critical"), spec("T2", "Print"), spec("T3", "Sort", priority="low")]
    stage = Stage(specs, lambda _: None, limits=Limits(parallel_tasks=2))
    stage.add(*ask(stage.events, moves.move, "T3", Move(to="coding")))
    stage.add(*ask(stage.events, rules.link, "T1", needs("T2")))

    assert [each.task_id for each in stage.play().of(TaskAssigned)] == ["T3", "T2"]


def test_new_wording_reopens_submitted_work_and_reaches_the_coder_and_the_reviewer():
    stage = Stage([spec("T1", files=("a.py",), must_pass=("test_a",))], lambda _: finish()).play()
    stage.add(*ask(stage.events, rules.edit, "T1", TaskEdit(priority="high")))
    assert not stage.play().of(TaskReturned)

    stage.add(*ask(stage.events, rules.edit, "T1", TaskEdit(acceptance=("It is quick.",))))
    stage.play()
    stage.add(ChecksJudged(task_id="T1", attempt=2, stage="task", tree=stage.board.tasks["T1"].tree, judgement=PASSED))

    (review,) = stage.play().of(ReviewRequested)
    assert review.spec == spec(
        "T1", files=("a.py",), must_pass=("test_a",), priority="high", acceptance=("It is quick.",)
    )
    assert "1. It is quick." in str(stage.state["coder"].agents["T1.coder"].conversation.messages)


def test_a_submitted_task_goes_back_to_its_coder_with_the_comment():
    stage = Stage([spec("T1")], lambda _: finish()).play()
    back = Move(to="coding", comment="Use a set.")

    stage.add(*ask(stage.events, moves.move, "T1", back))

    assert [each.cause for each in stage.play().of(TaskReturned)] == ["message"]
    assert "Use a set." in str(stage.state["coder"].agents["T1.coder"].conversation.messages)
    at_gate = [*stage.events, TaskMoved(task_id="T1", phase="awaiting_approval"), gate("g", "task", task_id="T1")]
    (answer,) = ask(at_gate, moves.move, "T1", back)
    assert (answer.gate_id, answer.approved, answer.comment) == ("g", False, "Use a set.")


async def test_links_that_race_never_make_a_cycle(log, http):
    await log.append("s1", "test", [started(), *map(created, ("T1", "T2", "T3"))])
    ring = {"T1": "T2", "T2": "T3", "T3": "T1"}

    replies = await asyncio.gather(
        *(http.post(f"/api/v1/tasks/s1.{one}/link", json=needs(other).model_dump()) for one, other in ring.items())
    )

    assert sorted(reply.status_code for reply in replies) == [200, 200, 409]
    assert any("cycle" in reply.text for reply in replies)
