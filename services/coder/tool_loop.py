"""The usual way to code a task: one agent calls tools until it calls `finish`, and goes on after each rework."""

from collections.abc import Callable
from typing import NamedTuple

from wakeline.contracts.agent import SubagentInvoked, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskAbandoned, TaskSubmitted
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.coordination import DiscoveryMade
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.task import Task
from wakeline.contracts.tools.base import Tool
from wakeline.contracts.tools.crew import AskUser, ReportDiscovery, Subagent
from wakeline.contracts.tools.submissions import Finish
from wakeline.contracts.tools.table import tool_spec
from wakeline.services.coder.state import CodingMethod, CodingTask, Effect, GiveFeedback, StartSubagent, State
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.loop import Stuck, advance, is_stopped
from wakeline.services.kit.agents.state import StartAgent
from wakeline.services.kit.text import clip, clip_items, one_line

MAX_REPORT_CHARS = 16_000


class Handler(NamedTuple):
    """Serves a tool by decisions alone."""

    answer: Callable[[State, CodingTask, ToolUse], list[Event]]
    """The next events for an open call, which end with its result. Empty while it waits."""
    begin: Callable[[State, CodingTask, ToolUse], list[Event]] = lambda *_: []
    """What is recorded together with the call."""


def _evolve(state: State, job: CodingTask, event: Event) -> State:
    match event:
        case DiscoveryMade():
            return state.with_job(replace(job, discovery=event))
        case SubagentInvoked():
            return state.with_job(replace(job, subagents=(*job.subagents, event)))
    return state


def _decide(state: State, job: CodingTask) -> list[Event]:
    if job.returned or (agent := state.agents.get(job.agent_id)) is None:
        return []
    task_id = job.assigned.task_id
    if agent.result:
        return [hand_in(state, job, agent, agent.result)]
    if agent.open_call and (handler := handler_of(agent.open_call)):
        return handler.answer(state, job, agent.open_call)
    step = advance(agent, state.session, state.session.steps_left(task_id))
    if isinstance(step, Stuck):
        return [TaskAbandoned(task_id=task_id, agent_id=agent.id, reason=step.reason)]
    if step and isinstance(use := step[-1], ToolUse) and (handler := handler_of(use)):
        return [*step, *handler.begin(state, job, use)]
    return step


def _due(state: State, job: CodingTask) -> list[Effect]:
    task_id = job.assigned.task_id
    if job.agent_id not in state.agents:
        return [StartAgent(task_id, job.agent_id)]
    if job.returned:
        return [GiveFeedback(task_id, job.returned.attempt)]
    if job.subagents and (invoked := job.subagents[-1]).subagent_id not in state.agents:
        return [StartSubagent(task_id, invoked.subagent_id, invoked.prompt)]
    return [*state.calls([job.agent_id, *(each.subagent_id for each in job.subagents[-1:])])]


def hand_in(state: State, job: CodingTask, agent: Agent, finish: ToolUse) -> TaskSubmitted | TaskAbandoned:
    if _asks_for_a_plan(state, job, finish):
        return TaskAbandoned(task_id=job.assigned.task_id, agent_id=agent.id, reason=_report(finish), needs_plan=True)
    return _submission(finish, state.task_of(job), agent.tree or job.tree)


def handler_of(use: ToolUse) -> Handler | None:
    spec = tool_spec(use.tool)
    return HANDLERS[spec.arguments] if spec.served_by == "coder" else None


def _ask(state: State, job: CodingTask, use: ToolUse) -> list[Event]:
    title = f"A question about {use.task_id}: {state.task_of(job).spec.title}"
    question = AskUser.model_validate(use.input).question
    return [GateOpened(gate_id=_gate_id(use), kind="question", task_id=use.task_id, title=title, text=question)]


def _relay_answer(state: State, _: CodingTask, use: ToolUse) -> list[Event]:
    if (answer := state.answers.get(_gate_id(use))) is None:
        return []
    plain = "Yes." if answer.approved else "No, or no answer. Decide for yourself, and say so in your summary."
    return [use.result(answer.comment or plain)]


def _relay_disposition(_: State, job: CodingTask, report: ToolUse) -> list[Event]:
    """The conductor sees the call, and decides what becomes of the discovery."""
    if (made := job.discovery) is None or (made.agent_id, made.call_id) != (report.agent_id, report.call_id):
        return []
    words = {
        "started": f"It is now task {made.discovery_id}, for another coder.",
        "proposed": f"It is proposed to the developer as {made.discovery_id}, and not started: {made.note}.",
        "joined": f"{made.same_as} already covers it.",
    }
    return [report.result(f"{words[made.disposition]} Leave it, and go on with your own task.")]


def _invoke_subagent(_: State, job: CodingTask, use: ToolUse) -> list[Event]:
    given = Subagent.model_validate(use.input)
    invoked = SubagentInvoked(
        agent_id=use.agent_id,
        task_id=use.task_id,
        call_id=use.call_id,
        subagent_id=f"{use.agent_id}.sub{len(job.subagents) + 1}",
        description=one_line(given.description or given.prompt, 100),
        prompt=clip(given.prompt, 50_000),
    )
    return [invoked]


def _run_subagent(state: State, job: CodingTask, call: ToolUse) -> list[Event]:
    if (subagent := state.agents.get(job.subagents[-1].subagent_id)) is None:
        return []
    if subagent.result:
        return [call.result(_report(subagent.result))]
    if is_stopped(state.agents[call.agent_id], state.session) and not (subagent.request or subagent.open_call):
        return [call.result("Error: the subagent was stopped, along with you.", is_error=True)]
    # Half of the task's steps at most, so that its parent can still finish when it does not.
    allowance = max(state.session.settings.limits.steps_per_task // 2, 1) - subagent.steps
    step = advance(subagent, state.session, min(allowance, state.session.steps_left(job.assigned.task_id)))
    if isinstance(step, Stuck):
        return [call.result(f"Error: the subagent stopped, because {step.reason}.", is_error=True)]
    return step


def _gate_id(question: ToolUse) -> str:
    return f"{question.agent_id}.question{question.call_id}"


def _asks_for_a_plan(state: State, job: CodingTask, finish: ToolUse) -> bool:
    is_offered = state.task_of(job).is_direct and state.session.settings.model_plans
    return is_offered and Finish.model_validate(finish.input).needs_plan


def _submission(finish: ToolUse, task: Task, tree: str) -> TaskSubmitted:
    given = Finish.model_validate(finish.input)
    return TaskSubmitted(
        task_id=task.id,
        agent_id=finish.agent_id,
        attempt=task.attempt,
        tree=tree,
        summary=clip(given.summary, MAX_REPORT_CHARS),
        left_undone=clip_items(given.left_undone),
        outcome=given.outcome,
    )


def _report(finish: ToolUse) -> str:
    """What a subagent tells its coder."""
    given = Finish.model_validate(finish.input)
    return clip("\n".join([given.summary, *(f"Left undone: {each}" for each in given.left_undone)]), MAX_REPORT_CHARS)


HANDLERS: dict[type[Tool], Handler] = {
    AskUser: Handler(_relay_answer, begin=_ask),
    Subagent: Handler(_run_subagent, begin=_invoke_subagent),
    ReportDiscovery: Handler(_relay_disposition),
}
TOOL_LOOP = CodingMethod(_evolve, _decide, _due)
