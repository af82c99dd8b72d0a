"""What the planner says: the repository's brief, and plans."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints

from wakeline.contracts.base import Event, Message
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.session import Intent

MAX_PLAN_TASKS = 100

TaskId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
Priority = Literal["critical", "high", "medium", "low"]


class TaskSpec(Message):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    id: TaskId
    """Short and unique, such as T1."""
    title: str = Field(min_length=1, max_length=200)
    """One imperative line. It becomes the subject of the task's commit."""
    description: str
    """All that a coder who has seen nothing else needs: what to change, where, and why."""
    acceptance: tuple[str, ...] = ()
    """Statements that a reviewer can check against the diff and the test results."""
    depends_on: tuple[str, ...] = ()
    """Ids of the tasks whose merged work this one starts from."""
    priority: Priority = "medium"
    files: tuple[str, ...] = ()
    """The files that you expect it to change or create."""
    must_pass: tuple[str, ...] = ()
    """Existing tests, by the runner's names, that fail now and must pass after it."""
    kind: CommitKind | None = None
    """Its Conventional Commit type. A fix or a feat must come with a test that fails without it."""


class BriefPrepared(Event, wire="BRIEF_PREPARED"):
    """What every agent is told about the repository, and the commands that check it."""

    stacks: tuple[str, ...]
    commands: Commands
    """Resolved: None here means that there is no such command."""
    guidance: str
    """The guidance files of the working folder and of those above it, with their imports, cut to fit."""
    readme: str
    layout: str
    reasons: tuple[str, ...] = ()
    """Why each command was chosen, and what was passed over, a sentence each."""
    guidance_files: tuple[str, ...] = ()
    """The files that `guidance` stands for. Paths start at the repository's root."""
    folder_guidance: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The guidance files of each other folder, which an agent is given when it first works there."""
    skills: str = ""
    """A line for each skill."""


class Correction(Message):
    """What is to change in the commands. None leaves a command as it is, and `env` is added."""

    test: str | None = None
    setup: str | None = None
    env: dict[str, str] = Field(default_factory=dict)


class PlanSubmitted(Event, wire="PLAN_SUBMITTED"):
    """A validated task graph. It replaces every task that has not started."""

    round: int
    tasks: tuple[TaskSpec, ...]
    summary: str = ""
    test: str | None = None
    setup: str | None = None
    """Commands that it proposes, for a repository that has no test command."""
    correction: Correction | None = None
    """Proposed because the base is red. It takes effect only if a person approves the plan."""


class PlanAbandoned(Event, wire="PLAN_ABANDONED"):
    """The planner reached no valid plan."""

    round: int
    reason: str


class RequestRouted(Event, wire="REQUEST_ROUTED"):
    """What a person's free text asks for."""

    intent: Intent | None
    """None when that could not be told, and `reason` says why."""
    reason: str = ""


class Reference(Message):
    path: str
    line: int
    text: str = ""
    """The line, as the tree has it."""
    fault: str | None = None
    """Why it does not check out."""


class QuestionAnswered(Event, wire="QUESTION_ANSWERED"):
    """An answer about the code, with its references checked against the base commit."""

    text: str
    references: tuple[Reference, ...]
