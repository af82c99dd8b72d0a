"""What the coder service says, beyond its agents' transcripts."""

from wakeline.contracts.agent import AgentEvent
from wakeline.contracts.base import ObjectId, TaskEvent
from wakeline.contracts.concerns import CodersOutcome


class FilesProposed(AgentEvent, wire="agent.files_proposed"):
    """In the `whole` edit mode, the files that were read out of a reply. Each becomes a Write."""

    AS_A_MODEL_WROTE = True

    files: dict[str, str]
    fault: str = ""
    """Why there are none."""


class CoderReport(TaskEvent):
    agent_id: str

    @property
    def author(self) -> str:
        return self.agent_id


class TaskSubmitted(CoderReport, wire="TASK_SUBMITTED"):
    """The coder says that it is done, or that the task cannot be done. No success is taken on its word."""

    attempt: int
    tree: ObjectId
    summary: str
    left_undone: tuple[str, ...] = ()
    outcome: CodersOutcome | None = None
    """None when the coder did not say."""


class TaskAbandoned(CoderReport, wire="TASK_ABANDONED"):
    """The coder cannot go on: the task does not fit its context, or its replies could not be used."""

    reason: str
    needs_plan: bool = False
    """It was given a follow-up directly, and asks for the planner."""
