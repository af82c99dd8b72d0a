"""The report of a batch. The terminal, the Markdown and the dashboard all show this one model."""

from typing import Literal

from wakeline.contracts.base import Message
from wakeline.contracts.concerns import Concern
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.gateway.batches import BatchSummary, ItemView
from wakeline.contracts.gateway.views import NextStep

MARKDOWN = "text/markdown"
ReportGroup = Literal["waiting", "look", "failed", "verified", "running", "queued", "not_run"]


class ReportEntry(ItemView):
    title: str
    """The start of its goal, on one line."""
    facts: tuple[str, ...] = ()
    """A few words each, to go beside the title: its repository, its place in the order, and its cost."""
    why: tuple[str, ...] = ()
    """What puts it in its section, a sentence each."""
    concerns: tuple[Concern, ...] = ()
    gates: tuple[GateOpened, ...] = ()
    """The open ones."""
    next: tuple[NextStep, ...] = ()


class ReportSection(Message):
    group: ReportGroup
    heading: str
    entries: tuple[ReportEntry, ...]


class Conflict(Message):
    """git cannot merge the branch of `item_id` with that of any of `others`."""

    item_id: str
    others: tuple[str, ...]
    """Each was added later."""
    paths: tuple[str, ...]
    """Up to 50."""
    sentence: str


class BatchReport(BatchSummary):
    headline: str
    """How many items each section has, in words."""
    cost: str
    """The cost against the budget, in words."""
    standing: str = ""
    """Why the batch does not go on, if it has items left."""
    next: tuple[NextStep, ...] = ()
    """What makes it go on."""
    sections: tuple[ReportSection, ...] = ()
    """Those that have an item, the most pressing first."""
    conflicts: tuple[Conflict, ...] = ()
    unchecked: tuple[str, ...] = ()
    """Which branches were not compared and why, a sentence each."""
