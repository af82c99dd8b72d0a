"""Events with only the fields that a test cares about."""

from datetime import UTC, datetime

from wakeline.contracts.agent import ModelReplied, Usage
from wakeline.contracts.conductor import GateOpened, TaskCreated
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.live import LiveFrame
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.repository import Author, Repository
from wakeline.contracts.session import (
    MessageSent,
    RunImported,
    SessionEnded,
    SessionForked,
    SessionResumed,
    SessionStarted,
)
from wakeline.contracts.settings import Models, Settings
from wakeline.contracts.worker import Hosting, IsHosting

TOKEN = "test-token"
ENDED = SessionEnded(outcome="failed", reasons=())
SETTINGS = Settings(models=Models(default="openai/a"))
AGENT = {"agent_id": "coder-1", "task_id": "T1"}


def repository(root="/project", **fields):
    author = Author(name="A", email="a@example.com")
    base = {"base_commit": None, "base_tree": "0" * 40, "base_name": "main"}
    return Repository(root=str(root), identity="x", author=author, **base, **fields)


def started(goal="Fix it"):
    claim = {"worker": "w1", "epoch": 1, "settings": SETTINGS}
    return SessionStarted(**claim, goal=goal, repository=repository(), commands=Commands())


def resumed():
    return SessionResumed(worker="w2", epoch=2, settings=SETTINGS)


def forked(parent_id="s1", at_id="1"):
    claim = {"worker": "w1", "epoch": 1, "settings": SETTINGS}
    return SessionForked(**claim, parent_id=parent_id, at_id=at_id, goal="Fix it", repository=repository())


def imported():
    return RunImported(goal="Theirs", agent="other 1.0", source_id="r1", original="0" * 64)


def note(text, task_id=None):
    return MessageSent(text=text, task_id=task_id, by="test")


def hosted(log):
    """While this is open, the worker of `started()` says that it is alive."""

    async def hosting(_):
        return Hosting(hosting=True)

    return log.bus.serve(IsHosting, hosting, worker="w1")


def created(task_id, title="A task"):
    return TaskCreated(task_id=task_id, spec=TaskSpec(id=task_id, title=title, description=""), round=1)


def gate(gate_id, kind="plan", **fields):
    return GateOpened(gate_id=gate_id, kind=kind, **{"title": "Look", "text": "", **fields})


def replied(cost, role="coder"):
    usage = Usage(input_tokens=100, output_tokens=10)
    return ModelReplied(
        **AGENT, step=1, role=role, model="m", text="", tool_calls=(), usage=usage, cost_usd=cost, seconds=0
    )


def envelopes(*events):
    common = {"time": datetime.now(UTC), "session_id": "s1", "stream_version": 1, "source": "t", "causation_id": None}
    return [
        Envelope(
            seq=seq,
            append_end=seq,
            id=str(seq),
            type=e.WIRE,
            version=e.VERSION,
            stream=e.stream,
            data=e.model_dump(),
            **common,
        )
        for seq, e in enumerate(events, 1)
    ]


def live(text="", **fields):
    return LiveFrame(**{"session_id": "s1", **AGENT, "role": "coder", "step": 1, "text": text, **fields})
