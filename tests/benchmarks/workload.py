"""The job that every agent is given: a repository, and a scripted model that times whoever calls it."""

import sysconfig
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path

from tests.support.crew import APPROVE, assessment, finish, part_of, plan, reflection, task
from tests.support.scripted_model import ScriptedModel, call, say, tokens_in

GOAL = "Go through reading.log, and note each page in the notes folder."
PAGE_BYTES = 2048


@cache
def real_text():
    """Source code, so that a step's output is new each time and compresses as real output does."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return [file.read_bytes().decode("ascii", "ignore") for file in files]


def job_files(pages):
    text = "".join(real_text())
    text *= pages * PAGE_BYTES // len(text) + 1
    return {"reading.log": text[: pages * PAGE_BYTES], "notes/README": "", "wakeline.toml": 'test = "true"\n'}


def command(page, name):
    """Prints 2 KB, and adds a line to a file."""
    printing = f"dd if=reading.log bs={PAGE_BYTES} skip={page} count=1 status=none"
    return f"{printing}; echo 'Page {page} has been read.' >> notes/{name}.txt"


@dataclass(frozen=True)
class Exchange:
    asked: float
    answered: float
    tokens: int
    repeated: int
    """The tokens in the tools and the messages that the agent's request before this one began with too."""


class Stopwatch:
    """A model that gives each agent `steps` commands, `latency` seconds after each request."""

    def __init__(self, steps, latency, tasks=1):
        self.steps, self.latency, self.tasks = steps, latency, tasks
        self.exchanges = defaultdict(list)
        self.first_request = None
        self.asked = threading.Event()
        self._previous = {}
        self._model = ScriptedModel(self._answer)
        self.environ = {"OPENAI_API_BASE": self._model.url, "OPENAI_API_KEY": "sk-scripted-benchmark"}

    def __enter__(self):
        self._model.__enter__()
        return self

    def __exit__(self, *exception):
        self._model.__exit__(*exception)

    def gaps(self, agent=None):
        """From each reply to the same agent's next request."""
        exchanges = self.exchanges[agent or next(iter(self.exchanges))]
        return [after.asked - before.answered for before, after in pairwise(exchanges)]

    def repeated_share(self):
        exchanges = [each for agent in self.exchanges.values() for each in agent]
        return sum(each.repeated for each in exchanges) / sum(each.tokens for each in exchanges)

    def _answer(self, asked):
        self._model.requests.clear()
        self.first_request = self.first_request or asked.arrived
        self.asked.set()
        if asked.role not in (None, "coder"):
            self._wait(asked)
            return self._other_role(asked)
        agent = asked.task or "agent"
        tokens, repeated = self._measure(agent, asked)
        answer = _step(asked.tools, len(self.exchanges[agent]), self.steps, agent)
        self._wait(asked)
        self.exchanges[agent].append(Exchange(asked.arrived, time.monotonic(), tokens, repeated))
        return replace(answer, usage={"prompt_tokens": tokens, "completion_tokens": 50})

    def _wait(self, asked):
        time.sleep(max(asked.arrived + self.latency - time.monotonic(), 0))

    def _measure(self, agent, asked):
        parts = [asked.body["tools"], *asked.messages]
        earlier = self._previous.get(agent, [])
        same = [old for old, _ in takewhile(lambda pair: pair[0][0] == pair[1], zip(earlier, parts, strict=False))]
        self._previous[agent] = now = same + [(part, tokens_in(part)) for part in parts[len(same) :]]
        return sum(tokens for _, tokens in now), sum(tokens for _, tokens in same)

    def _other_role(self, asked):
        tasks = [task(f"t{n}", f"Write notes/t{n}.txt", files=[f"notes/t{n}.txt"]) for n in range(self.tasks)]
        answers = {"plan": plan(*tasks), "guardian": assessment(95), "memory": reflection("Pages are 2 KB long.")}
        return answers.get(part_of(asked), APPROVE)


def _step(tools, page, steps, agent):
    """The same command, through whichever shell tool the agent has."""
    shell = next(name for name in ("Bash", "bash", "terminal", "shell") if name in tools)
    if page < steps:
        return call(shell, command=command(page, agent))
    if shell == "bash":
        return call(shell, command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    return finish() if shell == "Bash" else say("Done.")
