"""The transcript of an agent, whichever service runs it. A model's context is a fold over these events."""

import re
from typing import Any, Literal, NamedTuple

from pydantic import Field, JsonValue

from wakeline.contracts.base import Digest, Event, Message, ObjectId
from wakeline.contracts.images import Image
from wakeline.contracts.models import Role
from wakeline.contracts.workspace import FileProblems, LeftOut, Snapshot

MAX_REPLY_BYTES = 400_000

AUXILIARY: tuple[Role, ...] = ("guardian", "memory")
"""Roles whose model calls never hold up a session."""
Origin = Literal["task", "feedback", "person", "loop", "guardian", "notice", "edit", "guidance"]
"""Only `person` is a person's message. `notice` is Wakeline's own, `edit` is its note that a person has edited the task
or its files, and `guidance` is from the repository's files.
"""
MESSAGE_ORIGINS: tuple[Origin, ...] = ("person", "edit")
"""Those that deliver one of `Session.messages`."""
SYSTEM_LABEL = "[Wakeline]"
"""Begins what Wakeline tells an agent between steps, so that no model takes it for a person's words."""
FailureKind = Literal["outage", "setup", "context", "garbled", "interrupted", "refused"]
"""`setup` is an error that asking again cannot mend. `garbled` is a reply that the provider itself could not parse.
`interrupted` is a reply that stalled or broke off, and is asked for again. `refused` is the provider's no to the task.
"""
OutputKind = Literal["result", "receipt", "no_match"]
Option = Literal["summary", "binding", "reasoning", "effort", "cache", "limit", "usage", "stream"]
"""A part of a request that a call can do without."""


class AgentEvent(Event):
    STREAM = "agent/{event.agent_id}"

    agent_id: str
    task_id: str | None

    @property
    def author(self) -> str | None:
        return self.agent_id


class AgentStarted(AgentEvent, wire="agent.started"):
    """An agent's fixed prefix. Its first message follows in the same append."""

    role: Role
    model: str
    workspace_id: str
    system: Digest
    """A blob that holds the system prompt."""
    tools: Digest
    """A blob that holds the tools' schemas, as JSON."""
    tool_names: tuple[str, ...]
    context_window: int
    prefix_tokens: int
    """An estimate for the system prompt and the tools."""
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    parent_id: str | None = None
    files: tuple[str, ...] = ()
    """In the `whole` edit mode, the files that it was shown and may rewrite."""
    continues: str | None = None
    """The agent whose conversation it begins with. That is not stored again."""
    messages_read: int = 0
    """How many of a person's messages to the whole session that conversation holds."""
    outside: str | None = None
    """The name of the outside agent that this is. It keeps its own context, and calls its model through a proxy."""


class UserMessage(AgentEvent, wire="agent.user_message", version=3):
    """A message that the agent reads before its next model call."""

    origin: Origin
    text: str
    images: tuple[Image, ...] = ()
    missing_tools: tuple[str, ...] = ()
    """If it tells a coder which MCP servers or tools it cannot have: a sentence on each."""
    guidance_files: tuple[str, ...] = ()
    """For `guidance`: the files that it stands for, from the repository's root."""

    @classmethod
    def upcast(cls, version: int, data: dict[str, Any]) -> dict[str, Any]:
        if version == 2:
            return data
        heading, _, rest = data["text"].partition("\n")
        is_notice = heading == "Some tools are missing. Work without them, and say so if it matters."
        return {**data, "missing_tools": rest.split("\n") if is_notice and data["origin"] == "task" else ()}


class ModelRequested(AgentEvent, wire="agent.model_requested"):
    """A model call, recorded by hash before it is made."""

    step: int
    role: Role
    model: str
    system: Digest
    tools: Digest
    messages: str
    """A running hash of the conversation, which the transcript rebuilds."""
    parameters: dict[str, JsonValue] = Field(default_factory=dict)

    @property
    def depends_on_streams(self) -> tuple[str, ...]:
        """So no request that follows an intervention in the log can have missed it."""
        return (f"steering/{self.task_id}",) if self.role == "coder" else ()


class ToolCall(Message):
    id: str
    name: str
    arguments: str
    """As the model wrote them, which need not be JSON."""
    provider_fields: dict[str, JsonValue] = Field(default_factory=dict)


class Usage(Message):
    input_tokens: int = 0
    """All of them, cached or not."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class ModelReplied(AgentEvent, wire="agent.model_replied"):
    """A reply that has been paid for, and is never bought again."""

    AS_A_MODEL_WROTE = True

    step: int
    role: Role
    model: str
    text: str
    tool_calls: tuple[ToolCall, ...]
    provider_fields: dict[str, JsonValue] = Field(default_factory=dict)
    """Thinking blocks and signatures, which go back to the provider unchanged."""
    cut_off: bool = False
    cut_by: Literal["filter", "size"] | None = None
    """Where that was not the model's output limit: the provider's content filter, or our own limit on a reply."""
    usage: Usage
    cost_usd: float | None
    """None when the model has no known price, or the provider counted no tokens."""
    assumed_usd: float = 0
    """What counts against the limits in place of a cost that is not known, also of tries that were cut short."""
    seconds: float
    declined: tuple[Option, ...] = ()
    """The parts of the request that the server would not take, and that the call went without."""
    no_call: bool = False
    """It only marks a step of an outside agent that has no model."""


class ModelFailed(AgentEvent, wire="agent.model_failed"):
    """A model call got no reply, after any retries that could help."""

    step: int
    model: str
    kind: FailureKind
    error: str
    role: Role | None = None
    usage: Usage | None = None
    """Set when the call may have been billed."""
    cost_usd: float | None = None
    assumed_usd: float = 0
    """What counts against the limits in place of a cost that is not known."""
    outside_kind: FailureKind | None = None
    """Set for an outside agent. It decides itself whether to ask again, so `kind` is `interrupted` until its turn ends,
    and this says why the call failed."""
    retry_after: float = 0
    """The seconds for which the provider asked to be left alone, up to an hour."""


class ImagesWithheld(AgentEvent, wire="agent.images_withheld"):
    """The agent's model cannot see, so it reads a note in place of each of these."""

    model: str
    images: tuple[Image, ...]


class Thinking(AgentEvent, wire="agent.thinking"):
    """The reasoning that came with a reply."""

    step: int
    text: str


class AgentMessage(AgentEvent, wire="agent.message"):
    """The words that came with a reply."""

    step: int
    text: str


class ToolUse(AgentEvent, wire="agent.tool_use"):
    """A call whose arguments are valid. Only an outside agent has more than one call open."""

    AS_A_MODEL_WROTE = True

    call_id: str
    """`STEP.INDEX`, unique within the agent."""
    tool: str
    input: dict[str, JsonValue]
    workspace_id: str | None
    """The workspace that runs it. None when the agent's own service does."""
    reported: bool = False
    """An outside agent runs it itself, and only reports it."""

    @property
    def step(self) -> int:
        return step_of_call(self.call_id)

    def result(self, output: str, **fields: Any) -> "ToolCompleted":
        call = self.model_dump(include={"agent_id", "task_id", "call_id", "tool", "workspace_id"})
        return ToolCompleted(**call, output=output, **fields)


class WorkspaceResult(AgentEvent):
    @property
    def author(self) -> None:
        """A command that has run is recorded, whatever has become of its agent."""
        return


class ToolCompleted(WorkspaceResult, wire="agent.tool_completed", version=2):
    """The one result of a call, with the files that it changed. An invalid call has only this event."""

    call_id: str
    tool: str
    output: str
    """As the model reads it."""
    output_kind: OutputKind = "result"
    """`receipt` only acknowledges the call, and `no_match` only says that a search found nothing."""
    is_error: bool = False
    exit_code: int | None = None
    seconds: float = 0
    workspace_id: str | None = None
    tree: ObjectId | None = None
    """What the workspace held after the call. None in a throwaway sandbox, whose files are not recorded."""
    snapshot: Snapshot | None = None
    left_out: tuple[LeftOut, ...] = ()
    """For `finish`: what the work is handed in without."""
    unsettled: FileProblems | None = None
    """For the whole task so far. None when the call left that as it was."""
    interrupted: bool = False
    """A crash cut the command off, and its files were rolled back. Or an outside agent reported no result."""
    images: tuple[Image, ...] = ()
    """What the call shows to the model, after `output`."""
    folder: str | None = None
    """For `Bash`: where the agent's next command starts. It is from the repository's root, or absolute outside it."""

    @property
    def output_without_exit_code(self) -> str:
        """`output` without its last line about the exit code, for a display that shows `exit_code` separately."""
        return self.output if self.exit_code is None else "".join(self.output.rsplit(exit_code_line(self.exit_code), 1))

    @classmethod
    def upcast(cls, version: int, data: dict[str, Any]) -> dict[str, Any]:
        tool, output = data["tool"], data["output"]
        if output == "Recorded." and (tool in ("finish", "TodoWrite") or tool.startswith("submit_")):
            return {**data, "output_kind": "receipt"}
        if (tool, output) in (("Glob", "No files match."), ("Grep", "No matches.")):
            return {**data, "output_kind": "no_match"}
        return data


def step_of_call(call_id: str) -> int:
    return int(call_id.partition(".")[0])


def exit_code_line(code: int | None) -> str:
    """What a model reads after a command's output."""
    return f"\n[Exit code {code}]"


class FileEdited(WorkspaceResult, wire="agent.file_edited", version=2):
    """One of the first 50 files that a call changed. The snapshot has them all."""

    call_id: str
    path: str
    status: Literal["added", "modified", "deleted"]
    added: int
    removed: int
    diff: str
    """Clipped to 4,000 characters."""
    clipped: bool = False
    """Part or all of the diff is left out."""

    @classmethod
    def upcast(cls, version: int, data: dict[str, Any]) -> dict[str, Any]:
        cut = re.search(r"\n\[\.\.\. [\d,]+ characters left out \.\.\.\]\n", data["diff"])
        return {**data, "clipped": bool(cut if data["diff"] else data["added"] or data["removed"])}


class SubagentInvoked(AgentEvent, wire="agent.subagent_invoked"):
    """The agent hands a piece of work to a fresh context in the same workspace, and waits."""

    call_id: str
    subagent_id: str
    description: str
    prompt: str


class ContextCompacted(AgentEvent, wire="agent.context_compacted", version=2):
    """Steps before `keep_from` leave the model's context, and `notes` stand in for them. Instructions all stay."""

    keep_from: int
    notes: str
    """As the model reads them: a heading, `summary` and its to-do list."""
    summary: str = ""
    """A line for each step that has left so far. The next compaction adds to it."""
    result_chars: int | None = None
    """When set, the results that stay are cut to this length."""

    @classmethod
    def upcast(cls, version: int, data: dict[str, Any]) -> dict[str, Any]:
        _heading, _, rest = data["notes"].partition("\n")
        return {**data, "summary": rest.partition("\n\nYour to-do list:\n")[0].strip()}


class ProfileAdopted(AgentEvent, wire="PROFILE_ADOPTED"):
    """Between two steps, an agent took up the session's new profile."""

    name: str


class Charge(NamedTuple):
    model: str
    usage: Usage
    cost_usd: float | None
    assumed_usd: float


def charge_of(event: Event) -> Charge | None:
    """What a reply cost, or a failed call that may have been billed. None for any other event."""
    if isinstance(event, ModelReplied) and event.no_call:
        return None
    if isinstance(event, (ModelReplied, ModelFailed)) and event.usage is not None:
        return Charge(event.model, event.usage, event.cost_usd, event.assumed_usd)
    return None
