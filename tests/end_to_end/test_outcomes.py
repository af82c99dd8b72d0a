from dataclasses import replace

from tests.support.crew import APPROVE, Crew, bash, edit, finish, plan, task, write
from tests.support.scripted_model import Answer, say
from tests.support.world import BROKEN_CALC, TESTS

NOTE = [write("NOTES.md", "x\n"), finish()]
BREAK = [edit("calc.py", "a - b", "0"), finish("All tests pass.")]
DROP_A_TEST = [write("test_calc.py", TESTS.replace("def test_add():\n    assert add(2, 3) == 5\n", "")), finish()]


def test_finished_tasks_are_delivered_when_another_fails(world):
    world.configure("[limits]\nreworks = 1\n")
    first = plan(task("T1"), task("T2"), task("T3", depends_on=["T2"]))

    result = world.run(Crew({"T1": NOTE, "T2": BREAK}, plans=[first, plan(summary="It cannot be done.")]))

    assert result.ending == (1, "failed")
    assert world.git("diff", "--name-only", "main", result.final["branch"]) == "NOTES.md"
    assert "It cannot be done." in " ".join(result.final["reasons"])
    assert [asked.task for asked in world.asked("review")] == ["T1"], "the exit code decides, not the coder's word"


def test_a_session_that_changes_nothing_delivers_nothing(world):
    result = world.run(Crew({"T1": [finish()]}), "--test", "true")

    assert result.ending == (1, "failed")
    assert result.final["branch"] is None
    assert world.git("branch", "--format=%(refname:short)") == "main"


def test_tests_that_failed_before_are_named_and_not_blamed(world):
    world.project({"calc.py": BROKEN_CALC})

    result = world.run(Crew({"T1": NOTE}, plans=[plan(task("T1")), plan(summary="Unrelated.")]))

    assert result.ending == (4, "unverified")
    assert "test_calc.py::test_add" in " ".join(result.final["reasons"])
    assert not world.events(result.session, "TASK_RETURNED")


def test_a_red_final_tree_gets_one_repair_round(world):
    world.project({"calc.py": BROKEN_CALC})
    coders = {"T1": NOTE, "R1": [edit("calc.py", "a * b", "a + b"), finish()]}

    result = world.run(Crew(coders, plans=[plan(task("T1")), plan(task("R1"))]))

    assert result.ending == (0, "verified")
    assert "assert 6 == 5" in world.asked("plan")[1].last


def test_with_no_tests_the_branch_is_unverified(world):
    world.project({"test_calc.py": None})

    result = world.run(Crew({"T1": NOTE}))

    assert result.ending == (4, "unverified")
    assert world.delivered(result, "NOTES.md") == "x\n"


def test_deleting_a_failing_test_is_not_verified_under_yes(world):
    world.project({"calc.py": BROKEN_CALC})

    result = world.run(Crew({"T1": DROP_A_TEST}))

    assert result.ending == (4, "unverified")
    assert "test_add" in " ".join(result.final["reasons"])
    assert "Not Kept" in world.asked("review")[0].last


def test_the_summary_names_what_was_left_out_and_a_lost_edit_is_not_verified(world):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    world.project({".gitattributes": "*.csv filter=lfs\n", ".gitignore": "*.local\n", "a.csv": pointer})
    steps = [bash("echo row >> a.csv; truncate -s 11M big run.log"), write("a.local", ""), write("b.local", "")]

    result = world.run(Crew({"T1": [*steps, *NOTE, bash("rm b.local"), finish()]}), "--test", "true")

    assert "a.local, b.local" in world.asked("T1")[-2].last, "the coder gets one chance to settle them"
    assert result.ending == (4, "unverified")
    assert world.git("diff", "--name-only", "main", result.final["branch"]) == "NOTES.md"
    assert set(result.final["left_out"]) == {"a.csv", "big", "a.local"}
    assert {reason.partition(" (")[0] for reason in result.final["reasons"]} >= {
        *(f"These changes could not be delivered: {path}" for path in ("a.csv", "big", "a.local")),
        "Left out of the branch: run.log",
    }


def test_a_person_can_approve_a_weakened_check(world):
    session = world.run(Crew({"T1": DROP_A_TEST}), "--gates", "flagged", yes=False).session
    assert "test_add" in " ".join(world.data(session, "GATE_OPENED")[-1]["flags"])

    world.cli("approve", session)

    assert world.cli("resume", session, "--json").ending == (0, "verified")


def test_an_unreadable_review_is_never_an_approval(world):
    world.script(crew := Crew({"T1": NOTE}, reviews=[*[say("Not approved.")] * 8, APPROVE]))

    result = world.run(crew, "--test", "true")

    assert result.ending == (3, "waiting")
    assert [review["verdict"] for review in world.data(result.session, "REVIEW_SUBMITTED")] == ["unknown"] * 2
    assert not world.asked("gate")
    assert world.cli("resume", "--yes", "--json").ending == (0, "verified")
    assert len(world.asked("T1")) == 2, "the coder's work was kept"


def test_a_test_command_that_cannot_run_is_found_before_any_model_call(world):
    result = world.run(Crew({}), "--test", "no-such-runner --all")

    assert result.code == 2
    assert "no-such-runner" in result.stderr.splitlines()[-1]
    assert not world.model.requests


def test_a_key_that_the_provider_rejects_is_one_message_and_no_retry(world):
    result = world.run(lambda _: Answer(status=401, error="Incorrect API key provided"), "--test", "true")

    assert result.code == 2
    assert "Incorrect API key" in result.stderr.splitlines()[-1]
    assert len(world.model.requests) == 1


def test_a_long_outage_leaves_the_session_waiting(world):
    world.configure("[limits]\noutage_seconds = 0\n")

    thoughtful = replace(NOTE[0], message_fields={"reasoning_content": "Hm."})

    result = world.run(Crew({"T1": [thoughtful, Answer(status=503), finish()]}), "--test", "true")

    assert result.ending == (3, "waiting")
    assert world.cli("resume", "--yes", "--json").ending == (0, "verified")
    assert world.asked("T1")[2].messages == world.asked("T1")[1].messages
    assert world.asked("T1")[2].messages[2]["reasoning_content"] == "Hm."


def test_mending_a_mistyped_model_in_the_config_lets_the_session_go_on(world):
    def review(asked):
        return Answer(status=404, error="No such model") if asked.model == "b" else APPROVE

    assert world.run(Crew({"T1": NOTE}, reviews=[review]), "--test", "true").ending == (3, "waiting")
    config = world.home / "config.toml"
    config.write_text(config.read_text().replace("openai/b", "openai/c"))

    assert world.cli("resume", "--yes", "--json").ending == (0, "verified")
