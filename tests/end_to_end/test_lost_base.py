import shutil

import pytest

from tests.support.crew import Crew, bash, finish, write
from tests.support.repositories import git, make_repository, rewrite_history


@pytest.mark.usefixtures("every_check_runs")
def test_a_session_outlasts_a_rewritten_history_a_move_and_the_loss_of_its_repository(world):
    world.project({"dropped.txt": "gone\n"})
    former = world.repo
    coder = [write(f"{former}/new.txt", "new\n"), bash(f"git log --oneline && ls {former}"), finish()]
    session = world.run(Crew({"T1": coder}), "--test", "true", yes=False).session
    assert world.cli("approve", session).code == 0

    rewrite_history(former, "dropped.txt")
    world.repo = former.rename(world.folder / "moved")
    shutil.rmtree(world.home / "cache/clones")
    assert "say where it is now with --repo" in world.cli("resume", session).stderr
    make_repository(former, {"another": "project"})
    assert "another repository has taken the place" in world.cli("resume", session).stderr
    assert "is not the session's repository" in world.cli("resume", session, "--repo", former).stderr
    resumed = world.cli("resume", session, "--repo", world.repo, "--yes", "--json")

    assert resumed.final["branch"] and "no longer had the commit" in " ".join(resumed.final["reasons"])
    assert [world.delivered(resumed, path) for path in ("new.txt", "dropped.txt")] == ["new\n", "gone\n"]
    git(world.repo, "fsck", "--strict")
    (said,) = [each["output"] for each in world.data(session, "agent.tool_completed") if each["tool"] == "Bash"]
    assert " Start\n" in said and f"has moved from {former} to {world.repo}" in said

    shutil.rmtree(world.repo)
    shutil.rmtree(world.home / "cache/clones")
    assert world.cli("checkout", session, "--at", world.events(session)[-1]["seq"], world.folder / "out").code == 0
    assert {"new.txt", "dropped.txt", "calc.py"} <= {path.name for path in (world.folder / "out").iterdir()}
    assert "+new" in world.cli("diff", session).stdout
    assert world.cli("replay", session, "--check").code == 0
