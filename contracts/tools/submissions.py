"""The tools with which each role hands in its work."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from wakeline.contracts.base import Message
from wakeline.contracts.concerns import CodersOutcome, Items
from wakeline.contracts.planner import MAX_PLAN_TASKS, TaskSpec
from wakeline.contracts.reviewer import Criterion
from wakeline.contracts.tools.base import Tool

MAX_BULLET_CHARS = 500
MAX_INSIGHTS = 5
MAX_COUNTEREXAMPLE_CHARS = 8000

PlaybookSection = Literal["coding_style", "architecture_decisions", "shared_insights"]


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
