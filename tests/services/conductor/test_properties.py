"""The conductor against a world that answers in any order, with any verdict, while a person interferes."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.folding import BASE
from tests.support.simulation import Simulation
from wakeline.contracts import conductor as said
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.planner import PlanSubmitted
from wakeline.contracts.reviewer import ChecksJudged, ReviewSubmitted
from wakeline.contracts.session import (
    CommandsCorrected,
    SessionEnded,
)


def passes_since_its_last_submission(events, task_id):
    passes = []
    for event in events:
        match event:
            case TaskSubmitted() if event.task_id == task_id:
                passes = []
            case ChecksJudged(stage="task") if event.task_id == task_id and event.judgement.passed:
                passes.append("checks")
            case ReviewSubmitted(verdict="approve") if event.task_id == task_id:
                passes.append(event.stage)
            case said.GateAnswered(approved=True) if event.gate_id.startswith(f"{task_id}.commit"):
                passes.append("person")
    return passes


def needs_planners_gate(events, task_id):
    created = [event for event in events if isinstance(event, said.TaskCreated)]
    own = next(event for event in reversed(created) if event.task_id == task_id)
    returns = [event for event in events[events.index(own) :] if isinstance(event, said.TaskReturned)]
    is_reworked = any(e.task_id == task_id and e.cause in ("checks", "peer", "planner", "person") for e in returns)
    return is_reworked or sum(event.round == own.round for event in created) > 1


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True))
def test_every_session_ends_and_no_task_skips_a_stage(random):
    simulation = Simulation(random)

    simulation.play()

    head, done = BASE, set()
    for n, event in enumerate(simulation.events):
        if isinstance(event, said.TaskAssigned):
            assert event.tree == head and done >= set(event.spec.depends_on)
        if isinstance(event, said.TaskCompleted):
            stages = passes_since_its_last_submission(simulation.events[:n], event.task_id)
            gate = ["planner"] * needs_planners_gate(simulation.events[:n], event.task_id)
            assert stages == ["checks", "peer", *gate, "person"]
            head = event.tree
            done.add(event.task_id)
    (ended,) = simulation.of(SessionEnded)
    assert ended.reasons and (ended.commit == head or ended.outcome == "failed")
    assert simulation.red[BASE] or not simulation.red[head], "the merge queue let a red tree in"
    assert not simulation.session.gates
    if ended.outcome == "verified":
        assert not simulation.red[head]
        assert {task.id for task in simulation.of(PlanSubmitted)[-1].tasks} <= done or not simulation.state.rounds[
            -1
        ].answer.approved


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True))
def test_no_result_from_before_a_correction_is_relied_on(random):
    simulation = Simulation(random, corrections=0.02)

    simulation.play()

    gates = [gate.gate_id for gate in simulation.of(said.GateOpened)]
    assert len(gates) == len(set(gates)) and not simulation.session.gates
    since = max((n for n, event in enumerate(simulation.events) if isinstance(event, CommandsCorrected)), default=0)
    later = simulation.events[since:]
    for n, event in enumerate(later):
        if isinstance(event, said.TaskCompleted):
            stages = passes_since_its_last_submission(later[:n], event.task_id)
            assert "checks" in stages and stages[-1] == "person"
    if simulation.of(SessionEnded)[0].outcome == "verified":
        final = [event for event in later if isinstance(event, said.FinalJudgementRequested)][-1]
        judged = {event.task_id for event in later if isinstance(event, ChecksJudged) and event.stage == "task"}
        merged = {event.task_id for event in simulation.of(said.TaskCompleted)}
        assert merged <= judged | {task.task_id for task in final.tasks}
