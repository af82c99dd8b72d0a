from datetime import UTC, datetime, timedelta

import pytest

from tests.gateway.story import ENDED, SETTINGS, created, envelopes, forked, gate, replied, resumed, started
from wakeline.contracts.conductor import GateAnswered, TaskAssigned, TaskCancelled, TaskCompleted, TaskFailed
from wakeline.contracts.session import CancelRequested, PauseLifted, PauseRequested, SessionEnded, SessionSuspended
from wakeline.gateway.github import issues
from wakeline.gateway.views import supervision
from wakeline.gateway.views.session import fold, interrupted
from wakeline.gateway.views.wording import decision_line, title_of

TREE = "1" * 40
START = datetime(2026, 1, 1, tzinfo=UTC)
CANCEL = CancelRequested(by="ana")
VERIFIED = SessionEnded(outcome="verified", reasons=())
PEOPLES = (GateAnswered, CancelRequested, PauseRequested, PauseLifted)


def assigned(task_id):
    names = {"agent_id": f"coder-{task_id}", "workspace_id": task_id, "model": "m"}
    return TaskAssigned(task_id=task_id, attempt=1, spec=created(task_id).spec, tree=TREE, **names)


def merged(task_id):
    return TaskCompleted(task_id=task_id, tree=TREE, commit_message="Add it")


def dropped(task_id, **fields):
    return TaskCancelled(task_id=task_id, reason="", **fields)


def stopped(cause):
    return SessionSuspended(cause=cause, reason="")


def answer(gate_id="g", **fields):
    return GateAnswered(gate_id=gate_id, **{"approved": True, "by": "ana", **fields})


def view_of(*events):
    """An event comes every ten seconds."""
    history = envelopes(started(), *events)
    return fold(
        each.model_copy(
            update={
                "time": START + timedelta(seconds=10 * place),
                "source": "gateway" if isinstance(each.event, PEOPLES) else "conductor",
            }
        )
        for place, each in enumerate(history)
    ).view


CODING = [created("T1"), created("T2"), assigned("T1")]
QUESTION = gate("g", "question", task_id="T1")
PAUSE = PauseRequested(reason="")
ONE_OF_THREE = [*CODING, created("T3"), merged("T1"), CANCEL, dropped("T2"), dropped("T3"), ENDED]


@pytest.mark.parametrize(
    ("events", "session", "tasks"),
    [
        (CODING, "running", "coding pending"),
        ([CANCEL, ENDED], "cancelled", ""),
        (ONE_OF_THREE, "cancelled", "done cancelled cancelled"),
        ([created("T1"), merged("T1"), gate("g", "final"), CANCEL, VERIFIED], "cancelled", "done"),
        ([*CODING, QUESTION, stopped("question"), CANCEL], "cancelling", "cancelling cancelling"),
        ([*CODING, CancelRequested(task_id="T1", by="ana")], "running", "cancelling pending"),
        ([*CODING, CANCEL, ENDED, forked()], "running", "coding pending"),
        ([*CODING, ENDED], "failed", "unfinished unfinished"),
        ([VERIFIED], "verified", ""),
        ([*CODING, PAUSE], "paused", "paused pending"),
        ([*CODING, PAUSE, stopped("pause")], "paused", "paused pending"),
        ([*CODING, PauseRequested(task_id="T2", reason="")], "running", "coding paused"),
        ([*CODING, stopped("interrupt")], "paused", "waiting_to_resume pending"),
        ([*CODING, PauseRequested(cause="budget", reason="")], "waiting_for_budget", "waiting_for_budget pending"),
        ([*CODING, stopped("model")], "waiting_to_resume", "waiting_to_resume pending"),
        ([*CODING, QUESTION, stopped("question"), answer()], "waiting_to_resume", "waiting_to_resume pending"),
        ([*CODING, QUESTION, stopped("question"), answer(), resumed()], "running", "coding pending"),
    ],
)
def test_labels(events, session, tasks):
    view = view_of(*events)
    assert (view.label, [task.label for task in view.tasks]) == (session, tasks.split())


@pytest.mark.parametrize("stop", [[], [stopped("gate")]], ids=["attended", "stopped"])
@pytest.mark.parametrize("kind", ["plan", "final", "task", "host", "counterexample", "question"])
def test_every_gate_says_what_it_waits_for_and_holds_the_clocks(kind, stop):
    of_a_task = kind not in ("plan", "final")
    view = view_of(*(CODING if of_a_task else []), gate("g", kind, task_id="T1" if of_a_task else None), *stop)

    label = "waiting_for_answer" if kind == "question" else "waiting_for_approval"
    assert {view.label, *(task.label for task in view.tasks[:1])} == {label}
    assert view.status == ("waiting" if stop else "running")
    assert not any(each.elapsed.is_running for each in (view, *view.tasks))


def test_a_gate_that_yes_will_pass_asks_nobody():
    with_yes = resumed().model_copy(update={"settings": SETTINGS.model_copy(update={"auto_approve": True})})
    assert view_of(with_yes, gate("g")).label == "running"
    assert view_of(with_yes, *CODING, QUESTION).label == "waiting_for_answer"


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([CANCEL, ENDED], (0, 0)),
        (ONE_OF_THREE, (1, 3)),
        ([*CODING, merged("T1"), dropped("T2", duplicate_of="T1")], (1, 1)),
        ([*CODING, merged("T1"), TaskFailed(task_id="T2", reason="")], (1, 2)),
        ([*CODING, merged("T1"), dropped("T2"), created("T3").model_copy(update={"round": 2})], (1, 2)),
    ],
)
def test_progress_counts_what_the_goal_still_needed(events, expected):
    progress = view_of(*events).progress
    assert (progress.merged, progress.planned) == expected


@pytest.mark.parametrize(
    ("events", "session", "task"),
    [
        ([], 1000, 970),
        ([merged("T1"), ENDED], 50, 10),
        ([QUESTION, stopped("question"), answer()], 40, 10),
        ([QUESTION, answer()], 990, 960),
        ([assigned("T2"), QUESTION], 1000, 20),
        ([PAUSE, stopped("pause"), resumed(), ENDED], 50, 20),
        ([replied(0), CancelRequested(task_id="T2", by="ana"), resumed(), ENDED], 50, 20),
        ([ENDED, forked(), ENDED], 10, 10),
    ],
    ids=["working", "ended", "stopped", "answered", "another works", "paused", "crashed", "forked"],
)
def test_clocks_count_only_work(events, session, task):
    view, now = view_of(*CODING, *events), START + timedelta(seconds=1000)
    assert (view.elapsed.at(now), view.tasks[0].elapsed.at(now)) == (session, task)


def test_an_interrupted_session_holds_its_clocks_at_its_last_step():
    view = interrupted(view_of(*CODING, replied(0)))
    assert (view.label, [task.label for task in view.tasks]) == ("interrupted", ["interrupted", "pending"])
    assert [each.elapsed.at(START + timedelta(days=1)) for each in (view, view.tasks[0])] == [40, 10]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], (100, 0, 1, 0)),
        ([QUESTION], (None, 1, 0, 1)),
        ([QUESTION, stopped("question")], (None, 1, 0, 1)),
        ([assigned("T2"), QUESTION], (100, 1, 1, 1)),
    ],
)
def test_what_waits_is_not_counted_as_healthy(events, expected):
    session = supervision.SupervisedSession(view_of(*CODING, *events), supervision.SessionFindings())
    health = supervision.measure([session], supervision.Heartbeats(START), START)
    assert (health.overall, health.sessions_waiting, health.agents.ok, health.agents.waiting) == expected


def test_an_interrupted_session_counts_as_waiting_for_a_person():
    session = supervision.SupervisedSession(interrupted(view_of(*CODING)), supervision.SessionFindings())
    assert supervision.measure([session], supervision.Heartbeats(START), START).sessions_waiting == 1


def test_peoples_decisions_are_kept_with_their_reasons():
    view = view_of(
        *(gate("a"), answer("a", automatic=True)),
        *(gate("b", title="The plan"), answer("b", approved=False, comment="Too\nbig")),
        *(gate("c", "question", text="Which?"), answer("c", comment="This")),
        CANCEL,
    )
    assert list(map(decision_line, view.decisions)) == [
        "The plan (rejected by ana): Too big",
        "Which? (answered by ana): This",
        "The session (cancelled by ana)",
    ]


ISSUE = {"id": 1, "number": 7, "title": "Totals: off by one", "body": "See above", "user": {"login": "bo"}}


@pytest.mark.parametrize(
    ("goal", "title"),
    [
        ("\n Fix the\r\nparser\r\n\r\nIt fails.", "Fix the parser"),
        ("x" * 200, "x" * 119 + "…"),
        (issues.goal("a/b", ISSUE, [], None)[0], "Issue #7: Totals: off by one"),
        (issues.goal("a/b", ISSUE | {"user": None}, [], "Be brief")[0], "Issue #7: Totals: off by one"),
    ],
    ids=["paragraphs", "long", "issue", "issue with own words"],
)
def test_titles(goal, title):
    assert title_of(goal) == title
