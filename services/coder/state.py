"""What the coder knows and can do, and `CodingMethod`, the interface that each way to code a task implements."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from wakeline.contracts.agent import SubagentInvoked
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateAnswered, TaskAssigned, TaskReturned
from wakeline.contracts.coordination import DiscoveryMade
from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.model.task import Task
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.services.coder.findings.fold import Findings
from wakeline.services.coder.outside.state import Turns
from wakeline.services.kit.agents.state import AgentCall, AgentsState, StartAgent


@dataclass(frozen=True)
class CodingTask:
    """A task that has been assigned, with what its next agent has to be told."""

    assigned: TaskAssigned
    agent_id: str
    tree: str
    """What the workspace held when this attempt began."""
    is_handed_in: bool = False
    """It was submitted or abandoned, which is before its phase changes."""
    returned: TaskReturned | None = None
    """Why it came back, until the agent has been told."""
    feedback: tuple[TaskReturned, ...] = ()
    """Why it has come back so far. A coder that takes the task over is told too."""
    steerings: tuple[SteeringIssued, ...] = ()
    """People's interventions and the guardian's latest nudge, for a coder that takes over. Not the constraints."""
    subagents: tuple[SubagentInvoked, ...] = ()
    discovery: DiscoveryMade | None = None
    """The conductor's answer to its latest `report_discovery`."""


@dataclass(frozen=True)
class State(AgentsState):
    SERVICE = "coder"

    jobs: Mapping[str | None, CodingTask] = field(default_factory=dict)
    answers: Mapping[str, GateAnswered] = field(default_factory=dict)
    checks: Mapping[str, ChecksCompleted] = field(default_factory=dict)
    """The latest results of the test command, by tree."""
    findings: Findings = field(default_factory=Findings)
    turns: Mapping[str, Turns] = field(default_factory=dict)
    """By outside agent."""

    @property
    def open_jobs(self) -> list[CodingTask]:
        return [job for job in self.jobs.values() if not job.is_handed_in and self.task_of(job).phase == "coding"]

    def task_of(self, job: CodingTask) -> Task:
        return self.session.tasks[job.assigned.task_id]

    def with_job(self, job: CodingTask) -> "State":
        return replace(self, jobs={**self.jobs, job.assigned.task_id: job})


@dataclass(frozen=True)
class StartSubagent(StartAgent):
    prompt: str


@dataclass(frozen=True)
class GiveFeedback:
    task_id: str
    attempt: int


class StartWholeFiles(StartAgent):
    pass


@dataclass(frozen=True)
class ReadWholeFiles:
    task_id: str
    agent_id: str


@dataclass(frozen=True)
class RunTurn:
    task_id: str
    agent_id: str
    turn: int


Effect = StartAgent | GiveFeedback | ReadWholeFiles | RunTurn | AgentCall


@dataclass(frozen=True)
class CodingMethod:
    """One way to take a task from TASK_ASSIGNED or TASK_RETURNED to TASK_SUBMITTED or TASK_ABANDONED.

    It is a `Decider` for a single task, and as pure. To add one, have `decisions._method` choose it, and give each of
    its new effects a `case` in `service._Coder.perform` and in `decisions.work_of`.
    """

    evolve: Callable[[State, CodingTask, Event], State]
    """Folds an event of the task or of its agents, after what all methods share has been folded."""
    decide: Callable[[State, CodingTask], list[Event]]
    due: Callable[[State, CodingTask], list[Effect]]
