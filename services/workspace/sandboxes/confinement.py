"""The sandbox that a user has chosen."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import Containers, Limits, SandboxKind
from wakeline.services.workspace.sandboxes.passed_secrets import PassedSecrets

DEFAULT_KIND: SandboxKind = "local" if sys.platform == "linux" else "docker"


@dataclass(frozen=True)
class Confinement:
    kind: SandboxKind
    limits: Limits
    containers: Containers
    visible_files: tuple[str, ...] = ()
    secrets_for: Callable[[Repository, Callable[[str], bytes]], PassedSecrets] = lambda *_: PassedSecrets()
    """Blocks. It is given the repository, and a way to read a file of its base."""
