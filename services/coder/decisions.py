"""What the coder does next."""

from dataclasses import dataclass

from wakeline.contracts.agent import SubagentInvoked, ToolUse, UserMessage
from wakeline.contracts.base import Event
from wakeline.contracts.coder import FilesProposed, TaskAbandoned, TaskSubmitted
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.mcp import MCP_PREFIX
from wakeline.contracts.pairing import Work
from wakeline.contracts.tools import AskUser, Finish, Subagent
from wakeline.services.coder.state import Job, State, evolve
from wakeline.services.kit.agents.loop import Stuck, advance, completed, is_stopped
from wakeline.services.kit.agents.state import Agent, AskMemory, CallModel
from wakeline.services.kit.decider import Decider
from wakeline.services.kit.text import clip, one_line

MAX_REPORT_CHARS = 16_000


@dataclass(frozen=True)
class StartCoder:
    task_id: str
    agent_id: str


@dataclass(frozen=True)
class StartSubagent:
    task_id: str
    invoked: SubagentInvoked


@dataclass(frozen=True)
class GiveFeedback:
    task_id: str
    attempt: int


@dataclass(frozen=True)
class ReadWholeFiles:
    task_id: str
    agent_id: str


@dataclass(frozen=True)
class CallMcpServer:
    agent_id: str
    call_id: str


Effect = CallMcpServer | StartCoder | StartSubagent | GiveFeedback | ReadWholeFiles | CallModel | AskMemory


def decide(state: State) -> list[Event]:
    for job in sorted(_in_hand(state), key=lambda job: state.place_in_line(job.assigned.task_id)):
        agent = state.agents.get(job.agent_id)
        if agent and not job.returned and not _has_unread_files(state, agent) and (events := _work(state, job, agent)):
            return events
    return []


def due(state: State) -> list[Effect]:
    return [effect for job in _in_hand(state) for effect in _due_for(state, job)]


def _in_hand(state: State) -> list[Job]:
    return [] if state.session.cancelled_by else [job for job in state.jobs.values() if job.working]


def _due_for(state: State, job: Job) -> list[Effect]:
    task_id = job.assigned.task_id
    if (agent := state.agents.get(job.agent_id)) is None:
        needs_test_output = state.session.settings.edit_mode == "whole" and job.tree not in state.checks
        return [] if needs_test_output else [StartCoder(task_id, job.agent_id)]
    if job.returned:
        return [GiveFeedback(task_id, job.attempt)]
    if _has_unread_files(state, agent):
        return [ReadWholeFiles(task_id, agent.id)]
    if agent.open_call and agent.open_call.tool.startswith(MCP_PREFIX):
        return [CallMcpServer(agent.id, agent.open_call.call_id)]
    if job.subagents and job.subagents[-1].subagent_id not in state.agents:
        return [StartSubagent(task_id, job.subagents[-1])]
    return [*state.calls([agent.id, *(invoked.subagent_id for invoked in job.subagents[-1:])])]


def _has_unread_files(state: State, agent: Agent) -> bool:
    is_whole = state.session.settings.edit_mode == "whole"
    return is_whole and agent.reply is not None and agent.calls == agent.reply.tool_calls


def _work(state: State, job: Job, agent: Agent) -> list[Event]:
    task_id = job.assigned.task_id
    if agent.result:
        summary = clip(Finish.model_validate(agent.result.input).summary, MAX_REPORT_CHARS)
        tree = agent.tree or job.tree
        return [TaskSubmitted(task_id=task_id, agent_id=agent.id, attempt=job.attempt, tree=tree, summary=summary)]
    match agent.open_call:
        case ToolUse(tool="ask_user") as question:
            return _relay_answer(state, question)
        case ToolUse(tool="Subagent") as call:
            return _delegate(state, job, agent, call)
        case ToolUse(tool="report_discovery") as report:
            return _relay_disposition(job, report)
    step = advance(agent, state.session, _steps_left(state, job))
    if isinstance(step, Stuck):
        return [TaskAbandoned(task_id=task_id, agent_id=agent.id, reason=step.reason)]
    return [*step, *(opened for event in step for opened in _open(job, event))]


def _open(job: Job, event: Event) -> list[Event]:
    """What goes with a call that the coder serves itself."""
    match event:
        case ToolUse(tool="ask_user"):
            question = AskUser.model_validate(event.input).question
            title = f"A question about {event.task_id}: {job.assigned.spec.title}"
            return [
                GateOpened(gate_id=_gate_id(event), kind="question", task_id=event.task_id, title=title, text=question)
            ]
        case ToolUse(tool="Subagent"):
            order = Subagent.model_validate(event.input)
            invoked = SubagentInvoked(
                agent_id=event.agent_id,
                task_id=event.task_id,
                call_id=event.call_id,
                subagent_id=f"{event.agent_id}.sub{len(job.subagents) + 1}",
                description=one_line(order.description or order.prompt, 100),
                prompt=clip(order.prompt, 50_000),
            )
            return [invoked]
        case _:
            return []


def _relay_answer(state: State, question: ToolUse) -> list[Event]:
    if (answer := state.answers.get(_gate_id(question))) is None:
        return []
    unworded = "Yes." if answer.approved else "No, or no answer. Decide for yourself, and say so in your summary."
    return [completed(question, answer.comment or unworded)]


def _relay_disposition(job: Job, report: ToolUse) -> list[Event]:
    if (made := job.discovery) is None or (made.agent_id, made.call_id) != (report.agent_id, report.call_id):
        return []
    words = {
        "started": f"It is now task {made.discovery_id}, for another coder.",
        "proposed": f"It is proposed to the developer as {made.discovery_id}, and not started: {made.note}.",
        "joined": f"{made.same_as} already covers it.",
    }
    return [completed(report, f"{words[made.disposition]} Leave it, and go on with your own task.")]


def _delegate(state: State, job: Job, parent: Agent, call: ToolUse) -> list[Event]:
    if (subagent := state.agents.get(job.subagents[-1].subagent_id)) is None:
        return []
    if subagent.result:
        return [completed(call, clip(Finish.model_validate(subagent.result.input).summary, MAX_REPORT_CHARS))]
    if is_stopped(parent, state.session) and not (subagent.request or subagent.open_call):
        return [completed(call, "Error: the subagent was stopped, along with you.", is_error=True)]
    # Half of the task's steps at most, so that its parent can still finish when it does not.
    allowance = max(state.session.settings.limits.steps_per_task // 2, 1) - subagent.steps
    step = advance(subagent, state.session, min(allowance, _steps_left(state, job)))
    if isinstance(step, Stuck):
        return [completed(call, f"Error: the subagent stopped, because {step.reason}.", is_error=True)]
    return step


def _steps_left(state: State, job: Job) -> int:
    session = state.session
    return session.settings.limits.steps_per_task - session.meter.of(job.assigned.task_id).steps


def _gate_id(question: ToolUse) -> str:
    return f"{question.agent_id}.question{question.call_id}"


def work_of(item: Effect | Event) -> Work | str | None:
    match item:
        case StartCoder() | TaskAbandoned():
            return f"starting {item.agent_id}"
        case StartSubagent():
            return f"starting {item.invoked.subagent_id}"
        case GiveFeedback() | UserMessage(origin="feedback"):
            return f"feedback on {item.task_id}"
        case ReadWholeFiles() | FilesProposed():
            return f"reading the reply of {item.agent_id}"
        case CallMcpServer():
            return Work("tool", item.agent_id, item.call_id)
    return None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due, work_of)
