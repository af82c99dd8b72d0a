"""mini-swe-agent's recorded runs, each with a small repository in which its commands print what they printed then."""

import hashlib
import re
import shlex
from dataclasses import dataclass

from wakeline.cli.actions.export import trajectories_in

WRAPPED = re.compile(r"<returncode>(-?\d+)</returncode>\n(?:<output>\n)?(.*?)(?:</output>)?", re.DOTALL)
FILE_DIFF = re.compile(r"^diff --git a/(\S+\.py) (.*?)(?=^diff --git |\Z)", re.MULTILINE | re.DOTALL)
RUNS_A_PROGRAM = re.compile(r"(?:^|&& )(?:python3?|pytest|\./\S+|bin/test) ", re.MULTILINE)


@dataclass(frozen=True)
class RecordedCall:
    message: str
    command: str
    output: str
    script: str
    """Prints the output, and exits as the command did."""

    @property
    def path(self):
        """The same for calls that repeat each other, so that the guardian sees them repeat."""
        return f".replay/{hashlib.sha256(self.script.encode()).hexdigest()[:8]}"

    @property
    def replayed(self):
        """Everyone reads the recorded command, and the shell exits before it gets there."""
        return f". {self.path}\n{self.command}"


@dataclass(frozen=True)
class RecordedRun:
    name: str
    goal: str
    calls: list
    changed: list

    @property
    def project(self):
        return self.name.rpartition("/")[2].partition("__")[0]

    @property
    def programs(self):
        return [each for each in self.calls if RUNS_A_PROGRAM.search(each.command)]

    @property
    def files(self):
        """Each file that the run changes holds what the commands that name it printed."""
        seen = {path: "".join(each.output for each in self.calls[:-1] if path in each.command) for path in self.changed}
        scripts = {each.path: each.script for each in self.calls}
        tests = {"wakeline.toml": f'test = "cat {" ".join(self.changed)} | python3"\n'}
        return {path: _commented(text) for path, text in seen.items()} | scripts | tests


def _commented(text):
    return "".join(f"# {line}\n" for line in text.splitlines())


def _call(step, then=""):
    content = step.observation.results[0].content
    code, output = found.groups() if (found := WRAPPED.fullmatch(content)) else (0, content)
    script = f"printf %s {shlex.quote(output)}\n{then}exit {int(code) % 256}\n"
    return RecordedCall(step.message, step.tool_calls[0].arguments["command"], output, script)


def load_runs(path):
    """The runs that ended with a diff of Python files that they named. The last call appends it, as comments."""
    runs = []
    for trajectory in trajectories_in(path):
        steps = [step for step in trajectory.steps if step.tool_calls and step.observation]
        if trajectory.agent.name != "mini-swe-agent" or not steps:
            continue
        diff = steps[-1].observation.results[0].content
        commands = "\n".join(step.tool_calls[0].arguments["command"] for step in steps)
        parts = {file: part for file, part in FILE_DIFF.findall(diff) if file in commands}
        change = "".join(f"printf %s {shlex.quote(_commented(part))} >> {file}\n" for file, part in parts.items())
        if parts:
            calls = [*map(_call, steps[:-1]), _call(steps[-1], change)]
            runs.append(RecordedRun(trajectory.session_id, trajectory.steps[0].message, calls, list(parts)))
    return runs
