"""Running the set-up command and starting the services, in a sandbox that is open."""

import json
import posixpath
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from wakeline.contracts.settings import Commands, Companion
from wakeline.contracts.workspace import CommandResult
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import one_line
from wakeline.services.workspace import inside
from wakeline.services.workspace.environments.manifests.inference import Install, infer, is_manifest
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.sandboxes import output, progress
from wakeline.services.workspace.sandboxes.sandbox import ANSWER_SECONDS, JobStatus, Sandbox
from wakeline.services.workspace.split.trees import GitVersion
from wakeline.services.workspace.workspace import Workspace

MAX_OUTPUT_CHARS = 5000
PROBE_SECONDS = 0.1
_ASSUME_UNCHANGED = 'cd "$ROOT" && git ls-files -z | git update-index --assume-unchanged -z --stdin'
_COMPLAINT = re.compile(r"(?i)\b(error|exception|fatal|not found|no such|denied|cannot|could not)\b|ERR_|\u00d7")
_SAYS_NOTHING = re.compile(r"(npm (error|ERR!)( code \w+)?|WARNING: Retrying .*)?\s*")


class NotReady(Exception):
    """The set-up or a service failed. The message is one line."""

    def __init__(self, cause: str, printed: str, refused: Mapping[Host, str] | None = None) -> None:
        super().__init__(cause)
        self.printed = printed
        self.refused = refused or {}

    def in_place_of(self, command: str) -> CommandResult:
        words = f"This was not run, because {self}\n{self.printed}".strip()
        return CommandResult(command=command, exit_code=1, seconds=0, output=words, cannot_run=str(self))


def variables(commands: Commands) -> dict[str, str]:
    of_services = {name: value for service in commands.services.values() for name, value in service.env.items()}
    return of_services | commands.env


async def run_setup(workspace: Workspace, commands: Commands, seconds: int, secrets: Secrets) -> None:
    assert commands.setup
    progress.note_start(commands.setup)
    await workspace.sandbox.start("setup", commands.setup, workspace.environ(variables(commands)))
    await await_setup(workspace, seconds, secrets, f"the set-up `{one_line(commands.setup, 200)}`")


async def watch_openings(workspace: Workspace) -> None:
    """Until `opened`. git is told that nothing has changed, or a mere `git describe --dirty` would open every file."""
    await workspace.sandbox.run(
        "index", _ASSUME_UNCHANGED, workspace.environ({"ROOT": str(workspace.launch.root)}), ANSWER_SECONDS
    )
    await workspace.sandbox.ask("watch_openings")


async def opened(workspace: Workspace) -> list[str] | None:
    """The tree's files that were opened, or None if that is not known."""
    await workspace.sandbox.ask("stop_all")
    paths: list[str] | None = json.loads(await workspace.sandbox.ask("opened"))
    return paths


async def await_setup(workspace: Workspace, seconds: int, secrets: Secrets, subject: str) -> None:
    """For the job `setup`. `subject` starts the sentence that tells of a failure."""
    status = await workspace.sandbox.wait("setup", seconds, then_kill=True)
    workspace.require_room()
    printed, refused = _printed(status, secrets), workspace.take_refusals()
    if status.exit_code != 0:
        ending = f"timed out after {seconds} s" if status.killed else f"exited with {status.exit_code}"
        cause = one_line(" ".join(refused.values()), 400) or _complaint(printed)
        raise NotReady(f"{subject} {ending}: {cause}", printed, refused)


async def renew_builds(workspace: Workspace, commands: Commands, seconds: int) -> None:
    """What cannot be built again is named among the tests' `old_builds`."""
    if script := workspace.launch.renewal:
        progress.note_start("rebuild the packages that changed")
        await workspace.sandbox.run("renewal", script, workspace.environ(variables(commands)), seconds)


async def start_services(workspace: Workspace, commands: Commands, seconds: int, secrets: Secrets) -> None:
    """One after the other, so that a service can use those before it."""
    sandbox, environ = workspace.sandbox, workspace.environ(variables(commands))
    for name, service in commands.services.items():
        job = f"service {name}"
        progress.note_start(f"start the {job}")
        await sandbox.start(job, service.start, environ, lasting=True)
        status, probe = await _await_readiness(sandbox, job, service, environ, seconds)
        if status.exit_code is None and (probe is None or probe.exit_code == 0):
            continue
        workspace.require_room()
        printed = _printed(status, secrets)
        if status.exit_code is not None:
            cause = _complaint(printed) if status.exit_code else "its start command must stay in the foreground"
            raise NotReady(f"the service {name} exited with {status.exit_code} before it was ready: {cause}", printed)
        assert probe and service.ready
        probed = _printed(probe, secrets)
        cause = f"`{one_line(service.ready, 200)}` exited with {probe.exit_code}: {_complaint(probed)}"
        raise NotReady(f"the service {name} was not ready after {seconds} s: {cause}", f"{printed}\n{probed}".strip())


async def _await_readiness(
    sandbox: Sandbox, job: str, service: Companion, environ: Mapping[str, str], seconds: int
) -> tuple[JobStatus, JobStatus | None]:
    """Gives the service and its last probe, once it is ready, has ended, or has run out of time."""
    deadline = time.monotonic() + seconds
    while True:
        status = await sandbox.wait(job, PROBE_SECONDS)
        if status.exit_code is not None or not service.ready:
            return status, None
        probe = await sandbox.run("probe", service.ready, environ, max(deadline - time.monotonic(), 1))
        if probe.exit_code == 0 or time.monotonic() > deadline:
            return await sandbox.wait(job, 0), probe


def _printed(status: JobStatus, secrets: Secrets) -> str:
    return output.shown(status.output, secrets, MAX_OUTPUT_CHARS).strip()


def _complaint(printed: str) -> str:
    lines = [line for line in printed.splitlines() if not _SAYS_NOTHING.fullmatch(line)] or ["it printed nothing"]
    return one_line(next(filter(_COMPLAINT.search, lines), lines[-1]), 300)


CONFINED = "WAKELINE_CONFINED"
"""Tells `inside/virtualenv.py` that no write can reach the user's own files."""
NOTE = (
    "[The checks will install the dependencies as they are now declared, and fail if a lock file disagrees. "
    "Run the project's package manager, to update its lock file and to have them here too.]"
)
_HELPER = Path(inside.__file__).with_name("virtualenv.py")
_IN_VIRTUALENV = """\
VIRTUAL_ENV=$(python3 "$SCRIPTS/wakeline_pip.py" own {root} {place}) || exit
export VIRTUAL_ENV PATH="$VIRTUAL_ENV/bin:$PATH"
wakeline_pip() {{ "$VIRTUAL_ENV/bin/python" "$SCRIPTS/wakeline_pip.py" "$@"; }}
"""


def installs_between(clone: Clone, before: str, after: str, commands: Commands) -> list[Install]:
    """Blocks."""
    if commands.setup or before == after:
        return []
    changed = list(filter(is_manifest, clone.changes(before, after)))
    return infer(changed, GitVersion(clone, before), GitVersion(clone, after), commands, clone.repository.folder)


def described(installs: Sequence[Install]) -> str:
    names = [path for install in installs for path in install.changed]
    return f"the dependencies in {one_line(', '.join(names), 200)}"


async def run_installs(
    workspace: Workspace,
    installs: Sequence[Install],
    env: Mapping[str, str],
    seconds: int,
    secrets: Secrets,
    *,
    is_strict: bool,
) -> None:
    """Raises `NotReady`. An installer may rewrite a lock file."""
    scripts = f"{workspace.launch.environ['TMPDIR']}/wakeline-install"
    for install in installs:
        for name, text in {"wakeline_pip.py": _HELPER.read_text(), **install.recipe.scripts}.items():
            await workspace.sandbox.ask("write", text.encode(), path=f"{scripts}/{name}")
        command = _command(install, str(workspace.launch.root), is_strict=is_strict)
        await workspace.sandbox.start("setup", command, workspace.environ({**env, "SCRIPTS": scripts}))
        progress.note_start(f"install {described([install])}")
        failure = f"{described([install])} cannot be installed. The installer"
        await await_setup(workspace, seconds, secrets, failure)


def _command(install: Install, root: str, *, is_strict: bool) -> str:
    recipe, place = install.recipe, posixpath.join(root, install.checked_from, ".venv")
    entering = _IN_VIRTUALENV.format(root=shlex.quote(root), place=shlex.quote(place)) * recipe.in_virtualenv
    folder = shlex.quote(posixpath.join(root, install.folder))
    return f"cd {folder} || exit\n{entering}{recipe.strict if is_strict else recipe.lenient}"
