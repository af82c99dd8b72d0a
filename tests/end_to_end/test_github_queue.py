import pytest

from tests.support.crew import Crew, finish, plan, task, write
from tests.support.github import TOKEN, serving_github
from tests.support.repositories import git

WORKFLOW = ".github/workflows/ci.yml"
WATCH = 'poll_seconds = 0.5\n[[github.watch]]\nrepository = "acme/calc"\nlabel = "agent"\ntest = "true"\nrounds = 2'


@pytest.fixture
def hub(world, monkeypatch, receiver):
    with serving_github(world.folder / "hub") as hub:
        hub.host(world.project())
        world.configure(f'{receiver.table}[github]\napi_url = "{hub.url}/api/v3"\n{WATCH}')
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        hub.open_issue(7, "No notes", "We need notes.")
        hub.label(7, "agent", "maintainer")
        hub.comment(7, "UNHEARD")
        hub.open_issue(8, "UNHEARD", "UNHEARD")
        hub.label(8, "agent", "triager")
        yield hub


def said(process, words):
    return next(line for line in process.stderr if words in line)


def test_a_labelled_issue_becomes_a_pull_request_that_is_repaired_across_a_restart(world, hub):
    coders = {
        "T1": [write("NOTES.md", "x\n"), finish()],
        "T2": [write("NOTES.md", "x y\n"), write(WORKFLOW, "on: push\n"), finish()],
        "T3": [write("NOTES.md", "x y z\n"), finish()],
    }
    world.script(Crew(coders, plans=[plan(task(name)) for name in coders]))
    up = world.spawn("up", "--port", "0")

    said(up, "Q1: opened the pull request")
    (pull,) = hub.lists["pulls"]
    branch, first = pull["head"]["ref"], pull["head"]["sha"]
    hub.run_workflow(first, {"test": "FAILED test_notes - no y"})
    held = said(up, "Q3: Not pushed").split()[-1]
    up.kill()
    up = world.spawn("up", "--port", "0")
    said(up, "Watching acme/calc")

    listed = " ".join(world.cli("queue", "list").stdout.split())
    assert all(words in listed for words in ("triager, who has no write access", WORKFLOW, f"wakeline pr {held}"))
    assert (pull["draft"], git(hub.remote, "rev-parse", branch)) == (True, first)
    assert "> FAILED test_notes - no y" in str(world.asked("T2")[0].messages)
    hub.review(pull["number"], "triager", "CHANGES_REQUESTED", "UNHEARD", "UNHEARD")
    hub.review(pull["number"], "maintainer", "CHANGES_REQUESTED", "Add z.")
    assert world.cli("pr", held, "--json").final["action"] == "updated"

    said(up, "Q4: updated the pull request")
    assert git(hub.remote, "show", f"{branch}:NOTES.md") == "x y z"
    assert git(hub.remote, "rev-parse", f"{branch}~2") == first
    assert "> Add z." in str(world.asked("T3")[0].messages)
    hub.run_workflow(pull["head"]["sha"], {"test": "FAILED again"})
    said(up, "no round of repair is left")

    items = world.cli("queue", "list", "--json").lines
    assert [item["outcome"] for item in items] == ["verified", "skipped", "verified", "verified"]
    assert (len(hub.lists["pulls"]), sorted(hub.branches())) == (1, sorted(["main", branch]))
    assert not any("UNHEARD" in str(asked.messages) for asked in world.model.requests)


def test_issues_are_queued_once_and_queue_run_publishes_all_but_a_change_to_ci(world, hub, receiver, monkeypatch):
    hub.open_issue(9, "No CI", "We need CI.")
    world.git("remote", "add", "origin", f"{hub.url}/acme/calc.git")
    world.git("update-ref", "refs/remotes/origin/main", "HEAD")
    coders = {"T1": [write("NOTES.md", "x\n"), finish()], "T2": [write(WORKFLOW, "on: push\n"), finish()]}
    world.script(Crew(coders, plans=[plan(task(name)) for name in coders]))
    add = ("queue", "add", "--repo", world.repo, "--test", "true", "--pr")

    assert "triager, who has no write access" in world.cli(*add, "--issue-label", "agent").stderr
    urls = (f"--issue={hub.url}/{path}" for path in ("Acme/Calc/issues/7", "acme/calc/issues/9"))
    assert "already" in world.cli(*add, *urls, "--after", "Q1").stderr
    with monkeypatch.context() as shell:
        shell.delenv("GITHUB_TOKEN")
        assert "Q1: Not published: set GITHUB_TOKEN" in world.cli("queue", "run").stderr
    done = world.cli("queue", "run", "--json")

    (pull,) = hub.lists["pulls"]
    notes, ci = done.final["items"]
    assert (done.code, notes["pull_request_url"], ci["unpushed"]["ci_files"]) == (3, pull["html_url"], [WORKFLOW])
    assert sorted(hub.branches()) == sorted(["main", notes["branch"]])
    assert ("session.waiting", ci["session_id"], "push") in receiver.said("session_id", "cause")
    assert world.cli("pr", ci["session_id"], "--json").final["base"] == notes["branch"]
