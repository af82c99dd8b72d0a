"""What the coder service says, beyond its agents' transcripts."""

from wakeline.contracts.agent import AgentEvent
from wakeline.contracts.base import ObjectId, TaskEvent


class FilesProposed(AgentEvent, wire="agent.files_proposed"):
    """In the `whole` edit mode, the files that were read out of a reply. Each becomes a Write."""

    files: dict[str, str]
    fault: str = ""
    """Why there are none."""


class TaskSubmitted(TaskEvent, wire="TASK_SUBMITTED"):
    """The coder says that it is done. Nothing is taken on its word."""

    agent_id: str
    attempt: int
    tree: ObjectId
    summary: str


class TaskAbandoned(TaskEvent, wire="TASK_ABANDONED"):
    """The coder cannot go on: it ran out of steps, or kept giving replies that could not be used."""

    agent_id: str
    reason: str
