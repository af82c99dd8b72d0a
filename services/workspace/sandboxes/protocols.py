"""What a kind of workspace provides. Each starts the same runner, and the rest of the service talks only to that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from wakeline.contracts.settings import Commands
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.git.clone import Entry, File
from wakeline.services.workspace.git.extras import GitExtras
from wakeline.services.workspace.git.lfs import LargeFile
from wakeline.services.workspace.sandboxes.sandbox import Sandbox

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
    """What is installed in the sandbox is still there for the next one in this workspace."""
    adds: bool = False
    """With `for_setup`: the set-up is an inferred one, which adds to what the user has installed."""

    @property
    def replaces_installed(self) -> bool:
        """A set-up's environment takes the place of the user's."""
        return not self.layer.adds if self.layer else self.for_setup and not self.adds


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


class Backend(Protocol):
    """The place of one workspace."""

    path: Path
    """Its folder on the host."""
    git: GitExtras

    async def open(self, contents: Contents, options: SandboxOptions) -> Launch: ...

    def is_generated(self, path: str) -> bool:
        """The file was put there for the tests' sake, and is no part of anyone's work."""

    def old_builds(self) -> list[str]:
        """Blocks. The modules that were copied from the checkout's last build, and have not been built again.

        A folder, which ends in a slash, is among them only if it was read and the tree has changed its sources.
        """

    async def close(self) -> None:
        """Comes whenever its sandbox has ended."""

    async def seal(self, sandbox: Sandbox, entries: Mapping[str, Entry]) -> Layer:
        """Stop a sandbox in which a set-up has run, and make `path` the layer that keeps its result."""


class Provider(Protocol):
    """One session's way to make sandboxes."""

    confined: bool

    async def prepare(self, commands: Commands, allowed: Allowed) -> None:
        """Comes before the other methods, and may come again. Raises `NotReady` if no sandbox can be made."""

    def backend(self, path: Path) -> Backend: ...

    def fingerprint(self) -> str:
        """Blocks. It changes with anything that a sandbox gets from outside the repository."""

    def circumstances(self) -> str:
        """What else a check can see, such as tags, and for which no set-up needs to run again."""

    def last_edit(self) -> float:
        """Blocks, for seconds. The newest time among the toolchains' files, which `fingerprint` only samples."""

    def has(self, layer: Layer) -> bool:
        """Blocks. What the layer keeps outside its folder is still there."""

    def close(self) -> None:
        """Blocks."""
