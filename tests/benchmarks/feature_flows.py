"""Features that take more than one call, or a server of their own. Each gives its rows for `features`.

A row is a name, a unit, and the seconds through REST, the dashboard and a command. Chat, Telegram and MCP count as
commands.
"""

import asyncio
import os
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx
import mcp
from textual.widgets import Input

from tests.benchmarks import feature_inputs as inputs
from tests.benchmarks.machine import Host
from tests.gateway.story import ENDED, started
from tests.support import github, telegram
from tests.support.crew import SILENT, Crew, finish, write
from tests.support.scripted_model import call
from tests.support.stand_ins import standing_in
from tests.support.waiting import eventually
from tests.support.webhooks import PATH, SECRET, receiving
from tests.support.world import World, wait_for
from wakeline.cli.chat.app import opened
from wakeline.contracts.worker import RunOptions
from wakeline.gateway.webhooks.sender import serve_webhooks
from wakeline.gateway.webhooks.settings import Webhook

OWNER = 11
STATUS = "What's the status?"


@dataclass(frozen=True)
class Stage:
    world: World
    host: Host
    sizes: inputs.Sizes
    session: str
    """The long one."""


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def web_client(url, token):
    return httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=None, trust_env=False)


async def request(web, prefix, wanted):
    """`wanted` is a path to get, or a path and a body to post."""
    path, body = (wanted, None) if isinstance(wanted, str) else wanted
    reply = await web.request("GET" if body is None else "POST", prefix + path, json=body)
    assert reply.is_success, reply.text
    return reply


async def command(world, *arguments, **variables):
    result = await asyncio.to_thread(wait_for, world.spawn(*arguments, env=os.environ | variables))
    assert result.code == 0, (arguments, result.stdout, result.stderr)
    return result


@asynccontextmanager
async def up(world, **variables):
    """Gives a client of `wakeline up`, whose gateway can start sessions."""
    process = world.spawn("up", "--port", "0", env=os.environ | variables)
    try:
        line = await asyncio.to_thread(process.stdout.readline)
        async with web_client(*(word.split("=", 1)[1] for word in line.split()[1:])) as web:
            yield web
    finally:
        process.terminate()
        await asyncio.to_thread(process.wait)


def routing_to_code(script):
    return lambda asked: call("submit_route", intent="code") if "submit_route" in asked.tools else script(asked)


async def until_a_model_is_asked(stage, work):
    """The model refuses all but routing, which stops the session. Gives the seconds, and what the work gave."""
    asked, began = [], time.perf_counter()
    stage.world.script(routing_to_code(lambda _: asked.append(time.perf_counter()) or SILENT))
    result = await work

    async def has_stopped():
        return all(each.status != "running" for each in await stage.host.client.sessions(limit=50, unfinished=True))

    await eventually(lambda: asked and has_stopped())
    return asked[0] - began, result


async def starting(stage, web, rest, arguments):
    """To the first model request, through REST and by a command. Also gives the reply of the first."""
    through_rest, reply = await until_a_model_is_asked(stage, request(web, "/api/v1/", rest))
    by_command, _ = await until_a_model_is_asked(stage, asyncio.to_thread(stage.world.call, *arguments, "--yes"))
    return through_rest, by_command, reply.json()


async def forks(stage):
    world, name = stage.world, stage.session
    steps = [each async for each in stage.host.log.read(session_id=name, types=["agent.file_edited"])]
    at, more = steps[-1].append_end, "Add one more"
    async with up(world) as web:
        rest, arguments = (f"sessions/{name}/fork", {"at": at}), ("fork", name, "--at", at)
        through_rest, by_command, fork = await starting(stage, web, rest, arguments)
        page = await timed(request(web, "", f"/replay/{fork['session_id']}/compare"))
        yield "Fork, to its first request; its comparison", "steps", through_rest, page, by_command
        rest, arguments = (f"sessions/{name}/follow-ups", {"message": more}), ("follow-up", name, more)
        through_rest, by_command, _ = await starting(stage, web, rest, arguments)
        yield "Follow-up, to its first request", "steps", through_rest, None, by_command


async def asking(stage):
    world, change = stage.world, "Round the refunds"
    async with up(world) as web:
        through_rest = await timed(request(web, "/api/v1/", ("ask", {"text": STATUS})))
        yield "Ask for the status", "steps", through_rest, None, await timed(command(world, "ask", STATUS))
        rest, arguments = ("ask", {"text": change, "repo": str(world.repo)}), ("ask", change, "--repo", world.repo)
        through_rest, by_command, _ = await starting(stage, web, rest, arguments)
        yield "Ask for a change, to the planner's request", "sessions", through_rest, None, by_command


async def chat(stage):
    """The screen is drawn, but to no terminal."""
    world = stage.world
    world.script(routing_to_code(Crew({"T1": [*inputs.note_taking(stage.sizes), finish()]})))
    async with opened(str(world.repo), None, RunOptions(gates=())) as app, app.run_test(size=(110, 40)) as pilot:
        (tab,) = app.conversations.values()

        async def session():
            app.query_one(Input).value = "Write the notes"
            await pilot.press("enter")
            await eventually(lambda: tab.session and not tab.session.is_unfinished, 300)
            await pilot.pause()

        yield "Chat: a whole session", "steps", None, None, await timed(session())
        assert tab.session.ending.outcome == "verified"


async def in_telegram(stage):
    world, count = stage.world, stage.sizes["messages"]
    with standing_in(telegram.Telegram()) as bot:

        async def exchange(words, answer):
            bot.say(OWNER, words)
            await asyncio.to_thread(bot.next_with, answer)

        table = f'[telegram]\nallowed_users = [{OWNER}]\nrepo = "{world.repo}"\napi_url = "{bot.url}"'
        inputs.configure(world, table)
        world.script(Crew({"T1": [finish()]}))
        async with up(world, TELEGRAM_BOT_TOKEN=telegram.TOKEN):
            await exchange("/help", "/status")
            yield "Telegram: status", "steps", None, None, await timed(exchange(f"/status {stage.session}", "verified"))
            yield "Telegram: run, to its plan", "sessions", None, None, await timed(exchange("/run Tidy", "Approve"))
            bot.sent.clear()
            await _end_sessions(stage.host.log, "told", count)
            told = await timed(eventually(lambda: sum("told" in each["text"] for each in bot.sent) >= count))
            yield "Telegram: endings", "messages", None, None, told
        inputs.configure(world)


async def on_github(stage):
    """The stand-in gives two comments a page, and GitHub a hundred."""
    world, sizes = stage.world, stage.sizes
    with github.serving_github(world.folder / "hub") as hub:
        hub.host(world.repo)
        world.git("remote", "add", "origin", f"{hub.url}/acme/calc.git")
        world.git("update-ref", "refs/remotes/origin/main", "HEAD")
        inputs.configure(world, f'[github]\napi_url = "{hub.url}/api/v3"')
        opening = await timed(command(world, "pr", stage.session, GITHUB_TOKEN=github.TOKEN))
        yield "GitHub: a session's pull request", "steps", None, None, opening
        hub.open_issue(7, "No notes", "We need notes.")
        for number in range(sizes["comments"]):
            hub.comment(7, f"Remark {number}. " * 20)
        world.script(Crew({"T1": [write("NOTES.md", "Notes\n"), finish()]}))
        run = ("run", "--issue", f"{hub.url}/acme/calc/issues/7", "--repo", world.repo, "--pr", "--yes")
        whole = await timed(command(world, *run, GITHUB_TOKEN=github.TOKEN))
        yield "GitHub: an issue to its pull request", "comments", None, None, whole
        assert len(hub.lists["pulls"]) == 2
        inputs.configure(world)


async def through_mcp(stage):
    repo = str(stage.world.repo)
    server = mcp.StdioServerParameters(
        command=sys.executable, args=["-I", "-m", "wakeline.cli", "mcp"], env={**os.environ}
    )
    began = time.perf_counter()
    async with mcp.Client(server) as editor:

        async def use(tool, **given):
            result = await editor.call_tool(tool, given)
            assert not result.is_error, result.content

        await editor.list_tools()
        yield "MCP: start, to its list of tools", "sessions", None, None, time.perf_counter() - began
        yield "MCP: session_status", "steps", None, None, await timed(use("session_status", session=stage.session))
        yield "MCP: search_memory", "sessions", None, None, await timed(use("search_memory", query="sum", repo=repo))
        yield "MCP: query_log", "sessions", None, None, await timed(use("query_log", sql=inputs.SQL))
        seconds, _ = await until_a_model_is_asked(stage, use("start_session", goal="Round the refunds", repo=repo))
        yield "MCP: start_session, to its first request", "sessions", None, None, seconds


async def webhooks(stage):
    """From when that many sessions have ended together until the receiver has heard of each."""
    log, count = stage.host.log, stage.sizes["messages"]
    with receiving() as receiver:
        async with serve_webhooks(log, [Webhook(url=receiver.url + PATH, secret=SECRET)]):
            await _end_sessions(log, "ended", count)
            yield "Webhooks", "messages", await timed(eventually(lambda: len(receiver.taken) >= count)), None, None


async def _end_sessions(log, name, count):
    await asyncio.gather(*(log.append(f"{name}{number}", "test", [started(), ENDED]) for number in range(count)))


FLOWS = {
    "Ask": (asking, {"steps", "sessions"}),
    "MCP": (through_mcp, {"steps", "sessions"}),
    "GitHub": (on_github, {"steps"}),
    "Fork": (forks, {"steps"}),
    "Chat": (chat, set()),
    "Telegram": (in_telegram, {"steps", "sessions"}),
    "Webhooks": (webhooks, set()),
}
"""Each with the units of the prepared inputs that it is timed on."""
