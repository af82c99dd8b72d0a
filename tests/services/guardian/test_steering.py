"""The guardian, the coder and the conductor together, with no bus."""

import pytest

from tests.support.crew import SILENT, assessment, bash, finish, write
from tests.support.folding import BASE
from tests.support.scripted_model import Answer, call
from tests.support.stage import Stage, spec
from wakeline.contracts.agent import ContextCompacted, ModelRequested, ToolCompleted, ToolUse
from wakeline.contracts.conductor import GateAnswered, GateOpened, TaskAssigned, TaskCancelled, TaskReturned
from wakeline.contracts.coordination import TaskAmended
from wakeline.contracts.guardian import (
    AlignmentAssessed,
    AssessmentRequested,
    SignalRaised,
    SteeringAcknowledged,
    SteeringIssued,
    SteeringResolved,
    Tally,
    TrackRecordRead,
)
from wakeline.contracts.session import SessionResumed, SessionSuspended
from wakeline.contracts.settings import Limits
from wakeline.services.guardian.decisions import DECIDER, NEVER, AwaitAssessment, AwaitSilence
from wakeline.services.guardian.state import _assignment
from wakeline.services.guardian.trajectory import describe

CYCLE = [bash("cat a"), bash("cat b"), bash("cat c")]
GOOD, BAD = "1" * 40, "2" * 40


def stage(coder, guardian=lambda agent: SILENT, tool=lambda use: {}):
    models = {"coder": coder, "guardian": guardian}
    return Stage([spec("T1")], lambda agent: models[agent.start.role](agent), tool, limits=Limits(usd_per_task=99))


def cycling(agent):
    return CYCLE[agent.steps % 3]


def exploring(agent):
    return bash(f"cat {'abcdefghijklmnopqrstuvwxyz'[agent.steps % 26] * (agent.steps // 26 + 3)}.py")


def text_of(played, agent_id="T1.coder"):
    return str(played.state["coder"].agents[agent_id].conversation.messages)


def by_hand(kind, text, **more):
    return SteeringIssued(task_id="T1", steering_id="mine", kind=kind, text=text, by="me", **more)


def test_a_loop_that_goes_on_gets_two_kinds_of_nudge_then_the_other_model_then_a_person():
    played = stage(
        lambda agent: write("a", "x") if (agent.model, agent.steps) == ("a", 0) else cycling(agent),
        tool=lambda use: {"tree": GOOD, "diffs": {"a": "@@\n+x"}} if use.tool == "Write" else {},
    ).play()

    issued = played.of(SteeringIssued)
    assert [(each.level, each.kind) for each in issued] == [
        ("nudge", "refocus"),
        ("nudge", "stop"),
        ("rollback", "refocus"),
        ("ask", "stop"),
    ]
    assert [(each.model, each.tree) for each in played.of(TaskAssigned)[1:]] == [("b", GOOD)]
    assert "The coder before you got stuck" in text_of(played, "T1.coder2")
    assert [each.result for each in played.of(SteeringResolved)] == ["failed"] * 3
    assert {each.band for each in played.of(AlignmentAssessed)} == {"unknown"}
    assert played.of(SessionSuspended)[0].cause == "question"


@pytest.mark.parametrize(("score", "tree", "told"), [(90, GOOD, "files as it left them"), (None, BASE, "were undone")])
def test_a_rollback_keeps_the_work_between_the_loops_if_it_was_found_on_course(score, tree, told):
    played = stage(
        lambda agent: write("a", "x") if agent.steps == 12 else cycling(agent),
        lambda agent: assessment(score, "The new file is what the task asks for.") if score else SILENT,
        tool=lambda use: {"tree": GOOD, "diffs": {"a": "@@\n+x"}} if use.tool == "Write" else {},
    )

    played.play(until=lambda: played.of(TaskAssigned)[1:])

    assert [(each.model, each.tree) for each in played.of(TaskAssigned)[1:]] == [("b", tree)]
    assert told in played.of(SteeringIssued)[-1].text


def test_an_assessment_covers_the_files_of_the_coders_last_step_and_not_those_of_an_injected_call():
    """Stored sessions have rollbacks to that tree, and `replay --check` must choose it again."""
    played = stage(
        exploring, lambda _: assessment(90, "Fine."), lambda use: {"tree": BAD} if use.tool == "Write" else {}
    )
    played.play(until=lambda: played.of(ToolCompleted))
    played.add(by_hand("inject_tool_call", "Look.", call={"tool": "Write", "input": {"file_path": "a", "content": ""}}))
    played.play(until=lambda: played.of(ToolCompleted)[-1].tree == BAD)

    played.add(AssessmentRequested(task_id="T1", assessor_id="T1.guardian1"))
    played.play(until=lambda: played.of(AlignmentAssessed))

    assert played.state["guardian"].tasks["T1"].aligned_tree == BASE


@pytest.mark.parametrize("approved", [True, False])
def test_the_person_who_is_asked_can_advise_or_cancel(approved):
    played = stage(cycling).play()
    played.model = lambda agent: finish()

    answer = GateAnswered(gate_id=played.of(GateOpened)[0].gate_id, approved=approved, comment="Use awk.", by="me")
    played.add(answer, SessionResumed(worker="w", epoch=2, settings=played.events[0].settings))
    played.play()

    assert ("Use awk." in text_of(played, "T1.coder2"), bool(played.of(TaskCancelled))) == (approved, not approved)


def test_a_nudge_that_works_is_recorded_with_its_recovery_time():
    played = stage(lambda agent: exploring(agent) if agent.steerings_read else cycling(agent))

    played.play(until=lambda: played.of(SteeringResolved))

    (resolved,) = played.of(SteeringResolved)
    assert (resolved.result, resolved.steps) == ("recovered", 10) and 0 < resolved.recovery_seconds <= 3


def test_the_track_record_chooses_the_nudge():
    played = stage(cycling)
    tallies = [Tally(kind="refocus", recovered=1, failed=5), Tally(kind="inject_tool_call", recovered=4, failed=1)]
    played.add(TrackRecordRead(tallies=tallies))

    played.play(until=lambda: played.of(SteeringResolved))

    assert played.of(SteeringIssued)[0].kind == "inject_tool_call"
    assert "The result of Bash" in text_of(played)


def drift(score):
    """No signal fires, and the guardian's model is asked after every fourth step."""
    played = stage(exploring, lambda agent: assessment(score, "It is rewriting the logo.", advice="Fix the parser."))
    for steps in range(4, 17, 4):
        played.play(until=lambda steps=steps: len(played.of(ToolUse)) - len(played.of(AlignmentAssessed)) >= steps)
        (turn,) = [each for each in DECIDER.due(played.state["guardian"]) if isinstance(each, AwaitAssessment)]
        played.add(turn.request)
    return played


@pytest.mark.parametrize(
    ("score", "band", "levels"),
    [
        (85, "on_track", []),
        (70, "attention", []),
        (50, "drifting", ["nudge"] * 3),
        (49, "critical", ["nudge", "nudge", "rollback"]),
    ],
)
def test_a_low_score_steers_and_only_a_critical_one_rolls_back(score, band, levels):
    played = drift(score)

    assert not played.of(SignalRaised) and {each.band for each in played.of(AlignmentAssessed)} == {band}
    assert [each.level for each in played.of(SteeringIssued)] == levels
    assert ("Fix the parser." in text_of(played)) == bool(levels)


def test_an_agent_that_has_not_moved_is_not_assessed():
    played = stage(lambda agent: None).play()

    assert not [each for each in DECIDER.due(played.state["guardian"]) if isinstance(each, AwaitAssessment)]
    assert not played.of(AssessmentRequested)


def steps_at_timed_assessments(coder, guardian):
    """With a model so slow that the time has always passed."""
    played, seen = stage(coder, guardian), []

    def assess_when_due():
        for effect in DECIDER.due(played.state["guardian"]):
            if isinstance(effect, AwaitAssessment) and effect.at != NEVER:
                seen.append(played.session.tasks["T1"].steps)
                played.add(effect.request)
        return played.session.tasks["T1"].steps >= 50

    played.play(until=assess_when_due)
    return seen


@pytest.mark.parametrize(
    ("score", "steps"), [(90, [15, 45]), (75, [15, 30, 45]), (None, [15, 30, 45]), (60, [*range(15, 50, 5)])]
)
def test_the_clock_waits_for_enough_new_steps_and_for_more_of_them_after_a_better_score(score, steps):
    assert steps_at_timed_assessments(exploring, lambda _: assessment(score) if score else SILENT) == steps


def test_many_calls_in_a_reply_are_one_step_and_a_coder_that_finishes_is_not_assessed():
    def coder(agent):
        reads = [each for part in "abc" for each in bash(f"cat {part * (agent.steps + 1)}.py").calls]
        return Answer(calls=reads) if agent.steps < 14 else finish()

    assert steps_at_timed_assessments(coder, lambda _: assessment(90)) == []


def test_the_clock_does_not_wait_for_more_calls_than_the_assessor_is_shown():
    def coder(agent):
        return Answer(calls=[each for part in "abc" for each in bash(f"cat {part * (agent.steps + 1)}.py").calls])

    assert steps_at_timed_assessments(coder, lambda _: assessment(90)) == [15, 35]


def test_the_assessor_sees_each_step_since_its_last_look_and_only_the_latest_at_length():
    played = stage(exploring, tool=lambda use: {"output": f"{use.input} " + "word " * 2000})
    played.play(until=lambda: len(played.of(ToolCompleted)) == 90)

    shown = describe(played.state["guardian"].tasks["T1"].trajectory.recent)

    assert [line.partition(":")[0] for line in shown] == [f"Step {number}" for number in range(31, 91)]
    assert sum("Result (ok)" in line for line in shown) == 8 and len("".join(shown)) < 8000


def test_a_constraint_survives_compaction_and_reaches_subagents():
    played = stage(lambda agent: call("Subagent", prompt="Look.") if agent.steps == 3 else exploring(agent))
    played.add(by_hand("add_constraint", "Never touch vendor/."))
    played.play(until=lambda: len(played.of(SteeringAcknowledged)) == 2)

    played.add(ContextCompacted(agent_id="T1.coder", task_id="T1", keep_from=4, notes=""))

    for agent_id in ("T1.coder", "T1.coder.sub1"):
        assert text_of(played, agent_id).count("[GUARDIAN INTERVENTION] Never touch vendor/.") == 1
    assert "cat aaa.py" not in text_of(played)


def test_a_stop_ends_a_subagent_and_the_calls_after_it():
    lined_up = Answer(calls=[*call("Subagent", prompt="Look.").calls, *bash("rm -r src").calls])
    played = stage(lambda agent: lined_up if agent.id == "T1.coder" and not agent.steps else exploring(agent))
    played.play(until=lambda: len(played.of(ToolUse)) == 3)

    played.add(by_hand("stop", "Not that."))
    played.play(until=lambda: played.of(SteeringAcknowledged))

    assert "the subagent was stopped" in text_of(played) and "was not run" in text_of(played)
    assert "rm -r src" not in [each.input.get("command") for each in played.of(ToolUse)]


def test_a_persons_intervention_reopens_a_task_that_was_handed_in():
    played = stage(lambda agent: finish() if not agent.steps else None).play()

    played.add(by_hand("refocus", "Use the other API."))
    played.play()

    assert [each.cause for each in played.of(TaskReturned)] == ["message"]
    assert isinstance(played.events[-1], ModelRequested) and "Use the other API." in text_of(played)


@pytest.mark.parametrize("command", ["cat a", "cat new"])
def test_the_guardians_stop_forbids_only_a_repeat(command):
    played = stage(lambda agent: None if agent.steps else bash("cat a")).play()
    played.add(by_hand("stop", "Enough.", cause="cycle"))

    played.model = lambda agent: bash(command)
    played.play(until=lambda: played.of(SteeringAcknowledged))

    assert [each.input["command"] for each in played.of(ToolUse)] == list(dict.fromkeys(["cat a", command]))


def test_an_agent_that_no_coder_has_started_is_not_listened_to():
    waiting = stage(lambda agent: None)

    def listened_to():
        return [
            effect.agent_id for effect in DECIDER.due(waiting.state["guardian"]) if isinstance(effect, AwaitSilence)
        ]

    waiting.play(until=lambda: waiting.state["guardian"].tasks)
    assert listened_to() == []
    waiting.play()
    assert listened_to() == ["T1.coder"]


def test_a_coder_that_cannot_call_a_tool_is_nudged_before_the_loop_gives_up_on_it():
    played = stage(lambda agent: finish() if agent.steerings_read else call("report_discovery", type=f"x{agent.steps}"))

    played.play()

    assert "Your last 2 calls of report_discovery could not be run" in text_of(played)
    assert played.board.tasks["T1"].phase == "checking"


def test_nudges_do_not_keep_a_hopeless_coder_going_for_ever():
    played = stage(lambda agent: call("Teleport", to=agent.steps)).play()

    assert played.of(SessionSuspended)[0].cause == "question" and len(played.of(ModelRequested)) < 25


def test_an_edited_task_is_watched_by_its_new_words():
    played = stage(exploring)
    played.play(until=lambda: played.of(ToolUse))
    edited = spec("T1", description="Change the parser too", files=["parser.py"])

    played.add(TaskAmended(task_id="T1", spec=edited, reason="Edited"))

    watched = _assignment(played.state["guardian"].tasks["T1"], played.session)
    assert watched.files == ("parser.py",) and "the parser too" in watched.text
