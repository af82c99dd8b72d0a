"""Wakeline as users install it, into an environment that cannot see the checkout."""

import ast
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from wakeline.cli.demo import story
from wakeline.cli.demo.command import DemoFolder
from wakeline.cli.demo.endpoint import serving
from wakeline.services.workspace.inside.capture import Capture
from wakeline.services.workspace.inside.jobs import Job

CHECKOUT = Path(__file__).parents[2]
PACKAGES = ("contracts/", "event_store/", "services/", "gateway/", "infra/launcher/", "infra/cli/")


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


def install(package, folder, *options):
    """Gives the virtualenv, once it is known to hold every file of the packages."""
    source, venv = folder / "source", folder / "venv"
    paths = copy_working_tree(source)
    uv("venv", "--python", sys.executable, venv, cwd=folder)
    uv("pip", "install", "--python", venv, *options, package(source), cwd=folder)
    shutil.rmtree(source)

    (installed,) = venv.glob("lib/*/site-packages/wakeline")
    shipped = {str(path.relative_to(installed)) for path in installed.rglob("*") if path.is_file()}
    assert {path.removeprefix("infra/") for path in paths if path.startswith(PACKAGES)} - shipped == set()
    return venv


def test_a_git_url_installs_the_same_files_and_the_command(tmp_path):
    venv = install(git_url, tmp_path, "--no-deps")
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert "resume" in run(venv / "bin/wakeline", "--help", cwd=tmp_path)


def test_an_installed_wheel_reaches_verified_with_only_its_declared_dependencies(tmp_path):
    venv = install(wheel, tmp_path, "--constraints", CHECKOUT / "constraints.txt")
    stage = DemoFolder(tmp_path / "stage")
    stage.build()
    with serving(story.reply) as model_url:
        command = [venv / "bin/wakeline", "run", story.GOAL, "--yes", "--json"]
        environment = stage.environment(model_url) | {"PYTHONDONTWRITEBYTECODE": "1"}
        printed = run(*command, cwd=stage.repo, env=environment)
    result = json.loads(printed.splitlines()[-1])
    assert result["outcome"] == "verified"
    assert "Decimal(price)" in stage.git("show", f"{result['branch']}:till/money.py")
    for module in ("cli/commands/__pycache__/run", "services/workspace/inside/__pycache__/runner"):
        assert list(venv.glob(f"lib/*/site-packages/wakeline/{module}.*.pyc")), f"{module} is compiled at every start"
    shutil.rmtree(venv)  # Hundreds of megabytes, which pytest would keep.


def test_nothing_is_raised_inside_except_star_which_debians_python_would_wrap_in_a_group():
    texts = [path.read_text() for package in PACKAGES for path in (CHECKOUT / package).rglob("*.py")]
    nodes = [node for text in texts if "except*" in text for node in ast.walk(ast.parse(text))]
    handlers = [handler for node in nodes if isinstance(node, ast.TryStar) for handler in node.handlers]
    assert handlers and not [node for each in handlers for node in ast.walk(each) if isinstance(node, ast.Raise)]


def test_a_command_gets_its_own_session_under_a_python_that_cannot_spawn_one(monkeypatch):
    spawn = os.posix_spawnp

    def as_in_conda(*arguments, setsid=False, **options):
        if setsid:
            raise NotImplementedError
        return spawn(*arguments, **options)

    monkeypatch.setattr(os, "posix_spawnp", as_in_conda)
    job = Job(["cat", "/proc/self/stat"], dict(os.environ), Capture(1000), stderr=True, stdio=(0, 0))
    os.waitpid(job.pid, 0)
    job.read()
    os.close(job.pipe)
    assert int(job.output.head.split()[5]) == job.pid
