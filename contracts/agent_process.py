"""What the coder service asks of the workspace that runs an outside agent's process. Nothing here is stored.

A request may be sent any number of times, and is carried out once. One that is still under way after `WAIT_SECONDS` is
refused with `PENDING`, and is sent again. Once the process has been closed, or its workspace's service has restarted,
a request for it is refused with `GONE`.
"""

from typing import Annotated, Generic, NamedTuple

from pydantic import Field

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.base import Done, Message, Reply, Request, Token
from wakeline.contracts.masks import MASKS

WAIT_SECONDS = 4
PENDING, GONE = "pending", "gone"
CHUNK_BYTES = 512 * 1024
STDIO = 0
"""The number of the stream that is the agent's stdin and stdout. The others are its connections to its port."""


class AgentRequest(Request[Reply], Generic[Reply]):
    session_id: Token
    request_id: str = ""
    """The same each time that it is sent."""
    seq: int = 0
    """The workspace first reads the log this far."""

    @property
    def lane(self) -> str:
        """Requests in one lane follow each other, so only the latest one's reply has to be kept."""
        return self.request_id


class Recorded(Message):
    seq: int
    """Whatever the request recorded is in the log by here."""


class Share(NamedTuple):
    """Which changed files are a call's, when the agent has run ahead of its snapshots. Paths are as calls name them."""

    only: tuple[str, ...] = ()
    """Empty for all."""
    but: tuple[str, ...] = ()


EVERY_FILE = Share()


class RecordAgentStep(AgentRequest[Recorded]):
    """Take a snapshot, and record it with the result of a call that the agent ran itself."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_step"

    use: ToolUse
    result: ToolCompleted
    only_if_changed: bool = False
    """`use` is not in the log yet. It is recorded with `result` if files have changed, and otherwise neither is."""
    share: Share = EVERY_FILE


class ProcessRequest(AgentRequest[Reply], Generic[Reply]):
    process_id: Token


class AgentLaunched(Message):
    """The paths and the address are as the agent sees them."""

    folder: str
    tools_url: str
    tools_command: tuple[str, ...]
    has_conversation: bool
    masks: dict[str, Annotated[str, Field(pattern=f"^({MASKS.pattern})$")]] = Field(repr=False)
    """For each secret that it was given. A coder service with a process of its own knows them in no other way."""


class LaunchAgent(ProcessRequest[AgentLaunched]):
    """Start an agent in a new sandbox. Its command comes from the workspace's own config, by `name`."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_launch"

    name: str
    agent_id: str
    workspace_id: str
    url_prefix: Token
    """Begins the path of each URL that it is given."""
    conversation_of: str | None


class MarkOwnProcesses(ProcessRequest[Done]):
    """The processes that are alive now are the agent itself, and later ones are its commands."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_mark"


class RestAgent(ProcessRequest[Done]):
    """Kill its commands, freeze it, and undo what it has changed since it handed its work in."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_rest"


class WakeAgent(ProcessRequest[Done]):
    """Refused with `GONE` also if it has exited, or its workspace is to hold another tree."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_wake"


class CloseAgent(ProcessRequest[Done]):
    """End its sandbox. Changes that no step has recorded are lost."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_close"


class StoreConversation(ProcessRequest[Recorded]):
    SUBJECT = "wakeline.workspace.{session_id}.agent_store"


class LastWords(Message):
    text: str


class ReadLastWords(ProcessRequest[LastWords]):
    SUBJECT = "wakeline.workspace.{session_id}.agent_last_words"


class AgentBytes(Message):
    content: bytes


class ReadAgentFile(ProcessRequest[AgentBytes]):
    """Gives up to `CHUNK_BYTES`, and fewer only at the file's end."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_read_file"

    path: str
    offset: int = Field(ge=0)


class WriteAgentFile(ProcessRequest[Done]):
    """The parts of one `write_id` are joined, and written when the last has come."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_write_file"

    path: str
    write_id: Token
    content: bytes
    is_last: bool


class AgentStream(Message):
    stream: int


class AcceptAgentStream(ProcessRequest[AgentStream]):
    """Waits for the agent's next connection. An agent for which nobody keeps asking this is closed."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_accept"


class ReadAgentStream(ProcessRequest[AgentBytes]):
    """Waits for bytes, and gives none at the end."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_read"

    stream: int

    @property
    def lane(self) -> str:
        return f"{self.process_id}/{self.stream}"


class WriteAgentStream(ProcessRequest[Done]):
    """No bytes close the stream, in both directions."""

    SUBJECT = "wakeline.workspace.{session_id}.agent_write"

    stream: int
    content: bytes
