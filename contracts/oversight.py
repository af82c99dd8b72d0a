"""What supervision adds to the views of a session: alignment, the budget and discoveries."""

from datetime import datetime
from typing import Literal

from wakeline.contracts.base import Message
from wakeline.contracts.coordination import DiscoveryType, Disposition
from wakeline.contracts.guardian import Band

DiscoveryStatus = Disposition | Literal["accepted"]


class Alignment(Message):
    """The guardian's model's view of a coder. One that failed has no score, and its band is `unknown`."""

    time: datetime
    score: int | None
    band: Band
    reasons: str


class Budget(Message):
    limit_usd: float
    """`--budget`, or else `limits.usd_per_session`."""
    left_usd: float | None
    """None once any call had no known price."""


class Discovery(Message):
    seq: int
    time: datetime
    session_id: str
    discovery_id: str
    """Once it is started, this is also its task's id."""
    task_id: str
    """The task whose coder found it."""
    type: DiscoveryType
    title: str
    description: str
    status: DiscoveryStatus
    """`accepted` lasts until the conductor makes it a task. It is then `started`."""
    same_as: str | None = None
    note: str = ""
    """Why it was only proposed."""
    accepted_by: str | None = None


class DiscoveryPage(Message):
    discoveries: tuple[Discovery, ...]
    next_cursor: str | None
