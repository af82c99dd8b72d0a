"""Names each effect, and the event that is its result, in the same words, so that a replay can pair them.

A service's new effect needs a case on both sides.
"""

from collections.abc import Hashable

from wakeline.contracts import agent, workspace
from wakeline.contracts import memory as remembered
from wakeline.contracts.base import Event
from wakeline.contracts.coder import FilesProposed, TaskAbandoned
from wakeline.contracts.guardian import AgentStuck, AssessmentRequested, TrackRecordRead
from wakeline.contracts.mcp import MCP_PREFIX
from wakeline.contracts.pairing import Work, completed, requested
from wakeline.contracts.planner import BriefPrepared, QuestionAnswered
from wakeline.contracts.reviewer import EvidenceRequested
from wakeline.contracts.tools import MEMORY_TOOLS
from wakeline.services.coder import decisions as coder
from wakeline.services.conductor.learning import AwaitLearning
from wakeline.services.guardian import decisions as guardian
from wakeline.services.kit.agents.reviews import StartReview
from wakeline.services.kit.agents.state import AskMemory, CallModel
from wakeline.services.memory import decisions as memory
from wakeline.services.planner import decisions as planner
from wakeline.services.reviewer import decisions as reviewer
from wakeline.services.workspace import effects as workspaces


def work_asked(effect: Hashable) -> str | None:
    return _asked_of_an_agent(effect) or _asked_of_a_service(effect)


def work_done(event: Event) -> str | None:
    """None for a decision, which is no effect's result."""
    if (work := completed(event)) is None:
        return _done_for_an_agent(event) or _done_by_a_service(event)
    if isinstance(event, agent.ToolCompleted) and not _was_run(event):
        return None
    return None if work.kind in ("review", "plan", "gate") else str(work)


def _asked_of_an_agent(effect: Hashable) -> str | None:
    match effect:
        case CallModel(agent_id):
            return str(Work("model", agent_id))
        case coder.StartCoder(agent_id=name) | planner.StartPlanning(agent_id=name) | StartReview(review_id=name):
            return f"starting {name}"
        case (
            guardian.StartAssessor(agent_id=name)
            | memory.StartReflector(agent_id=name)
            | planner.StartRouting(agent_id=name)
        ):
            return f"starting {name}"
        case coder.StartSubagent(invoked=invoked):
            return f"starting {invoked.subagent_id}"
        case coder.GiveFeedback(task_id):
            return f"feedback on {task_id}"
        case coder.ReadWholeFiles(agent_id=name):
            return f"reading the reply of {name}"
        case guardian.AwaitAssessment(request):
            return f"the wait for {request.assessor_id}"
        case guardian.AwaitSilence(agent_id=name):
            return f"listening to {name}"
        case workspaces.Call(use=use):
            return str(requested(use))
        case AskMemory(agent_id, call_id) | coder.CallMcpServer(agent_id, call_id):
            return str(Work("tool", agent_id, call_id))
    return None


def _asked_of_a_service(effect: Hashable) -> str | None:
    match effect:
        case guardian.ReadTrackRecord():
            return "the track record"
        case memory.Remember(memory_id) | memory.Curate(memory_id):
            return f"learning from {memory_id}"
        case AwaitLearning():
            return "the wait for memory"
        case planner.CheckAnswer():
            return "checking the answer"
        case planner.PrepareBrief():
            return "the brief"
        case reviewer.Judge(request) | workspaces.Check(request) | workspaces.Merge(request):
            return str(requested(request))
        case workspaces.Prepare(name, tree):
            return str(Work("sandbox", name, tree=tree))
        case workspaces.Deliver():
            return str(Work("delivery"))
    return None


def _done_for_an_agent(event: Event) -> str | None:
    match event:
        case agent.AgentStarted() | TaskAbandoned():
            return f"starting {event.agent_id}"
        case agent.UserMessage(origin="feedback"):
            return f"feedback on {event.task_id}"
        case FilesProposed():
            return f"reading the reply of {event.agent_id}"
        case AssessmentRequested():
            return f"the wait for {event.assessor_id}"
        case AgentStuck():
            return f"listening to {event.agent_id}"
        case remembered.MemoryFailed(reflector_id=str(name)):
            return f"starting {name}"
    return None


def _done_by_a_service(event: Event) -> str | None:
    match event:
        case TrackRecordRead():
            return "the track record"
        case remembered.TaskRemembered() | remembered.PlaybookCurated() | remembered.MemoryFailed():
            return f"learning from {event.memory_id}"
        case remembered.LearningEnded(cause="time" | "absent"):
            return "the wait for memory"
        case QuestionAnswered():
            return "checking the answer"
        case BriefPrepared():
            return "the brief"
        case EvidenceRequested():
            return f"judging {event.case}"
        case workspace.ChecksUnderway():
            return str(Work("checks", event.check_id))
    return None


def _was_run(result: agent.ToolCompleted) -> bool:
    """By a workspace, memory or an MCP server. Any other call gets its result from a decision."""
    return result.workspace_id is not None or result.tool in MEMORY_TOOLS or result.tool.startswith(MCP_PREFIX)
