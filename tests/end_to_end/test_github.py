import re
from unittest.mock import AsyncMock

import httpx
import pytest

from tests.support.crew import Crew, bash, finish, plan, task, write
from tests.support.github import BASIC, FINE_GRAINED, TOKEN, GitHub, serving_github, written
from tests.support.repositories import git
from tests.support.scripted_model import call
from tests.support.stand_ins import standing_in
from wakeline.contracts.session import MAX_GOAL_CHARS
from wakeline.gateway.client import Client

UNRULY = "Thank @octocat, fixes #1 ``` <img src=x>"


@pytest.fixture
def hub(world, monkeypatch):
    with serving_github(world.folder / "hub") as hub:
        hub.host(world.project())
        world.configure(f'[github]\napi_url = "{hub.url}/api/v3"')
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        yield hub


def test_an_issue_becomes_a_draft_pull_request_across_a_resume(world, hub):
    hub.lists["issues"] = [written(1, "We need notes.", number=7, title="No notes")]
    hub.lists["issues/7/comments"] = [written(id, f"Remark {id}: {TOKEN}") for id in range(5)]
    hub.lists["issues/7/comments"] += [written(5, "long " * MAX_GOAL_CHARS), written(6, "The last word.")]
    found = call("report_discovery", type="technical_debt", title="Tidy up for @octocat", description=UNRULY)
    steps = [bash("env"), found, write("NOTES.md", "x\n"), finish()]
    world.script(Crew({"T1": steps}, plans=[plan(task("T1", UNRULY))]))
    repo = f"{hub.url}/acme/calc"

    waiting = world.cli("run", "--issue", f"{repo}/issues/7", "--repo", repo, "--pr", "--json")
    assert (waiting.ending, hub.branches()) == ((3, "waiting"), ["main"])
    assert "will not see its last 2 comments" in " ".join(waiting.stderr.split())
    done = world.cli("resume", "--yes", "--json")

    assert done.ending == (0, "verified")
    (pull,) = hub.lists["pulls"]
    assert (pull["draft"], pull["base"]["ref"], pull["html_url"]) == (True, "main", done.final["pull_request"])
    assert git(hub.remote, "rev-parse", done.final["branch"]) == done.final["commit"]
    headings = ["Outcome: verified", "Goal", "Plan", "Evidence", "Reviewers' comments", "Cost"]
    assert re.findall("(?m)^## (.*)", pull["body"]) == headings
    assert not re.search(r"@\w|#\d", pull["title"] + pull["body"])
    assert pull["body"].count("```") == 8
    (started,) = world.data(done.session, "SESSION_STARTED")
    assert "> Remark 4: [secret]" in started["goal"]
    assert started["repository"]["root"] in waiting.stderr.replace("\n", "")

    (discovery,) = world.data(done.session, "DISCOVERY_MADE")
    filing = ("file-issue", done.session, discovery["discovery_id"], "--json")
    hub.loses_replies = True
    assert "HTTP 502" in world.cli(*filing).stderr
    hub.loses_replies = False
    assert world.cli(*filing).final == world.cli(*filing).final
    assert len(hub.lists["issues"]) == 2
    assert world.cli("pr", "--json").final["action"] == "updated"
    counted = world.cli("query", "SELECT count(*) AS n FROM events WHERE type = 'PULL_REQUEST_PUBLISHED'", "--json")
    assert counted.final == {"n": 2}

    kept = b"".join(path.read_bytes() for path in world.home.rglob("*") if path.is_file())
    assert TOKEN.encode() not in kept
    assert BASIC.encode() not in kept
    assert "GITHUB_TOKEN" not in world.asked("T1")[1].last

    url, token = (word.split("=", 1)[1] for word in world.spawn("up", "--port", "0").stdout.readline().split()[1:])
    page = httpx.get(f"{url}/sessions/{done.session}", headers={"Authorization": f"Bearer {token}"}).text
    assert f'href="{pull["html_url"]}"' in page
    assert "Filed as #" in page
    assert "<img src=x>" not in page


def test_a_refusal_keeps_the_outcome_feedback_is_answered_and_no_push_is_forced(world, hub, monkeypatch):
    world.git("remote", "add", "origin", f"{hub.url}/acme/calc.git")
    crew = Crew({"T1": [write("NOTES.md", "x\n"), finish()]})
    assert "push them yourself first" in world.run(crew, "--pr").stderr
    with standing_in(GitHub(world.folder)) as other:
        assert world.cli("run", "--issue", f"{other.url}/acme/calc/issues/7").code == 2
    assert (other.requests, world.model.requests) == ([], [])

    world.git("update-ref", "refs/remotes/origin/main", "HEAD")
    world.git("config", "commit.gpgSign", "true")
    world.git("config", "gpg.program", "false")
    done = world.run(crew, "--pr")
    assert (done.ending, done.final["pull_request"], hub.branches()) == ((0, "verified"), None, ["main"])
    assert "not signed" in done.stderr and f"wakeline pr {done.session}" in done.stderr
    world.git("config", "commit.gpgSign", "false")
    hub.faults = [(503, b"")] * 4
    assert "503" in world.cli("pr").stderr
    assert world.cli("pr", "--json").final["action"] == "opened"

    (pull,) = hub.lists["pulls"]
    hub.lists["pulls/100/comments"] = [written(1, "Say more.", path="NOTES.md", line=1)]
    hub.lists[f"commits/{done.final['commit']}/check-runs"] = [
        {"id": id, "name": name, "conclusion": conclusion, "output": {"summary": "Too short."}}
        for id, (name, conclusion) in enumerate([("build", "success"), ("docs", None), ("prose", "failure")])
    ]
    world.git("switch", "--quiet", done.final["branch"])
    world.script(Crew({"T2": [write("NOTES.md", "x y\n"), finish()]}))
    more = world.cli("pull-feedback", "--pr", "--yes", "--json")
    assert (more.ending, more.final["pull_request"]) == ((0, "verified"), pull["html_url"])
    assert git(hub.remote, "rev-parse", done.final["branch"]) == more.final["commit"]
    told = str(world.asked("plan")[-1].messages)
    assert all(words in told for words in ("NOTES.md:1", "> Say more.", "Failed check: prose"))
    assert "Failed check: build" not in told
    assert "no new comment" in world.cli("pull-feedback").stderr

    monkeypatch.setenv("GITHUB_TOKEN", FINE_GRAINED)
    pull["head"]["sha"] = more.final["commit"]
    hub.run_workflow(more.final["commit"], {"test": f"FAILED test_notes - no z in {FINE_GRAINED}"})
    world.script(Crew({"T3": [write("NOTES.md", "x y z\n"), finish()]}))
    mended = world.cli("pull-feedback", "--yes", "--json")
    assert mended.ending == (0, "verified")
    assert "Could not read the checks of apps other than Actions" in mended.stderr
    told = str(world.asked("T3")[0].messages)
    assert "> Failed job: CI / test, at the step: Run the tests" in told
    assert "> FAILED test_notes - no z in [secret]" in told
    assert "no new comment or failed check that could be read" in world.cli("pull-feedback").stderr

    branch, someone = done.final["branch"], ("-c", "user.name=Test User", "-c", "user.email=test@example.com")
    theirs = git(hub.remote, *someone, "commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}")
    git(hub.remote, "update-ref", f"refs/heads/{branch}", theirs)
    assert "cannot push" in world.cli("pr").stderr
    assert git(hub.remote, "rev-parse", branch) == theirs


def test_a_cancelled_session_pushes_nothing_until_a_person_asks_again(world, hub, monkeypatch):
    def cancel(_):
        world.call("cancel")
        return finish()

    coders = {"T1": [write("NOTES.md", "x\n"), finish()], "T2": [cancel]}
    world.script(Crew(coders, plans=[plan(task("T1"), task("T2", depends_on=["T1"]))]))

    done = world.cli(
        "run", "Write notes", "--repo", f"{hub.url}/acme/calc", "--test", "true", "--pr", "--yes", "--json"
    )

    assert done.final["branch"] and hub.branches() == ["main"]
    assert f"wakeline pr {done.session}" in done.stderr

    url, token = (word.split("=", 1)[1] for word in world.spawn("up", "--port", "0").stdout.readline().split()[1:])
    with standing_in(GitHub(world.folder)) as proxy, monkeypatch.context() as shell:
        # The host is running by now, and has none of this shell's variables.
        shell.setenv("http_proxy", proxy.url)
        shell.setenv("no_proxy", "")
        assert ("cannot push" in world.cli("pr").stderr, hub.branches()) == (True, ["main"])
        proxy.requests.clear()
        assert (world.cli("pull-feedback").code, bool(proxy.requests)) == (2, True)
    opened = httpx.post(
        f"{url}/api/v1/sessions/{done.session}/pull-request", headers={"Authorization": f"Bearer {token}"}
    )
    assert (opened.json()["action"], done.final["branch"] in hub.branches()) == ("opened", True)
    assert world.cli("pr", "--json").final["action"] == "updated"


def test_a_server_that_lacks_the_token_and_the_checkout_still_opens_the_pull_request(world, hub, monkeypatch):
    world.script(Crew({"T1": [write("NOTES.md", "x\n"), finish()]}))
    monkeypatch.delenv("GITHUB_TOKEN")
    for variable in world.spawn("up", "--port", "0").stdout.readline().split()[1:]:
        monkeypatch.setenv(*variable.split("=", 1))
    monkeypatch.setattr(Client, "sees", AsyncMock(return_value=False))
    run = ("run", "Write notes", "--repo", f"{hub.url}/acme/calc", "--test", "true", "--pr", "--yes", "--json")
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)

    done = world.cli(*run)

    (pull,) = hub.lists["pulls"]
    assert (done.ending, done.final["pull_request"]) == ((0, "verified"), pull["html_url"])
    assert world.data(done.session, "SESSION_STARTED")[0]["repository"]["pack"]
    assert git(hub.remote, "rev-parse", done.final["branch"]) == done.final["commit"]
    assert world.cli("pr", "--json").final["action"] == "updated"
    assert "no new comment" in world.cli("pull-feedback").stderr
    archive = world.folder / "session.jsonl.gz"
    assert [world.cli(*each).code for each in (["export", "--all", "-o", archive], ["verify"])] == [0, 0]
    assert "already here" in world.cli("import", archive).stdout
    assert not [path for path in world.home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "set GITHUB_TOKEN" in world.cli("pr").stderr
