"""Which of a batch's delivered branches conflict. A delivery never changes, so each answer is asked for only once."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.gateway import Conflict, SessionView
from wakeline.contracts.history import ChangedPaths, ListChangedPaths, TriedMerge, TriedMerges, TryMerges
from wakeline.event_store.bus import Bus
from wakeline.event_store.downloads import download_message
from wakeline.gateway.views.wording import counted, some

MAX_MERGES = 500
MAX_PATHS = 50


@dataclass(frozen=True)
class Delivery:
    item_id: str
    session_id: str
    root: str
    branch: str
    base: str | None
    commit: str

    @classmethod
    def of(cls, item_id: str, session: SessionView) -> "Delivery | None":
        ending, repository = session.ending, session.repository
        if not (ending and ending.branch and ending.commit and repository):
            return None
        return cls(item_id, session.session_id, repository.root, ending.branch, repository.base_commit, ending.commit)


Pair = tuple[Delivery, Delivery]


@dataclass(frozen=True)
class Findings:
    conflicts: tuple[Conflict, ...] = ()
    unchecked: tuple[str, ...] = ()


def comparable(deliveries: Sequence[Delivery]) -> list[Delivery]:
    """The latest delivery to each branch, in the repositories that have several branches."""
    branches: defaultdict[str, dict[str, Delivery]] = defaultdict(dict)
    for each in deliveries:
        branches[each.root][each.branch] = each
    return [each for each in deliveries if len(own := branches[each.root]) > 1 and own[each.branch] is each]


def pairs_to_merge(deliveries: Sequence[Delivery], paths: Mapping[Delivery, Sequence[str]]) -> Iterator[Pair]:
    """Those that change a path in common, where neither is built on the other. Later deliveries add to the end."""
    by_commit = {each.commit: each for each in deliveries}
    below: dict[Delivery, set[str]] = {}
    changed_by: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for place, later in enumerate(deliveries):
        parent = by_commit.get(later.base or "")
        below[later] = {parent.commit, *below.get(parent, ())} if parent else set()
        sharers = [changed_by[later.root, path] for path in paths.get(later, ())]
        for earlier in (deliveries[each] for each in sorted(set[int]().union(*sharers))):
            if earlier.commit not in below[later] and later.commit not in below[earlier]:
                yield earlier, later
        for places in sharers:
            places.append(place)


def findings(merges: Mapping[Pair, TriedMerge]) -> Findings:
    """One conflict for each item and set of paths, and one sentence for each reason that a merge was not tried."""
    others: defaultdict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    untried: defaultdict[str, list[str]] = defaultdict(list)
    for (earlier, later), merge in merges.items():
        if merge.problem:
            untried[merge.problem].append(f"{earlier.item_id} with {later.item_id}")
        elif merge.conflicts:
            others[earlier.item_id, merge.conflicts].append(later.item_id)
    conflicts = (
        Conflict(
            item_id=item_id,
            others=tuple(ids),
            paths=paths[:MAX_PATHS],
            sentence=f"{item_id} conflicts with {', '.join(ids)} in {some(paths)}.",
        )
        for (item_id, paths), ids in others.items()
    )
    unchecked = (f"No merge was tried of {some(pairs)}: {problem}." for problem, pairs in untried.items())
    return Findings(tuple(conflicts), tuple(unchecked))


@dataclass
class ConflictCache:
    bus: Bus
    _paths: dict[Delivery, tuple[str, ...]] = field(default_factory=dict)
    _unreadable: dict[Delivery, str] = field(default_factory=dict)
    _merges: dict[Pair, TriedMerge] = field(default_factory=dict)
    _asking: dict[str, asyncio.Task[str | None]] = field(default_factory=dict)

    async def find(self, batch_id: str, deliveries: Sequence[Delivery], seconds: float | None = None) -> Findings:
        """After `seconds` it gives what is known so far, and goes on asking."""
        deliveries, trouble = comparable(deliveries), None
        while not trouble and (self._unread(deliveries) or self._untried(deliveries)):
            if (asking := self._asking.get(batch_id)) is None or asking.done():
                asking = self._asking[batch_id] = asyncio.create_task(self._ask(deliveries))
            await asyncio.wait([asking], timeout=seconds)
            trouble = asking.result() if asking.done() else "The branches are still being compared."
        pairs = list(islice(pairs_to_merge(deliveries, self._paths), MAX_MERGES + 1))
        found = findings({pair: self._merges[pair] for pair in pairs[:MAX_MERGES] if pair in self._merges})
        notes = [
            *(f"{each.item_id} was not compared: {why}." for each in deliveries if (why := self._unreadable.get(each))),
            len(pairs) > MAX_MERGES and f"Only the first {counted(MAX_MERGES, 'pair')} of branches were compared.",
            trouble,
        ]
        return Findings(found.conflicts, (*found.unchecked, *(note for note in notes if isinstance(note, str))))

    def _unread(self, deliveries: Sequence[Delivery]) -> list[Delivery]:
        return [each for each in deliveries if each not in self._paths and each not in self._unreadable]

    def _untried(self, deliveries: Sequence[Delivery]) -> list[Pair]:
        wanted = islice(pairs_to_merge(deliveries, self._paths), MAX_MERGES)
        return [pair for pair in wanted if pair not in self._merges]

    async def _ask(self, deliveries: Sequence[Delivery]) -> str | None:
        """Gives the reason, if it could not learn everything."""
        try:
            for each in self._unread(deliveries):
                await self._read_paths(each)
            if pairs := self._untried(deliveries):
                request = TryMerges(pairs=tuple((ours.session_id, theirs.session_id) for ours, theirs in pairs))
                tried = await download_message(self.bus, request, TriedMerges)
                self._merges.update(zip(pairs, tried.merges, strict=True))
        except (Refused, Unavailable) as error:
            return f"The branches could not all be compared: {error}."
        return None

    async def _read_paths(self, delivery: Delivery) -> None:
        request = ListChangedPaths(session_id=delivery.session_id)
        try:
            self._paths[delivery] = (await download_message(self.bus, request, ChangedPaths)).paths
        except Refused as refused:
            self._unreadable[delivery] = str(refused)
