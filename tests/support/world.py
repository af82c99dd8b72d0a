"""A user's machine: a home folder, a repository, a scripted model, and the `wakeline` command."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from typer import testing

from tests.support.crew import part_of
from tests.support.forking import WAKELINE, Forked, fork_hosts
from tests.support.plain_machine import use_plain_machine
from tests.support.repositories import git, make_repository
from tests.support.scripted_model import ScriptedModel
from wakeline.cli import app

API_KEY = "sk-scripted-5f1c0de5ec2e7a9b"
CONFIG = """
[models]
default = "openai/lead"
coders = ["openai/a", "openai/b"]
[prices."openai/lead"]
input = 1.0
output = 4.0
[prices."openai/a"]
input = 1.0
output = 4.0
[prices."openai/b"]
input = 1.0
output = 4.0
"""

CALC = "def add(a, b):\n    return a + b\n\n\n\n\n\ndef sub(a, b):\n    return a - b\n"
BROKEN_CALC = CALC.replace("a + b", "a * b")
TESTS = """from calc import add, sub


def test_add():
    assert add(2, 3) == 5


def test_sub():
    assert sub(5, 3) == 2
"""
PROJECT = {
    "calc.py": CALC,
    "test_calc.py": TESTS,
    "wakeline.toml": '[env]\nPYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"\n',
}
_command_of = cache(testing._get_command)  # Otherwise all the flags are built again for each command.


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    @property
    def final(self):
        return self.lines[-1]

    @property
    def session(self):
        return self.final["session_id"]

    @property
    def ending(self):
        assert self.stdout and "outcome" in self.final, self.stderr
        return self.code, self.final["outcome"]


class World:
    def __init__(self, folder, monkeypatch, stack, *, warm=False):
        """With `warm`, commands and hosts are forked. That is quicker, and says nothing of their start-up."""
        self.folder = folder
        self.home = folder / "home"
        self.repo = folder / "project"
        self._monkeypatch = monkeypatch
        self._stack = stack
        self._script = None
        self._start = Forked if warm else subprocess.Popen
        self.model = stack.enter_context(ScriptedModel(lambda asked: self._script(asked)))
        self.home.mkdir()
        if warm:
            fork_hosts(monkeypatch)
            use_plain_machine(monkeypatch, folder / "users-home")
            monkeypatch.setattr(testing, "_get_command", _command_of)
        self.configure()
        monkeypatch.setenv("WAKELINE_HOME", str(self.home))
        monkeypatch.setenv("OPENAI_API_BASE", self.model.url)
        monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
        monkeypatch.setenv("PATH", f"{sys.prefix}/bin", prepend=":")

    def configure(self, more="", *, embedder="none", **memory):
        """No embedder is downloaded, and no model reflects unless a test asks for that."""
        self._monkeypatch.setenv("WAKELINE_MEMORY__EMBEDDER", embedder)
        chosen = {"reflect": False, **memory}
        table = "".join(f"{key} = {json.dumps(value)}\n" for key, value in chosen.items())
        (self.home / "config.toml").write_text(f"{CONFIG}{more}\n[memory]\n{table}")

    def project(self, files=None):
        """Commit the calculator project, with these files added, replaced or (as None) left out."""
        files = {**PROJECT, **(files or {})}
        return make_repository(self.repo, {path: text for path, text in files.items() if text is not None})

    def branch(self, files, subject, name="work"):
        """Commit these files, or with None their removal, on a branch that is checked out."""
        self.git("checkout", "-q", "-B", name)
        for path, text in files.items():
            file = self.repo / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink() if text is None else file.write_text(text)
        self.git("add", "--all")
        self.git("commit", "-q", "-m", subject)

    def script(self, script):
        self._script = script

    def cli(self, *arguments):
        """Runs in this process, which saves importing litellm for each test."""
        result = testing.CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return Result(result.exit_code, result.stdout, result.stderr)

    def run(self, script, *options, goal="Improve the calculator", yes=True):
        self.script(script)
        if not self.repo.exists():
            self.project()
        return self.cli("run", goal, "--repo", self.repo, "--json", *(["--yes"] if yes else []), *options)

    def spawn(self, *arguments, **options):
        """Runs as a process of its own, which is killed at the end of the test if it is still there."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*WAKELINE, *map(str, arguments)]
        process = self._stack.enter_context(self._start(command, text=True, **{**pipes, **options}))
        self._stack.callback(process.kill)
        return process

    def call(self, *arguments):
        """Runs as a process of its own, to its end. For use while another command runs in this one."""
        return wait_for(self.spawn(*arguments))

    def events(self, session, *types):
        envelopes = self.cli("events", session).lines
        return [envelope for envelope in envelopes if not types or envelope["type"] in types]

    def data(self, session, *types):
        return [envelope["data"] for envelope in self.events(session, *types)]

    def asked(self, part):
        """The requests of "plan", "review", "gate", or a task's coder."""
        return [asked for asked in self.model.requests if part_of(asked) in (part, ("coder", part))]

    def git(self, *arguments):
        return git(self.repo, *arguments).strip()

    def delivered(self, result, path):
        command = ["git", "-C", self.repo, "show", f"{result.final['branch']}:{path}"]
        return subprocess.run(command, check=True, capture_output=True).stdout.decode()


def wait_for(process):
    stdout, stderr = process.communicate(timeout=180)
    return Result(process.returncode, stdout, stderr)
