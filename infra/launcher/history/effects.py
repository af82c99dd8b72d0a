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
from wakeline.contracts.planner import BriefPrepared, QuestionAnswered
from wakeline.contracts.reviewer import ChecksJudged, EvidenceRequested, FinalJudged
from wakeline.contracts.tools import MEMORY_TOOLS
from wakeline.services.coder import decisions as coder
from wakeline.services.conductor.learning import AwaitLearning
from wakeline.services.guardian import decisions as guardian
from wakeline.services.kit.agents.crew import AskMemory, CallModel
from wakeline.services.kit.agents.reviews import StartReview
from wakeline.services.memory import decisions as memory
from wakeline.services.planner import decisions as planner
from wakeline.services.reviewer import decisions as reviewer
from wakeline.services.workspace import effects as workspaces


def work_asked(effect: Hashable) -> str | None:
    return _asked_of_an_agent(effect) or _asked_of_a_service(effect)


def work_done(event: Event) -> str | None:
    """None for a decision, which is no effect's result."""
    return _done_for_an_agent(event) or _done_by_a_service(event)


def _asked_of_an_agent(effect: Hashable) -> str | None:
    match effect:
        case CallModel(agent_id):
            return f"a model call for {agent_id}"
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
        case guardian.AwaitTurn(request):
            return f"the wait for {request.assessor_id}"
        case guardian.Listen(agent_id=name):
            return f"listening to {name}"
        case workspaces.Call(use=use):
            return f"call {use.call_id} of {use.agent_id}"
        case AskMemory(agent_id, call_id) | coder.CallServer(agent_id, call_id):
            return f"call {call_id} of {agent_id}"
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
        case reviewer.Judge():
            return f"judging {effect.case}"
        case workspaces.Prepare(name, tree):
            return f"preparing {name} with {tree}"
        case workspaces.Check(check):
            return f"check {check.check_id}"
        case workspaces.Merge(merge):
            return f"merging {merge.task_id}, try {merge.attempt}"
        case workspaces.Deliver():
            return "the delivery"
    return None


def _done_for_an_agent(event: Event) -> str | None:
    match event:
        case agent.ModelReplied() | agent.ModelFailed():
            return f"a model call for {event.agent_id}"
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
        case agent.ToolCompleted() if _was_run(event):
            return f"call {event.call_id} of {event.agent_id}"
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
        case ChecksJudged():
            return f"judging {reviewer.case_name(event.task_id, event.attempt, event.tree)}"
        case FinalJudged():
            return f"judging {reviewer.case_name(None, 0, event.after)}"
        case EvidenceRequested():
            return f"judging {event.case}"
        case workspace.SandboxSpawned():
            return f"preparing {event.workspace_id} with {event.tree}"
        case workspace.ChecksUnderway() | workspace.ChecksCompleted():
            return f"check {event.check_id}"
        case workspace.MergePrepared():
            return f"merging {event.task_id}, try {event.attempt}"
        case workspace.BranchDelivered():
            return "the delivery"
    return None


def _was_run(result: agent.ToolCompleted) -> bool:
    """By a workspace, memory or an MCP server. Any other call gets its result from a decision."""
    return result.workspace_id is not None or result.tool in MEMORY_TOOLS or result.tool.startswith(MCP_PREFIX)
