"""Small runs and sessions, and the way to load them as `wakeline import` does."""

import json
from datetime import UTC, datetime

from wakeline.contracts.agent import ToolCompleted
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.repository import Author, Repository
from wakeline.contracts.session import SessionForked, SessionStarted
from wakeline.contracts.settings import Models, Settings
from wakeline.contracts.workspace import ChangeList, FileChange, Snapshot
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.exchange import files, importing

NOW = datetime(2030, 1, 2, tzinfo=UTC)
TREE = "a" * 40
OPENING = {
    "worker": "w",
    "epoch": 1,
    "settings": Settings(models=Models(default="m")),
    "goal": "Fix it",
    "repository": Repository(
        root="/r", identity="r", base_commit=None, base_tree=TREE, base_name="main", author=Author(name="n", email="e")
    ),
}


def shell(id, command="ls"):
    return {"tool_call_id": id, "function_name": "bash", "arguments": {"command": command}}


def reply(*calls, results=(), message="Looking.", **more):
    return {"source": "agent", "message": message, "tool_calls": calls, "observation": {"results": results}, **more}


def run(*steps, **more):
    steps = steps or [reply(shell("c"), results=[{"source_call_id": "c", "content": "café.py"}])]
    steps = [{"source": "user", "message": "Fix the café"}, *steps]
    trajectory = {
        "schema_version": "ATIF-v1.6",
        "session_id": "run-1",
        "agent": {"name": "other", "version": "2", "model_name": "m"},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
    }
    return json.loads(json.dumps(trajectory | more))


def with_audio(times=1):
    sound = {"type": "audio", "source": {"media_type": "audio/wav", "path": "call.wav", "duration_sec": 1.5}}
    result = {"source_call_id": "c", "content": [{"type": "text", "text": "Heard:"}, sound]}
    return run(*[reply(shell("c"), results=[result])] * times, schema_version="ATIF-v1.8")


def lines(*values):
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def named(*contents):
    return [files.File(f"file{number}", content) for number, content in enumerate(contents, 1)]


def load(*contents, secrets=()):
    return importing.load(named(*contents), Secrets(secrets), NOW)


async def record_session(log, session_id, content=b"print(1)\n", path="a.py"):
    """A session with one step, which writes a file."""
    change = FileChange(path=path, mode="100644", content=await log.put(content))
    changes = await log.put(ChangeList(changes=(change,)).model_dump_json().encode())
    snapshot = Snapshot(parent=TREE, tree="b" * 40, changes=changes)
    step = ToolCompleted(agent_id="a", task_id="T1", call_id="1.1", tool="Write", output="Done.", snapshot=snapshot)
    await log.append(session_id, "test", [SessionStarted(**OPENING, commands=Commands())])
    await log.append(session_id, "test", [step])


async def record_fork(log, session_id, parent_id):
    at = (await log.history(parent_id))[-1]
    await log.append(session_id, "test", [SessionForked(**OPENING, parent_id=parent_id, at_id=at.id)])
