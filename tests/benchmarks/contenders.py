"""Wakeline and its peers, each started as a process in a folder of its own."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from tests.benchmarks.projects import prepared_folder, three_modules
from tests.benchmarks.workload import GOAL
from tests.support.repositories import git
from tests.support.waiting import until

PEERS = Path(__file__).parent / "peers"
RECORD = "home/store"
MARK = "BENCHMARK_RUN"
NOT_INHERITED = ("WAKELINE_", "LANGCHAIN_", "LANGSMITH_", "LMNR_", "OTEL_", "MSWEA_")
"""They would change a contender's defaults, or turn its tracing on."""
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
THROUGH_LITELLM = '[parameters."openai/scripted"]\nextra = { temperature = 1 }\n'
"""An extra argument sends a model's requests through litellm, as most providers' are."""


@dataclass(frozen=True)
class Run:
    process: subprocess.Popen
    began: float
    folder: Path
    output: Path

    def finish(self):
        """The seconds that it took."""
        if self.process.wait():
            sys.exit(f"{self.process.args} failed:\n{self.output.read_text()[-3000:]}")
        return time.monotonic() - self.began

    def stored(self):
        """The bytes that it keeps, once everything that it started has ended."""
        until(lambda: not self.processes())
        return sum(path.stat().st_size for path in (self.folder / RECORD).rglob("*") if path.is_file())

    def processes(self):
        """With those that have left its process tree, as Wakeline's host does."""
        everyone = {each: each.info for each in psutil.process_iter(["environ", "ppid"])}
        found = [each for each, info in everyone.items() if (info["environ"] or {}).get(MARK) == str(self.output)]
        children = defaultdict(list)
        for each in everyone.keys() - found:
            children[everyone[each]["ppid"]].append(each)
        for parent in found:
            found += children[parent.pid]
        return found


@contextmanager
def started(arguments, folder, name, environ):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(NOT_INHERITED)}
    with (output := folder / name).open("w") as file:
        began = time.monotonic()
        process = subprocess.Popen(
            list(map(str, arguments)),
            cwd=folder / "project",
            env=inherited | QUIET | environ | {MARK: str(output)},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
    run = Run(process, began, folder, output)
    try:
        yield run
    finally:
        process.kill()
        process.wait()
        until(lambda: not run.processes())


@contextmanager
def folder_for(project):
    """A run's own folder, in which `project` is a link to the repository."""
    with tempfile.TemporaryDirectory(prefix="wakeline-bench-") as scratch:
        (Path(scratch) / "project").symlink_to(project or three_modules())
        yield Path(scratch)


@dataclass(frozen=True)
class Peer:
    name: str
    script: str
    python: Path | str
    project: Path | None = None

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
        with folder_for(self.project) as folder:
            (record := folder / RECORD).mkdir(parents=True)
            arguments = [self.python, "-I", PEERS / self.script, GOAL, record]
            with started(arguments, folder, "output", model.environ | {"HOME": str(folder)}) as run:
                yield run
            git(folder / "project", "clean", "--quiet", "--force", "notes")


@cache
def installed_peers():
    folder = prepared_folder() / "peers"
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

    name: str = "Wakeline"
    window: int = 1_000_000
    project: Path | None = None
    """One of `projects`. By default, that of three modules."""
    more_config: str = ""

    def working(self, model):
        return self.command(model, "run", GOAL, "--yes")

    @contextmanager
    def command(self, model, *arguments):
        with folder_for(self.project) as folder:
            (folder / "home").mkdir()
            config = CONFIG.format(window=self.window, parallel=max(model.tasks, 8))
            (folder / "home/config.toml").write_text(config + self.more_config)
            environ = model.environ | {"WAKELINE_HOME": str(folder / "home")}
            with started([wakeline_program(), *arguments], folder, "output", environ) as run:
                yield run


def wakeline_program():
    return Path(sys.executable).with_name("wakeline")
