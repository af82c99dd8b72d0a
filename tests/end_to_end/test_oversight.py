import asyncio
import json
import shlex

from tests.support.crew import Crew, assessment, bash, edit, finish, plan, task, write
from tests.support.scripted_model import Answer, call
from tests.support.waiting import until
from wakeline.cli.connection import connect
from wakeline.contracts.gateway import NewIntervention

MARK = "[GUARDIAN INTERVENTION]"
CYCLE = [bash("cat calc.py"), bash("ls"), bash("git status --short")]


def over_rest(request):
    async def send():
        async with connect() as connection:
            return await request(connection.client)

    return asyncio.run(send())


def rows(world, sql):
    result = world.cli("query", sql, "--json")
    assert result.code == 0, result.stderr
    return [tuple(row.values()) for row in result.lines]


def test_each_of_a_persons_five_interventions_is_in_the_next_request_and_changes_what_happens(world):
    """Each is sent while a model call is open, so the request after that one must have it."""
    seen = []

    def by_cli(asked, *arguments):
        assert world.call("steer", asked.session, *arguments).code == 0

    def by_rest(asked, kind, text):
        over_rest(lambda client: client.intervene(asked.session, NewIntervention(kind=kind, text=text, by="ann")))

    def told_to_write(asked):
        return write(asked.last.split("Write ")[1].split()[0], "x\n")

    def prioritize(asked):
        by_rest(asked, "prioritize", "Write FIRST.md now.")
        return bash("ls")

    def refocus(asked):
        by_rest(asked, "refocus", "Write SECOND.md instead.")
        return told_to_write(asked)

    def inject(asked):
        by_cli(asked, "inject_tool_call", "Stamp it.", "--run", "echo stamped | tee STAMP.txt")
        return told_to_write(asked)

    def stop(asked):
        by_cli(asked, "stop", "Leave the tests alone.", "--task", "T1")
        return bash("rm test_calc.py")

    def constrain(asked):
        by_rest(asked, "add_constraint", "Do not modify calc.py.")
        return bash("cat calc.py")

    def wait_for_the_guardian(asked):
        def health():
            found = over_rest(lambda client: client.health())
            return found if found.interventions[0].by == "guardian" and found.loop.trajectories_analyzed else None

        until(health)
        seen.extend([health(), world.call("status").stdout])
        return bash("git checkout calc.py")

    steps = [prioritize, refocus, inject, stop, constrain, edit("calc.py", "a + b", "b + a"), wait_for_the_guardian]
    result = world.run(Crew({"T1": [*steps, finish()]}, guardians=[assessment(80)]), "--test", "true")

    assert result.ending == (0, "verified")
    said = ["Write FIRST.md", "Write SECOND.md", "Stamp it.", "Leave the tests alone.", "Do not modify calc.py."]
    requests = world.asked("T1")
    firsts = [next(n for n, asked in enumerate(requests) if f"{MARK} {words}" in asked.text) for words in said]
    assert firsts == [1, 2, 3, 4, 5] and "\nstamped\n" in requests[3].last
    changed = world.git("diff", "--name-only", "main", result.final["branch"]).split()
    assert changed == ["FIRST.md", "SECOND.md", "STAMP.txt"]
    assert rows(world, "SELECT kind FROM signals") == [("broken_constraint",)]
    assert world.cli("replay", result.session, "--check").code == 0

    live, shown = seen
    assert (live.guardian.state, live.conductor.state, live.agents.ok, live.overall) == ("active", "active", 1, 93)
    assert live.trajectories[0].constraints == ("Do not modify calc.py.",)
    assert "80% attention" in shown and "Constraint: Do not modify calc.py." in shown and "left of $100.00" in shown
    assert "T1: steered (refocus) by ann: Write SECOND.md" in result.stderr
    assert "T1: result of stop: recovered in" in result.stderr

    after = world.cli("status", "--json").final["health"]
    assert (after["overall"], after["guardian"]["state"], after["success"]["issued"]) == (None, "idle", 6)
    assert {tuple(rate.values())[:5] for rate in after["rates"]} == set(
        rows(world, "SELECT kind, issued, recovered, failed, success_percent FROM intervention_rates")
    )
    assert rows(world, "SELECT count(read_seq), count(call), count(cause) FROM interventions") == [(6, 1, 1)]
    assert rows(world, "SELECT DISTINCT score, band FROM assessments") == [(80, "attention")]

    assert "a call injected by" in world.cli("blame", "STAMP.txt:1", "--repo", world.repo).stdout
    late = world.cli("steer", result.session, "stop", "Too late.")
    assert (late.code, "has ended" in late.stderr) == (2, True)
    (coder,) = [each for each in exported(world, result.session) if each["trajectory_id"] == "T1.coder"]
    (injected,) = [step for step in coder["steps"] if step.get("llm_call_count") == 0]
    assert "stamped" in injected["observation"]["results"][0]["content"]


def exported(world, session):
    path = world.folder / "run.json"
    result = world.cli("export", session, "--format", "atif", "-o", path)
    assert result.code == 0, result.stderr
    return json.loads(path.read_text())["subagent_trajectories"]


def test_after_a_rollback_and_the_guardians_question_history_shows_only_the_work_that_was_kept(world):
    def stubborn(asked):
        if "Write the notes now." in asked.text:
            return Answer(calls=[*write("NOTES.md", "x\n").calls, *finish().calls])
        is_spoiling = asked.model == "a" and asked.last.startswith(MARK) and asked.text.count(MARK) == 2
        return write("junk.txt", "x") if is_spoiling else CYCLE[asked.turn % 3]

    asking = world.run(Crew({"T1": [write("kept.txt", "x\n"), stubborn]}, guardians=[assessment(10)]), "--test", "true")
    session = asking.session

    assert (asking.ending, asking.final["cause"]) == ((3, "waiting"), "question")
    assert "T1: taken over by openai/b after a rollback" in asking.stderr
    assert any(command.startswith("wakeline reject") for command in asking.final["next"])
    assert world.cli("status", "--json").final["health"]["agents"] == {"ok": 0, "waiting": 0, "stuck": 1, "failed": 1}
    so_far = world.cli("diff", session).stdout
    assert "kept.txt" in so_far and "junk.txt" not in so_far

    folder = world.folder / world.cli("pause", session, "--task", "T1", "--json").final["folder"]
    assert (folder / "kept.txt").exists() and not (folder / "junk.txt").exists()
    (folder / "mine.txt").write_text("x\n")
    world.cli("message", session, "Write the notes now.")
    result = world.cli("resume", "--yes", "--json")

    assert result.ending == (0, "verified")
    changed = world.git("diff", "--name-only", "main", result.final["branch"]).split()
    assert changed == ["NOTES.md", "kept.txt", "mine.txt"]
    assert world.cli("replay", session, "--check").code == 0
    authors = [world.cli("blame", f"{name}:1", "--repo", world.repo, "--json").final for name in changed[:2]]
    assert [step["agent_id"] for step in authors] == ["T1.coder2", "T1.coder"]
    assert "T1.coder2" in world.cli("bisect", session, "--test", "test ! -e junk.txt -a ! -e NOTES.md").stdout
    (spoiling,) = [each for each in world.events(session, "agent.file_edited") if each["data"]["path"] == "junk.txt"]
    world.cli("checkout", session, "--at", spoiling["seq"], world.folder / "then")
    assert (world.folder / "then/junk.txt").exists()
    assert {"T1.coder", "T1.coder2", "T1.guardian1"} <= {each["trajectory_id"] for each in exported(world, session)}


def test_a_proposed_discovery_is_accepted_while_the_session_waits_for_a_larger_budget(world):
    found = call("report_discovery", type="technical_debt", title="Write a guide", description="There is none.")
    costly = Answer(calls=bash("ls").calls, usage={"prompt_tokens": 0, "completion_tokens": 250_000})
    coders = {"T1": [found, costly, write("NOTES.md", "x"), finish()], "D1": [write("GUIDE.md", "y"), finish()]}

    waiting = world.run(Crew(coders, plans=[plan(task("T1"))]), "--test", "true", "--budget", "1")
    accept, resume = (shlex.split(command)[1:] for command in waiting.final["next"])

    assert "D1  Write a guide (technical debt, found in T1; proposed" in world.cli("discoveries").stdout
    assert [world.cli(*accept).code for _ in "ab"] == [0, 2]
    result = world.cli(*resume, "--yes", "--json")

    assert (result.ending, world.delivered(result, "GUIDE.md")) == ((0, "verified"), "y")
    assert [each["parent_id"] for each in result.final["tasks"]] == [None, "T1"]
    assert [each["status"] for each in world.cli("discoveries", "--json").lines] == ["started"]
