from tests.support.crew import Crew, bash, finish
from tests.support.scripted_model import call
from wakeline.services.kit.paths import LARGE_TREE


def test_on_a_large_tree_planning_starts_early_unless_the_test_command_cannot_run(world):
    pictures = {f"assets/{number // 1000}/{number}.png": "" for number in range(LARGE_TREE)}
    world.project(pictures | {"billing/invoice.py": "def total_due(): ...\n"})
    coder = [call("search_code", query="invoice"), bash("ls assets/7 | wc -l > count.txt"), finish()]

    result = world.run(Crew({"T1": coder}), "--test", "test -e assets/9/9999.png", goal="Count the invoice's pictures")

    assert world.delivered(result, "count.txt") == "1000\n"
    assert world.data(result.session, "CHECKS_UNDERWAY")[0]["is_preparing"]
    assert "total_due" in world.asked("plan")[0].text and "total_due" in world.asked("T1")[1].last
    assert len(list(world.home.glob("cache/checkouts/*/files/calc.py"))) == 1
    assert world.cli("replay", result.session, "--check").code == 0

    asked = len(world.model.requests)
    refused = world.run(Crew({}), "--test", "python3 -m no_such_runner")
    assert refused.code == 2 and "No module named no_such_runner" in refused.stderr
    assert len(world.model.requests) == asked

    late = "test ! -e assets || no-such-runner"
    twice = [bash("touch new.txt")] * 2  # The stop may cut one of them off.
    stopped = world.run(Crew({"T1": [*twice, finish()]}), "--test", late)
    assert stopped.code == 3
    assert "no-such-runner: command not found" in world.data(stopped.session, "SESSION_SUSPENDED")[0]["reason"]
    resumed = world.cli("resume", stopped.session, "--test", "true", "--json", "--yes")
    assert world.delivered(resumed, "new.txt") == ""
