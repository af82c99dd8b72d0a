"""One session under faults at random points, and what must hold afterwards."""

import json
import random
import shutil
import signal
import sqlite3
import threading
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime

import psutil

from tests.support.crew import APPROVE, bash, finish, part_of, plan, task
from tests.support.waiting import until
from tests.support.world import wait_for

FAULTS = ("command", "command", "everything", "host", "nats", "nats_and_its_data", "ctrl_c")
EVENTS_IN_A_RUN = 170
STEPS = 3
FILES = {
    "a.txt": "begun 0\nended 0\nbegun 1\nended 1\nbegun 2\nended 2\n",
    "b.txt": "begun 0\nended 0\nbegun 1\nended 1\nbegun 2\nended 2\n",
}
FILES["both.txt"] = FILES["a.txt"] + FILES["b.txt"]


class Model:
    """Its replies follow from the conversation alone, and its commands would show it if they ran twice or by half."""

    def __init__(self):
        self.asked_at = []

    def __call__(self, asked):
        self.asked_at.append(((asked.role, asked.task, asked.turn + 1), datetime.now(UTC)))
        if part_of(asked) == "plan":
            return plan(task("a"), task("b"), task("c", depends_on=["a", "b"]))
        if asked.role != "coder":
            return APPROVE
        results = [message["content"] for message in asked.messages if message["role"] == "tool"]
        assert not any("RAN TWICE" in result for result in results)
        done = sum("[Exit code 0]" in result for result in results)
        if done == (1 if asked.task == "c" else STEPS):
            return finish()
        # An ignored file is not rolled back, so it remembers a command that was cut off.
        once = f"[ -e {asked.turn}.ran ] && echo RAN TWICE; touch {asked.turn}.ran"
        if asked.task == "c":
            return bash(f"{once}; cat a.txt b.txt >>both.txt")
        return bash(f"{once}; echo begun {done} >>{asked.task}.txt; sleep 0.05; echo ended {done} >>{asked.task}.txt")


def processes_of(folder):
    """The live processes that name the folder in their command line: a host, its NATS, and sandboxes."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if any(str(folder) in word for word in process.cmdline()):
                found.append(process)
    return found


class Chaos:
    def __init__(self, world, seed):
        self.world = world
        self.random = random.Random(seed)
        self.model = Model()
        self.struck = []
        self._outputs = []
        self._command = None

    def play(self):
        """Run the session to its end, through up to three faults. Gives the last command's exit code."""
        self.world.project({".gitignore": "*.ran\n"})
        self.world.script(self.model)
        for seq in sorted(self.random.sample(range(1, EVENTS_IN_A_RUN), self.random.randint(1, 3))):
            fault, delay = self.random.choice(FAULTS), self.random.uniform(0, 0.03)
            self._keep_running()
            until(lambda seq=seq: self._count() >= seq or self._command.poll() is not None, 150, every=0.02)
            threading.Event().wait(delay)  # Part of the fault: it moves the blow to between two events.
            if self._command.poll() is None:
                self._strike(fault)
                self.struck.append((fault, self._count()))
        self._keep_running()
        return self._command.wait(150)

    def announced(self):
        """The events that any of the commands printed, which were therefore acknowledged."""
        lines = (line for output in self._outputs for line in output.read_text().split("\n")[:-1])
        return [printed for printed in map(json.loads, lines) if "seq" in printed]

    def said(self):
        return f"faults: {self.struck}\n" + "".join(out.with_suffix(".err").read_text() for out in self._outputs)

    def bought_again(self, events):
        replies = [event for event in events if event["type"] == "agent.model_replied"]
        keys = [tuple(reply["data"][name] for name in ("role", "task_id", "step")) for reply in replies]
        recorded_at = {key: datetime.fromisoformat(reply["time"]) for key, reply in zip(keys, replies, strict=True)}
        late = [key for key, when in self.model.asked_at if when > recorded_at[key]]
        return late + [key for key, count in Counter(keys).items() if count > 1]

    def _keep_running(self):
        if (self._command and self._command.poll() is None) or self._count("SESSION_ENDED"):
            return
        fresh = ["run", "Append", "--repo", str(self.world.repo), "--test", "test ! -e broken"]
        self._outputs.append(output := self.world.folder / f"command{len(self._outputs)}.out")
        arguments = [*(["resume"] if self._count() else fresh), "--yes", "--json"]
        with output.open("w") as stdout, output.with_suffix(".err").open("w") as stderr:
            self._command = self.world.spawn(*arguments, stdout=stdout, stderr=stderr, real_hosts=True)

    def _count(self, wire="%"):
        uri = f"file:{self.world.home}/store/events.sqlite?mode=ro"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as database:
            return database.execute("SELECT count(*) FROM event_index WHERE type LIKE ?", (wire,)).fetchone()[0]
        return 0

    def _strike(self, fault):
        if fault == "ctrl_c":
            self._command.send_signal(signal.SIGINT)
        elif fault in ("command", "everything"):
            self._command.kill()
        wanted = {"everything": "", "host": "hosting.host", "nats": "nats.conf", "nats_and_its_data": "nats.conf"}
        for process in processes_of(self.world.home) if fault in wanted else ():
            with suppress(psutil.NoSuchProcess):
                if wanted[fault] in " ".join(process.cmdline()):
                    process.kill()
        if fault in ("nats_and_its_data", "everything"):
            shutil.rmtree(self.world.home / "cache/jetstream", ignore_errors=True)
            # A consumer has the stream filled from the store, so every event is delivered a second time.
            until(lambda: wait_for(self.world.spawn("consumer", "chaos", real_hosts=True)).code == 0)
        if fault in ("command", "everything", "ctrl_c"):
            self._command.wait(60)
