"""Today's code beside a newer release, which adds event types, fields and versions."""

import json

import httpx
from websockets.sync.client import connect

from tests.support.crew import Crew, edit, finish
from tests.support.world import BROKEN_CALC
from wakeline.contracts.agent import AgentMessage, ModelReplied
from wakeline.contracts.base import Event, digest_of
from wakeline.contracts.store import Blob
from wakeline.event_store import client

ATTACHMENT = b"What the newer release attached."


class Forecast(Event, wire="FORECAST_MADE"):
    task_id: str = "T1"
    attachment: str = digest_of(ATTACHMENT)
    checksum: str = "f" * 64

    @property
    def stream(self):
        return "forecasts"


class NewerMessage(AgentMessage, wire=AgentMessage.WIRE, version=AgentMessage.VERSION + 1):
    pass


def add_to_every_append(monkeypatch, extra):
    prepare = client.Log.prepare

    def prepare_more(log, session_id, source, events, *rest):
        return prepare(log, session_id, source, [*events, *extra(events), Blob(content=ATTACHMENT)], *rest)

    monkeypatch.setattr(client.Log, "prepare", prepare_more)


def add_fields_to_every_event(monkeypatch):
    new_event = client.new_event

    def with_more_fields(*arguments):
        event = new_event(*arguments)
        event.data["added_later"] = True
        event.data.get("settings", {}).get("limits", {})["forecasts"] = 3
        return event

    monkeypatch.setattr(client, "new_event", with_more_fields)


def look_through_the_gateway(world, session):
    """Gives the types that the feed delivered."""
    up = world.spawn("up", "--port", 0)
    url, token = (word.partition("=")[2] for word in up.stdout.readline().split()[1:])
    headers = {"Authorization": f"Bearer {token}"}
    pages = ("", "board", "timeline", "agents", "health", "sandboxes", f"sessions/{session}", f"replay/{session}")
    routes = ("sessions", f"sessions/{session}", "tasks", "sandboxes", "events")
    with httpx.Client(base_url=url, headers=headers, timeout=60) as http:
        for path in (*pages, *(f"api/v1/{route}" for route in routes)):
            assert (reply := http.get(f"/{path}")).status_code == 200, (path, reply.text)
    feed = f"{url.replace('http', 'ws')}/api/v1/ws/events?session_id={session}"
    with connect(feed, additional_headers=headers, proxy=None) as socket:
        types = [json.loads(socket.recv(60))["type"] for _ in world.events(session)]
    up.terminate()
    up.wait(60)
    return types


def test_a_session_with_unknown_events_and_fields_runs_shows_and_moves(world, monkeypatch):
    world.project({"calc.py": BROKEN_CALC})
    with monkeypatch.context() as newer_release:
        add_to_every_append(newer_release, lambda _: [Forecast()])
        add_fields_to_every_event(newer_release)
        result = world.run(Crew({"T1": [edit("calc.py", "a * b", "a + b"), finish()]}))

    session, archive = result.session, world.folder / "session.jsonl"
    events = world.events(session)
    assert result.ending == (0, "verified")
    assert look_through_the_gateway(world, session) == [each["type"] for each in events]
    count = f"SELECT count(*) AS n FROM events WHERE type = '{Forecast.WIRE}' AND session_id = '{session}'"
    assert world.cli("query", count, "--json").final["n"] == len(world.events(session, Forecast.WIRE)) > 10
    for command in (["status"], ["replay"], ["replay", "--check"], ["diff"], ["export", "--format", "atif"]):
        assert (done := world.cli(*command, session)).code == 0, done

    assert world.cli("export", session, "-o", archive).code == 0
    world.home = world.folder / "second-home"
    world.home.mkdir()
    world.configure()
    monkeypatch.setenv("WAKELINE_HOME", str(world.home))
    assert world.cli("import", archive).code == 0
    assert [(e["type"], e["data"]) for e in world.events(session)] == [(e["type"], e["data"]) for e in events]
    assert f'"blob":"{digest_of(ATTACHMENT)}"' in world.cli("export", session).stdout.replace(" ", "")
    assert world.cli("verify").code == 0


def test_a_newer_version_that_no_service_needs_stops_none(world, monkeypatch):
    def newer_message(events):
        replies = [event for event in events if isinstance(event, ModelReplied)]
        return [NewerMessage(agent_id=each.agent_id, task_id=each.task_id, step=1, text="") for each in replies]

    world.project({"calc.py": BROKEN_CALC})
    add_to_every_append(monkeypatch, newer_message)

    result = world.run(Crew({"T1": [edit("calc.py", "a * b", "a + b"), finish()]}))

    assert result.ending == (0, "verified")
    assert world.cli("replay", result.session).code == world.cli("verify").code == 0
    refused = world.cli("export", result.session)
    assert (refused.code, "written by a newer Wakeline" in refused.stderr) == (2, True)
