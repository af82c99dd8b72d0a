"""Runs the set-up (the project's command, or the inferred installs) and starts the services in a live sandbox."""

import json
import posixpath
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.project_commands import Commands, SandboxService
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import one_line
from wakeline.services.workspace import inside
from wakeline.services.workspace.environments.manifests.inference import Install, infer, is_manifest
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.tree_files import GitTree
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.sandboxes import output, progress
from wakeline.services.workspace.sandboxes.sandbox import ANSWER_SECONDS, JobStatus, Sandbox
from wakeline.services.workspace.workspace import Workspace

MAX_OUTPUT_CHARS = 5000
PROBE_SECONDS = 0.1
_ASSUME_UNCHANGED = 'cd "$ROOT" && git ls-files -z | git update-index --assume-unchanged -z --stdin'
_ERROR_LINE = re.compile(r"(?i)\b(error|exception|fatal|not found|no such|denied|cannot|could not)\b|ERR_|\u00d7")
_NOISE = re.compile(r"(npm (error|ERR!)( code \w+)?|WARNING: Retrying .*)?\s*")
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


class NotReady(Exception):
    """The set-up or a service failed. The message is one line."""

    def __init__(self, cause: str, printed: str, refused: Mapping[Host, str] | None = None) -> None:
        super().__init__(cause)
        self.printed = printed
        self.refused = refused or {}

    def in_place_of(self, command: str) -> CommandResult:
        words = f"This was not run, because {self}\n{self.printed}".strip()
        return CommandResult(command=command, exit_code=1, seconds=0, output=words, cannot_run=str(self))


@dataclass(frozen=True)
class Setup:
    """What to run for one tree: the project's own `setup` command, or else the installs inferred from its manifests."""

    commands: Commands
    installs: Sequence[Install]
    is_strict: bool

    @property
    def is_needed(self) -> bool:
        return bool(self.commands.setup or self.installs)

    @property
    def shown(self) -> str:
        return self.commands.setup or f"(the install of {_described(self.installs)})"


def variables(commands: Commands) -> dict[str, str]:
    of_services = {name: value for service in commands.services.values() for name, value in service.env.items()}
    return of_services | commands.env


def installs_between(clone: Clone, before: str, after: str, commands: Commands) -> list[Install]:
    """The installs that going from one tree to the other needs. Empty if the project has a set-up. Blocking."""
    if commands.setup or before == after:
        return []
    changed = list(filter(is_manifest, clone.changes(before, after)))
    return infer(changed, GitTree(clone, before), GitTree(clone, after), commands, clone.repository.folder)


def _described(installs: Sequence[Install]) -> str:
    names = [path for install in installs for path in install.changed]
    return f"the dependencies in {one_line(', '.join(names), 200)}"


async def run_setup(workspace: Workspace, setup: Setup, seconds: int, secrets: Secrets, *, confined: bool) -> None:
    """Raises `NotReady` if a command fails. An installer may rewrite a lock file."""
    given = variables(setup.commands)

    async def run(command: str, env: Mapping[str, str], subject: str) -> None:
        status = await workspace.sandbox.run("setup", command, workspace.environ({**given, **env}), seconds)
        workspace.require_room()
        printed, refused = _printed(status, secrets), workspace.take_refusals()
        if status.exit_code != 0:
            ending = f"timed out after {seconds} s" if status.killed else f"exited with {status.exit_code}"
            cause = one_line(" ".join(refused.values()), 400) or _error_line(printed)
            raise NotReady(f"{subject} {ending}: {cause}", printed, refused)

    if command := setup.commands.setup:
        progress.note_start(command)
        await run(command, {}, f"the set-up `{one_line(command, 200)}`")
    for install in setup.installs:
        scripts = f"{workspace.launch.environ['TMPDIR']}/wakeline-install"
        for name, text in {"wakeline_pip.py": _HELPER.read_text(), **install.installer.scripts}.items():
            await workspace.sandbox.ask("write", text.encode(), path=f"{scripts}/{name}")
        progress.note_start(f"install {_described([install])}")
        command = _install_command(install, str(workspace.launch.root), is_strict=setup.is_strict)
        env = {"SCRIPTS": scripts} | ({CONFINED: "1"} if confined else {})
        await run(command, env, f"{_described([install])} cannot be installed. The installer")


def _install_command(install: Install, root: str, *, is_strict: bool) -> str:
    installer, place = install.installer, posixpath.join(root, install.checked_from, ".venv")
    entering = _IN_VIRTUALENV.format(root=shlex.quote(root), place=shlex.quote(place)) * installer.in_virtualenv
    folder = shlex.quote(posixpath.join(root, install.folder))
    return f"cd {folder} || exit\n{entering}{installer.strict if is_strict else installer.lenient}"


async def watch_opened_files(workspace: Workspace) -> None:
    """Starts to record file opens. git must assume no changes, or `git describe --dirty` would open every file."""
    environ = workspace.environ({"ROOT": str(workspace.launch.root)})
    await workspace.sandbox.run("index", _ASSUME_UNCHANGED, environ, ANSWER_SECONDS)
    await workspace.sandbox.ask("watch_openings")


async def opened_files(workspace: Workspace) -> list[str] | None:
    """The tree's files that were opened, or None if that is not known."""
    await workspace.sandbox.ask("stop_all")
    paths: list[str] | None = json.loads(await workspace.sandbox.ask("opened"))
    return paths


async def renew_builds(workspace: Workspace, commands: Commands, seconds: int) -> None:
    """Rebuilds the copied build output whose sources changed. Any that fails is listed in the tests' `old_builds`."""
    if script := workspace.launch.renewal:
        progress.note_start("rebuild the packages that changed")
        await workspace.sandbox.run("renewal", script, workspace.environ(variables(commands)), seconds)


async def start_services(workspace: Workspace, commands: Commands, seconds: int, secrets: Secrets) -> None:
    """Starts the services in order, each once the one before it is ready. Raises `NotReady` if one fails."""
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
            cause = _error_line(printed) if status.exit_code else "its start command must stay in the foreground"
            raise NotReady(f"the service {name} exited with {status.exit_code} before it was ready: {cause}", printed)
        assert probe and service.ready
        probed = _printed(probe, secrets)
        cause = f"`{one_line(service.ready, 200)}` exited with {probe.exit_code}: {_error_line(probed)}"
        raise NotReady(f"the service {name} was not ready after {seconds} s: {cause}", f"{printed}\n{probed}".strip())


async def _await_readiness(
    sandbox: Sandbox, job: str, service: SandboxService, environ: Mapping[str, str], seconds: int
) -> tuple[JobStatus, JobStatus | None]:
    """Waits until the service is ready, exits or times out. Returns its status and that of the last probe."""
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


def _error_line(printed: str) -> str:
    lines = [line for line in printed.splitlines() if not _NOISE.fullmatch(line)] or ["it printed nothing"]
    return one_line(next(filter(_ERROR_LINE.search, lines), lines[-1]), 300)
