"""The `wakeline demo` command."""

import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from wakeline.cli.demo import story
from wakeline.cli.demo.scripted_model import ScriptedModel
from wakeline.cli.demo.stage import Stage

_OPENING = """\
Wakeline demo. The model is SCRIPTED: its replies are fixed, so this needs no key and costs nothing.
The services, the sandbox, git and the tests are real.
The sample repository prices goods for a shop, and one of its tests fails.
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


def demo() -> None:
    if shutil.which("git") is None:
        print("git is not installed; run: sudo apt-get install git (on macOS: brew install git)", file=sys.stderr)
        raise SystemExit(2)
    stage = Stage(Path(tempfile.mkdtemp(prefix="wakeline-demo-")))
    stage.build()
    print(_OPENING, file=sys.stderr, flush=True)
    with ScriptedModel(story.reply) as model:
        exit_code = _run_session(stage, model.url)
        if exit_code != 0:
            print(f"\nThe demo did not reach `verified`. Its files are in {stage.folder}.", file=sys.stderr)
            raise SystemExit(exit_code if exit_code > 0 else 128 - exit_code)
        print(_closing(stage), flush=True)
        if sys.stdin.isatty() and sys.stdout.isatty():
            _serve_dashboard(stage, model.url)


def _run_session(stage: Stage, model_url: str) -> int:
    command = [sys.executable, "-I", "-m", "wakeline.cli", "run", story.GOAL, "--repo", str(stage.repo), "--yes"]
    with subprocess.Popen(command, env=stage.environment(model_url), stdin=subprocess.DEVNULL) as session:
        # Ctrl-C reaches the session from the terminal, and the model has to stay up until the session has stopped.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: session.terminate())
        return session.wait()


def _serve_dashboard(stage: Stage, model_url: str) -> None:
    """The scripted model stays up too, so that the session can be forked from there."""
    print("\nStarting the dashboard. It stays up until Ctrl-C.", flush=True)
    command = [sys.executable, "-I", "-m", "wakeline.cli", "up", "--port", "0"]
    # Ctrl-C is for `up`, which would inherit an ignored signal.
    signal.signal(signal.SIGINT, lambda *_: None)
    with subprocess.Popen(command, env=stage.environment(model_url), stdin=subprocess.DEVNULL) as up:
        signal.signal(signal.SIGTERM, lambda *_: up.terminate())
        up.wait()


def _closing(stage: Stage) -> str:
    branch = stage.git("for-each-ref", "--format=%(refname:short)", "refs/heads/feature").strip()
    installed = Path(sys.executable).with_name("wakeline")
    on_path = Path(shutil.which("wakeline") or "").resolve() == installed.resolve()
    return _CLOSING.format(
        branch=branch,
        log=stage.git("log", "--reverse", "--format=  %h %s", f"main..{branch}"),
        folder=stage.folder,
        home=shlex.quote(str(stage.home)),
        wakeline="wakeline" if on_path or not installed.exists() else shlex.quote(str(installed)),
    )
