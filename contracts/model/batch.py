"""A batch as its events have left it, and what a person can ask of one. The gateway and the runner share this."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import reduce
from pathlib import PurePath

from wakeline.contracts import batches as events
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import MAX_ITEMS, BatchKind, ItemOutcome, Terms, Work
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.planner import Priority
from wakeline.contracts.repository import Repository
from wakeline.contracts.worker import StartRequest

WATCHER_PERIOD = timedelta(hours=24)
"""What the watcher of GitHub adds opens no new queue, with a new budget, sooner than this after the last."""


@dataclass(frozen=True)
class Item:
    id: str
    work: Work
    added: datetime
    added_by: str
    start: events.BatchItemStarted | None = None
    """The latest."""
    stop: events.BatchItemStopped | None = None
    """The latest. It stays when the item is started again."""
    is_running: bool = False
    """It was started after its latest stop."""
    removed_by: str | None = None
    stopped: datetime | None = None
    outages: int = 0
    """How many of its latest stops were outages."""

    @property
    def session_id(self) -> str | None:
        """None also if its session was refused before it began."""
        never_began = self.stop is not None and not self.stop.epoch and not self.is_running
        return self.start.session_id if self.start and not never_began else None

    @property
    def outcome(self) -> ItemOutcome | None:
        return (self.stop and self.stop.outcome) or ("removed" if self.removed_by else None)

    @property
    def is_over(self) -> bool:
        return self.outcome is not None and not self.is_running

    @property
    def spent_usd(self) -> float:
        """As of its latest stop."""
        return self.stop.spent_usd if self.stop else 0


@dataclass(frozen=True)
class Batch:
    id: str = ""
    kind: BatchKind = "queue"
    opened: datetime | None = None
    seq: int = 0
    version: int = 0
    """Of its stream."""
    items: Mapping[str, Item] = field(default_factory=dict)
    """In the order in which they were added."""
    terms: Terms = field(default_factory=Terms)
    runner: events.BatchStarted | None = None
    """The latest."""
    stop: events.BatchStopped | None = None
    """None again once it is asked to run, or an item starts."""
    asked: datetime | None = None
    """When terms were last set, or a runner took it. A fault of the set-up from before that may have been mended."""

    @property
    def is_finished(self) -> bool:
        return bool(self.items) and all(item.is_over for item in self.items.values())

    @property
    def as_it_is(self) -> dict[str, int]:
        """The `expected` of an append that holds only if the batch has had no event since."""
        return {f"{self.id}/{events.BatchEvent.STREAM}": self.version}

    def item(self, item_id: str) -> Item:
        """Looks up an id that a person gave, in either case, and refuses one that is unknown."""
        if (item := self.items.get(item_id.upper())) is None:
            raise Refused("not_found", f"there is no item {item_id[:100]!r}; `wakeline queue list` shows them")
        return item


UNOPENED = Batch()


def fold(history: Iterable[Envelope]) -> Batch:
    return reduce(evolve, history, UNOPENED)


def evolve(batch: Batch, envelope: Envelope) -> Batch:
    if not isinstance(event := envelope.event, events.BatchEvent):
        return batch
    batch = replace(batch, seq=envelope.seq, version=envelope.stream_version)
    match event:
        case events.BatchOpened():
            return replace(batch, id=envelope.session_id, kind=event.kind, opened=envelope.time)
        case events.BatchTermsSet():
            return replace(batch, terms=event.terms, stop=None, asked=envelope.time)
        case events.BatchStarted():
            return replace(batch, terms=event.terms, runner=event, asked=envelope.time)
        case events.BatchStopped():
            return replace(batch, stop=event)
        case events.BatchItemAdded():
            return _with(batch, Item(event.item_id, event.work, envelope.time, event.by))
        case events.ItemEvent():
            batch = replace(batch, stop=None) if isinstance(event, events.BatchItemStarted) else batch
            return _with(batch, evolve_item(batch.items[event.item_id], event, envelope.time))
    return batch


def evolve_item(item: Item, event: events.ItemEvent, time: datetime) -> Item:
    match event:
        case events.BatchItemStarted():
            return replace(item, start=event, is_running=True)
        case events.BatchItemStopped():
            outages = item.outages + 1 if event.cause == "outage" else 0
            return replace(item, stop=event, is_running=False, stopped=time, outages=outages)
        case events.BatchItemChanged():
            return replace(item, work=item.work.model_copy(update={"priority": event.priority}))
        case events.BatchItemRemoved():
            return replace(item, removed_by=event.by)
    return item


def _with(batch: Batch, item: Item) -> Batch:
    return replace(batch, items={**batch.items, item.id: item})


def pinned(start: StartRequest, repository: Repository) -> StartRequest:
    """Names the branch or the commit that HEAD is now, since another may be checked out when the item starts.

    Uncommitted changes that are to be included must already be in `repository`, and their packs in the store.
    """
    folder = str(PurePath(repository.root, repository.folder))
    if start.include_uncommitted:
        return start.model_copy(update={"repo": folder, "captured": repository})
    is_relative = repository.base_name.startswith(("HEAD", "@"))
    base = repository.base_commit if is_relative else repository.base_commit and repository.base_name
    return start.model_copy(update={"repo": folder, "base": base})


def joins(queue: Batch, works: Sequence[Work], now: datetime) -> bool:
    """Whether new items go to the newest queue. Otherwise they open the next, which has a budget of its own."""
    if queue.opened is None:
        return False
    is_unasked = all(work.origin.kind in ("label", "repair") for work in works)
    is_recent = now - queue.opened < WATCHER_PERIOD
    return not queue.is_finished or any(work.after for work in works) or (is_unasked and is_recent)


def next_queue(newest: Batch) -> Batch:
    """Its id follows from the last, so of two commands that would each open it, the store takes one."""
    return Batch(id=f"{events.QUEUE}-{int(newest.id.rpartition('-')[2] or 0) + 1}")


def add(batch: Batch, works: Sequence[Work], by: str) -> tuple[list[events.ItemEvent], list[str]]:
    """The events for those that are new, and the ids of all."""
    keyed = {item.work.origin.key: item.id for item in batch.items.values() if item.work.origin.key}
    added: list[events.BatchItemAdded] = []
    ids = []
    for work in works:
        if (key := work.origin.key) is None or (item_id := keyed.get(key)) is None:
            item_id = f"{batch.kind[0].upper()}{len(batch.items) + len(added) + 1}"
            added.append(events.BatchItemAdded(item_id=item_id, work=_placed(batch, work), by=by))
            keyed |= {key: item_id} if key else {}
        ids.append(item_id)
    if (count := len(batch.items) + len(added)) > MAX_ITEMS:
        raise Refused("too_large", f"that makes {count:,} items, and a batch holds at most {MAX_ITEMS:,}")
    declined = [(each.item_id, why) for each in added if (why := each.work.origin.declined)]
    skipped = (events.BatchItemStopped(item_id=name, outcome="skipped", reason=why) for name, why in declined)
    return [*added, *skipped], ids


def _placed(batch: Batch, work: Work) -> Work:
    if work.after is None:
        return work
    earlier = batch.item(work.after)
    if earlier.is_over and not can_be_built_on(earlier):
        raise Refused("conflict", f"nothing can come after {earlier.id}, whose outcome is {earlier.outcome}")
    if isinstance(start := work.request, StartRequest):
        if start.include_uncommitted:
            raise Refused("invalid", f"uncommitted changes are on top of HEAD, so they cannot follow {earlier.id}")
        if start.sent and PurePath(earlier.work.repo or "").is_relative_to(start.sent.repository.root):
            why = f"the server cannot see this checkout, so it cannot start from the branch of {earlier.id}"
            raise Refused("invalid", f"{why}; make the two one goal, or follow it up once it has ended")
    if work.pull_request and (holder := _uncommitted_below(batch, earlier, work)):
        raise Refused("invalid", f"a pull request for this item would push the uncommitted changes of {holder.id}")
    return work.model_copy(update={"after": earlier.id})


def _uncommitted_below(batch: Batch, earlier: Item, work: Work) -> Item | None:
    """The item at the bottom of the branch that `work` is to start on, if it included uncommitted changes."""
    while earlier.work.after:
        earlier = batch.items[earlier.work.after]
    captured = earlier.work.request.captured if isinstance(earlier.work.request, StartRequest) else None
    return (
        earlier if captured and captured.included and PurePath(work.repo or "").is_relative_to(captured.root) else None
    )


def can_be_built_on(item: Item) -> bool:
    return item.outcome in ("verified", "unverified", "answered")


def remove(
    batch: Batch, item_ids: Iterable[str], by: str, unpushed: Container[str] = ()
) -> list[events.BatchItemRemoved]:
    """An item whose branch is `unpushed` keeps its outcome, and is no longer to be published."""
    named = (batch.item(item_id).id for item_id in item_ids)
    found = dict.fromkeys(name if name in unpushed else _open_item(batch, name).id for name in named)
    return [events.BatchItemRemoved(item_id=item_id, by=by) for item_id in found]


def prioritise(batch: Batch, item_id: str, priority: Priority, by: str) -> events.BatchItemChanged:
    return events.BatchItemChanged(item_id=_open_item(batch, item_id).id, priority=priority, by=by)


def _open_item(batch: Batch, item_id: str) -> Item:
    if (item := batch.item(item_id)).outcome:
        raise Refused("conflict", f"{item.id} is already {item.outcome}")
    return item


def set_terms(batch: Batch, asked: Terms, by: str, now: datetime) -> events.BatchTermsSet:
    """A term that is not asked for stays, except a deadline that has passed."""
    if asked.deadline and asked.deadline <= now:
        raise Refused("invalid", f"the deadline, {asked.deadline:%Y-%m-%d %H:%M %Z}, has passed")
    known = batch.terms
    terms = Terms(
        budget_usd=asked.budget_usd or known.budget_usd,
        deadline=asked.deadline or (known.deadline if known.deadline and known.deadline > now else None),
        parallel=asked.parallel or known.parallel,
    )
    return events.BatchTermsSet(terms=terms, by=by)
