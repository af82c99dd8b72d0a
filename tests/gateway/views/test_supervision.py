from datetime import timedelta

import pytest

from tests.gateway.story import ENDED, SETTINGS, created, envelopes, forked, hosted, replied, started
from tests.gateway.supervising import assigned, discovered, steered
from tests.support.waiting import eventually
from wakeline.contracts import conductor, coordination, guardian
from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Heartbeat, heartbeat_subject
from wakeline.contracts.model import commands
from wakeline.contracts.session import CancelRequested, SessionSuspended
from wakeline.gateway.views import session as view
from wakeline.gateway.views import supervision
from wakeline.gateway.views.supervision import Heartbeats, SessionFindings

WHOLE = started().model_copy(update={"settings": SETTINGS.model_copy(update={"edit_mode": "whole"})})
LS = {"tool": "Bash", "input": {"command": "ls"}}


def assessed(task_id, score):
    who = {"task_id": task_id, "agent_id": f"{task_id}.coder", "assessor_id": "g"}
    return guardian.AlignmentAssessed(**who, step=1, score=score, band=guardian.band_of(score), reasons="")


def fold(*events):
    first, *rest = envelopes(*events)
    return view.fold([first, *rest]).view


def health(*events, after=0, beat=None, listening=0):
    """`after`, `beat` and `listening` are seconds since the events."""
    history = envelopes(started(), *events)
    start = history[0].time
    findings = SessionFindings(start)
    for envelope in history:
        findings.add(envelope)
    names = () if beat is None else ("guardian", "conductor")
    heartbeats = Heartbeats(
        start + timedelta(seconds=listening), {("s1", n): start + timedelta(seconds=beat) for n in names}
    )
    session = supervision.SupervisedSession(view.fold(history).view, findings)
    return supervision.measure([session], heartbeats, start + timedelta(seconds=after), "s1")


def test_a_figure_with_no_data_is_unknown():
    idle = coordination.CoherenceMeasured(score=100, overlaps=())
    found = health(created("T1"), idle, *steered("a", "stop"))

    assert (found.overall, found.loop.mean_alignment, found.coherence.score) == (None, None, None)
    assert {(rate.success_percent, rate.mean_recovery_seconds) for rate in found.rates} == {(None, None)}


@pytest.mark.parametrize(
    ("times", "state", "overall"),
    [
        ({"after": 10, "beat": 5}, "active", 100),
        ({"after": 1000, "listening": 990}, "unknown", 100),
        ({"after": 1000, "listening": 900}, "silent", 0),
        ({"after": 100, "beat": 5}, "silent", 0),
    ],
)
def test_a_service_is_silent_only_once_this_gateway_should_have_heard_it(times, state, overall):
    found = health(created("T1"), assigned("T1"), **times)

    assert (found.guardian.state, found.conductor.state, found.overall) == (state, state, overall)


def test_a_session_that_has_stopped_owes_no_heartbeat():
    waiting = health(SessionSuspended(cause="pause", reason=""), after=1000)
    ended = health(created("T1"), *steered("a", "stop"), ENDED, after=1000)

    assert (waiting.guardian.state, ended.guardian.state, waiting.overall) == ("paused", "idle", None)
    assert ended.interventions[0].result == "unknown"


def test_overall_health_is_the_mean_of_agents_alignment_and_coherence():
    takeover = conductor.Takeover(cause="rollback", retired=("T3.coder",))
    clash = coordination.Overlap(relation="collision", tasks=("T1", "T2"))
    found = health(
        *(event for name in ("T1", "T2", "T3") for event in (created(name), assigned(name))),
        *(assessed("T1", 80), assessed("T2", None), assessed("T3", 10)),
        assigned("T3", agent_id="T3.coder2", takeover=takeover),
        guardian.AgentStuck(task_id="T2", agent_id="T2.coder", silent_seconds=60),
        coordination.CoherenceMeasured(score=68, overlaps=(clash,)),
    )

    assert found.agents.model_dump() == {"ok": 2, "waiting": 0, "stuck": 1, "failed": 1}
    assert (found.loop.agents_monitored, found.loop.trajectories_analyzed, found.loop.mean_alignment) == (3, 1, 80)
    assert (found.overall, len(found.coherence.conflicts)) == ((50 + 80 + 68) / 3, 1)
    assert [point.score for point in found.alignment_history] == [80, None, 10]


def test_a_success_rate_counts_only_known_results_and_a_fork_only_its_own():
    results = [("recovered", 2), ("recovered", 4), ("failed", None), ("unknown", None), (None, None)]
    story = [created("T1"), *(event for n, each in enumerate(results) for event in steered(str(n), "stop", *each))]

    (rate,) = [rate for rate in health(*story).rates if rate.kind == "stop"]

    assert (rate.issued, rate.success_percent, rate.mean_recovery_seconds) == (5, 67, 3)
    assert [health(*story, after=days * 86400).loop.interventions_today for days in (0, 1)] == [5, 0]
    assert health(*story, forked()).success.issued == 0


def test_the_view_follows_amendments_ordering_duplicates_and_the_budget():
    spec = created("T1").spec.model_copy(update={"depends_on": ("T0",)})
    story = [
        *(started(), created("T1"), created("T2"), replied(1.5)),
        coordination.TaskAmended(task_id="T1", spec=spec, reason=""),
        conductor.TaskCancelled(task_id="T2", reason="", duplicate_of="T1"),
        conductor.TaskMoved(task_id="T1", phase="ordered"),
        coordination.TaskOrdered(task_id="T1", after=("T3",), paths=()),
    ]
    kept, dropped = (session := fold(*story)).tasks

    assert (kept.depends_on, kept.waits_for, dropped.duplicate_of) == (("T0",), ("T3",), "T1")
    assert fold(*story, conductor.TaskMoved(task_id="T1", phase="checking")).tasks[0].waits_for == ()
    assert (session.budget.left_usd, fold(*story, replied(None)).budget.left_usd) == (98.5, None)


@pytest.mark.parametrize(
    ("story", "asked", "why"),
    [
        ([started()], {}, "no unfinished task"),
        ([started(), created("T1"), created("T2")], {}, "T1, T2"),
        ([started(), created("T1")], {"task_id": ""}, "there is no task"),
        (
            [started(), created("T1"), conductor.TaskFailed(task_id="T1", reason="")],
            {"task_id": "T1"},
            "already failed",
        ),
        ([started(), created("T1"), CancelRequested(task_id="T1", by="me")], {}, "already cancelled"),
        ([started(), created("T1"), CancelRequested(by="me")], {}, "is cancelled"),
        ([started(), created("T1")], {"call": LS}, "only inject_tool_call"),
        ([started(), created("T1")], {"kind": "inject_tool_call"}, "needs a call"),
        ([started(), created("T1")], {"kind": "inject_tool_call", "call": LS | {"input": {}}}, "command: Field"),
        ([started(), created("T1")], {"kind": "inject_tool_call", "call": LS | {"tool": "Read"}}, "no 'command'"),
        ([WHOLE, created("T1")], {"kind": "inject_tool_call", "call": LS}, "whole edit mode"),
        ([WHOLE, created("T1")], {"kind": "stop"}, "whole edit mode"),
    ],
)
def test_an_intervention_that_no_coder_could_use_is_refused(story, asked, why):
    with pytest.raises(Refused, match=why):
        command = commands.Intervene(**{"kind": "stop", "text": "Now.", **asked}, unique="1")
        commands.decide(command, view.fold(envelopes(started(), *story)).model)


async def test_discoveries_are_listed_and_only_a_proposed_one_is_accepted(log, client):
    made = [discovered("D1", "proposed"), discovered("D2", "joined", same_as="D1")]
    await log.append("s1", "test", [started(), created("T1"), *made])

    await client.accept("s1", "D1", api.Signed(by="ann"))

    (found,) = (await client.discoveries(api.DiscoveryQuery(status="accepted"))).discoveries
    assert (found.discovery_id, found.accepted_by) == ("D1", "ann")
    for name, why in (("D1", "already accepted"), ("D2", "covered by D1"), ("D3", "has D1, D2")):
        with pytest.raises(Refused, match=why):
            await client.accept("s1", name, api.Signed())


async def test_health_hears_heartbeats_and_a_killed_session_is_silent_only_when_it_is_named(log, client):
    await log.append("s1", "test", [started()])
    assert [(await client.health(name)).guardian.state for name in (None, "s1")] == ["idle", "silent"]

    async def is_active():
        await log.bus.publish(
            heartbeat_subject("s1"), Heartbeat(session_id="s1", service="guardian", interval_seconds=1)
        )
        return (await client.health()).guardian.state == "active"

    async with hosted(log):
        await eventually(is_active)
        assert (await client.health()).conductor.state == "unknown"
    with pytest.raises(Refused, match="no session"):
        await client.health("s2")
