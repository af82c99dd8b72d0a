"""A fork beside its parent: what each did after the last event that they share. No I/O."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from wakeline.contracts import agent, session
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import SessionView, Spend
from wakeline.contracts.model.spend import add_charge
from wakeline.gateway.dashboard.replay import ReplayIndex
from wakeline.gateway.views.wording import describe_call


class Edited(NamedTuple):
    added: int = 0
    removed: int = 0
    diffs: tuple[str, ...] = ()


class ComparedCall(NamedTuple):
    seq: int
    words: str
    use: agent.ToolUse


@dataclass(frozen=True)
class Side:
    session: SessionView
    steps: int
    cost_usd: float | None
    models: list[str]
    messages: list[str]
    files: dict[str, Edited]
    calls: dict[str, list[ComparedCall]]
    """By agent."""


class FirstDifference(NamedTuple):
    """An agent's first call that differs. None is a side on which it has made no further call."""

    agent_id: str
    parent: ComparedCall | None
    fork: ComparedCall | None


@dataclass(frozen=True)
class Comparison:
    shared: Envelope
    parent: Side
    fork: Side

    @property
    def paths(self) -> list[str]:
        return sorted({*self.parent.files, *self.fork.files})

    @property
    def first_difference(self) -> FirstDifference | None:
        """Agents interleave by chance, so each is compared only with itself."""
        agents = dict.fromkeys((*self.fork.calls, *self.parent.calls))
        differences = filter(None, map(self._first_difference, agents))
        return min(differences, key=lambda each: (each.fork is None, each.fork.seq if each.fork else 0), default=None)

    def _first_difference(self, agent_id: str) -> FirstDifference | None:
        theirs, ours = iter(self.parent.calls.get(agent_id, ())), iter(self.fork.calls.get(agent_id, ()))
        while any(pair := (next(theirs, None), next(ours, None))):
            old, new = pair
            if not (old and new) or (old.use.tool, old.use.input) != (new.use.tool, new.use.input):
                return FirstDifference(agent_id, old, new)
        return None


def compare(parent: ReplayIndex, fork: ReplayIndex) -> Comparison:
    return Comparison(fork.envelopes[fork.own_from - 1], _side(parent, fork.own_from), _side(fork, fork.own_from))


def _side(index: ReplayIndex, first: int) -> Side:
    replies: list[agent.ModelReplied] = []
    messages: list[str] = []
    files: dict[str, Edited] = {}
    calls: defaultdict[str, list[ComparedCall]] = defaultdict(list)
    events = [each for each in index.envelopes[first:] if not each.is_newer_version]
    for envelope in events:
        match event := envelope.event:
            case agent.ModelReplied():
                replies.append(event)
            case session.MessageSent():
                messages.append(event.text)
            case agent.ToolUse():
                calls[event.agent_id].append(ComparedCall(envelope.seq, describe_call(event), event))
            case agent.FileEdited():
                added, removed, diffs = files.get(event.path, Edited())
                files[event.path] = Edited(added + event.added, removed + event.removed, (*diffs, event.diff))
    cost = reduce(add_charge, (each.event for each in events), Spend()).cost_usd
    return Side(index.latest, len(replies), cost, sorted({reply.model for reply in replies}), messages, files, calls)
