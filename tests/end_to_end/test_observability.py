import json
import threading
from collections import Counter

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import NAMES, TOKEN, Cluster
from tests.support.collector import collecting
from tests.support.crew import Crew, approve, bash, finish
from tests.support.waiting import until
from tests.support.world import API_KEY

GOAL = "Keep the confidential ledger"
WORK = bash("echo confidential | tee confidential.txt")


@pytest.fixture
def collector(world, monkeypatch):
    with collecting() as collector:
        monkeypatch.setenv("WAKELINE_OTEL_ENABLED", "true")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        world.project({"wakeline.toml": 'test = "true"\n'})
        yield collector


def samples(member, name, **options):
    text = httpx.get(f"{member.url}/metrics", trust_env=False, timeout=30, **options).raise_for_status().text
    return [each for family in text_string_to_metric_families(text) for each in family.samples if each.name == name]


def test_nine_processes_give_a_connected_trace_metrics_and_json_logs(world, collector, monkeypatch):
    asked, released = threading.Event(), threading.Event()

    def held(_):
        asked.set()
        assert released.wait(180)
        return finish("It is confidential.")

    world.script(Crew({"T1": [WORK, held]}, reviews=[approve(concerns=["It is confidential."])]))
    with Cluster(world) as cluster:
        cluster.configure_nats()
        cluster.start_nats()
        members = {name: cluster.start(name) for name in NAMES}
        for member in members.values():
            member.says("is up")
        monkeypatch.setenv("WAKELINE_URL", members["gateway"].url)
        monkeypatch.setenv("WAKELINE_TOKEN", TOKEN)
        session = world.cli("run", GOAL, "--repo", world.repo, "--yes", "--detach").stdout.strip()

        assert asked.wait(120)
        (agents,) = samples(members["coder"], "wakeline_agents")
        assert (agents.labels, agents.value) == ({"role": "coder", "operation": "chat"}, 1)
        until(lambda: samples(members["coder"], "wakeline_consumer_lag_events")[0].value == 0)
        released.set()
        members["conductor"].says("left session")

        replies = world.data(session, "agent.model_replied")
        costs = [each.value for name in NAMES[:7] for each in samples(members[name], "wakeline_cost_usd_total")]
        assert sum(costs) == pytest.approx(sum(reply["cost_usd"] for reply in replies)) and sum(costs) > 0
        assert samples(members["coder"], "wakeline_agents") == []
        assert samples(members["event_store"], "wakeline_append_seconds_count")[0].value > 10
        assert httpx.get(f"{members['gateway'].url}/metrics", trust_env=False).status_code == 401
        assert samples(members["gateway"], "wakeline_sessions", headers={"Authorization": f"Bearer {TOKEN}"})
        for name in NAMES[:7]:
            members[name].process.terminate()
        assert [members[name].exit_code() for name in NAMES[:7]] == [0] * 7

    for name, member in members.items():
        assert {json.loads(line)["service"] for line in member.log.splitlines()} == {name}
    task, rest = collector.trace("task T1"), collector.trace("session")
    assert len({span.wire.span_id for span in task + rest}) == len(collector.spans)
    assert {(span.service.removeprefix("wakeline-"), span.name) for span in task} >= {
        ("conductor", "coding"),
        ("coder", "chat a"),
        ("workspace", "execute_tool Bash"),
        ("reviewer", "chat b"),
        ("planner", "chat lead"),
        ("reviewer", "judge checks"),
    }
    calls = [span.attributes for span in task + rest if "gen_ai.usage.input_tokens" in span.attributes]
    assert Counter((call["gen_ai.agent.name"], call["gen_ai.usage.input_tokens"]) for call in calls) == Counter(
        (reply["role"], reply["usage"]["input_tokens"]) for reply in replies
    )
    assert {call["gen_ai.provider.name"] for call in calls} == {"openai"}
    for private in (b"confidential", b"Do T1", API_KEY.encode()):
        assert private not in b"".join(collector.bodies)


def test_a_resume_keeps_its_trace_and_a_fork_gets_its_own_past_a_hung_collector(world, collector, monkeypatch):
    waiting = world.run(Crew({"T1": [WORK, finish()]}), "--gates", "task", goal=GOAL, yes=False)
    assert waiting.ending == (3, "waiting")
    assert "execute_tool Bash" in {span.name for span in collector.spans} and not collector.trace("task T1")

    assert world.cli("resume", "--yes", "--json").ending == (0, "verified")
    task, rest = collector.trace("task T1"), collector.trace("session")
    assert len({span.wire.span_id for span in task + rest}) == len(collector.spans)
    assert [span.name for span in task].count("execute_tool Bash") == 1

    collector.bodies.clear()
    collector.answering.clear()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    gate = world.events(waiting.session, "GATE_OPENED")[0]["seq"]
    assert world.cli("fork", waiting.session, "--at", gate, "--yes", "--json").ending == (0, "verified")
    assert collector.bodies == []
    collector.answering.set()
    forked = until(lambda: collector.trace("session") and collector.trace("task T1"))
    assert forked[0].wire.trace_id != task[0].wire.trace_id
    assert not [span for span in collector.spans if span.name.startswith("chat")]

    collector.bodies.clear()
    (world.repo / "upstream").touch()
    world.git("add", "upstream")
    world.git("commit", "--message", "Move on")
    assert world.cli("sync", waiting.session, "--onto", "main", "--yes", "--json").ending == (0, "verified")
    assert "merge" in {span.name for span in collector.trace("task T1")}
