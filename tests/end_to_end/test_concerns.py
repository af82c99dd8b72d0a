"""What agents know to be undone or doubtful reaches the person, and a coder can stop honestly."""

import shlex

from tests.support.crew import Crew, approve, bash, finish, rework, write
from wakeline.contracts.gateway import SessionView
from wakeline.gateway.github import markdown
from wakeline.gateway.telegram import cards

UNDONE = "The index is not updated."
DOUBT = "It may break @alice's #12.\n``` \x1b[2J<b>"
REASON = "check.sh forbids the notes that the goal asks for."


def told(concerns):
    return [(each["task_id"], each["raised_by"], each["kind"], each["text"]) for each in concerns]


def test_concerns_reach_the_reviewers_the_gates_the_summary_and_the_pull_request(world):
    crew = Crew(
        {
            "T1": [
                write("NOTES.md", "x\n"),
                finish(left_undone=[UNDONE, "No title."]),
                write("NOTES.md", "# x\n"),
                finish(),
            ]
        },
        reviews=[approve(concerns=[DOUBT]), approve(comments="The tone is right.", settles=["C2"])],
        gates=[rework("Add the title."), approve(concerns="Nobody asked for notes.")],
    )
    expected = [
        ("T1", "coder", "left_undone", UNDONE),
        ("T1", "reviewer", "doubt", DOUBT),
        ("T1", "planner", "doubt", "Nobody asked for notes."),
    ]

    waiting = world.run(crew, "--test", "true", "--gates", "task,final", yes=False)

    assert waiting.ending == (3, "waiting") and told(waiting.final["concerns"]) == expected
    assert [each["text"] for each in waiting.final["closed_concerns"]] == ["No title."]
    (review, again), (gate, _) = world.asked("review"), world.asked("gate")
    assert "C2. T1, left undone: No title." in again.last
    assert UNDONE in review.last and UNDONE in gate.last and "It may break" in gate.last

    ended = world.cli("resume", waiting.session, "--yes")

    assert ended.code == 0 and f"T1, left undone: {UNDONE}" in ended.stdout
    assert "T1, the reviewer's doubt: It may break @alice's #12. ``` \\x1b[2J<b>" in ended.stdout
    assert [told(each["concerns"]) for each in world.data(waiting.session, "GATE_OPENED")] == [expected] * 2
    assert "T1, the reviewer: The tone is right." in world.cli("status", waiting.session).stdout
    session = SessionView(**world.cli("status", waiting.session, "--json").final)
    body = markdown.pull_request(session, session.ending)
    assert f"## Concerns\n\n```text\nT1, left undone: {UNDONE}" in body and "The tone is right." in body
    assert not any(text in body for text in ("@alice", "#12", "``` ", "\x1b"))
    crowded = session.model_copy(update={"concerns": session.concerns * 100})
    assert "shows all 300." in markdown.pull_request(crowded, session.ending) and "shows all" not in body
    assert UNDONE in cards.status(session).text
    assert world.cli("replay", waiting.session, "--check").code == 0


def test_a_coder_stops_with_no_pressure_to_pass_and_a_person_goes_on_from_there(world):
    world.project({"check.sh": "test ! -e NOTES.md\n"})
    stop = finish(REASON, outcome="test_contradicts_goal")
    steps = [write("NOTES.md", "x\n"), bash("sh check.sh"), stop, bash("mv NOTES.md GUIDE.md"), finish()]

    stopped = world.run(Crew({"T1": steps}), "--test", "sh check.sh")

    assert stopped.ending == (1, "failed") and told(stopped.final["concerns"]) == [("T1", "coder", "stop", REASON)]
    assert stopped.final["reasons"] == [f"T1 failed. Its coder says that a test contradicts the goal: {REASON}"]
    assert [asked.role for asked in world.model.requests] == ["planner", *["coder"] * 3]
    assert not {each.get("type") for each in stopped.lines} & {"SIGNAL_RAISED", "STEERING_ISSUED", "TASK_RETURNED"}

    _, *fork = shlex.split(stopped.final["next"][-1].replace("WHAT TO DO", "Call it GUIDE.md."))
    resumed = world.cli(*fork, "--yes", "--json")

    assert resumed.ending == (0, "verified") and resumed.final["concerns"] == []
    assert "Call it GUIDE.md." in world.asked("T1")[3].last and world.delivered(resumed, "GUIDE.md") == "x\n"
