"""Commits that fit the project: its style, its sign-off and the user's signature."""

import shlex

from tests.support.crew import Crew, edit, finish, plan, task
from tests.support.keys import signatures, ssh_key
from tests.support.repositories import plant


def test_a_locked_key_gives_a_command_that_signs_and_a_follow_up_extends_that_branch(world, monkeypatch):
    world.project()
    for subject in ("Add a calculator", "Test it"):
        world.git("commit", "--allow-empty", "-m", subject)
    plant(world.repo, {".git/hooks/commit-msg": '#!/bin/sh\necho "Signed-off-by: Test User" >>"$1"\n'})
    ssh_key(world.repo, world.folder, passphrase="sesame")
    for name in ("SSH_AUTH_SOCK", "SSH_ASKPASS", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    coders = {"T1": [edit("calc.py", "a + b", "b + a"), finish()], "T2": [edit("calc.py", "a - b", "-b + a"), finish()]}
    crew = Crew(coders, plans=[plan(task("T1", kind="refactor")), plan(task("T2", kind="refactor"))])

    first = world.run(crew)

    branch, command = first.final["branch"], first.final["next"][-1]
    assert first.ending == (0, "verified") and signatures(world.repo, f"main..{branch}") == "N"
    assert f"`{command}`" in first.final["reasons"][-1] and "passphrase" in first.final["unsigned"]
    message = world.git("log", "-1", "--format=%B", branch).splitlines()
    assert message[0] == "Do T1"
    assert message[-2:] == ["Wakeline-Kind: refactor", "Signed-off-by: Test User <test@example.com>"]

    plant(world.folder, {"ask": "#!/bin/sh\necho sesame\n"})
    monkeypatch.setenv("SSH_ASKPASS", str(world.folder / "ask"))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    assert world.cli(*shlex.split(command)[1:]).code == 0
    second = world.cli("follow-up", first.session, "And sub", "--kind", "refactor", "--yes", "--json")

    assert (second.final["branch"], second.final["unsigned"]) == (branch, None)
    assert signatures(world.repo, f"main..{branch}") == "GG" and second.final["commit"] == world.git(
        "rev-parse", branch
    )
    assert world.cli("blame", "calc.py:2", "--repo", world.repo, "--rev", branch, "--json").final["task_id"] == "T1"
    assert world.cli("replay", second.session, "--check").code == 0
