"""A run of events as the cards of a transcript, with each thing shown once. No I/O."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from posixpath import dirname

from pydantic import JsonValue

from wakeline.contracts import agent, conductor, session
from wakeline.contracts.base import digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.pairing import Work, tool_call
from wakeline.gateway.views.narration import Narration, narrate

KINDS = {
    "Write": "edit",
    "Edit": "edit",
    "Bash": "terminal",
    "Monitor": "terminal",
    "Glob": "glob",
    "Grep": "grep",
    "TodoWrite": "todos",
    "Subagent": "subagent",
}
MATCH = re.compile(r"(.+?):(\d+):(.*)")


@dataclass
class Card:
    """`kind` names its macro in `cards.html`."""

    kind: str
    envelope: Envelope
    line: Narration | None = None

    @property
    def id(self) -> str:
        return f"event-{self.envelope.seq}"


@dataclass
class ToolCard(Card):
    """A tool's use, its result and its edits. Its id is the same before and after it completes."""

    work: Work | None = None
    tool: str = ""
    input: dict[str, JsonValue] = field(default_factory=dict)
    result: agent.ToolCompleted | None = None
    edits: list[agent.FileEdited] = field(default_factory=list)
    times: int = 1
    is_task_over: bool = False
    """So if it has no result, none will come."""

    @property
    def id(self) -> str:
        return f"call-{digest_of(repr(self.work).encode())[:16]}"

    @property
    def output(self) -> str:
        return self.result.output_without_exit_code if self.result else ""

    @property
    def folders(self) -> dict[str, list[str]]:
        """The names that Glob found, by folder."""
        found: dict[str, list[str]] = {}
        for path in self.output.splitlines():
            found.setdefault(dirname(path), []).append(path.rpartition("/")[2])
        return found

    @property
    def matches(self) -> dict[str, list[tuple[str, str, str]]]:
        """What Grep found, by folder: the file, the line's number and its text."""
        found: dict[str, list[tuple[str, str, str]]] = {}
        for hit in filter(None, map(MATCH.match, self.output.splitlines())):
            found.setdefault(dirname(hit[1]), []).append((hit[1].rpartition("/")[2], hit[2], hit[3]))
        return found


def cards(envelopes: Iterable[Envelope]) -> list[Card]:
    shown: list[Card] = []
    calls: dict[Work, ToolCard] = {}
    unprompted: set[str] = set()
    for envelope in (each for each in envelopes if not each.is_newer_version):
        match event := envelope.event:
            case agent.ToolUse() | agent.ToolCompleted() | agent.FileEdited() | agent.SubagentInvoked():
                if (key := tool_call(event)) not in calls:
                    calls[key] = ToolCard("tool", envelope, work=key)
                    shown.append(calls[key])
                _add(calls[key], event)
            case agent.AgentStarted(parent_id=str()):
                unprompted.add(event.agent_id)
            case agent.UserMessage() if event.agent_id in unprompted:
                # Its parent's card has the prompt.
                unprompted.remove(event.agent_id)
            case conductor.TaskCancelled() | conductor.TaskFailed():
                for call in calls.values():
                    call.is_task_over |= call.envelope.data.get("task_id") == event.task_id
                shown += _card(envelope)
            case _:
                shown += _card(envelope)
    return _without_repeats(shown)


def _add(call: ToolCard, event: agent.AgentEvent) -> None:
    match event:
        case agent.ToolUse():
            call.kind, call.tool, call.input = KINDS.get(event.tool, "tool"), event.tool, event.input
        case agent.SubagentInvoked():
            call.kind, call.tool = "subagent", "Subagent"
            call.input = {"description": event.description, "prompt": event.prompt}
        case agent.ToolCompleted():
            call.tool, call.result = event.tool, event
            if event.is_error and call.kind in ("glob", "grep", "todos"):
                call.kind = "tool"
        case agent.FileEdited():
            call.edits.append(event)


def _card(envelope: Envelope) -> list[Card]:
    match envelope.event:
        case agent.Thinking():
            return [Card("thinking", envelope)]
        case agent.AgentMessage() | session.MessageSent(is_edit_note=False):
            return [Card("message", envelope)]
        case agent.UserMessage():
            return [Card("prompt", envelope)]
    return [Card("notice", envelope, line)] if (line := narrate(envelope)) else []


def _without_repeats(shown: list[Card]) -> list[Card]:
    """A write that repeats an earlier one, and so changes nothing, is counted on that one's card."""
    kept: list[Card] = []
    written: dict[str, ToolCard] = {}
    for card in shown:
        if isinstance(card, ToolCard) and card.kind == "edit" and card.result and not card.result.is_error:
            content = json.dumps(card.input, sort_keys=True).replace("\\r\\n", "\\n")
            if content in written and not card.edits:
                written[content].times += 1
                continue
            written[content] = card
        kept.append(card)
    return kept
