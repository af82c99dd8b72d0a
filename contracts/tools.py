"""Every tool: its arguments, and at the end the table `TOOLS`, which says who gets it and who serves it.

Models read the docstrings of the arguments' classes, so those are part of the prompt.
"""

from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from wakeline.contracts.base import Message
from wakeline.contracts.board import DiscoveryType
from wakeline.contracts.concerns import CodersOutcome, Items
from wakeline.contracts.planner import MAX_PLAN_TASKS, TaskSpec
from wakeline.contracts.reviewer import Criterion

MCP_PREFIX = "mcp__"
MONITOR_TAIL_BYTES = 8192
MAX_LESSON_CHARS = 4000
MAX_BULLET_CHARS = 500
MAX_INSIGHTS = 5
MAX_COUNTEREXAMPLE_CHARS = 8000
MAX_EDITS = 100

MemoryType = Literal["error_fix", "discovery", "decision", "learning", "warning", "codebase_knowledge"]
PlaybookSection = Literal["coding_style", "architecture_decisions", "shared_insights"]


class Tool(Message):
    model_config = ConfigDict(allow_inf_nan=False)


class Bash(Tool):
    """Run a command with bash, and get its exit code and output. There is no stdin. A cd lasts to your next command,
    but variables do not, and the other tools' paths do not follow it. Long output is cut to its ends and its failures,
    and saved to a file. Start servers and long jobs with run_in_background, then use Monitor."""

    command: str = Field(min_length=1)
    timeout: PositiveFloat | None = None
    """Seconds until the command and its children are ended."""
    run_in_background: bool = False
    """Return a job id at once, and leave the command running."""


class Monitor(Tool):
    """Get a background job's status, elapsed time and the tail of its output. To wait, set wait_seconds rather than
    calling again and again: the call returns as soon as the job ends or prints the pattern."""

    id: Annotated[str, BeforeValidator(str)]
    """The job id that Bash returned."""
    wait_seconds: float = Field(default=0, ge=0)
    pattern: str | None = None
    """A regular expression. The wait ends once a line of output matches it."""
    tail_bytes: PositiveInt = MONITOR_TAIL_BYTES
    """At most 8192."""


class Read(Tool):
    """Read a text file, with line numbers. A long file or a very long line comes in parts, with a note that says how to
    read on. Change such a file with Edit, since Write would lose the parts that you have not read.

    An image file (PNG, JPEG, GIF, WebP, BMP or TIFF), such as a screenshot, is shown to you as a picture. A
    notebook is shown by cell.
    """

    file_path: str
    offset: int = Field(default=1, ge=0)
    """The first line to read."""
    limit: PositiveInt | None = None
    """How many lines to read."""
    column: int = Field(default=1, ge=0)
    """The character of the first line to start at."""


class Write(Tool):
    """Create a file, with its folders, or replace all of one. To change part of a file, use Edit."""

    file_path: str
    content: str


class Replacement(Message):
    # To ignore a stray `file_path` or `cell` would change the wrong text.
    model_config = ConfigDict(extra="forbid")

    old_string: str
    new_string: str
    replace_all: bool = False


class Edit(Tool):
    """Replace text in a file or in a notebook's cells, and see the changed lines. old_string must match exactly,
    indentation included and without Read's line numbers, and must occur once: add the lines around it until it does."""

    file_path: str
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool = False
    """Replace every occurrence."""
    edits: tuple[Replacement, ...] = Field(default=(), max_length=MAX_EDITS)
    """Several replacements instead of one. They are made in order, all or none."""
    cell: Annotated[str, BeforeValidator(str)] | None = None
    """A notebook's cell, as Read names it. With no old_string, new_string is a cell's whole source."""
    cell_action: Literal["replace", "insert_before", "insert_after", "delete"] = "replace"
    cell_type: Literal["code", "markdown", "raw"] | None = None

    @property
    def is_of_whole_cell(self) -> bool:
        return self.cell_action != "replace" or bool(self.cell and not self.old_string and not self.edits)

    @property
    def replacements(self) -> tuple[Replacement, ...]:
        if not self.edits:
            old, new = self.old_string or "", self.new_string or ""
            return (Replacement(old_string=old, new_string=new, replace_all=self.replace_all),)
        given = (each.model_dump(exclude_unset=True) for each in self.edits)
        return tuple(Replacement(**{"replace_all": self.replace_all, **each}) for each in given)

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        """Some models send every argument, so an empty one counts as left out."""
        if self.edits and (self.old_string or self.new_string):
            raise ValueError("give either edits, or old_string and new_string")
        if not self.is_of_whole_cell:
            if not self.edits and self.old_string is None:
                raise ValueError("give old_string and new_string, or edits")
            if not self.edits and self.new_string is None:
                raise ValueError('new_string is missing. To delete old_string, give ""')
        elif self.edits or self.old_string:
            raise ValueError(f"{self.cell_action} is for a whole cell, so it takes no old_string and no edits")
        elif self.cell_action == "delete" and not self.cell:
            raise ValueError("give the cell to delete")
        elif self.cell_action != "delete" and self.new_string is None:
            raise ValueError("give the cell's source as new_string")
        return self


class Glob(Tool):
    """List the files whose paths match a pattern, such as src/**/*.py. Files that git ignores are left out."""

    pattern: str
    path: str | None = None
    """The folder to look in."""


class Grep(Tool):
    """Search files for a regular expression, and get path:line:text. Files that git ignores are left out."""

    pattern: str
    path: str | None = None
    """The file or folder to search."""
    glob: str | None = None
    """Search only files that match, such as *.py."""
    ignore_case: bool = False
    context: int = Field(default=0, ge=0, le=20)
    """Lines to show around each match."""


class WebFetch(Tool):
    """Read a web page as text, from a host that the developer allows."""

    url: str = Field(min_length=1, max_length=8000)
    part: PositiveInt = 1


class Todo(Message):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class TodoWrite(Tool):
    """Replace your to-do list. Use it for work with several parts. The list is kept when older steps leave your
    context."""

    todos: tuple[Todo, ...] = Field(max_length=100)


class Subagent(Tool):
    """Hand a self-contained piece of work, such as a wide search, to an agent with a fresh context in your workspace.
    You wait, and get only its final report."""

    prompt: str = Field(min_length=1)
    """The whole job, and what to report. The subagent sees nothing of your conversation."""
    description: str = ""
    """A few words for the log."""


class AskUser(Tool):
    """Ask the person who set the goal, and wait for the answer, which may take hours. Use it only when the repository
    cannot tell you and a wrong guess would waste the task."""

    question: str = Field(min_length=1, max_length=4000)


def _by_first_word(name: object) -> object:
    """Models also write "Bug found", "security" and "optimization_opportunity"."""
    word = str(name).lower().replace(" ", "_").partition("_")[0]
    return next((known for known in get_args(DiscoveryType) if known.partition("_")[0] == word), name)


class ReportDiscovery(Tool):
    """Report work that you found and that is not part of your task, then go on with your own. Another coder starts on
    it if the goal needs it. Otherwise it is proposed to the developer."""

    type: Annotated[DiscoveryType, BeforeValidator(_by_first_word)]
    title: str = Field(pattern=r"\S", max_length=200)
    """One imperative line."""
    description: str = Field(max_length=10_000)
    """All that a coder who has seen nothing else needs: what is wrong, where, and how you know."""
    needed_for_goal: bool | None = None
    """Whether the developer's goal is unmet without it. Left out, that is taken to be so for a bug, a missing
    requirement or an integration issue."""
    inherit_workspace: bool = False
    """The work builds on your changes, so its coder needs your files as they are now."""


class SearchCode(Tool):
    """Find the functions, classes and passages that bear on a question or a name, best first. For every use of an
    exact string, use Grep."""

    query: str = Field(pattern=r"\S", max_length=2000)


class FindMemory(Tool):
    """Search what earlier tasks in this repository taught: fixes for errors, decisions, warnings and how the code is
    laid out. Try it when you meet an error that is new to you."""

    query: str = Field(pattern=r"\S", max_length=4000)
    """A question, or the error's own words."""


class SaveMemory(Tool):
    """Write down one thing that would save a later agent in this repository time, and that the code does not show."""

    content: str = Field(pattern=r"\S", max_length=MAX_LESSON_CHARS)
    """A few sentences that stand alone. For an error, quote it and give the fix."""
    memory_type: MemoryType
    tags: tuple[Annotated[str, Field(max_length=200)], ...] = Field(default=(), max_length=20)
    related_files: tuple[Annotated[str, Field(max_length=1000)], ...] = Field(default=(), max_length=20)
    """When one of these changes, the memory is marked stale."""


class Finish(Tool):
    """Hand in your work. Background jobs are stopped."""

    summary: str
    """What you changed and why. Plain text, as in a commit message's body."""
    left_undone: Items = ()
    """Each part of the task that is not done or not checked, with the reason."""
    needs_plan: bool = False
    """Only where your task offers it."""
    outcome: CodersOutcome | None = None
    """Give it if you changed nothing. Any but done ends the task unmerged, with your summary as the reason."""

    @model_validator(mode="after")
    def _gives_a_reason(self) -> Self:
        if self.outcome not in (None, "done") and not (self.summary.strip() or self.left_undone):
            raise ValueError("say in summary why the task cannot be done")
        return self


class SubmitPlan(Tool):
    """Hand in the plan."""

    tasks: tuple[TaskSpec, ...] = Field(max_length=MAX_PLAN_TASKS)
    summary: str = ""
    """The approach in a few sentences, with any assumption that the person approving it should check."""
    test: str | None = Field(default=None, max_length=2000)
    """The test command, only where there is none, or where it fails at the base for a fault in how it is run."""
    setup: str | None = Field(default=None, max_length=2000)
    """In the same two cases: a command that installs the dependencies. It must also succeed before the first task."""
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w{0,99}$")], Annotated[str, Field(max_length=2000)]] = Field(
        default_factory=dict, max_length=50
    )
    """Only where the tests fail at the base for want of them: variables for every command."""


class SubmitRoute(Tool):
    """Say what the message asks for."""

    intent: Literal["code", "research", "status", "resume", "unclear"]


class Citation(Message):
    path: str = Field(min_length=1, max_length=1000)
    line: PositiveInt
    quote: str = Field(default="", max_length=2000)
    """Words copied from that line."""


class SubmitAnswer(Tool):
    """Hand in your answer."""

    answer: str = Field(pattern=r"\S", max_length=20_000)
    """Plain text."""
    references: tuple[Citation, ...] = Field(default=(), max_length=50)


def _as_text(comments: object) -> object:
    return "\n".join(map(str, comments)) if isinstance(comments, list) else comments


class SubmitReview(Tool):
    """Hand in your verdict."""

    verdict: Literal["approve", "rework"]
    comments: Annotated[str, BeforeValidator(_as_text)] = ""
    """For rework: each thing that must change, with its file and line and the reason."""
    criteria: tuple[Criterion, ...] = ()
    """One entry for each acceptance criterion."""
    counterexample: str = Field(default="", max_length=MAX_COUNTEREXAMPLE_CHARS)
    """For rework: a bash command that fails because of the defect, and will exit 0 once that is mended. Wakeline runs
    it in the working directory of a clean copy, without your files, and the task cannot pass until it does."""
    concerns: Items = ()
    """Each doubt that you could not settle, in a sentence. They block nothing, and the developer reads them."""
    settles: Items = ()
    """The ids of earlier concerns that no longer hold."""


class SubmitAssessment(Tool):
    """Hand in your assessment."""

    score: int = Field(ge=0, le=100)
    reasons: Annotated[str, BeforeValidator(_as_text)]
    """The evidence, by step number, in a few sentences."""
    advice: str = ""
    """Below 70: what the coder should do next, addressed to it, in one to three sentences."""


class Insight(Message):
    text: str = Field(pattern=r"\S", max_length=MAX_BULLET_CHARS)
    """One or two sentences that stand alone, and that hold beyond this task."""
    section: PlaybookSection = "shared_insights"
    replaces: str | None = None
    """The id of the bullet that this corrects or sharpens."""
    task_id: str | None = None
    """The task that taught it."""


class SubmitReflection(Tool):
    """Hand in what the tasks taught."""

    insights: tuple[Insight, ...] = Field(default=(), max_length=MAX_INSIGHTS)
    disproved: tuple[str, ...] = Field(default=(), max_length=MAX_INSIGHTS)
    """The ids of bullets that a task showed to be wrong."""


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
