"""Wakeline and its peers, each started as a process in a folder of its own."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.benchmarks.workload import GOAL, make_project
from tests.support.waiting import until

PEERS = Path(__file__).parent / "peers"
QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_SILENT_STARTUP": "1",
    "OPENHANDS_SUPPRESS_BANNER": "1",
}
CONFIG = """
[models]
default = "openai/scripted"
[prices."openai/scripted"]
input = 0.01
output = 0.04
[context_windows]
"openai/scripted" = {window}
[limits]
steps_per_task = 5000
tokens_per_task = 500_000_000
parallel_tasks = {parallel}
"""


@dataclass(frozen=True)
class Run:
    process: subprocess.Popen
    began: float
    folder: Path
    record: Path

    def finish(self):
        """The seconds that it took."""
        if self.process.wait():
            sys.exit(f"{self.process.args} failed:\n{(self.folder / 'output').read_text()[-3000:]}")
        return time.monotonic() - self.began

    def stored(self):
        """The bytes that it keeps, once everything that it started has ended."""
        until(lambda: not self.processes())
        return sum(path.stat().st_size for path in self.record.rglob("*") if path.is_file())

    def processes(self):
        """With those that have left its process tree, as Wakeline's host does."""
        everyone = {each: each.info for each in psutil.process_iter(["environ", "ppid", "cmdline"])}
        found = [
            each for each, info in everyone.items() if (info["environ"] or {}).get("BENCHMARK") == str(self.folder)
        ]
        for parent in found:
            found += [each for each, info in everyone.items() if info["ppid"] == parent.pid and each not in found]
        return found


@contextmanager
def started(arguments, folder, record, environ):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("WAKELINE_")}
    with (folder / "output").open("w") as output:
        began = time.monotonic()
        process = subprocess.Popen(
            list(map(str, arguments)),
            cwd=folder / "project",
            env=inherited | QUIET | environ | {"BENCHMARK": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    run = Run(process, began, folder, record)
    try:
        yield run
    finally:
        process.kill()
        process.wait()
        until(lambda: not run.processes())


@contextmanager
def project(model):
    with tempfile.TemporaryDirectory(prefix="wakeline-bench-") as scratch:
        make_project(Path(scratch) / "project", model.steps)
        yield Path(scratch)


@dataclass(frozen=True)
class Peer:
    name: str
    script: str
    python: Path | str

    @classmethod
    def install(cls, name, script, packages, folder, python=sys.executable):
        home = folder / script.removesuffix(".py")
        if not home.exists():
            subprocess.run(["uv", "venv", "-q", "--python", python, home], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", home, *packages], check=True)
        asking = f"import importlib.metadata as m; print(m.version({packages[0]!r}))"
        version = subprocess.check_output([home / "bin/python", "-c", asking], text=True).strip()
        return cls(f"{name} {version}", script, home / "bin/python")

    @contextmanager
    def working(self, model):
        with project(model) as folder:
            (record := folder / "record").mkdir()
            arguments = [self.python, "-I", PEERS / self.script, GOAL, record]
            with started(arguments, folder, record, model.environ | {"HOME": str(folder)}) as run:
                yield run


def install_peers(folder):
    graph = ["langgraph", "langgraph-checkpoint-sqlite", "langchain-openai"]
    return [
        Peer.install("mini-swe-agent", "mini.py", ["mini-swe-agent"], folder),
        Peer.install("LangGraph", "graph.py", graph, folder),
        Peer.install("OpenHands SDK", "hands.py", ["openhands-sdk", "openhands-tools"], folder, "3.12"),
        Peer("A bare litellm loop", "bare.py", sys.executable),
    ]


@dataclass(frozen=True)
class Wakeline:
    """With its defaults, but for the limits that would end a long run. Each run has a new home folder."""

    window: int = 1_000_000
    name = "Wakeline"

    def working(self, model):
        return self.command(model, "run", GOAL, "--yes")

    @contextmanager
    def command(self, model, *arguments):
        with project(model) as folder:
            (folder / "home").mkdir()
            (folder / "home/config.toml").write_text(CONFIG.format(window=self.window, parallel=max(model.tasks, 8)))
            environ = model.environ | {"WAKELINE_HOME": str(folder / "home")}
            with started([wakeline_program(), *arguments], folder, folder / "home/store", environ) as run:
                yield run


def wakeline_program():
    return Path(sys.executable).with_name("wakeline")
