"""Which interventions an agent has yet to read, and what they make it do."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wakeline.contracts.agent import AgentStarted
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import TaskCreated
from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import INTERVENTION, SteeringAcknowledged, SteeringIssued, SteeringResolved

_LEADS = {
    "prioritize": "Do this before anything else.",
    "stop": "Stop what you are doing.",
    "refocus": "Change your approach.",
    "add_constraint": "This constraint holds for the rest of the task.",
    "inject_tool_call": "A call is being made for you. Read its result before you go on.",
}


@dataclass(frozen=True)
class Steerings:
    """A person's intervention has no `cause`, and the guardian's has one."""

    unread: tuple[SteeringIssued, ...] = ()
    constraints: Mapping[str, tuple[SteeringIssued, ...]] = field(default_factory=dict)
    """By task. Every agent that codes it reads them all, whenever it starts."""

    def for_agent(self, start: AgentStarted, read: frozenset[str]) -> list[SteeringIssued]:
        if start.role != "coder":
            return []
        constraints = [each for each in self.constraints.get(start.task_id or "", ()) if each.steering_id not in read]
        return [*constraints, *(each for each in self.unread if _is_for(each, start))]

    def supersede(self, start: AgentStarted) -> bool:
        """Whether this agent's task is about to be rolled back and given to another agent."""
        own = (start.agent_id, start.parent_id or start.agent_id)
        return any(each.level == "rollback" and each.agent_id in own for each in self.unread)

    def peoples_constraints(self, task_id: str) -> tuple[str, ...]:
        """Leaves out the guardian's constraints, which are advice that the agent may have a reason to go against."""
        return tuple(each.text for each in self.constraints.get(task_id, ()) if not each.cause)

    def by_people(self, task_id: str) -> list[SteeringIssued]:
        return [each for each in self.unread if each.task_id == task_id and each.cause is None]


def evolve_steerings(steerings: Steerings, event: Event) -> Steerings:
    match event:
        case SteeringIssued(kind="add_constraint"):
            known = (*steerings.constraints.get(event.task_id, ()), event)
            return Steerings((*steerings.unread, event), {**steerings.constraints, event.task_id: known})
        case SteeringIssued():
            return replace(steerings, unread=(*steerings.unread, event))
        case SteeringAcknowledged() | SteeringResolved():
            return replace(steerings, unread=tuple(s for s in steerings.unread if s.steering_id != event.steering_id))
        case TaskCreated():
            return replace(steerings, unread=tuple(s for s in steerings.unread if s.task_id != event.task_id))
    return steerings


def wording(steering: SteeringIssued) -> str:
    lead = "" if steering.level == "rollback" else _LEADS[steering.kind]
    source = "" if steering.cause else "\n\nThis comes from the person who set the goal."
    return f"{INTERVENTION} {steering.text} {lead}".strip() + source


def _is_for(steering: SteeringIssued, start: AgentStarted) -> bool:
    if steering.task_id != start.task_id or steering.kind == "add_constraint":
        return False
    if steering.level == "nudge" and steering.agent_id:
        return steering.agent_id == start.agent_id
    return start.parent_id is None
