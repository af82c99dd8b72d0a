"""The effects that the workspace service performs."""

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
    """Delete a workspace. This records no result, and is harmless to repeat after a restart."""

    workspace_id: str


@dataclass(frozen=True)
class StoreBase:
    """Store the base commit's files. This records no result, and costs little to repeat."""


@dataclass(frozen=True)
class Call:
    IS_COSTLY = True  # A command that is cut off is rolled back, so a process that is stopping waits for it.
    seq: int
    workspace_id: str
    sandbox: str
    """Where it runs: in that workspace, or in its agent's throwaway sandbox."""
    use: ToolUse = field(compare=False)
    admitted: bool = field(compare=False)
    """The workspace was ready, so the call may have started, and a reset of the workspace waits for it."""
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
