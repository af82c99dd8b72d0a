"""Outside coders: other vendors' agents, which speak the Agent Client Protocol (ACP), and the events of their turns."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveInt, StringConstraints, field_validator, model_validator

from wakeline.contracts.agent import AgentEvent, WorkspaceResult
from wakeline.contracts.base import Digest, Message
from wakeline.contracts.mcp import Variable
from wakeline.contracts.models import provider_of
from wakeline.contracts.settings import Section
from wakeline.contracts.workspace import CopiedRange

MODEL_PATH = "/model"
TOOLS_PATH = "/mcp"
"""Where an agent finds the model proxy and Wakeline's tools, on one loopback port in its sandbox."""
TOOLS_SERVER = "wakeline"
"""The name of the MCP server that has those tools."""
PLACEHOLDERS = ("{model}", "{model_url}", "{key}", "{tools_url}", "{home}")
"""Filled in `command`, `env` and `files`. `{model}` lacks its provider's prefix, and `{key}` is a dummy."""

AgentName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
_SCRIPT = re.compile(r"(?!\{home\}/)\S+\.(py|[cm]?[jt]s|sh|rb)")


def script_of(command: Sequence[str]) -> str | None:
    """The file that an interpreter is given to run, unless `files` writes it."""
    first = next((word for word in command[1:] if not word.startswith("-")), "")
    return first if _SCRIPT.fullmatch(first) else None


class OutsideAgent(Section):
    """An `[agents.NAME]` table, or a built-in agent. No session records it, so a record can never start a command."""

    command: tuple[Text, ...] = Field(min_length=1)
    """Starts the agent, which speaks ACP version 1 on stdin and stdout. Give a script by its full path."""
    reads: tuple[Text, ...] = ()
    """Full paths that it needs to read, besides its program, packages and imports."""
    provider: Literal["anthropic", "openai", "gemini"] | None = None
    """`anthropic`, `openai` or `gemini`: whose API the proxy admits. Without one, the agent reaches no model."""
    model: str | None = Field(default=None, min_length=1)
    """Its model, as `PROVIDER/NAME`. Without one, the session chooses."""
    side_models: tuple[str, ...] = ()
    """Other models that it may call, as for a title."""
    env: dict[Variable, Text] = Field(default_factory=dict)
    """More variables. A provider's real key is refused."""
    files: dict[str, str] = Field(default_factory=dict)
    """Files to write before it starts, by their paths in its home folder."""
    conversation: tuple[str, ...] = ()
    """Patterns for the files in its home folder that hold its conversation. With none, all but caches are stored."""
    settle_seconds: float = Field(default=0, ge=0, le=30)
    """How long after a turn it may still be writing those files."""
    forgets_stopped_turns: bool = False
    """Whether it drops a cancelled or failed turn from its conversation, and so has to start afresh."""
    session_meta: dict[str, JsonValue] = Field(default_factory=dict)
    """The `_meta` of `session/new` and `session/load`."""
    offer_tools: bool = True
    """`false` when `files` already name Wakeline's MCP server."""
    helpers: tuple[str, ...] = ()
    """The file names of programs that it starts and needs in its next turn, so they are not killed."""
    install: str | None = None
    """The command that installs it. It is only shown, never run."""
    node: PositiveInt | None = None
    """The oldest major version of Node.js that it runs on."""

    @field_validator("command")
    @classmethod
    def _runs_nothing_of_the_repository(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        """It starts in the repository, where a relative path would lead."""
        program = command[0]
        if len(program.split()) != 1 and not program.startswith(("/", "~/")):
            raise ValueError('give the program and then each argument as an item, as in ["python3", "~/agent.py"]')
        for path in (program if "/" in program else None, script_of(command)):
            if path and not path.startswith(("/", "~/")):
                raise ValueError(f"{path} would be looked for in the repository; give its full path")
        return command

    @field_validator("files", "conversation")
    @classmethod
    def _are_in_its_home(cls, paths: Iterable[str]) -> Iterable[str]:
        for path in paths:
            if "\0" in path or path.startswith("~") or {"", ".."} & set(path.split("/")):
                raise ValueError(f"{path!r} must be a path from the agent's home folder, such as .config/agent.json")
        return paths

    @model_validator(mode="after")
    def _has_its_providers_models(self) -> Self:
        for model in filter(None, (self.model, *self.side_models)):
            if self.provider is None:
                raise ValueError(f"to reach {model} it needs a provider: anthropic, openai or gemini")
            if provider_of(model) != self.provider or model.endswith("/"):
                raise ValueError(f"its provider is {self.provider}, so write {model} as {self.provider}/NAME")
        return self


Agents = Callable[[], Mapping[str, OutsideAgent]]
"""Reads the agents from the config as it is today."""


TurnFailure = Literal["setup", "crash", "hang", "model", "refused"]
"""`setup`: the agent could not be started. `model`: its model failed, whatever the agent made of that."""


class TurnStarted(AgentEvent, wire="agent.turn_started"):
    """An outside agent is prompted with the messages that it has not yet been sent."""

    turn: int

    @property
    def depends_on_streams(self) -> tuple[str, ...]:
        return (f"steering/{self.task_id}",)


class ModelCallStarted(AgentEvent, wire="agent.model_call_started"):
    """The proxy passes a request on. If a crash leaves it with no reply or failure, the next call pays for it too."""

    step: int


class TurnOver(AgentEvent):
    turn: int


class TurnEnded(TurnOver, wire="agent.turn_ended"):
    """An outside agent has stopped work. All that it did in the turn is recorded."""

    cause: Literal["done", "cancelled", "limit", "interrupted"]
    """`cancelled` is Wakeline's doing, `limit` is the agent's own limit on a turn, and `interrupted` is a stop or a
    crash of Wakeline."""
    was_prompted: bool = True
    """False if it was cancelled while the agent was starting."""
    last_words: str = ""


class TurnFailed(TurnOver, wire="agent.turn_failed"):
    """An outside agent did not finish its turn, so nothing is handed in."""

    kind: TurnFailure
    error: str


class ConversationOpened(AgentEvent, wire="agent.conversation_opened"):
    """An outside agent's process has started, and has a conversation."""

    conversation_id: str
    """The agent's own name for it."""
    how: Literal["new", "loaded", "afresh"]
    """`afresh`: its earlier conversation could not be loaded, so it gets a summary."""
    reason: str = ""
    """Why not."""
    summary: str = ""


class ConversationFile(Message):
    """A new version of one of the files in an agent's home folder that hold its conversation."""

    path: str
    content: Digest
    """A blob with the bytes that `borrowed` does not give."""
    borrowed: tuple[CopiedRange, ...] = ()
    checksum: int
    """The CRC-32 of the whole, by which a restore notices a purge."""
    is_database: bool = False
    """The file is SQLite's, and is stored as lines of JSON, so that it can be masked."""


class ConversationStored(WorkspaceResult, wire="agent.conversation_stored"):
    """What is new in the files that hold an outside agent's conversation, with secrets masked."""

    builds_on: str | None
    """The agent, usually this one, whose stored files these changes apply to. With None, they start from nothing."""
    files: tuple[ConversationFile, ...] = ()
    removed: tuple[str, ...] = ()
    too_large: tuple[str, ...] = ()
    """Some of the files that have outgrown the limits, and are no longer stored."""
