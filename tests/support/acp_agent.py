"""A scripted ACP agent that needs only the standard library. `install` copies it, and gives its table for the config.

A script maps a text to steps. A prompt plays the steps of the first text that it holds, so "" comes last.
A step is the name of a method of `Steps`, and its arguments: `("bash", "pytest")`.
"""

import itertools
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from pathlib import Path


def install(folder, script, *, name="scripted", loads=True, http=True, model=None):
    """With a `model`, such as "openai/a", the step `model` goes through the proxy."""
    folder.mkdir(parents=True, exist_ok=True)
    program = shutil.copy(__file__, folder / "agent.py")
    (folder / "script.json").write_text(json.dumps({"script": script, "loads": loads, "http": http}))
    table = f"[agents.{name}]\ncommand = {json.dumps(['python3', str(program)])}\n"
    variables = 'env = { MODEL_URL = "{model_url}", MODEL_KEY = "{key}", MODEL = "{model}" }'
    return f'{table}provider = "openai"\nmodel = "{model}"\n{variables}\n' if model else table


class Peer:
    """JSON-RPC on stdin and stdout."""

    def __init__(self):
        self._numbers, self._waiting, self._writing = itertools.count(), {}, threading.Lock()

    def send(self, **message):
        with self._writing:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def ask(self, method, **params):
        replies = self._waiting[number := next(self._numbers)] = queue.SimpleQueue()
        self.send(id=number, method=method, params=params)
        return replies.get().get("result")

    def serve(self, handle):
        for message in map(json.loads, sys.stdin):
            if "method" in message:
                threading.Thread(target=self._answer, args=(handle, message), daemon=True).start()
            else:
                self._waiting.pop(message["id"]).put(message)

    def _answer(self, handle, message):
        try:
            reply = {"result": handle(message["method"], message.get("params"))}
        except (OSError, LookupError, TypeError, ValueError) as error:
            reply = {"error": {"code": -32603, "message": repr(error)}}
        if "id" in message:
            self.send(id=message["id"], **reply)


class Steps:
    """What a script can do. A step that returns true ends the turn."""

    def __init__(self, peer, session_id, server):
        self.peer, self.id, self.server = peer, session_id, server
        self.file = Path.home() / ".scripted" / f"{session_id}.jsonl"
        self.cancelled = threading.Event()

    def update(self, kind, /, **fields):
        self.peer.send(
            method="session/update", params={"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}}
        )

    def say(self, text):
        self.update("agent_message_chunk", content={"type": "text", "text": text})

    def think(self, text):
        self.update("agent_thought_chunk", content={"type": "text", "text": text})

    def recall(self):
        """Says every prompt of its conversation, as a JSON list."""
        self.say(json.dumps([json.loads(line) for line in self.file.read_text().splitlines()]))

    def bash(self, command):
        call = {
            "toolCallId": os.urandom(4).hex(),
            "title": command,
            "kind": "execute",
            "rawInput": {"command": command},
        }
        self.update("tool_call", **call, status="pending")
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("reject_once", "allow_once")]
        answer = self.peer.ask("session/request_permission", sessionId=self.id, toolCall=call, options=options)
        if answer["outcome"].get("optionId") != "allow_once":
            return True
        self.update("tool_call_update", toolCallId=call["toolCallId"], status="in_progress")
        done = subprocess.run(
            ["bash", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        self.update(
            "tool_call_update",
            toolCallId=call["toolCallId"],
            status="failed" if done.returncode else "completed",
            content=[{"type": "content", "content": {"type": "text", "text": done.stdout + done.stderr}}],
            rawOutput={"exit_code": done.returncode},
        )
        return False

    def quietly(self, command):
        """Runs a command that it does not report."""
        subprocess.run(["bash", "-c", command], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=False)

    def hurry(self, *calls):
        """Makes all the calls before it reports any. Each is a command, and the file that it edits or None."""
        for command, _ in calls:
            self.quietly(command)
        for number, (command, path) in enumerate(calls):
            kind = {"kind": "edit", "locations": [{"path": path}]} if path else {"kind": "execute"}
            self.update("tool_call", toolCallId=f"hurried{number}", title=command, status="completed", **kind)

    def write(self, path, content):
        self.peer.ask("fs/write_text_file", sessionId=self.id, path=str(Path(path).absolute()), content=content)

    def read(self, path):
        self.say(self.peer.ask("fs/read_text_file", sessionId=self.id, path=str(Path(path).absolute()))["content"])

    def tool(self, name, arguments):
        """Calls one of Wakeline's tools, and thinks its result aloud."""
        client = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "scripted", "version": "1"},
        }
        messages = [
            {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client},
            {"jsonrpc": "2.0", "method": "notifications/initialized"},
            {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": name, "arguments": arguments}},
        ]
        replies = (
            [post(self.server["url"], each) for each in messages] if "url" in self.server else self._pipe(messages)
        )
        self.think(json.loads(replies[-1])["result"]["content"][0]["text"])

    def _pipe(self, messages):
        command, replies = [self.server["command"], *self.server["args"]], []
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            for message in messages:
                print(json.dumps(message), file=server.stdin, flush=True)
                replies += [server.stdout.readline()] if "id" in message else []
        return replies

    def model(self, text="Hello"):
        """Says its model's reply. Like Codex, it says an error too, and ends the turn as if all were well."""
        body = {"model": os.environ["MODEL"], "messages": [{"role": "user", "content": text}]}
        try:
            reply = post(f"{os.environ['MODEL_URL']}/v1/chat/completions", body, os.environ["MODEL_KEY"])
        except urllib.error.HTTPError as error:
            self.say(f"I could not go on ({error.code}).")
            return True
        self.say(json.loads(reply)["choices"][0]["message"]["content"] or "")
        return False

    def show_model(self, command):
        """Sends its model what a command prints."""
        return self.model(subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=True).stdout)

    def junk(self):
        print("Loading plugins...\n[1, 2]\n", flush=True)
        self.update("tool_call_update", toolCallId=None, content=7)

    def wait(self):
        """Waits until the turn is cancelled."""
        self.cancelled.wait()

    def hang(self):
        threading.Event().wait()

    def crash(self, words):
        print(words, file=sys.stderr, flush=True)
        os._exit(3)


def post(url, body, key=None):
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(
        url, json.dumps(body).encode(), headers | ({"Authorization": f"Bearer {key}"} if key else {})
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


class Agent:
    def __init__(self, peer, script, loads, http):
        self._peer, self._script = peer, script
        self._capabilities = {"loadSession": loads, "mcpCapabilities": {"http": http}}

    def handle(self, method, params):
        if method == "initialize":
            return {"protocolVersion": 1, "agentCapabilities": self._capabilities}
        if method == "session/prompt":
            return {"stopReason": self._play("".join(block.get("text", "") for block in params["prompt"]))}
        if method == "session/cancel":
            return self._steps.cancelled.set()
        self._steps = Steps(self._peer, params.get("sessionId", os.urandom(4).hex()), params["mcpServers"][0])
        if method == "session/load":
            self._steps.recall()  # An agent replays what it loads.
            return {}
        return {"sessionId": self._steps.id}

    def _play(self, prompt):
        steps = self._steps
        steps.cancelled.clear()
        steps.file.parent.mkdir(exist_ok=True)
        with steps.file.open("a") as file:
            print(json.dumps(prompt), file=file)
        for name, *arguments in next(each for text, each in self._script.items() if text in prompt):
            if steps.cancelled.is_set() or getattr(steps, name)(*arguments):
                break
        return "cancelled" if steps.cancelled.is_set() else "end_turn"


if __name__ == "__main__":
    stdio = Peer()
    stdio.serve(Agent(stdio, **json.loads(Path(__file__).with_name("script.json").read_text())).handle)
