"""The coder's fold: which tasks are in its hands, and which agents work on them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wakeline.contracts.agent import SubagentInvoked, ToolCall, UserMessage
from wakeline.contracts.base import Event, TaskEvent
from wakeline.contracts.coder import FilesProposed, TaskAbandoned, TaskSubmitted
from wakeline.contracts.conductor import (
    GateAnswered,
    TaskAssigned,
    TaskCancelled,
    TaskFailed,
    TaskReturned,
)
from wakeline.contracts.coordination import DiscoveryMade, TaskAmended
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.services.kit.agents.state import AgentsState, evolve_agents


@dataclass(frozen=True)
class Job:
    assigned: TaskAssigned
    agent_id: str
    attempt: int
    tree: str
    """What the workspace held when this attempt began."""
    working: bool = True
    returned: TaskReturned | None = None
    """Why it came back, until the agent has been told."""
    feedback: tuple[TaskReturned, ...] = ()
    """Why it has come back so far. A coder that takes the task over is told too."""
    steerings: tuple[SteeringIssued, ...] = ()
    """Likewise what people have told its coders, and the guardian's latest nudge. Constraints reach every coder."""
    subagents: tuple[SubagentInvoked, ...] = ()
    discovery: DiscoveryMade | None = None
    """The conductor's answer to its latest report."""


@dataclass(frozen=True)
class State(AgentsState):
    SERVICE = "coder"

    jobs: Mapping[str, Job] = field(default_factory=dict)
    answers: Mapping[str, GateAnswered] = field(default_factory=dict)
    checks: Mapping[str, ChecksCompleted] = field(default_factory=dict)


def evolve(state: State, envelope: Envelope) -> State:
    state = evolve_agents(state, envelope)
    match event := envelope.event:
        case TaskAssigned():
            fresh = Job(event, event.agent_id, event.attempt, event.tree)
            earlier = state.jobs[event.task_id] if event.takeover else fresh
            return _with_job(state, replace(fresh, feedback=earlier.feedback, steerings=earlier.steerings))
        case TaskFailed() | TaskCancelled():
            return replace(state, jobs={key: job for key, job in state.jobs.items() if key != event.task_id})
        case TaskEvent() | SubagentInvoked() | UserMessage() if job := state.jobs.get(event.task_id or ""):
            return _with_job(state, _evolve_job(state, job, event))
        case FilesProposed():
            agent = replace(state.agents[event.agent_id], calls=_as_calls(event), answered=0)
            return state.with_agent(agent)
        case GateAnswered():
            return replace(state, answers={**state.answers, event.gate_id: event})
        case ChecksCompleted(purpose="suite"):
            return replace(state, checks={**state.checks, event.tree: event})
        case _:
            return state


def _evolve_job(state: State, job: Job, event: Event) -> Job:
    match event:
        case TaskSubmitted() | TaskAbandoned():
            return replace(job, working=False)
        case TaskReturned():
            # A small model does better from a short, fresh prompt than with its own mistakes in front of it.
            afresh = state.session.settings.edit_mode == "whole"
            agent_id = f"{job.assigned.agent_id}.try{event.attempt}" if afresh else job.agent_id
            again = replace(job, agent_id=agent_id, attempt=event.attempt, tree=event.tree, working=True)
            return replace(again, returned=event, feedback=(*job.feedback, event) if event.reasons else job.feedback)
        case SteeringIssued() if event.kind != "add_constraint":
            # A sterner step quotes the guardian's evidence itself.
            kept = tuple(each for each in job.steerings if not (each.cause and event.cause))
            return replace(job, steerings=(*kept, event) if event.level == "nudge" else kept)
        case TaskAmended():
            return replace(job, assigned=job.assigned.model_copy(update={"spec": event.spec}))
        case DiscoveryMade():
            return replace(job, discovery=event)
        case UserMessage() if event.agent_id == job.agent_id:
            return replace(job, returned=None)
        case SubagentInvoked():
            return replace(job, subagents=(*job.subagents, event))
        case _:
            return job


def _with_job(state: State, job: Job) -> State:
    return replace(state, jobs={**state.jobs, job.assigned.task_id: job})


def _as_calls(proposal: FilesProposed) -> tuple[ToolCall, ...]:
    writes = [("Write", {"file_path": path, "content": content}) for path, content in proposal.files.items()]
    summary = f"Rewrite {', '.join(proposal.files)}." if proposal.files else proposal.fault
    calls = [*writes, ("finish", {"summary": summary})]
    return tuple(ToolCall(id=str(n), name=name, arguments=json.dumps(given)) for n, (name, given) in enumerate(calls))
