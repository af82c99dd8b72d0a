"""What the queues hold of GitHub's issues and pull requests, and what is due for them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from wakeline.contracts import batches, github
from wakeline.contracts.batches import Origin, Sequel, Work
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.gateway import PullRequestFeedback
from wakeline.contracts.github import FEEDBACK_REQUEST, LeavingCause, PullRequestPublished, PullRequestWithheld, Watch
from wakeline.contracts.model import batch as model
from wakeline.contracts.model.batch import Batch, Item
from wakeline.contracts.session import CancelRequested
from wakeline.contracts.worker import FollowUp

WATCHER = "the GitHub watcher"
RETRY_SECONDS = (60, 300, 900, 3600, 14_400)
"""The pause after each failure to publish a branch. After the last, it is left to a person."""
FOLDED_TYPES = tuple(
    kind.WIRE
    for kind in (
        *(batches.BatchItemAdded, batches.BatchItemStarted, batches.BatchItemStopped, batches.BatchItemRemoved),
        *(PullRequestPublished, PullRequestWithheld, github.PullRequestLeft, github.FeedbackPulled),
        *(github.PullRequestAsked, github.IssueFiled, CancelRequested),
    )
)


@dataclass(frozen=True)
class Publication:
    """What has become of one session's branch."""

    version: int = 0
    """Of the session's stream `github`."""
    published: PullRequestPublished | None = None
    withheld: PullRequestWithheld | None = None
    retry_at: datetime | None = None
    failures: int = 0
    has_feedback: bool = False
    is_cancelled: bool = False
    left: github.PullRequestLeft | None = None


NOTHING = Publication()


def evolve(state: Publication, envelope: Envelope) -> Publication:
    match event := envelope.event:
        case CancelRequested():
            return replace(state, is_cancelled=state.is_cancelled or event.task_id is None)
        case PullRequestPublished():
            state = replace(state, published=event, withheld=None)
        case PullRequestWithheld():
            at = None if event.retry_seconds is None else envelope.time + timedelta(seconds=event.retry_seconds)
            state = replace(state, withheld=event, retry_at=at, failures=state.failures + 1)
        case github.FeedbackPulled():
            state = replace(state, has_feedback=True)
        case github.PullRequestLeft():
            state = replace(state, left=event)
    return replace(state, version=envelope.stream_version)


@dataclass
class Queues:
    """Every queue so far, since an issue and its pull request outlast the one that took it."""

    seq: int = 0
    batches: dict[str, Batch] = field(default_factory=dict)
    sessions: dict[str | None, Publication] = field(default_factory=dict)
    by_url: defaultdict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))
    """The batch and the id of each item for an issue, and of each round for a pull request."""

    def add(self, envelope: Envelope) -> None:
        name, event, self.seq = envelope.session_id, envelope.event, envelope.seq
        if not batches.is_batch_id(name):
            self.sessions[name] = evolve(self.sessions.get(name, NOTHING), envelope)
        elif name.startswith(batches.QUEUE):
            self.batches[name] = model.evolve(self.batches.get(name, Batch(id=name)), envelope)
            if isinstance(event, batches.BatchItemAdded) and event.work.origin.url:
                self.by_url[event.work.origin.url].append((name, event.item_id))

    def items(self) -> Iterator[tuple[Batch, Item]]:
        return ((batch, item) for batch in self.batches.values() for item in batch.items.values())

    def items_for(self, url: str) -> list[tuple[Batch, Item]]:
        return [(self.batches[name], self.batches[name].items[item_id]) for name, item_id in self.by_url.get(url, ())]

    def of(self, item: Item) -> Publication:
        return self.sessions.get(item.session_id, NOTHING)


def holder_of(queues: Queues, issue_url: str) -> tuple[Batch, Item] | None:
    """The item that has the issue. One that failed, was removed or never ran lets it be queued again."""
    found = queues.items_for(issue_url)
    return next(((batch, item) for batch, item in found if not item.outcome or model.can_be_built_on(item)), None)


def seen_labellings(queues: Queues, issue_url: str) -> set[int]:
    origins = (item.work.origin for _, item in queues.items_for(issue_url))
    return {origin.labelling.event_id for origin in origins if origin.labelling}


def origin_for(queues: Queues, url: str, **fields: Any) -> Origin:
    """Two who add the same thing at once choose the same key, so the queue takes one."""
    return Origin(key=f"{url}#{len(queues.items_for(url)) + 1}", url=url, **fields)


def is_to_be_published(queues: Queues, item: Item) -> bool:
    state = queues.of(item)
    if not (item.work.pull_request and item.stop and item.stop.outcome and item.stop.branch) or item.removed_by:
        return False
    is_failed_repair = item.work.origin.answers is not None and not model.can_be_built_on(item)
    return not (state.published or state.is_cancelled or is_failed_repair)


def unpushed(queues: Queues, item: Item) -> PullRequestWithheld | None:
    """Why its branch is not published, until it is or a person removes the item."""
    return None if item.removed_by else queues.of(item).withheld


def due_to_publish(queues: Queues, now: datetime) -> Iterator[tuple[Item, PullRequestPublished | None]]:
    """Each item, and the pull request that has the commits which it builds on."""
    for batch, item in queues.items():
        state = queues.of(item)
        if not is_to_be_published(queues, item) or (state.withheld and not (state.retry_at and state.retry_at <= now)):
            continue
        earlier = batch.items.get(item.work.after or "")
        if isinstance(request := item.work.request, Sequel):
            yield item, queues.sessions.get(request.session_id, NOTHING).published
        elif earlier is None or earlier.work.repo != item.work.repo:
            yield item, None
        elif not is_to_be_published(queues, earlier):
            yield item, queues.of(earlier).published


def after_failure(state: Publication, reason: str) -> PullRequestWithheld:
    return PullRequestWithheld(reason=reason, retry_seconds=next(iter(RETRY_SECONDS[state.failures :]), None))


def for_ci_files(paths: Sequence[str]) -> PullRequestWithheld:
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    reason = f"its commits change CI files: {', '.join(paths[:3])}{more}"
    return PullRequestWithheld(reason=reason, ci_files=tuple(paths[:100]))


@dataclass(frozen=True)
class Followed:
    """A watched issue's pull request."""

    watch: Watch
    first_session: str
    pushes: Sequence[tuple[str, PullRequestPublished]]
    """With the session of each, oldest first."""
    rounds: Sequence[tuple[Batch, Item]]
    is_busy: bool
    """A round has not ended, or its commits are not pushed yet."""

    @property
    def latest(self) -> PullRequestPublished:
        return self.pushes[-1][1]

    @property
    def answered(self) -> set[str]:
        answers = (item.work.origin.answers for _, item in self.rounds)
        return {name for each in answers if each for name in each.items}


def followed(queues: Queues, watch: Watch) -> Iterator[Followed]:
    for _, item in queues.items():
        origin, first = item.work.origin, queues.of(item)
        if origin.kind != "label" or not origin.labelling or not first.published or first.left:
            continue
        if not watch.is_for(origin.labelling):
            continue
        rounds = queues.items_for(first.published.url)
        states = [(each.session_id or "", queues.of(each)) for each in (item, *(each for _, each in rounds))]
        pushes = [(name, state.published) for name, state in states if state.published]
        is_busy = any(not each.is_over or is_to_be_published(queues, each) for _, each in rounds)
        yield Followed(watch, pushes[0][0], pushes, rounds, is_busy)


def cause_to_leave(ours: Followed, pull: dict[str, Any]) -> LeavingCause | None:
    """Any of our commits counts, since GitHub shows a push on the pull request a little late."""
    if pull["state"] != "open":
        return "merged" if pull["merged"] else "closed"
    is_ours = ours.is_busy or pull["head"]["sha"] in [each.commit for _, each in ours.pushes]
    return None if is_ours else "taken_over"


def next_round(queues: Queues, ours: Followed, feedback: PullRequestFeedback) -> Work | None:
    """None once the rounds are used up."""
    if len(ours.rounds) >= ours.watch.rounds:
        return None
    asked = FollowUp(
        message=FEEDBACK_REQUEST, untrusted=feedback.quotation, budget_usd=ours.watch.budget_usd, by=WATCHER
    )
    return Work(
        request=Sequel(session_id=ours.pushes[-1][0], follow_up=asked),
        origin=origin_for(queues, ours.latest.url, kind="repair", answers=feedback.pulled),
        pull_request=True,
    )
