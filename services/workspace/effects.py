"""The work that the workspace service can owe."""

from dataclasses import dataclass, field

from wakeline.contracts.agent import ToolUse
from wakeline.contracts.conductor import DeliveryRequested, MergeRequested
from wakeline.contracts.workspace import ChecksRequested


@dataclass(frozen=True)
class Prepare:
    workspace_id: str
    tree: str
    seq: int


@dataclass(frozen=True)
class Release:
    """It has no result in the log. Doing it again after a restart is harmless."""

    workspace_id: str


@dataclass(frozen=True)
class StoreBase:
    """It has no result in the log either, and costs little once it has been done."""


@dataclass(frozen=True)
class Call:
    IS_COSTLY = True  # A command that is cut off is rolled back, so a process that is stopping waits for it.
    seq: int
    workspace_id: str
    use: ToolUse = field(compare=False)
    admitted: bool = field(compare=False)
    """Its workspace was ready, so it may have started, and a reset waits for it."""
    cut_off: bool = False


@dataclass(frozen=True)
class Check:
    request: ChecksRequested


@dataclass(frozen=True)
class Merge:
    request: MergeRequested


@dataclass(frozen=True)
class Deliver:
    request: DeliveryRequested
    seconds: int
    """When it was asked for, which dates the commits."""


Effect = Prepare | Release | StoreBase | Call | Check | Merge | Deliver
