"""What each kind of sandbox implements. All start the same runner, and the rest of the service talks only to that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from wakeline.contracts.project_commands import Commands
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.git.clone import File
from wakeline.services.workspace.git.extras import GitExtras
from wakeline.services.workspace.git.lfs import LargeFile
from wakeline.services.workspace.git.listings import Entry
from wakeline.services.workspace.network.proxy import Count
from wakeline.services.workspace.sandboxes.sandbox import Sandbox

if TYPE_CHECKING:
    from wakeline.services.workspace.outside.installation import AgentCommand

Allowed = Callable[[], Sequence[str]]
"""Gives the allow-list as it is now."""


@dataclass(frozen=True)
class Contents:
    tree: str
    branch: str
    entries: Mapping[str, Entry]
    converted: Sequence[File]
    """The files whose bytes in a working tree are not those that are stored."""
    large: Mapping[str, LargeFile]
    """The Git LFS files that are to have their content."""
    before: str | None = None
    """The tree of `HEAD~`, where that has to be the code before a change."""
    is_for_a_coder: bool = False


@dataclass(frozen=True)
class SandboxOptions:
    """What a sandbox is to have besides its tree."""

    layer: Layer | None = None
    for_setup: bool = False
    """The sandbox is to make a layer, so what it installs is kept."""
    for_services: bool = False
    online: bool = False
    for_checks: bool = False
    """No agent has had the sandbox, and it holds nothing but its tree."""
    for_agent: bool = False
    """An agent works in the sandbox, so what it installs is kept for this workspace's next sandbox."""
    adds: bool = False
    """With `for_setup`: the set-up is an inferred one, which adds to what the user has installed."""
    agent: "AgentCommand | None" = None
    """The outside agent that is to run in the sandbox. No other sandbox is shown its installation."""

    @property
    def replaces_installed(self) -> bool:
        """Whether a set-up's environment takes the place of the user's."""
        return not self.layer.adds if self.layer else self.for_setup and not self.adds


@dataclass(frozen=True)
class PlacedAgent:
    """An outside agent's command, variables and home folder, as seen from inside."""

    argv: Sequence[str]
    env: Mapping[str, str]
    home: Path
    linked: Sequence[str] | None = None
    """The entries of the usual home folder that its own links to. None is all of them."""
    installed_in: Sequence[str] = ()
    """The folders of the usual home folder that hold its installation. It may keep its conversation there too."""


@dataclass(frozen=True)
class Launch:
    """A sandbox that has started. The paths are as seen from inside."""

    sandbox: Sandbox
    environ: dict[str, str]
    root: Path
    python: str
    is_fresh: bool
    """The files were just checked out. Otherwise they are as an earlier sandbox left them."""
    notes: Sequence[str] = ()
    """Which environment each folder has and why, and what was copied from the user's builds: sentences for a person."""
    renewal: str | None = None
    """A script to run before any check. It builds again what was copied from an older build."""
    agent: PlacedAgent | None = None


class Backend(Protocol):
    """Holds one workspace's files, and starts sandboxes on them."""

    path: Path
    """Its folder on the host."""
    git: GitExtras

    async def open(self, contents: Contents, options: SandboxOptions) -> Launch: ...

    def is_generated(self, path: str) -> bool:
        """Whether the file was put there for the tests' sake, and so is nobody's work."""

    def old_builds(self) -> list[str]:
        """Blocks. The modules that were copied from the checkout's last build, and have not been built again.

        A folder, which ends in a slash, is among them only if it was read and the tree has changed its sources.
        """
        return []

    async def close(self) -> None:
        """Is called whenever its sandbox has ended."""
        return

    async def seal(self, sandbox: Sandbox, entries: Mapping[str, Entry]) -> Layer:
        """Stop a sandbox in which a set-up has run, and make `path` the layer that keeps its result."""


class Provider(Protocol):
    """Makes one session's backends. The methods that are not async block."""

    confined: bool

    async def prepare(self, commands: Commands, allowed: Allowed, count: Count) -> None:
        """Is called first, and may be called again. Raises `NotReady` if no sandbox can be made."""
        return

    def backend(self, path: Path) -> Backend: ...

    def fingerprint(self) -> str:
        """A text that changes with anything that a sandbox gets from outside the repository."""

    def circumstances(self) -> str:
        """A text that changes with what can alter a check's result but needs no new set-up, such as tags."""

    def last_edit(self) -> float:
        """The newest modification time among the toolchains' files, which `fingerprint` only samples. It is slow."""
        return 0

    def has(self, layer: Layer) -> bool:
        """Whether what the layer keeps outside its folder, such as a Docker volume, is still there."""
        return True

    def close(self) -> None:
        """Prunes what earlier sessions have left, and disconnects."""
