"""Runs of a project's tests that Wakeline has no part in, and what they say of its verdicts."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tests.benchmarks.verdicts.history import git

SUITE_SECONDS = 300
DEPENDENCIES = (".venv", "node_modules")
USUAL_COMMANDS = {
    "go.mod": "go test -v ./...",
    "Cargo.toml": "cargo test --offline --no-fail-fast",
    "package.json": "npm test",
}
KEPT_VARIABLES = ("HOME", "LANG", "TMPDIR", "CARGO_HOME", "RUSTUP_HOME", "GOCACHE", "GOROOT")

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
FAILURE = re.compile(
    r"^(?:(?:FAILED|ERROR) (\S+\.py.*?)(?: - .*)?"  # pytest
    r"|\s*--- FAIL: (\S+) .*"  # Go
    r"|test (.+) \.\.\. FAILED"  # cargo
    r"| FAIL  (.+)"  # Vitest
    r"|  ● (.+)"  # Jest
    r"|\s*not ok \d+ - (.+))$",  # TAP
    re.MULTILINE,
)
LISTED = re.compile(r"(?m)^test (.+) \.\.\. ok$|--- PASS: (\S+)")
PASSED = re.compile(r"^(?! *Test (?:Files|Suites)).*?\b(\d+) passed|^# pass (\d+)", re.MULTILINE)
PLACE = re.compile(r"([\w./-]+\.(?:py|[cm]?[jt]s|go|rs)):(\d+)")


@dataclass(frozen=True)
class Run:
    exit: int | None
    """None if it ran out of time."""
    passed: int
    failed: list[str]
    places: list[tuple[str, int]]
    """The files and lines that a red run's output points at."""
    seconds: float
    listed: list[str] = field(default_factory=list)
    """The tests that passed, where the runner names them."""

    @property
    def green(self):
        return self.exit == 0

    @property
    def red(self):
        return self.exit not in (0, None)


def finish(command, seconds, **options):
    """The exit code and both outputs. Out of time, the command is ended with its children, and has no exit code."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, errors="replace", process_group=0, **pipes, **options) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            return None, "", f"Not finished in {seconds} s."
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
        return process.returncode, output, errors


def read_run(code, output, seconds):
    output = COLOUR.sub("", output)
    passed = sum(int("".join(groups)) for groups in PASSED.findall(output)) + output.count("--- PASS: ")
    failed = {"".join(groups) for groups in FAILURE.findall(output)}
    places = {(path, int(line)) for path, line in PLACE.findall(output)} if code else ()
    return Run(
        code,
        passed,
        sorted(failed),
        sorted(places),
        round(seconds, 1),
        ["".join(each) for each in LISTED.findall(output)],
    )


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def append_line(path, value):
    with path.open("a") as file:
        file.write(json.dumps(value) + "\n")


class Scratch:
    """A copy of a clone that borrows its dependencies. Each tree is run once, and noted in `record`."""

    def __init__(self, clone, folder, record):
        self.clone, self.folder, self.record = clone, folder, record
        usual = (command for manifest, command in USUAL_COMMANDS.items() if (clone.path / manifest).exists())
        self.command = clone.named_command or next(usual, "python3 -m pytest")
        self.runs = {line["tree"]: Run(**line["run"]) for line in read_lines(record) if line["command"] == self.command}
        git(clone.path, "clone", "--quiet", "--shared", "--no-checkout", ".", folder)

    def run(self, commit):
        tree = self.clone.git("rev-parse", f"{commit}^{{tree}}")
        if tree not in self.runs:
            self._check_out(commit)
            began = time.monotonic()
            code, output, errors = finish(self.command, SUITE_SECONDS, shell=True, cwd=self.folder, env=self._environ())
            self.runs[tree] = run = read_run(code, f"{output}\n{errors}", time.monotonic() - began)
            if code is not None:
                append_line(self.record, {"tree": tree, "command": self.command, "run": asdict(run)})
        return self.runs[tree]

    def _check_out(self, commit):
        git(self.folder, "checkout", "--quiet", "--force", "--detach", commit)
        git(self.folder, "clean", "-qfdx", "--exclude=/target")
        for name in DEPENDENCIES:
            if (self.clone.path / name).exists():
                (self.folder / name).symlink_to(self.clone.path / name)
        # An editable install may have written a module, such as `_version.py`, among the sources.
        for path in self.clone.git("ls-files", "-z", "--others", "--directory").split("\0"):
            copy = self.folder / path
            if path.endswith(".py") and copy.parent.is_dir() and not copy.exists():
                shutil.copy(self.clone.path / path, copy)

    def _environ(self):
        return {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ} | {
            "PATH": f"{self.clone.path}/.venv/bin:{self.folder}/node_modules/.bin:{os.environ['PATH']}",
            # Ahead of the editable install, which points at the clone.
            "PYTHONPATH": f"{self.folder}/src:{self.folder}",
            "CI": "true",
            "NO_COLOR": "1",
            "GOPROXY": "off",
        }


def broken(path, content):
    """A source file that fails when it is loaded."""
    endings = {
        ".py": b"raise RuntimeError",
        ".go": b'func init() { panic("loaded") }',
        ".rs": b'compile_error!("loaded");',
    }
    return b"%s\n%s\n" % (content, endings.get(Path(path).suffix, b'throw new Error("loaded");'))


def confirms_missing(claim, runs):
    """Whether the runs show that a claim does not hold.

    A and C have the old code, B and D the new. A and B have the old tests. X is D with its changed source broken.
    """
    a, b, c, d = (runs[name] for name in "ABCD")
    match claim:
        case "green":
            return d.red
        case "kept":
            broke = b.red and (a.green or bool(set(b.failed) - set(a.failed)))
            hidden = a.red and b.red and (d.green or bool(set(a.failed) & set(b.failed) - set(d.failed)))
            return broke or hidden or (d.exit is not None and d.passed < b.passed)
        case "shown":
            fail_anyway = c.red and d.red and set(c.failed) <= set(d.failed) and d.passed <= c.passed
            # A test can be compiled only for the old code, as by a feature that is off there.
            are_gone = bool(c.failed and c.passed and d.listed) and set(c.failed).isdisjoint(d.listed)
            return c.green or fail_anyway or are_gone
        case "connected":
            x = runs["X"]
            return x.green or (x.red and d.red and x.passed >= d.passed)
    raise ValueError(f"there is no claim {claim}")


def confirms(outcome, missing, runs):
    """Whether the runs bear a verdict out. A refusal, or a verdict that names no missing claim, never is."""
    if outcome == "verified":
        return runs["D"].green and not confirms_missing("kept", runs)
    return bool(missing) and all(confirms_missing(claim, runs) for claim in missing)
