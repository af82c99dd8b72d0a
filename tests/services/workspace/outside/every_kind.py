"""What an outside agent's process does in any kind of sandbox."""

import asyncio
import json

import pytest

from tests.services.workspace.outside.hosting import POST
from tests.support.waiting import eventually
from wakeline.contracts.base import Refused

WRITER = "setsid bash -c 'while :; do echo late >>late.txt; sleep 0.01; done; : 4712' >/dev/null 2>&1 &"
COUNT_WRITERS = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -c '; : 471[2]$'"


async def lives_through_a_task(bench, coder, kind):
    (coder.script.parent / "credentials.json").write_text("{}")
    (coder.script.parent / "diary.txt").write_text("Dear diary")
    (plan := coder.script.parent.with_name("plan.txt")).write_text("Go\n")
    bench.environ["XDG_DATA_HOME"] = str(plan.with_name("the user's data"))
    env = {"KEY": "{key}", "TOOLS": "{tools_url}", "PLAN": str(plan)}
    coder.configure(files={".config/mine/url": "{model_url} {model}"}, env=env)
    await bench.start({"a.txt": "a\n"}, sandbox=kind)
    process = await coder.start()
    assert not process.has_conversation
    assert await coder.run("pwd; echo $TOOLS") == f"{process.folder}\n{process.tools_url}\n"
    assert await coder.run('cat "$PLAN"; printf %s "$XDG_DATA_HOME"') == "Go\n"
    assert bench.environ["OPENAI_API_KEY"] not in await coder.run("env")
    if kind != "none":
        own = "$(tr '\\0' '\\n' </proc/$PPID/cmdline | tail -1)"
        assert await coder.run(f'f="{own}"; ls "${{f%/*}}"; (echo >>"$f") 2>/dev/null && echo wrote') == "agent.py\n"
    await process.mark_own()

    await reaches_the_app(coder, process)
    await process.write_file(f"{process.folder}/big.txt", big := "é" * 600_000)
    assert await process.read_file("big.txt") == big
    for path, code in (("missing", "not_found"), ("/etc/passwd", "invalid")):
        with pytest.raises(Refused) as refusal:
            await process.read_file(path)
        assert refusal.value.code == code
    await coder.run("rm big.txt; echo b >a.txt; echo '{\"said\": 1}' >~/talk.jsonl")
    assert (await coder.step("Read", file_path="a.txt"))[0].snapshot is None
    (result,) = await coder.step(times=2)
    assert await bench.texts(result.tree, "a.txt") == {"a.txt": "b\n"}
    assert await coder.step(only_if_changed=True) == []

    await hands_in_and_rests(bench, coder, process)
    await coder.run("echo unrecorded >a.txt")
    coder.tell("crash")
    assert await asyncio.wait_for(process.reader.read(), 60) == b""
    assert await process.last_words() == "exit code 1\nit all went wrong"
    assert not await process.wake()

    await bench.resume()
    assert (await coder.start("w")).has_conversation
    assert await coder.run("cat a.txt ~/talk.jsonl") == 'c\nd\n{"said": 1}\n'


async def reaches_the_app(coder, process):
    posted = await coder.run(f"read url model <~/.config/mine/url; echo $model; {POST.format(size=3_000_000)} $url/v1")
    assert posted == 'agents\n{"result":{"path":"/model/v1","size":3000000}}\n'
    assert "404" in await coder.run(f"{POST.format(size=1)} ${{TOOLS%/*/mcp}}/mcp")
    messages = '{"method": "notifications/initialized"}\njunk\n{"id": 7, "method": "ping"}'
    reply = await coder.run(f"echo '{messages}' | {' '.join(map(repr, process.tools_command))}")
    assert json.loads(reply) == {"id": 7, "result": {"path": "/mcp", "size": 28}}


async def hands_in_and_rests(bench, coder, process):
    await coder.run(WRITER)
    await eventually(lambda: coder.run("cat late.txt 2>/dev/null"))
    handed_in = await bench.call("finish", summary="Done")
    assert await coder.run(f"echo after >a.txt; {COUNT_WRITERS}") != "0\n"
    (result,) = await coder.step()
    assert (result.tree, result.snapshot) == (handed_in.tree, None)

    await process.rest()
    coder.tell("cat a.txt; echo c >a.txt")
    assert (await bench.bash(f"sleep 0.1; cat a.txt; {COUNT_WRITERS}")).output.startswith("b\n0\n")
    assert await process.wake()
    assert json.loads(await process.reader.readline()) == "b\n"
    (result,) = await coder.step(only_if_changed=True)
    assert await bench.texts(result.tree, "a.txt") == {"a.txt": "c\n"}
    await coder.run("ln a.txt unseen; echo d >>unseen; rm unseen")
    (result,) = await coder.step("Changes", only_if_changed=True)
    assert await bench.texts(result.tree, "a.txt") == {"a.txt": "c\nd\n"}
