"""What an outside coder does is in the log as our own coder's work is, so every view of the log shows it."""

from tests.support.acp_agent import install
from tests.support.collector import collecting
from tests.support.crew import Crew
from tests.support.scripted_model import say
from tests.support.world import BROKEN_CALC, CALC

BREAK = "sed -i 's/a + b/a * b/' calc.py"
LOOP = ("bash", "cat missing.txt")
FIX = "sed -i 's/a \\* b/b + a/' calc.py"
HURRY = ("hurry", ("echo 1 >1.txt", "1.txt"), ("echo 2 >2.txt", None), ("echo 3 >3.txt", "3.txt"))
SCRIPT = {
    "with the same result": [("model",), HURRY, ("bash", FIX), ("model",), ("quietly", "touch unreported.txt")],
    "": [("think", "Sums are products."), ("model",), ("bash", BREAK), ("model",), LOOP, LOOP, LOOP, ("wait",)],
}


def test_the_guardian_stops_an_outside_coders_loop_and_every_view_shows_its_steps(world, monkeypatch):
    world.configure(install(world.folder / "agent", SCRIPT, model="openai/a"))
    crew = Crew({"T1": [say("I multiply."), say("I look."), say("I add again."), say("Done.")]})
    with collecting() as collector:
        monkeypatch.setenv("WAKELINE_OTEL_ENABLED", "true")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        result = world.run(crew, "--coder", "scripted")
        monkeypatch.delenv("WAKELINE_OTEL_ENABLED")
    session = result.session

    assert result.ending == (0, "verified")
    (signal,) = world.data(session, "SIGNAL_RAISED")
    assert (signal["kind"], "cat missing.txt" in signal["detail"]) == ("retry", True)

    where = ["--repo", world.repo, "--rev", result.final["branch"], "--json"]
    blamed = world.cli("blame", "calc.py:2", *where).final
    assert (blamed["input"], blamed["step"], blamed["model"]) == ({"command": FIX}, 3, "openai/a")
    assert blamed["reasoning"] == "I add again."
    assert world.cli("bisect", session, "--test", "test ! -e unreported.txt", "--json").final["tool"] == "Changes"

    first = world.events(session, "agent.file_edited")[0]["seq"]
    assert world.cli("checkout", session, "--at", first, world.folder / "broken").code == 0
    assert (world.folder / "broken" / "calc.py").read_text() == BROKEN_CALC != CALC

    sql = "SELECT command, exit_code FROM tool_calls WHERE tool = 'Bash' ORDER BY seq"
    rows = [tuple(row.values()) for row in world.cli("query", sql, "--json").lines]
    assert rows == [(BREAK, 0), *[(LOOP[1], 1)] * 3, ("echo 2 >2.txt", None), (FIX, 0)]
    steps = [(each["call_id"], each["path"]) for each in world.data(session, "agent.file_edited")]
    assert steps[1:5] == [("3.1", "1.txt"), ("3.2", "2.txt"), ("3.3", "3.txt"), ("3.4", "calc.py")]

    exported = world.cli("export", session, "--format", "atif").final
    (coder,) = [each for each in exported["subagent_trajectories"] if each["agent"]["name"] == "scripted"]
    steps = [each for each in coder["steps"] if each.get("metrics")]
    assert [each["message"] for each in steps] == ["I multiply.", "I look.", "I add again.", "Done."]
    assert [len(each["observation"]["results"]) for each in steps[:2]] == [1, 3]

    names = [span.name for span in collector.trace("task T1")]
    assert (names.count("chat a"), names.count("execute_tool Bash")) == (4, 6)
    assert world.cli("replay", session, "--check").code == 0
