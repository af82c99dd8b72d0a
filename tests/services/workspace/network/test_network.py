import pytest

from tests.services.workspace.network.browsing import answer, contacts, fetch, send
from tests.support.waiting import eventually
from tests.support.web import serving
from wakeline.contracts.conductor import CommandsAdopted, GateOpened
from wakeline.contracts.network import HostsContacted
from wakeline.contracts.session import SessionForked
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.services.workspace.folders import remove_folder


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/page").write_text("the page")
    with serving(tmp_path / "site", "127.0.0.2") as server:
        yield server


async def test_listed_hosts_are_reached_by_request_by_tunnel_and_on_loopback(bench, site, tmp_path):
    with serving(tmp_path / "site") as local:
        await bench.start({"a": ""}, allowed=(site.host, local.host))
        direct = await bench.bash(send(r"GET /page HTTP/1.0\r\n\r\n", local.server_port))
    tunnel = await bench.bash(send(rf"CONNECT {site.host} HTTP/1.1\r\n\r\nGET /page HTTP/1.0\r\n\r\n"))

    assert all("the page" in each.output for each in (direct, tunnel, await bench.bash(fetch(site.host))))
    assert "400 Bad Request" in (await bench.bash(send(r"nonsense\r\n\r\n"))).output
    assert await bench.events(GateOpened) == []
    assert "502 Bad Gateway" in (await bench.bash(send(rf"CONNECT {local.host} HTTP/1.1\r\n\r\n"))).output
    assert await contacts(bench) == {
        ("coder", local.host, "reached"): 1,
        ("coder", site.host, "reached"): 2,
        ("coder", None, "refused"): 1,
        ("coder", local.host, "unreachable"): 1,
    }


async def test_set_ups_checks_and_a_command_that_is_still_running_have_their_hosts_recorded(bench, site):
    await bench.start({"a": ""}, allowed=(site.host,), setup=fetch(site.host), test=fetch(site.host))
    await bench.check(bench.base)
    await bench.say(bench.use("Bash", command=f"{fetch(site.host)}; sleep 600"))

    async def has_the_coders():
        return ("coder", site.host, "reached") in await contacts(bench)

    await eventually(has_the_coders)
    assert await contacts(bench) == {(use, site.host, "reached"): 1 for use in ("setup", "check", "coder")}


async def test_the_connections_of_a_command_that_a_stop_cuts_off_are_all_counted(bench, site):
    await bench.start({"a": ""}, allowed=(site.host,))
    await bench.say(bench.use("Bash", command=f"while :; do {fetch(site.host)}; sleep 0.05; done"))
    (first,) = (await bench.first(HostsContacted)).hosts

    async def has_gone_on():
        return len(site.asked) > first.connections

    await eventually(has_gone_on)
    await bench.stop()

    assert (await contacts(bench))["coder", site.host, "reached"] >= len(site.asked)


async def test_an_allowed_name_is_no_way_to_loopback(bench, tmp_path):
    with serving(tmp_path) as local:
        # The resolver reads this name as 127.0.0.1, and asks no server.
        name = f"0x7f000001:{local.server_port}"
        await bench.start({"a": ""}, allowed=(name,))
        result = await bench.bash(fetch(name))
    assert f"leads to the private address {local.host}" in result.output
    assert (local.asked, [gate.hosts for gate in await bench.events(GateOpened)]) == ([], [(local.host,)])
    assert await contacts(bench) == {("coder", name, "refused"): 1}


async def test_a_name_that_an_agent_chose_is_not_looked_up_before_it_is_allowed(bench):
    await bench.start({"a": ""})
    await bench.bash(fetch("0x7f000001:4000"))
    assert (await bench.first(GateOpened)).hosts == ("0x7f000001:4000",)


async def test_nor_is_a_name_in_the_set_up_that_a_planner_wrote(bench):
    await bench.start({"a": ""})
    await bench.say(CommandsAdopted(test="true", setup=": http://0x7f000001:4000"))
    await bench.bash(fetch("0x7f000001:4000"))
    assert (await bench.first(GateOpened)).hosts == ("0x7f000001:4000",)


async def test_a_rejected_host_is_not_asked_about_again(bench, site):
    await bench.start({"a": ""})
    assert "A person is being asked" in (await bench.bash(fetch(site.host))).output
    (gate,) = await bench.events(GateOpened)
    assert (gate.kind, gate.task_id, gate.hosts) == ("host", "T1", (site.host,))
    assert "your own machine" in gate.flags[0]

    await bench.say(answer(gate, False))
    await bench.resume()

    assert "Do without it" in (await bench.bash(fetch(site.host))).output
    assert (await bench.events(GateOpened), site.asked) == ([gate], [])


@pytest.mark.parametrize("elsewhere", ["fork", "another home"])
async def test_an_approval_lasts_through_a_resume_but_does_not_travel_with_the_log(bench, site, elsewhere):
    await bench.start({"a": ""})
    await bench.bash(fetch(site.host))
    await bench.say(answer(await bench.first(GateOpened), True))
    await bench.resume()
    assert "the page" in (await bench.bash(fetch(site.host))).output

    await bench.stop()
    if elsewhere == "fork":
        await bench.claim(SessionForked, parent_id="s0", at_id="e", goal="g", repository=bench.repository)
    else:
        remove_folder(bench.cache)
        await bench.resume()

    assert "403 Forbidden" in (await bench.bash(fetch(site.host))).output
    assert [gate.gate_id for gate in await bench.events(GateOpened)] == ["host1", "host2"]


@pytest.mark.parametrize("approved", [True, False])
async def test_a_setup_that_is_refused_a_host_waits_for_the_answer(bench, site, approved):
    setup = f"test ! -e a.lock || {{ {fetch(site.host)}; }} | grep 'the page'"
    await bench.start({"a": ""}, setup=setup, test="true")
    tree = (await bench.bash("touch a.lock")).tree

    gate = await bench.request(bench.checks_of(tree), GateOpened)
    assert (gate.task_id, await bench.events(ChecksCompleted)) == (None, [])
    checks = await bench.request(answer(gate, approved), ChecksCompleted)

    assert checks.test.passed is approved
    assert approved or f"{site.host} is not on the allow-list" in checks.test.cannot_run
    assert await bench.events(GateOpened) == [gate]
