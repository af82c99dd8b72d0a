"""The `wakeline demo` command. It runs in a sample repository and a home folder of its own, apart from the user's."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from wakeline.cli.demo import story
from wakeline.cli.demo.endpoint import serving
from wakeline.launcher import this_machine

SAMPLE = Path(__file__).with_name("sample")
"""Its files end in `.txt`, so that no tool takes them for Wakeline's own code and tests."""

_CONFIG = """\
# These models are the demo's script. They answer only while `wakeline demo` runs.
[models]
default = "openai/scripted-a"
coders = ["openai/scripted-a", "openai/scripted-b"]

[memory]
embedder = "none" # The default would download a model.

[prices]
"openai/scripted-a" = { input = 0, output = 0 }
"openai/scripted-b" = { input = 0, output = 0 }

[context_windows]
"openai/scripted-a" = 200_000
"openai/scripted-b" = 200_000
"""
_INHERITED = (
    *("HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYENV_ROOT"),
    *("TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR"),
)
_OPENING = """\
Wakeline demo. The model is SCRIPTED: its replies are fixed, so this needs no key and costs nothing.
The services, the sandbox, git and the tests are real.
The sample repository prices goods for a shop, and one of its tests fails.
"""
_IN_THE_SHELL = """\
This shell is in that repository, with a home folder and a model of its own. The script knows only the steps of
docs/tutorial.md. `exit` leaves the shell, and the files stay in {folder}.
"""
_CLOSING = """
The delivered branch, {branch}:

{log}
Look at the session. It stays until you delete {folder}.

  WAKELINE_HOME={home} {wakeline} status
  WAKELINE_HOME={home} {wakeline} events

Or see it in the dashboard, with: WAKELINE_HOME={home} {wakeline} up

That model was scripted. To use a real one, set your provider's key and give litellm's name for the model:

  export OPENAI_API_KEY=...    # or ANTHROPIC_API_KEY, GEMINI_API_KEY, ...
  {wakeline} run "YOUR GOAL" --repo YOUR_REPOSITORY --model openai/gpt-6.2-sol

`{wakeline} init` writes a config, where you can name two coder models that review each other."""


@dataclass(frozen=True)
class DemoFolder:
    folder: Path

    @property
    def repo(self) -> Path:
        return self.folder / "till"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def build(self) -> None:
        self.home.mkdir(mode=0o700, parents=True)
        (self.home / "config.toml").write_text(_CONFIG, encoding="utf-8")
        for source in SAMPLE.rglob("*.txt"):
            target = self.repo / source.relative_to(SAMPLE).with_suffix("")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
        self.git("init", "--initial-branch=main")
        self.git("config", "user.name", "Wakeline demo")
        self.git("config", "user.email", "demo@wakeline.invalid")
        self.git("add", "--force", ".")
        self.git("commit", "--message", "feat: read and show prices")

    def add_quick_fix(self) -> None:
        """A branch for `wakeline check`. It makes the suite pass by changing the test, and leaves the bug."""
        test = self.repo / "tests/test_money.py"
        self.git("switch", "--create", "quick-fix")
        test.write_bytes(test.read_bytes().replace(b"1999", b"1998"))
        self.git("commit", "--all", "--message", "fix: make the tests pass")
        self.git("switch", "main")

    def git(self, *arguments: str) -> str:
        return this_machine.Git(self.repo, _environment()).run(*arguments).decode()

    def environment(self, model_url: str) -> dict[str, str]:
        model = {"OPENAI_API_BASE": model_url, "OPENAI_API_KEY": "no-key-for-the-scripted-model"}
        return {**_environment(), **model, "WAKELINE_HOME": str(self.home)}


def _environment() -> dict[str, str]:
    """Only named variables are inherited, so no key, proxy or setting of the user's reaches the demo."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # The sample's tests need a python3, and ours may be the only one on the machine.
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return {**inherited, "PATH": path, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def _open() -> DemoFolder:
    if problem := this_machine.git_problem():
        print(problem, file=sys.stderr)
        raise SystemExit(2)
    demo_folder = DemoFolder(Path(tempfile.mkdtemp(prefix="wakeline-demo-")))
    demo_folder.build()
    print(_OPENING, file=sys.stderr, flush=True)
    return demo_folder


def shell() -> None:
    demo_folder = _open()
    demo_folder.add_quick_fix()
    print(_IN_THE_SHELL.format(folder=demo_folder.folder), file=sys.stderr, flush=True)
    # The user's start-up files could bring back their keys and their home folder, and their history is not ours to cut.
    command = ["bash", "--norc"] if shutil.which("bash") else ["sh"]
    own = {"PS1": "(demo) $ ", "HISTFILE": str(demo_folder.folder / "history")}
    signal.signal(signal.SIGINT, lambda *_: None)
    with serving(story.reply) as model_url:
        subprocess.run(command, cwd=demo_folder.repo, env=demo_folder.environment(model_url) | own)


def demo() -> None:
    demo_folder = _open()
    with serving(story.reply) as model_url:
        exit_code = _run_session(demo_folder, model_url)
        if exit_code != 0:
            print(f"\nThe demo did not reach `verified`. Its files are in {demo_folder.folder}.", file=sys.stderr)
            raise SystemExit(exit_code if exit_code > 0 else 128 - exit_code)
        print(_closing(demo_folder), flush=True)
        if sys.stdin.isatty() and sys.stdout.isatty():
            _serve_dashboard(demo_folder, model_url)


def _run_session(demo_folder: DemoFolder, model_url: str) -> int:
    command = [sys.executable, "-I", "-m", "wakeline.cli", "run", story.GOAL, "--repo", str(demo_folder.repo), "--yes"]
    with subprocess.Popen(command, env=demo_folder.environment(model_url), stdin=subprocess.DEVNULL) as session:
        # Ctrl-C reaches the session from the terminal, and the model has to stay up until the session has stopped.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: session.terminate())
        return session.wait()


def _serve_dashboard(demo_folder: DemoFolder, model_url: str) -> None:
    """The scripted model stays up too, so that the session can be forked from there."""
    print("\nStarting the dashboard. It stays up until Ctrl-C.", flush=True)
    command = [sys.executable, "-I", "-m", "wakeline.cli", "up", "--port", "0"]
    # Ctrl-C is for `up`, which would inherit an ignored signal.
    signal.signal(signal.SIGINT, lambda *_: None)
    with subprocess.Popen(command, env=demo_folder.environment(model_url), stdin=subprocess.DEVNULL) as up:
        signal.signal(signal.SIGTERM, lambda *_: up.terminate())
        up.wait()


def _closing(demo_folder: DemoFolder) -> str:
    branch = demo_folder.git("for-each-ref", "--format=%(refname:short)", "refs/heads/feature").strip()
    installed = Path(sys.executable).with_name("wakeline")
    on_path = Path(shutil.which("wakeline") or "").resolve() == installed.resolve()
    return _CLOSING.format(
        branch=branch,
        log=demo_folder.git("log", "--reverse", "--format=  %h %s", f"main..{branch}"),
        folder=demo_folder.folder,
        home=shlex.quote(str(demo_folder.home)),
        wakeline="wakeline" if on_path or not installed.exists() else shlex.quote(str(installed)),
    )
