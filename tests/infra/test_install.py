"""Wakeline as users install it, into an environment that cannot see the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from wakeline.launcher.demo import story
from wakeline.launcher.demo.scripted_model import ScriptedModel
from wakeline.launcher.demo.stage import Stage

CHECKOUT = Path(__file__).parents[2]
PACKAGES = ("contracts/", "event_store/", "services/", "gateway/", "infra/launcher/")


def run(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments, cwd):
    program = shutil.which("uv", path=f"{CHECKOUT / '.tools/bin'}:{os.environ['PATH']}")
    assert program, "uv is not installed: run `make test`"
    return run(program, *arguments, cwd=cwd)


def copy_working_tree(source):
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0")
    paths = [path for path in listed if path and os.path.lexists(CHECKOUT / path)]
    for path in paths:
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / path, source / path, follow_symlinks=False)
    return paths


def wheel(source):
    uv("build", "--python", sys.executable, cwd=source)
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(source):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Copy the working tree"]):
        run(*git, *arguments, cwd=source, env=env)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_wakeline_reaches_verified(package, tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    paths = copy_working_tree(source)
    uv("venv", "--python", sys.executable, venv, cwd=tmp_path)
    # The wheel shows that the dependencies are all declared. The other borrows this environment's, which are compiled.
    uv("pip", "install", "--python", venv, *["--no-deps"] * (package is git_url), package(source), cwd=tmp_path)
    shutil.rmtree(source)

    (installed,) = venv.glob("lib/*/site-packages/wakeline")
    if package is git_url:
        installed.with_name("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shipped = {str(path.relative_to(installed)) for path in installed.rglob("*") if path.is_file()}
    assert {path.removeprefix("infra/") for path in paths if path.startswith(PACKAGES)} - shipped == set()

    stage = Stage(tmp_path / "stage")
    stage.build()
    with ScriptedModel(story.reply) as model:
        command = [venv / "bin/wakeline", "run", story.GOAL, "--yes", "--json"]
        environment = stage.environment(model.url) | {"PYTHONDONTWRITEBYTECODE": ""}
        printed = run(*command, cwd=stage.repo, env=environment)
    result = json.loads(printed.splitlines()[-1])
    assert result["outcome"] == "verified"
    assert "Decimal(price)" in stage.git("show", f"{result['branch']}:till/money.py")
    shutil.rmtree(venv)  # Hundreds of megabytes, which pytest would keep.
