from tests.support.crew import APPROVE, Crew, finish, plan, task, write
from tests.support.scripted_model import Answer, call

NOTE = [write("NOTES.md", "x\n"), finish()]


def test_with_nobody_there_each_gate_waits_and_nothing_is_spent_until_resume(world):
    world.project({"old.txt": "old\n"})
    changes = Answer(
        calls=[("Bash", {"command": "rm old.txt; mkdir -p .github/workflows; echo x >.github/workflows/ci.yml"})]
    )

    result = world.run(Crew({"T1": [changes, finish()]}), "--test", "true", yes=False)

    assert result.ending == (3, "waiting")
    assert world.cli("approve", result.session).code == 0
    assert len(world.model.requests) == 1
    assert world.cli("resume", "--json").ending == (3, "waiting")
    shown = world.cli("status", result.session).stdout
    assert "old.txt" in shown and "ci.yml" in shown and "-old" in shown
    assert world.git("branch", "--format=%(refname:short)") == "main"
    world.cli("approve", result.session)
    assert [gate["kind"] for gate in world.cli("resume", "--json").final["gates"]] == ["final"]
    world.cli("approve", result.session)
    assert world.cli("resume", "--json").ending == (0, "verified")


def test_a_rejected_plan_or_change_goes_back_with_the_reason(world):
    crew = Crew({"T2": [*NOTE, write("NOTES.md", "y\n"), finish()]}, plans=[plan(task("T1")), plan(task("T2"))])
    session = world.run(crew, "--test", "true", "--gates", "plan,task", yes=False).session

    assert "needs a reason" in world.cli("reject", session, "-m", " ").stderr
    world.cli("reject", session, "-m", "Think smaller.")
    world.cli("resume", session)
    world.cli("approve", session)
    world.cli("resume", session)
    world.cli("reject", session, "-m", "Write y.")
    result = world.cli("resume", session, "--yes", "--json")

    assert result.ending == (0, "verified")
    assert "Think smaller." in world.asked("plan")[1].last
    assert "Think smaller." in world.asked("T2")[0].last
    assert "Write y." in world.asked("T2")[2].last
    assert world.delivered(result, "NOTES.md") == "y\n"


def test_a_question_waits_for_a_person_even_under_yes(world):
    result = world.run(Crew({"T1": [call("ask_user", question="Tabs or spaces?"), *NOTE]}), "--test", "true")
    assert result.ending == (3, "waiting")
    assert "Tabs or spaces?" in world.cli("status", result.session).stdout

    assert world.cli("message", result.session, "Be brief.", "--no-answer").stdout == "Sent.\n"
    world.cli("message", result.session, "Spaces.")

    assert world.cli("resume", "--yes", "--json").ending == (0, "verified")
    answer, message = world.asked("T1")[1].messages[-2:]
    assert answer["content"] == "Spaces." and "Be brief." in str(message["content"])
    assert "Spaces." in world.asked("review")[0].text


def test_a_message_never_lands_between_a_call_and_its_result(world):
    def two_calls_after_a_message(asked):
        assert world.call("message", asked.session, "Keep it short.").code == 0
        return Answer(calls=[("Write", {"file_path": "a", "content": "a"}), ("Read", {"file_path": "a"})])

    result = world.run(Crew({"T1": [two_calls_after_a_message, finish()]}), "--test", "true")

    assert result.ending == (0, "verified")
    second = world.asked("T1")[1]
    assert [message["role"] for message in second.messages[2:]] == ["assistant", "tool", "tool", "user"]
    assert "Keep it short." in second.last
    assert "Keep it short." in world.asked("review")[0].text


def test_a_message_during_review_reopens_the_task(world):
    def message_then_approve(asked):
        world.call("message", asked.session, "Write y.", "--task", "T1")
        return APPROVE

    crew = Crew({"T1": [*NOTE, write("NOTES.md", "y\n"), finish()]}, reviews=[message_then_approve, APPROVE])

    result = world.run(crew, "--test", "true")

    assert "Write y." in world.asked("T1")[2].last
    assert world.delivered(result, "NOTES.md") == "y\n"


def test_cancel_delivers_the_finished_tasks_keeps_the_rest_for_a_branch_and_calls_no_model(world):
    crew = Crew(
        {"T1": NOTE, "T2": [write("half.md", "y\n"), call("ask_user", question="Really?")]},
        plans=[plan(task("T1"), task("T2", depends_on=["T1"]))],
    )
    session = world.run(crew, "--test", "true").session
    spent = len(world.model.requests)

    assert f"wakeline branch {session}" in world.cli("cancel", session, "-m", "Out of time.").stdout
    assert "): Out of time." in world.cli("status", session).stdout
    assert "Session ended as cancelled" in world.cli("replay", session).stdout
    unfinished = world.cli("branch", session).stdout.strip()

    (ended,) = world.data(session, "SESSION_ENDED")
    assert ended["outcome"] == "failed"
    assert world.git("diff", "--name-only", "main", ended["branch"]) == "NOTES.md"
    assert world.git("rev-parse", f"{unfinished}^") == ended["commit"]
    assert world.git("diff", "--name-only", ended["branch"], unfinished) == "half.md"
    assert world.cli("branch", session).stdout.strip() == unfinished
    assert len(world.model.requests) == spent


def test_giving_up_at_the_final_gate_delivers_the_work_as_a_failure(world):
    flags = ("--test", "true", "--gates", "final", "--profile", "coding")
    session = world.run(Crew({"T1": NOTE}), *flags, yes=False).session
    assert "needs a reason" in world.cli("reject", session).stderr

    result = world.cli("cancel", session, "--json")

    assert result.final["outcome"] == "failed" and "at its final gate" in result.final["reasons"][0]
    assert (result.final["label"], result.final["progress"]) == ("cancelled", {"merged": 1, "planned": 1})
    assert "cancelled  1 of 1" in world.cli("sessions").stdout
    assert world.delivered(result, "NOTES.md") == "x\n"


def test_a_task_that_is_cancelled_while_the_session_waits_holds_nothing_up(world):
    world.configure("[limits]\noutage_seconds = 0\n")
    down = Answer(status=503)
    session = world.run(Crew({"T1": [down], "T2": [down]}), "--test", "true").session
    world.script(Crew({"T1": NOTE, "T2": NOTE}))

    world.cli("cancel", session, "--task", "T1")

    assert world.cli("resume", session, "--json").final["cause"] == "gate"
