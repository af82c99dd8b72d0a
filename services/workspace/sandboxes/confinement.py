"""The sandbox that a user has chosen."""

import sys
from dataclasses import dataclass

from wakeline.contracts.settings import Containers, Limits, SandboxKind

DEFAULT_KIND: SandboxKind = "local" if sys.platform == "linux" else "docker"


@dataclass(frozen=True)
class Confinement:
    kind: SandboxKind
    limits: Limits
    containers: Containers
    visible_files: tuple[str, ...] = ()
