"""Which planners and reviewers have a throwaway sandbox. `tools/throwaway_calls.py` runs their calls. No I/O.

Such an agent reads the workspace that it was given until its first command. From then on all its calls go to a copy of
its own, of which no snapshot is taken. So the log has no tree that holds its changes, and nothing can deliver them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from wakeline.contracts.agent import AgentStarted, ToolUse
from wakeline.contracts.conductor import TaskCancelled, TaskFailed, TaskReturned
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import Session
from wakeline.contracts.planner import PlanAbandoned, PlanSubmitted
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.tools.table import tool_spec


@dataclass(frozen=True)
class Throwaway:
    task_id: str | None
    first_call: int = 0
    """The `seq` of the call that needed the sandbox. 0 until there is one."""
    tree: str = ""
    before: str | None = None
    """For a review, the tree that the change was made to."""
    is_over: bool = False

    @property
    def name(self) -> str:
        return f"throwaway+{self.first_call}"


Throwaways = Mapping[str, Throwaway]
"""By agent."""


def evolve_throwaways(throwaways: Throwaways, envelope: Envelope, session: Session) -> Throwaways:
    match event := envelope.event:
        case AgentStarted(role="planner" | "reviewer"):
            return {**throwaways, event.agent_id: Throwaway(event.task_id)}
        case ToolUse(workspace_id=str(name)) if (own := throwaways.get(event.agent_id)) and not own.first_call:
            if tool_spec(event.tool).read_only or (given := session.workspaces.get(name)) is None:
                return throwaways
            before = task.base if (task := session.tasks.get(own.task_id or "")) else None
            opened = replace(own, first_call=envelope.seq, tree=given.requested or given.tree, before=before)
            return {**throwaways, event.agent_id: opened}
        case ReviewSubmitted() if own := throwaways.get(event.review_id):
            return {**throwaways, event.review_id: replace(own, is_over=True)}
        case TaskReturned() | TaskFailed() | TaskCancelled():
            return _ended(throwaways, event.task_id)
        case PlanSubmitted() | PlanAbandoned():
            return _ended(throwaways, None)
    return throwaways


def _ended(throwaways: Throwaways, task_id: str | None) -> Throwaways:
    return {agent: replace(own, is_over=True) if own.task_id == task_id else own for agent, own in throwaways.items()}
