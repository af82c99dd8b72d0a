"""The tools with which an agent organises its work, and reaches the person, the conductor and memory."""

from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from wakeline.contracts.base import Message
from wakeline.contracts.coordination import DiscoveryType
from wakeline.contracts.tools.base import Tool

MAX_LESSON_CHARS = 4000

MemoryType = Literal["error_fix", "discovery", "decision", "learning", "warning", "codebase_knowledge"]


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
