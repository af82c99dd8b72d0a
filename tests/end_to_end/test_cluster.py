import asyncio
import os
import signal
import threading
from collections import Counter

import httpx
import pytest

from tests.support import github
from tests.support.cluster import NAMES, TOKEN, Cluster
from tests.support.crew import Crew, bash, finish, write
from tests.support.pictures import phone_photo
from tests.support.tls import loopback_tls
from tests.support.waiting import until
from wakeline.contracts.base import Refused
from wakeline.contracts.session import PauseRequested, SeatTaken
from wakeline.event_store.bus import Bus
from wakeline.event_store.client import Log, seat_lease
from wakeline.event_store.secrets import Secrets


@pytest.fixture
def cluster(world):
    with Cluster(world) as cluster:
        yield cluster


@pytest.fixture
def hub(world, monkeypatch):
    """A private GitHub that servers may download from."""
    with github.serving_github(world.folder / "hub", loopback_tls(world.folder, monkeypatch)) as hub:
        world.configure(f'[github]\napi_url = "{hub.url}/api/v3"')
        monkeypatch.setenv("WAKELINE_REPOSITORY_HOSTS", f'["{hub.url.removeprefix("https://")}"]')
        monkeypatch.setenv("GITHUB_TOKEN", github.TOKEN)
        yield hub


def post(path, **body):
    headers = {"Authorization": f"Bearer {os.environ['WAKELINE_TOKEN']}"}
    url = f"{os.environ['WAKELINE_URL']}/api/v1/{path}"
    return httpx.post(url, json=body, headers=headers, trust_env=False, timeout=120).json()


def stops(world, session, count):
    until(lambda: len(world.data(session, "SESSION_SUSPENDED")) == count, 120)


class Held:
    """A model's reply that waits for the test."""

    def __init__(self, answer):
        self.asked, self.released = threading.Event(), threading.Event()
        self._answer = answer

    def __call__(self, _):
        self.asked.set()
        assert self.released.wait(180)
        return self._answer


def standing_by(member):
    member.says("is up")
    return member


def start_in_the_worst_order(cluster):
    cluster.configure_nats()
    members = {name: cluster.start(name) for name in NAMES if name != "event_store"}
    coder = members["coder"]
    assert (coder.probe("/healthz"), coder.probe("/readyz")) == ((200, "ok"), (503, "starting"))
    cluster.start_nats()
    assert standing_by(coder).probe("/readyz") == (503, "the store does not answer")
    cluster.start("event_store")
    for member in cluster.members:
        until(lambda member=member: member.probe("/readyz") == (200, "ready"), 120)
    return members


async def write_from(url, session, seat):
    async with Bus.connect(url) as bus:
        lease = seat_lease(session, SeatTaken(**seat))
        await Log(bus, Secrets()).append(session, "workspace", [PauseRequested(reason="Late.")], holding=[lease])


@pytest.mark.usefixtures("every_check_runs")
def test_nine_processes_finish_a_session_while_workers_die_freeze_and_drain(world, cluster, hub, monkeypatch):
    lost, drained = Held(bash("echo lost >> ledger")), Held(bash("echo drained >> ledger"))
    coder = [
        bash("echo killed >> ledger; touch first; sleep 600"),
        bash("echo frozen >> ledger; touch second; until [ -e go ]; do sleep 0.05; done; touch over"),
        lost,
        bash("echo again >> ledger"),
        drained,
        finish(),
    ]
    world.project()
    world.script(Crew({"T1": coder}))
    first = start_in_the_worst_order(cluster)
    monkeypatch.setenv("WAKELINE_URL", first["gateway"].url)
    monkeypatch.setenv("WAKELINE_TOKEN", TOKEN)
    refuses_what_a_cluster_must(world, first["gateway"].url)
    (photo := world.folder / "ledger.jpg").write_bytes(phone_photo())
    run = cluster.command("run", ["run", "Keep a ledger", "--repo", world.repo, "--image", photo, "--yes"])

    until(lambda: first["workspace"].files("first"), 120)
    frozen = standing_by(cluster.start("workspace"))
    first["workspace"].process.kill()

    (second,) = until(lambda: frozen.files("second"))
    last = standing_by(cluster.start("workspace"))
    frozen.signal(signal.SIGSTOP)
    assert lost.asked.wait(120)
    second.with_name("go").touch()
    until(lambda: frozen.files("over"))
    frozen.signal(signal.SIGCONT)
    frozen.says("left session")

    draining = standing_by(cluster.start("coder"))
    first["coder"].process.kill()
    first["coder"].exit_code()
    lost.released.set()

    assert drained.asked.wait(120)
    standing_by(cluster.start("coder"))
    draining.process.terminate()
    until(lambda: draining.probe("/readyz") == (503, "draining"))
    drained.released.set()
    assert draining.exit_code() == 0

    assert run.exit_code() == 0, run.log
    final = world.cli("status", "--json").final
    session, branch = final["session_id"], final["ending"]["branch"]
    assert f"Branch: {branch}" in run.log and f"git -C {world.repo} log" in run.log
    assert world.git("show", f"{branch}:ledger") == "again\ndrained"
    assert not (frozen.files("first") or last.files("first") or last.files("second"))
    results = [each for each in world.data(session, "agent.tool_completed") if each["tool"] == "Bash"]
    assert [each["interrupted"] for each in results] == [True, True, False, False]
    assert len(world.asked("T1")) == len(coder)
    assert [image["name"] for image in final["images"]] == ["ledger.jpg"]
    seats = Counter(each["service"] for each in world.data(session, "SEAT_TAKEN"))
    assert seats == dict.fromkeys(NAMES[:7], 1) | {"workspace": 3, "coder": 3}
    assert all(each["source"] == each["data"]["service"] for each in world.events(session, "SEAT_TAKEN"))
    frozen_seat = [each for each in world.data(session, "SEAT_TAKEN") if each["service"] == "workspace"][1]
    with pytest.raises(Refused, match="another worker has taken"):
        asyncio.run(write_from(cluster.nats_url("workspace"), session, frozen_seat))
    assert world.cli("replay", session, "--check").code == 0
    assert world.cli("query", "select outcome from sessions", "--json").lines == [{"outcome": "verified"}]

    merged = world.events(session, "TASK_COMPLETED")[-1]["seq"]
    assert "+again\n+drained\n" in world.cli("diff", session).stdout
    assert world.cli("checkout", session, "--at", merged, world.folder / "out").code == 0
    assert (world.folder / "out/ledger").read_text() == "again\ndrained\n"
    assert "echo drained" in world.cli("blame", "ledger:2", "--repo", world.repo, "--json").final["input"]["command"]
    assert world.cli("branch", session, "--json").final["commit"] == world.git("rev-parse", branch)
    assert world.cli("fork", session, "--at", merged, "--json").ending == (3, "waiting")
    fork = world.cli("resume", "--yes", "--json")
    assert fork.ending == (0, "verified")
    assert (fork.final["needs_fetch"], world.delivered(fork, "ledger")) == (False, "again\ndrained\n")
    assert "cannot be synced" in world.cli("sync", session, "--onto", "main").stderr
    works_from_an_address_on_answers_alone(world, hub)


def works_from_an_address_on_answers_alone(world, hub):
    hub.host(world.repo)
    world.script(Crew({"T1": [write("NOTES.md", "x\n"), finish()]}))
    options = {"attended": False, "gates": ["plan"], "budget_usd": 7}
    session = post("sessions", goal="Write notes", repo=f"{hub.url}/acme/calc?tab=readme#top ", **options)["session_id"]
    stops(world, session, 1)
    assert world.cli("approve", session, "--json").final["effect"] == "resumed"
    until(lambda: world.data(session, "SESSION_ENDED"), 120)
    (settings,) = [each["settings"] for each in world.data(session, "SESSION_RESUMED")]
    assert {name: settings[name] for name in options} == options
    assert world.delivered(world.cli("fetch", session, "--repo", world.repo, "--json"), "NOTES.md") == "x\n"


def refuses_what_a_cluster_must(world, url):
    unconfined = world.cli("run", "Go", "--repo", world.repo, "--sandbox", "none")
    assert (unconfined.code, "choose their own sandbox" in unconfined.stderr) == (2, True)
    with httpx.Client(base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as api:
        assert "must be sent" in api.post("sessions", json={"goal": "Go", "repo": str(world.repo)}).json()["detail"]
        assert api.post("packs", content=b"PACK" + TOKEN.encode()).status_code == 422
        assert api.get("sessions", headers={"Host": "elsewhere.test"}).status_code == 403
        assert api.get("sessions").json()["sessions"] == []


def test_a_detached_session_is_fetched_later_and_one_on_the_same_checkout_is_not_sent(world, cluster, monkeypatch):
    world.project()
    world.script(Crew({"T1": [write("NOTES.md", "x\n"), finish()]}))
    assert "set WAKELINE_URL" in world.cli("run", "Write notes", "--repo", world.repo, "--detach").stderr
    for word in cluster.command("up", ["up", "--port", 0]).says(r"export (.*)\n")[1].split():
        monkeypatch.setenv(*word.split("=", 1))

    direct = world.cli("run", "Write notes", "--repo", world.repo, "--detach").stdout.strip()
    assert world.data(direct, "SESSION_STARTED")[0]["repository"]["pack"] is None
    world.cli("cancel", direct)
    until(lambda: world.data(direct, "SESSION_ENDED"))

    monkeypatch.setattr("socket.gethostname", lambda: "another-machine")
    monkeypatch.setenv("WAKELINE_TOKEN", world.cli("token", "create", "ana", "--scope", "steer").stdout.strip())
    world.script(Crew({"T1": [write("NOTES.md", "x\n"), finish()]}))
    (world.repo / "draft.txt").write_text("mine")
    flags = ("--detach", "--gates", "final", "--include-uncommitted")
    session = world.cli("run", "Write notes", "--repo", world.repo, *flags).stdout.strip()
    assert "has no branch until it ends" in world.cli("fetch", session).stderr
    moved = world.repo.rename(world.folder / "moved")
    until(lambda: world.data(session, "GATE_OPENED"), 120)
    world.cli("approve", session)
    (ending,) = until(lambda: world.data(session, "SESSION_ENDED"))
    assert not world.repo.exists()
    assert f"wakeline fetch {session}" in world.cli("status", session).stdout

    world.repo = moved
    world.git("branch", ending["branch"])
    fetched = [world.cli("fetch", session, "--repo", moved, "--json") for _ in range(2)]
    assert [each.final["branch"] for each in fetched] == [f"{ending['branch']}-2"] * 2
    assert (ending["outcome"], world.delivered(fetched[0], "NOTES.md")) == ("verified", "x\n")
    assert world.delivered(fetched[0], "draft.txt") == "mine"
    assert (world.git("status", "--porcelain"), world.git("branch", "--show-current")) == ("?? draft.txt", "main")


def test_a_script_that_answers_and_then_resumes_through_up_gets_its_options_and_its_outcome(
    world, cluster, hub, monkeypatch
):
    hub.host(world.project({"wakeline.toml": 'test = "test -f calc.py"\n'}))
    step = Held(write("NOTES.md", "x\n"))
    world.script(Crew({"T1": [step, finish()]}))
    for word in cluster.command("up", ["up", "--port", 0]).says(r"export (.*)\n")[1].split():
        monkeypatch.setenv(*word.split("=", 1))
    session = post("ask", text="Write notes", intent="code", repo=f"{hub.url}/acme/calc.git", attended=False)
    session = session["session"]["session_id"]
    stops(world, session, 1)

    assert "The session goes on." in world.cli("approve", session).stderr
    assert step.asked.wait(120)
    world.cli("pause", session, "--task", "T1")
    resuming = cluster.command("resume", ["resume", session, "--yes", "--budget", 9])
    until(lambda: len(world.data(session, "PAUSE_REQUESTED")) == 2, 120)
    step.released.set()
    assert resuming.exit_code() == 3 and f"wakeline resume {session} --task T1" in resuming.log
    assert len(world.asked("T1")) == 1

    assert post(f"sessions/{session}/unpause", task_id="T1")["effect"] == "resumed"
    (ending,) = until(lambda: world.data(session, "SESSION_ENDED"), 120)
    assert ending["evidence"]["green"]["sentence"].startswith("`test -f calc.py` passes")
    assert world.data(session, "SESSION_RESUMED")[-1]["settings"]["budget_usd"] == 9
    assert post(f"sessions/{session}/resume", test="false")["code"] == "conflict"
    monkeypatch.chdir(world.repo)
    result = world.cli("resume", "--json")
    assert (result.ending, world.delivered(result, "NOTES.md")) == ((0, "verified"), "x\n")
    assert world.cli("replay", session, "--check").code == 0


def test_a_remote_workspace_is_chosen_by_its_label_and_keeps_the_session_on_resume(
    world, cluster, nats_server, monkeypatch
):
    monkeypatch.setenv("WAKELINE_NATS_URL", nats_server.url)
    world.project({".gitignore": "node_modules\n"})
    (world.repo / "node_modules").mkdir()
    (world.repo / "node_modules" / "private").touch()
    workspace = standing_by(cluster.start("workspace", "--label", "gpu"))
    crew = Crew({"T1": [bash("(pwd; ls) > seen"), finish()]})

    refused = world.run(crew, "--sandbox", "remote", "--label", "arm")
    assert (refused.code, world.model.requests) == (2, [])
    assert "no workspace with the label 'arm' answers" in refused.stderr

    (world.repo / "draft.txt").touch()
    waiting = world.run(crew, "--sandbox", "remote", "--label", "gpu", "--include-uncommitted", yes=False)
    assert waiting.ending == (3, "waiting")
    (world.repo / "wakeline.toml").write_text('test = "test -f calc.py"\n')
    result = world.cli("resume", "--yes", "--json")

    assert result.ending == (0, "verified")
    assert result.final["evidence"]["green"]["sentence"].startswith("`test -f calc.py` passes")
    assert world.delivered(result, "seen").split() == [
        str(world.repo),
        "calc.py",
        "draft.txt",
        "seen",
        "test_calc.py",
        "wakeline.toml",
    ]
    assert workspace.log.count("took session") == 2
    assert not (world.home / "cache" / "clones").exists() and not (world.home / "cache" / "sent").exists()
    assert {each["kind"] for each in world.data(result.session, "SANDBOX_SPAWNED")} == {"local"}
