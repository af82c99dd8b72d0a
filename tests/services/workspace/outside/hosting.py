"""The coder's end of an outside agent's process, on a bench, and an agent that runs each line of its stdin."""

import asyncio
import json
from types import SimpleNamespace

from starlette.responses import JSONResponse

from wakeline.contracts.agent import AgentStarted, ToolCompleted
from wakeline.contracts.outside import OutsideAgent
from wakeline.services.coder.outside.process import record_step, start_process
from wakeline.services.kit.service import Context

AGENT = """import json, subprocess, sys
for line in sys.stdin:
    command = json.loads(line)
    if command == "crash":
        subprocess.Popen(["sleep", "4711"])
        sys.exit("it all went wrong")
    ran = subprocess.run(["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(json.dumps(ran.stdout + ran.stderr), flush=True)
"""
POST = """python3 -c "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], b'x' * {size}).read().decode())" """


async def echo(scope, receive, send):
    body, message = b"", {"more_body": True}
    while message.get("more_body"):
        body += (message := await receive())["body"]
    await JSONResponse({"result": {"path": scope["path"], "size": len(body)}})(scope, receive, send)


class Coder:
    def __init__(self, bench, folder):
        self.bench = bench
        self.script = folder / "my agent" / "agent.py"
        self.script.parent.mkdir()
        self.script.write_text(AGENT)
        self.process = None
        self.configure()
        session = SimpleNamespace(seq=0)

        async def catch_up():
            session.seq = await bench.log.head()

        self._catch_up = catch_up
        self.context = Context(
            bench.id, bench.log, lambda: SimpleNamespace(session=session), None, None, next_event=catch_up
        )

    def configure(self, **fields):
        self.bench.agents["mine"] = OutsideAgent(**{"command": ("python3", str(self.script)), **fields})

    async def start(self, conversation_of=None, *, agent_id="w", app=echo):
        await self.close()
        await self._catch_up()
        start = AgentStarted.model_construct(agent_id=agent_id, workspace_id="w", outside="mine")
        self.process = await start_process(self.context, start, app, conversation_of=conversation_of)
        return self.process

    def tell(self, command):
        self.process.writer.write(f"{json.dumps(command)}\n".encode())

    async def run(self, command):
        self.tell(command)
        line = await asyncio.wait_for(self.process.reader.readline(), 60)
        assert line, await self.process.last_words()
        return json.loads(line)

    async def step(self, tool="Bash", *, only_if_changed=False, times=1, **arguments):
        """The results that were recorded."""
        use = self.bench.use(tool, **arguments).model_copy(update={"reported": True})
        before = await self.bench.log.head() if only_if_changed else await self.bench.say(use)
        await self._catch_up()
        for _ in range(times):
            await record_step(self.context, use, use.result("Done."), only_if_changed=only_if_changed)
        return await self.bench.events(ToolCompleted, before)

    async def close(self):
        if self.process:
            await self.process.aclose()
