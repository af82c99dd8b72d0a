"""`TOOLS` says who gets each tool, and who serves it."""

from typing import Literal, NamedTuple

from pydantic import ConfigDict

from wakeline.contracts.tools.base import Tool
from wakeline.contracts.tools.crew import (
    AskUser,
    FindMemory,
    ReportDiscovery,
    SaveMemory,
    SearchCode,
    Subagent,
    TodoWrite,
)
from wakeline.contracts.tools.submissions import (
    Finish,
    SubmitAnswer,
    SubmitAssessment,
    SubmitPlan,
    SubmitReflection,
    SubmitReview,
    SubmitRoute,
)
from wakeline.contracts.tools.workspace import Bash, Edit, Glob, Grep, Monitor, Read, WebFetch, Write

MCP_PREFIX = "mcp__"


class McpArguments(Tool):
    """Any JSON object. The server that owns the schema checks it."""

    model_config = ConfigDict(extra="allow")


AgentKind = Literal[
    "coder", "subagent", "whole_files", "planner", "researcher", "router", "gate", "reviewer", "assessor", "reflector"
]
"""What an agent is for. `gate` is the planner's last review of a task, `assessor` is the guardian's agent, and
`reflector` is memory's. Its system prompt is `KIND.jinja`, in a `prompts/` folder of its service."""


class ToolSpec(NamedTuple):
    arguments: type[Tool]
    served_by: Literal["workspace", "memory", "coder", "mcp", "loop"]
    """Where its handler is. `workspace`: `HANDLERS` in workspace/tools/toolbox.py, or web_fetch.py beside it.
    `coder`: `HANDLERS` in coder/tool_loop.py. `memory`: `use` in memory/recall/session_memory.py. `mcp`: the
    user's server. `loop` needs none: the agent loop acknowledges the call, and its service reads the arguments."""
    offered_to: tuple[AgentKind, ...]
    read_only: bool = False
    """It changes nothing. A workspace takes no snapshot after it, and runs it for agents that have no task too."""
    is_final: bool = False
    """It hands in the agent's work."""


_CODERS: tuple[AgentKind, ...] = ("coder", "subagent")
_RUNNERS: tuple[AgentKind, ...] = (*_CODERS, "planner", "gate", "reviewer")
"""Those that are not coders run their commands in a throwaway sandbox."""
_READERS: tuple[AgentKind, ...] = (*_RUNNERS, "researcher")

TOOLS = {
    "Bash": ToolSpec(Bash, "workspace", _RUNNERS),
    "Monitor": ToolSpec(Monitor, "workspace", _RUNNERS),
    "Read": ToolSpec(Read, "workspace", _READERS, read_only=True),
    "Write": ToolSpec(Write, "workspace", (*_CODERS, "whole_files")),
    "Edit": ToolSpec(Edit, "workspace", _CODERS),
    "Glob": ToolSpec(Glob, "workspace", _READERS, read_only=True),
    "Grep": ToolSpec(Grep, "workspace", _READERS, read_only=True),
    "WebFetch": ToolSpec(WebFetch, "workspace", _READERS, read_only=True),
    "search_code": ToolSpec(SearchCode, "memory", _READERS, read_only=True),
    "find_memory": ToolSpec(FindMemory, "memory", _CODERS, read_only=True),
    "finish": ToolSpec(Finish, "workspace", (*_CODERS, "whole_files"), is_final=True),
    "TodoWrite": ToolSpec(TodoWrite, "loop", ("coder",)),
    "Subagent": ToolSpec(Subagent, "coder", ("coder",)),
    "ask_user": ToolSpec(AskUser, "coder", ("coder",)),
    "report_discovery": ToolSpec(ReportDiscovery, "coder", ("coder",)),
    "save_memory": ToolSpec(SaveMemory, "memory", ("coder",)),
    "submit_plan": ToolSpec(SubmitPlan, "loop", ("planner",), is_final=True),
    "submit_route": ToolSpec(SubmitRoute, "loop", ("router",), is_final=True),
    "submit_answer": ToolSpec(SubmitAnswer, "loop", ("researcher",), is_final=True),
    "submit_review": ToolSpec(SubmitReview, "loop", ("reviewer", "gate"), is_final=True),
    "submit_assessment": ToolSpec(SubmitAssessment, "loop", ("assessor",), is_final=True),
    "submit_reflection": ToolSpec(SubmitReflection, "loop", ("reflector",), is_final=True),
}
"""In the order in which models are shown them."""
OUTSIDE_TOOLS = ("search_code", "find_memory", "finish", "ask_user", "report_discovery", "save_memory")
"""Those that an outside coder gets over MCP. It has its own for files and commands."""

MCP_TOOL = ToolSpec(McpArguments, "mcp", ("coder",))
"""The row for every tool from the user's MCP servers."""
_UNKNOWN = ToolSpec(Tool, "loop", ())


def tool_spec(name: str) -> ToolSpec:
    """A name that a model made up gets a row that is offered to nobody."""
    return MCP_TOOL if name.startswith(MCP_PREFIX) else TOOLS.get(name, _UNKNOWN)


def tools_for(kind: AgentKind) -> tuple[str, ...]:
    return tuple(name for name, spec in TOOLS.items() if kind in spec.offered_to)
