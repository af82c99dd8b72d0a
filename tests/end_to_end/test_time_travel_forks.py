from tests.support.crew import Crew, bash, edit, finish, write
from tests.support.requests import assert_was_sent
from tests.support.scripted_model import Answer, call

NOTE = [write("NOTES.md", "x\n"), finish()]


def last_seq(world, session, *types):
    return world.events(session, *types)[-1]["seq"]


def fork(world, session, at, *options):
    result = world.cli("fork", session, "--at", at, "--json", *options)
    assert result.stdout, result.stderr
    checked = world.cli("replay", result.session, "--check")
    assert checked.code == 0, checked.stdout
    return result


def test_a_message_reopens_a_task_at_its_gate_and_a_fork_can_be_forked_in_its_ancestor(world):
    parent = world.run(Crew({"T1": [bash("echo once >>log"), finish()]}), "--test", "true", "--gates", "task").session
    world.script(Crew({"T1": [*NOTE, finish()]}))

    child = fork(world, parent, last_seq(world, parent, "GATE_OPENED"), "-m", "Add notes.")

    assert child.ending == (3, "waiting") and "Add notes." in world.asked("T1")[2].last
    assert world.delivered(world.cli("resume", child.session, "--yes", "--json"), "NOTES.md") == "x\n"
    open_command = next(each for each in world.events(parent, "agent.tool_use") if each["data"]["tool"] == "Bash")
    grandchild = fork(world, child.session, open_command["seq"], "--yes")
    assert world.delivered(grandchild, "log") == "once\n"
    assert world.git("diff", "--name-only", "main", grandchild.final["branch"]) == "log"


def test_a_fork_does_not_inherit_a_cancellation_and_its_message_answers_a_question(world):
    crew = Crew({"T1": [call("ask_user", question="Tabs?"), *NOTE]})
    parent = world.run(crew, "--test", "true", yes=False).session
    world.cli("cancel", parent)

    child = fork(world, parent, last_seq(world, parent), "--yes")
    assert (child.code, child.final["cause"]) == (3, "question")
    world.cli("pause", child.session)
    grandchild = fork(world, child.session, last_seq(world, child.session), "-m", "Spaces.", "--yes")

    assert grandchild.ending == (0, "verified") and "Spaces." in world.asked("T1")[1].last


def test_the_record_cannot_turn_the_sandbox_off_and_a_plan_fixes_the_edit_mode(world):
    parent = world.run(Crew({"T1": NOTE}), "--test", "true", "--sandbox", "none", yes=False).session
    at = last_seq(world, parent)

    child = fork(world, parent, at).session
    world.cli("resume", parent)

    (forked,), (resumed,) = world.data(child, "SESSION_FORKED"), world.data(parent, "SESSION_RESUMED")
    assert forked["settings"]["sandbox"] == resumed["settings"]["sandbox"] == "local"
    for command in (("resume", parent), ("fork", parent, "--at", at)):
        refused = world.cli(*command, "--edit-mode", "whole")
        assert refused.code == 2 and "edit mode" in refused.stderr


def test_a_request_is_rebuilt_after_compaction_and_a_change_of_model(world):
    world.configure('[context_windows]\n"openai/a" = 8000\n')
    steps = [*[bash("seq 1200")] * 5, Answer(status=401, error="No."), *NOTE]
    stopped = world.run(Crew({"T1": steps}), "--test", "true")
    assert f"wakeline resume {stopped.session} --model MODEL" in stopped.final["next"]

    session = world.cli("resume", "--model", "openai/b", "--yes", "--json").session

    requests = [each for each in world.events(session, "agent.model_requested") if each["data"]["role"] == "coder"]
    assert world.events(session, "agent.context_compacted")[0]["seq"] < requests[-1]["seq"]
    assert_was_sent(
        world.cli("replay", session, "--request", requests[-1]["seq"], "--json").final, world.asked("T1")[-1]
    )
    assert world.cli("replay", session, "--check").code == 0


def test_blame_and_check_follow_a_conflict_and_the_commits_that_came_after(world):
    def coder(word):
        resolve = bash("grep -v '^[<=>]' list.txt >new; mv new list.txt")
        return [edit("list.txt", "top\n", f"top\n{word}\n"), finish(), resolve, finish()]

    world.project({"list.txt": "top\n"})
    result = world.run(Crew({"T1": coder("one"), "T2": coder("two")}), "--test", "true")
    assert "conflict" in [each["cause"] for each in world.data(result.session, "TASK_RETURNED")]
    world.git("merge", result.final["branch"])
    (world.repo / "list.txt").write_text("mine\n" + world.delivered(result, "list.txt"))
    world.git("commit", "-am", "Add my own line")

    lines = [world.cli("blame", f"list.txt:{number}", "--repo", world.repo, "--json").final for number in (1, 3, 4)]

    found = {line["text"]: (line["rev"], line.get("task_id"), line.get("step")) for line in lines}
    assert found == {"mine": ("HEAD", None, None), "one": ("HEAD", "T1", 1), "two": ("HEAD", "T2", 1)}
    assert world.cli("replay", result.session, "--check").code == 0
