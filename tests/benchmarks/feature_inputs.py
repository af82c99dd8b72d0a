"""What the features are timed on. At a scale of 1 each has a usual size, and at 10 it is ten times that."""

from dataclasses import dataclass

from tests.benchmarks.machine import outlast_host
from tests.benchmarks.recording import MARK, multiply
from tests.gateway.batch_story import added, begun, stopped
from tests.support.crew import Crew, bash, edit, finish, write
from tests.support.scripted_model import call
from wakeline.contracts.batches import BatchOpened
from wakeline.contracts.evaluation import (
    Attempt,
    EvalAttemptScored,
    EvalOpened,
    EvalTask,
    EvalTaskFound,
    NewEval,
    Setup,
)
from wakeline.contracts.gateway import NewToken

USUAL = {
    "steps": 30,
    "sessions": 100,
    "items": 20,
    "attempts": 15,
    "tokens": 10,
    "files": 4,
    "messages": 20,
    "comments": 5,
}
SETUPS = tuple(Setup(model=f"openai/{name}") for name in "abc")
QUEUE, EVAL = "queue-1", "eval-1"
SQL = "SELECT * FROM delivered_commits ORDER BY seq DESC LIMIT 20"


@dataclass(frozen=True)
class Sizes:
    scale: int

    def __getitem__(self, unit):
        return USUAL[unit] * self.scale


def configure(world, more=""):
    world.configure(f"[limits]\nsteps_per_task = 1000\n{more}")


def ran(world, goal, steps):
    world.script(Crew({"T1": [*steps, finish()]}))
    result = world.call("run", goal, "--repo", world.repo, "--yes", "--json")
    assert result.ending == (0, "verified"), result.stderr
    return result


def many_sessions(world, sizes):
    """Copies of a real one. Each delivered a branch of its own that changes the same file."""
    result = ran(world, f"Tidy the sum for {MARK}", [edit("calc.py", "a + b", "b + a"), bash("pytest -q")])
    outlast_host(world.home)
    multiply(world.home / "store", sizes["sessions"] * (len(result.lines) - 1))


def note_taking(sizes):
    """A coder's steps that write notes, read them and add to them."""
    steps = []
    for number in range(sizes["steps"] // 3):
        path, text = f"notes/{number}.md", "".join(f"Line {line} of note {number}.\n" for line in range(40))
        steps += [write(path, text), call("Read", file_path=path), bash(f"echo Checked {number}. | tee -a {path}")]
    return steps


def long_session(world, sizes):
    """Gives its last line."""
    return ran(world, "Write the notes", note_taking(sizes)).final


def branch_to_check(world, sizes):
    files = {}
    for number in range(sizes["files"] // 2):
        files[f"times_{number}.py"] = f"def times(a):\n    return a * {number}\n"
        test = f"def test_times():\n    assert times(2) == {2 * number}\n"
        files[f"test_times_{number}.py"] = f"from times_{number} import times\n\n\n{test}"
    world.branch(files, "feat: multiply")
    world.git("checkout", "-q", "-")


async def add_queue(log, sizes):
    endings = [each async for each in log.read(types=["SESSION_ENDED"])][: sizes["items"]]
    events = [BatchOpened(kind="queue", by="test")]
    for number, ending in enumerate(endings, 1):
        item, result = f"Q{number}", {"outcome": "verified", "branch": ending.event.branch}
        events += [added(item), begun(item, ending.session_id), stopped(item, **result)]
    await log.append(QUEUE, "test", events)


async def add_eval(log, sizes, session_id):
    count, key = sizes["attempts"] // len(SETUPS), await log.put(b"{}")
    commits = [{"commit": f"{number:040}", "parent": None, "subject": f"Fix {number}"} for number in range(count)]
    request = NewEval(repo="/project", last=count, setups=SETUPS)
    events = [BatchOpened(kind="eval", by="test"), EvalOpened(request=request, commits=commits)]
    for number, commit in enumerate(commits):
        task = EvalTask(**commit, goal="Fix it", tests=("test_it",), session_id=session_id, answer_key=key)
        events.append(EvalTaskFound(task=task))
        for place, setup in enumerate(SETUPS):
            verdict = "solved" if number % (place + 2) else "unsolved"
            attempt = Attempt(commit=task.commit, setup=setup.name, verdict=verdict, session_id=session_id)
            events.append(EvalAttemptScored(attempt=attempt))
    await log.append(EVAL, "test", events)


async def add_tokens(client, sizes):
    for number in range(sizes["tokens"]):
        await client.create_token(NewToken(name=f"reader-{number}", scope="read"))
