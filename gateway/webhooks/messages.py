"""Which events a person is told of, and in what words. No I/O."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import JsonValue

from wakeline.contracts.base import Event, Message
from wakeline.contracts.batches import BatchItemStopped, BatchStopped, BatchTermsSet
from wakeline.contracts.conductor import PASSED_BY_YES, GateOpened
from wakeline.contracts.cuts import cut_to
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.evaluation import EvalAttemptScored, EvalCommitSkipped
from wakeline.contracts.gateway import Spend
from wakeline.contracts.github import PullRequestLeft, PullRequestWithheld
from wakeline.contracts.model import batch as batches
from wakeline.contracts.model import evaluation
from wakeline.contracts.model.item_session import PASSING
from wakeline.contracts.session import Claim, SessionEnded, SessionForked, SessionStarted, SessionSuspended
from wakeline.gateway.views.standing import ending_label
from wakeline.gateway.views.wording import cost_of, dollars, plain, title_of
from wakeline.gateway.webhooks.settings import MessageType

MAX_FIELD_CHARS = 1000
MAX_QUOTED_CHARS = 200
_SORTED_BY_THE_QUEUE = ("budget", "model")
"""Only the runner can tell its share from an item's own limit, and an outage from a bad key."""
_ASKED_FOR = ("pause", "interrupt")
_NOT_FOR_AN_ITEMS_STOP = (None, *PASSING, *_ASKED_FOR, "gate", "question", "setup")
"""These need no person, or have a message of their own."""
_LINKED = re.compile(r"(?<=@)|(?<=:)(?=//)|(?<=\])(?=\()|(?<=\w\.)(?=[^\W\d])|(?<=mailto:)", re.IGNORECASE)
"""Where chat programs would find a mention or a link in plain words."""


class Body(Message):
    type: MessageType
    timestamp: datetime
    text: str
    mrkdwn: bool = False
    """So that Slack reads no formatting into `text`."""
    data: dict[str, JsonValue]


@dataclass(frozen=True)
class Run:
    """A session since it was last started, resumed or forked."""

    session_id: str
    first: SessionStarted | SessionForked
    claim: Claim
    gates: Sequence[GateOpened] = ()
    suspension: SessionSuspended | None = None
    batch_id: str | None = None
    """Set if a batch's runner made the claim, or took note of it before the run stopped. So is `item_id`."""
    item_id: str | None = None
    is_cancelled: bool = False

    def asks_a_person(self, gate: GateOpened) -> bool:
        return not (self.claim.settings.auto_approve and gate.kind in PASSED_BY_YES)


def needs_a_person(stop: BatchItemStopped) -> bool:
    return stop.cause not in _NOT_FOR_AN_ITEMS_STOP


def is_news(event: Event, run: Run) -> bool:
    if run.batch_id and run.batch_id.startswith("eval-"):
        return False
    match event:
        case GateOpened():
            return run.asks_a_person(event)
        case SessionSuspended(cause="gate" | "question"):
            return not any(map(run.asks_a_person, run.gates))
        case SessionSuspended():
            return event.cause not in _ASKED_FOR and not (run.batch_id and event.cause in _SORTED_BY_THE_QUEUE)
        case BatchItemStopped():
            return needs_a_person(event) and not (run.suspension and is_news(run.suspension, run))
        case PullRequestWithheld():
            return event.retry_seconds is None
        case PullRequestLeft():
            return event.cause == "rounds"
    return isinstance(event, SessionEnded)


def of_session(envelope: Envelope, run: Run, spend: Spend) -> Body:
    name, goal = run.session_id, run.first.goal
    data = {"session_id": name, "goal": goal, "repository": run.first.repository.location, "cost_usd": spend.cost_usd}
    data |= {"batch_id": run.batch_id, "item_id": run.item_id}
    subject = f"Session {name} ({as_text(title_of(goal))})"
    if isinstance(event := envelope.event, SessionEnded):
        reason, where = " ".join(event.reasons), f" on {as_text(event.branch)}" if event.branch else ""
        label = ending_label(event, is_cancelled=run.is_cancelled)
        why = "" if label == "verified" else as_text(reason)
        text = f"{subject} ended as {label}{where}. Cost: {cost_of(spend)}. {why}"
        data |= {"outcome": event.outcome, "label": label, "branch": event.branch, "reason": reason}
        return _body("session.ended", envelope, text, data)
    cause, reason, gate_id = _waits_for(envelope)
    need = "needs you" if gate_id is None else "has a question" if cause == "question" else "needs your approval"
    step = f"To publish it: wakeline pr {name}" if cause == "push" else f"See: wakeline status {name}"
    text = f"{subject} {need}: {_sentence(reason)} {step}"
    return _body("session.waiting", envelope, text, data | {"cause": cause, "reason": reason, "gate_id": gate_id})


def _waits_for(envelope: Envelope) -> tuple[str | None, str, str | None]:
    match event := envelope.event:
        case GateOpened(kind="question"):
            return "question", event.title if event.by_guardian else event.text, event.gate_id
        case GateOpened():
            return "gate", event.title, event.gate_id
        case PullRequestWithheld():
            return "push", f"Its branch is not published: {event.reason}", None
        case PullRequestLeft():
            return "repairs", f"Pull request {event.number} has more to answer, and no round of repair is left.", None
    assert isinstance(event, SessionSuspended | BatchItemStopped)
    return event.cause, event.reason, None


def of_batch(history: Sequence[Envelope]) -> Body | None:
    """About the last of these events of a batch."""
    envelope, batch = history[-1], batches.fold(history)
    match event := envelope.event:
        case BatchItemStopped(cause="setup") if batch.kind == "queue":
            goal = batch.items[event.item_id].work.goal
            text = f"{event.item_id} of {batch.id} ({as_text(title_of(goal))}) cannot start: {_sentence(event.reason)}"
            data = {"batch_id": batch.id, "item_id": event.item_id, "goal": goal, "cause": event.cause}
            return _body("batch.waiting", envelope, text, data | {"reason": event.reason})
        case BatchStopped(cause="finished" | "people") if batch.kind == "eval":
            return None  # It gets more items after each of these.
        case BatchStopped() if not _is_repeated(event, history[:-1]):
            return _stopped(envelope, batch, event)
        case EvalAttemptScored() | EvalCommitSkipped() if (state := evaluation.fold(history, batch.id)).is_finished:
            solved = Counter(each.setup for each in state.scored.values() if each.verdict == "solved")
            scores = ", ".join(f"{name} solved {solved[name]} of {len(state.tasks)}" for name in state.setups)
            reason = f"{scores}." if state.tasks else "It found no task."
            return _stopped(envelope, batch, BatchStopped(cause="finished", reason=reason))
    return None


def _is_repeated(stop: BatchStopped, earlier: Sequence[Envelope]) -> bool:
    """An item that calls no model runs past the budget, and its batch then stops again."""
    marks = [each.event for each in earlier if isinstance(each.event, BatchStopped | BatchTermsSet)]
    return stop.cause == "budget" and marks[-1:] == [stop]


def _stopped(envelope: Envelope, batch: batches.Batch, stop: BatchStopped) -> Body:
    items = batch.items.values()
    counts = Counter(item.outcome or ("waiting" if item.start else "queued") for item in items)
    spent = round(sum(item.spent_usd for item in items), 6)
    tally = ", ".join(f"{count} {state}" for state, count in counts.items())
    how = "finished" if stop.cause == "finished" else "stopped"
    of_items = f" Items: {tally}." if batch.kind == "queue" else ""
    text = f"Batch {batch.id} has {how}. {_sentence(stop.reason)}{of_items} Spent: {dollars(spent)}."
    data = {"batch_id": batch.id, "cause": stop.cause, "reason": stop.reason, "items": counts, "spent_usd": spent}
    return _body("batch.stopped", envelope, text, data)


def _body(kind: MessageType, envelope: Envelope, text: str, data: dict[str, Any]) -> Body:
    cut = {key: cut_to(value, MAX_FIELD_CHARS) if isinstance(value, str) else value for key, value in data.items()}
    return Body(type=kind, timestamp=envelope.time, text=text.strip(), data={"seq": envelope.seq, **cut})


def as_text(words: str) -> str:
    """Other people's words as part of one line, in which Slack finds no mention, command or link."""
    line = _LINKED.sub("\N{ZERO WIDTH SPACE}", cut_to(plain(" ".join(words.split())), MAX_QUOTED_CHARS))
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _sentence(words: str) -> str:
    return line if (line := as_text(words)).endswith(tuple(".?!…")) else f"{line}."
