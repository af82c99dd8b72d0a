"""What the other services ask of memory during a session."""

from wakeline.contracts.agent import ToolUse
from wakeline.contracts.base import Done, Message, Request, Token
from wakeline.contracts.memory import Shown


class Preload(Message):
    text: str
    shown: Shown


class AskPreload(Request[Preload]):
    SUBJECT = "wakeline.memory.session.{session_id}.preload"
    REPLY = Preload

    session_id: Token
    about: str
    with_code_map: bool
    tokens: int
    seconds: float


class ToolResult(Message):
    output: str


class UseMemory(Request[ToolResult]):
    """Runs find_memory, save_memory or search_code. The agent's own service records the result."""

    SUBJECT = "wakeline.memory.session.{session_id}.tool"
    REPLY = ToolResult

    session_id: Token
    use: ToolUse
    workspace_id: str


class IsLearning(Request[Done]):
    """Is answered for as long as memory attends the session."""

    SUBJECT = "wakeline.memory.session.{session_id}.learning"
    REPLY = Done

    session_id: Token
