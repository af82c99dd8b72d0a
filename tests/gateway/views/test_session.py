from hypothesis import given, settings
from hypothesis import strategies as st

from tests.gateway.story import AGENT, ENDED, created, envelopes, forked, gate, replied, resumed, started
from wakeline.contracts import agent, conductor
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.session import (
    CancelRequested,
    CommandsCorrected,
    PauseLifted,
    PauseRequested,
    SessionEnded,
    SessionSuspended,
)
from wakeline.gateway.views import cached_session
from wakeline.gateway.views import session as view


def fold(*events):
    return view.fold(envelopes(started(), *events)).view


def test_an_unknown_price_makes_the_cost_unknown_and_keeps_the_known_part():
    priced = fold(created("T1"), replied(0.1), replied(0.2))
    mixed = fold(created("T1"), replied(0.1), replied(None), replied(0.2))

    assert priced.spend.cost_usd == 0.3
    assert (mixed.spend.cost_usd, mixed.spend.known_cost_usd, mixed.spend.input_tokens) == (None, 0.3, 300)
    assert mixed.tasks[0].spend == mixed.spend


def test_a_review_costs_its_task_money_but_no_step():
    (task,) = fold(created("T1"), replied(1), replied(1, role="reviewer")).tasks

    assert (task.steps, task.spend.cost_usd) == (1, 2)


def test_a_task_takes_its_phase_from_the_conductor():
    tree = "0" * 40
    story = [
        (created("T1"), "pending"),
        (conductor.TaskMoved(task_id="T1", phase="peer_review"), "peer_review"),
        (conductor.TaskReturned(task_id="T1", attempt=2, cause="peer", reasons="no", base=tree, tree=tree), "coding"),
        (conductor.TaskFailed(task_id="T1", reason="out of steps"), "failed"),
        (created("T1"), "pending"),
        (conductor.TaskCompleted(task_id="T1", tree=tree, commit_message=None), "done"),
    ]
    for count, (_, phase) in enumerate(story, 1):
        assert [task.phase for task in fold(*(event for event, _ in story[:count])).tasks] == [phase]


def test_a_gate_is_open_until_it_is_answered_or_withdrawn():
    answered = conductor.GateAnswered(gate_id="a", approved=True, by="me")

    session = fold(gate("a"), gate("b"), gate("c"), answered, conductor.GateWithdrawn(gate_id="b"))

    assert [one.gate_id for one in session.gates] == ["c"]


def test_an_agent_shows_its_open_call_until_the_session_stops():
    blobs = {"system": "0" * 64, "tools": "0" * 64, "tool_names": (), "context_window": 1, "prefix_tokens": 1}
    begun = agent.AgentStarted(**AGENT, role="coder", model="m", workspace_id="w", **blobs)
    call = agent.ToolUse(**AGENT, call_id="1.0", tool="Bash", input={"command": "make\n  test"}, workspace_id="w")

    assert fold(begun, call).agents[0].activity == "Bash make test"
    assert fold(begun, call, SessionSuspended(cause="pause", reason="")).agents[0].activity is None


def test_resuming_clears_a_suspension_and_nothing_undoes_an_ending():
    suspended = SessionSuspended(cause="interrupt", reason="Interrupted.")

    assert (fold(suspended).status, fold(suspended).suspension) == ("waiting", suspended)
    assert (fold(suspended, resumed()).status, fold(suspended, resumed()).suspension) == ("running", None)
    assert fold(SessionEnded(outcome="verified", reasons=()), suspended).status == "ended"


def test_a_fork_names_its_parent_and_counts_only_its_own_spend():
    session = fold(created("T1"), replied(None), ENDED, forked("parent"), replied(0.5))

    assert (session.parent_id, session.status, session.ending) == ("parent", "running", None)
    assert (session.spend.cost_usd, session.spend.model_calls, session.tasks[0].spend.cost_usd) == (0.5, 1, 0.5)


def test_a_task_is_cancelled_by_a_no_to_the_guardian_and_a_fork_takes_back_a_pending_cancellation():
    stopped = gate("q", "question", task_id="T1", by_guardian=True)
    no = conductor.GateAnswered(gate_id="q", approved=False, by="me")
    cancel = CancelRequested(task_id="T1", by="me")

    assert fold(created("T1"), stopped, no).tasks[0].cancelled_by == "me"
    assert fold(created("T1"), cancel, forked()).tasks[0].cancelled_by is None


def test_only_a_return_that_counts_against_the_limit_is_a_rework():
    trees = {"base": "0" * 40, "tree": "0" * 40}
    causes = ("checks", "conflict", "person", "peer")
    returns = [conductor.TaskReturned(task_id="T1", attempt=2, cause=cause, reasons="", **trees) for cause in causes]

    (task,) = fold(created("T1"), *returns).tasks

    assert (task.returns, task.reworks) == (4, 2)


TREE = "0" * 40
tasks, gates = st.sampled_from(["T1", "T2"]), st.sampled_from("abc")
stories = st.lists(
    st.one_of(
        tasks.map(created),
        gates.map(gate),
        st.sampled_from([None, 0.25, 1.0]).map(replied),
        st.builds(conductor.TaskMoved, task_id=tasks, phase=st.sampled_from(["checking", "peer_review", "queued"])),
        st.builds(conductor.TaskFailed, task_id=tasks, reason=st.just("no")),
        st.just(conductor.TaskReturned(task_id="T1", attempt=2, cause="checks", reasons="", base=TREE, tree=TREE)),
        st.just(CommandsCorrected(commands=Commands(), configured=Commands(), changed=())),
        st.builds(conductor.GateWithdrawn, gate_id=gates),
        st.builds(PauseRequested, task_id=st.none() | tasks, reason=st.just("")),
        st.builds(PauseLifted, task_id=st.none() | tasks, by=st.just("me")),
        st.sampled_from([resumed(), forked(), SessionSuspended(cause="pause", reason="")]),
    ),
    max_size=25,
)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(stories)
def test_the_view_agrees_with_the_listings_and_the_bill(story):
    history = envelopes(started(), *story)
    session = view.fold(history).view

    board = view.fold(each for each in history if each.type in cached_session.INDEXED_TYPES).view
    spending = {"spend": True, "spend_by_role": True, "budget": {"left_usd"}}
    unlisted = {"seq": True, **spending, "tasks": {"__all__": {"steps", "spend"}}}
    assert board.model_dump(exclude=unlisted) == session.model_dump(exclude=unlisted)
    own = story[max((at for at, event in enumerate(story) if event == forked()), default=0) :]
    costs = [event.cost_usd for event in own if isinstance(event, agent.ModelReplied)]
    assert session.spend.cost_usd == (None if None in costs else sum(costs))
    for name in ("model_calls", "input_tokens", "known_cost_usd"):
        assert sum(getattr(each, name) for each in session.spend_by_role.values()) == getattr(session.spend, name)
