"""Finding and running the installs that a tree needs, where the project names no set-up."""

import posixpath
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from wakeline.contracts.settings import Commands
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import one_line
from wakeline.services.workspace import inside
from wakeline.services.workspace.environments import preparation
from wakeline.services.workspace.environments.manifests.inference import Install, infer, is_manifest
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.sandboxes import progress
from wakeline.services.workspace.sides.trees import GitVersion
from wakeline.services.workspace.workspace import Workspace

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
        await preparation.await_setup(workspace, seconds, secrets, failure)


def _command(install: Install, root: str, *, is_strict: bool) -> str:
    recipe, place = install.recipe, posixpath.join(root, install.checked_from, ".venv")
    entering = _IN_VIRTUALENV.format(root=shlex.quote(root), place=shlex.quote(place)) * recipe.in_virtualenv
    folder = shlex.quote(posixpath.join(root, install.folder))
    return f"cd {folder} || exit\n{entering}{recipe.strict if is_strict else recipe.lenient}"
