import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import aclosing

import psutil
import pytest
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

from tests.support import mcp_server
from tests.support.crew import Crew, finish, write
from tests.support.pictures import opened, phone_photo
from tests.support.scripted_model import call
from tests.support.waiting import eventually, until
from tests.support.world import CALC
from wakeline.cli.actions.mcp_server import serve
from wakeline.cli.connection import connect
from wakeline.contracts.agent import ToolUse
from wakeline.contracts.mcp import McpServer
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway
from wakeline.launcher.this_machine import open_log
from wakeline.services.coder.mcp import reaper
from wakeline.services.coder.mcp.toolbox import McpTools, offered_name

PASS = "tracker-pass-51c0ffee"


def use(tool, call_id, **given):
    return ToolUse(agent_id="a", task_id="t", call_id=call_id, tool=tool, input=given, workspace_id=None)


def processes_naming(folder):
    return [each for each in psutil.process_iter(["cmdline"]) if f"{folder}/calls" in (each.info["cmdline"] or ())]


def results(world, session):
    return [each for each in world.data(session, "agent.tool_completed") if each["tool"].startswith("mcp__")]


def test_a_coder_uses_a_server_and_a_call_with_no_recorded_result_is_not_made_again(world, monkeypatch):
    monkeypatch.setenv("TRACKER_PASS", PASS)
    command = json.dumps([sys.executable, mcp_server.__file__, str(world.folder)])
    tracker = f'[mcp.tracker]\ncommand = {command}\nsecret_env = ["TRACKER_PASS"]\n'
    gone = '[mcp.gone]\ncommand = ["no-such-program"]\ntools = ["anything"]\n'
    profile = '[profiles.plan-and-act]\ntools = ["Write", "mcp__tracker__ticket", "mcp__tracker__surroundings"]\n'
    world.configure(f'{profile}{gone}{tracker}tools = ["ticket", "surroundings", "die"]')
    look, ending = call("mcp__tracker__surroundings"), [write("NOTE", "x\n"), finish()]
    steps = [call("mcp__tracker__ticket", number=7, padding=99_000), look, call("mcp__tracker__wipe"), *ending]

    result = world.run(Crew({"note": steps}), "--test", "true")

    assert result.final["branch"]
    first = world.asked("note")[0]
    assert [name for name in first.tools if "mcp" in name] == ["mcp__tracker__ticket", "mcp__tracker__surroundings"]
    assert "cannot run no-such-program" in first.text and "The MCP server gone" in result.stderr
    ticket, surroundings, wipe = (each["output"] for each in results(world, result.session))
    assert ticket.startswith("Ticket 7") and len(ticket) < 31_000
    assert surroundings.endswith("[secret]") and "OPENAI_API_KEY" not in surroundings
    assert "there is no tool" in wipe and not (world.folder / "wiped").exists()
    record = json.dumps(world.events(result.session))
    assert PASS not in record and mcp_server.__file__ not in record

    world.configure(f'{tracker}tools = ["ticket"]')
    world.script(Crew({"note": [look, *ending]}))
    opened = next(each for each in world.events(result.session, "agent.tool_use") if "ticket" in each["data"]["tool"])
    fork = world.cli("fork", result.session, "--at", opened["seq"], "--yes", "--json")

    cut_off, withdrawn = results(world, fork.session)
    assert cut_off["interrupted"] and "not made again" in cut_off["output"]
    assert "no longer allows" in withdrawn["output"]
    assert [world.cli("replay", each.session, "--check").code for each in (result, fork)] == [0, 0]


def test_a_server_that_ignores_its_input_does_not_outlive_a_killed_wakeline(tmp_path):
    script = (
        "import os, subprocess as s, sys; a = sys.argv; s.run([*a[1:3], str(os.getpid()), *a[3:]], process_group=0)"
    )
    server = ["sh", "-c", 'touch "$0"; sleep 200; :', str(tmp_path / "calls")]
    with subprocess.Popen([sys.executable, "-c", script, sys.executable, reaper.__file__, *server]) as wakeline:
        until((tmp_path / "calls").exists)
        assert len(processes_naming(tmp_path)) >= 3
        wakeline.kill()
    until(lambda: not processes_naming(tmp_path))


async def test_a_server_that_hangs_or_dies_costs_one_call_and_one_that_never_starts_is_ended(log, tmp_path):
    (calls := tmp_path / "calls").mkdir()
    command = (sys.executable, mcp_server.__file__, str(calls))
    servers = {
        "a": McpServer(command=command, tools=("ticket", "hang", "die"), call_seconds=5, start_seconds=100),
        "mute": McpServer(command=("sh", "-c", "sleep 200; :", str(calls)), tools=("x",), start_seconds=0.2),
    }
    async with aclosing(McpTools(servers, {}, log, ())) as mcp_tools:
        assert (await mcp_tools.offer()).gaps == (
            "The MCP server mute could not be reached: it did not start in 0.2 s",
        )
        assert "no answer in 5 s" in (await mcp_tools.call(use("mcp__a__hang", "1"))).output
        assert (await mcp_tools.call(use("mcp__a__die", "2"))).is_error
        assert (await mcp_tools.call(use("mcp__a__ticket", "3", number=1))).output == "Ticket 1: add a note."
    await eventually(lambda: not processes_naming(tmp_path))


async def test_a_servers_images_are_stored_and_a_bad_one_is_named(log, tmp_path):
    servers = {
        "a": McpServer(
            command=(sys.executable, mcp_server.__file__, str(tmp_path)), tools=("screenshots",), start_seconds=100
        )
    }
    (tmp_path / "1.png").write_bytes(phone_photo())
    (tmp_path / "2.png").write_text("Not a picture.")
    async with aclosing(McpTools(servers, {}, log, ())) as mcp_tools:
        result = await mcp_tools.call(use("mcp__a__screenshots", "1"))

    (image,) = result.images
    assert (image.media_type, opened(await log.get(image.digest)).size) == ("image/jpeg", (80, 40))
    assert "[An image of 80x40 pixels" in result.output and "left out: it is not a PNG" in result.output


async def test_a_server_over_http_gets_its_token(log, tmp_path):
    app = mcp_server.tracker(tmp_path).streamable_http_app()

    async def guarded(scope, receive, send):
        admitted = scope["type"] != "http" or (b"authorization", f"Bearer {PASS}".encode()) in scope["headers"]
        await (app if admitted else Response(status_code=401))(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(guarded, log_config=None))
        serving = asyncio.create_task(web.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        servers = {name: McpServer(url=url, tools=("ticket",), token_env=name) for name in ("good", "bad", "unset")}
        async with aclosing(McpTools(servers, {"good": PASS, "bad": "wrong-token"}, log, ())) as mcp_tools:
            offer = await mcp_tools.offer()
            read = await mcp_tools.call(use("mcp__good__ticket", "1", number=3))
            invalid = await mcp_tools.call(use("mcp__good__ticket", "2", number="three"))
        web.should_exit = True
        await serving

    assert [schema["function"]["name"] for schema in offer.schemas] == ["mcp__good__ticket"]
    assert "server bad" in offer.gaps[0] and "unset is not set" in offer.gaps[1]
    assert (read.output, read.is_error, invalid.is_error) == ("Ticket 3: add a note.", False, True)


def test_a_token_is_not_sent_in_the_clear():
    with pytest.raises(ValueError, match="must start with https"):
        McpServer(url="http://localhost.example.com/mcp", token_env="TOKEN")


def test_names_that_a_provider_would_refuse_are_altered_and_stay_distinct():
    names = {offered_name("s", tool) for tool in ("a.b", "a_b", "a/b", "x" * 100, "x" * 101)}
    assert len(names) == 5 and all(len(name) <= 64 and name.isidentifier() for name in names)


def test_a_repository_cannot_name_a_server(world):
    world.project({"wakeline.toml": '[mcp.own]\ncommand = ["true"]\ntools = ["x"]\n'})
    result = world.run(Crew({}))
    assert result.code == 2 and "'mcp' belongs in your config.toml" in result.stderr


def editor(**variables):
    arguments = ["-I", "-m", "wakeline.cli", "mcp"]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env={**os.environ, **variables}))


async def ask(client, tool, **given):
    result = await client.call_tool(tool, given)
    assert not result.is_error, result.content
    return result.structured_content


async def at_its_gate(client, world):
    session = (await ask(client, "start_session", goal="Add a note", repo=str(world.repo)))["session_id"]

    async def waiting():
        status = await ask(client, "session_status", session=session)
        return status["gates"] and status

    status = await eventually(waiting, 100)
    assert f"approve {session}" in str(status["next"])
    return session


async def test_an_editor_starts_a_session_and_looks_and_the_session_stops_when_it_leaves(world, monkeypatch):
    world.project()
    world.script(Crew({"note": [finish()]}))

    async def visit(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        starting = {"start_session", "follow_up", "check_branch"}
        assert set(tools) == {*starting, "session_status", "search_memory", "query_log"}
        assert set(tools["start_session"].input_schema["properties"]) == {"goal", "repo", "base"}
        session = await at_its_gate(client, world)
        refused = await client.call_tool("follow_up", {"session": session, "text": "More"})
        assert refused.is_error and "has not ended" in refused.content[0].text
        lesson = ("memory", "add", "Notes go in NOTE.", "--repo", world.repo)
        assert (await asyncio.to_thread(world.cli, *lesson)).code == 0
        found = await ask(client, "search_memory", query="notes", repo=str(world.repo))
        assert [memory["content"] for memory in found["memories"]] == ["Notes go in NOTE."]
        sql = "SELECT session_id FROM events WHERE type = 'SESSION_STARTED'"
        assert (await ask(client, "query_log", sql=sql))["rows"] == [[session]]
        assert (await client.call_tool("query_log", {"sql": "DELETE FROM events"})).is_error
        refused = await client.call_tool("start_session", {"goal": "Go", "repo": str(world.folder / "nowhere")})
        assert refused.is_error and "not a folder" in refused.content[0].text
        refused = await client.call_tool("start_session", {"goal": "x" * 1_000_000})
        assert refused.is_error and "the limit is 50,000" in refused.content[0].text

    async def without_pipes(server):
        async with Client(server) as client:
            await visit(client)

    monkeypatch.setattr(MCPServer, "run_stdio_async", without_pipes)
    await serve({})

    assert (await asyncio.to_thread(world.cli, "status", "--json")).final["cause"] == "interrupt"


async def test_an_editor_has_a_branch_checked(world, monkeypatch):
    world.project()
    world.branch({"calc.py": CALC + "# Mended.\n"}, "fix: add")

    async def without_pipes(server):
        async with Client(server) as client:
            session = (await ask(client, "check_branch", repo=str(world.repo)))["session_id"]

            async def evidence():
                return (await ask(client, "session_status", session=session))["evidence"]

            found.update(await eventually(evidence, 100))

    found = {}
    monkeypatch.setattr(MCPServer, "run_stdio_async", without_pipes)
    await serve({})

    assert (found["green"]["holds"], found["shown"]["holds"]) == (True, False)


async def test_a_session_on_a_server_is_paused_when_the_editor_ends_its_wakeline(world):
    world.project()
    world.script(Crew({"note": [finish()]}))
    async with (
        connect() as connection,
        open_log(connection.host, connection.secrets) as log,
        connection.worker() as worker,
        serve_gateway(Gateway(log, worker.name), PASS) as url,
        editor(WAKELINE_URL=url, WAKELINE_TOKEN=PASS) as client,
    ):
        session = await at_its_gate(client, world)
        (served,) = [child for child in psutil.Process().children() if child.cmdline()[-1:] == ["mcp"]]
        served.send_signal(signal.SIGTERM)
        await eventually(lambda: not served.is_running())

        assert (await connection.client.session(session)).pauses
