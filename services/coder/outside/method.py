"""Codes a task with an outside agent: which turn comes next, when one has to stop, and when the work is handed in."""

import json

from wakeline.contracts.agent import SYSTEM_LABEL, AgentEvent, AgentStarted, ToolCompleted, ToolUse, UserMessage
from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskAbandoned
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import Session
from wakeline.contracts.outside import TurnEnded, TurnFailed, TurnOver, TurnStarted
from wakeline.contracts.session import PauseRequested
from wakeline.services.coder.outside.state import Turns, evolve_turns
from wakeline.services.coder.state import CodingMethod, CodingTask, Effect, GiveFeedback, RunTurn, State
from wakeline.services.coder.tool_loop import TOOL_LOOP, hand_in, handler_of
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.loop import news_for
from wakeline.services.kit.agents.state import StartAgent
from wakeline.services.kit.text import one_line

MAX_STRIKES = 3
CUT_OFF = "This call was interrupted: Wakeline stopped while it ran. Its changes to files were rolled back."
_RESTARTED = "Your commands have ended. Look at `git status` and `git diff`, since your last changes may be lost."


def must_stop(state: State, job: CodingTask) -> bool:
    """Whether the open turn has to end, because the agent is to wait or has something to read."""
    session, agent = state.session, state.agents[job.agent_id]
    return _is_held(agent, session) or bool(_excess(agent, session) or news_for(agent, session))


def seconds_left(session: Session, task_id: str) -> float:
    """The meter moves only with events, so a turn that makes none has to watch the clock itself."""
    limits, meter = session.settings.limits, session.meter
    return min(limits.seconds_per_task - meter.of(task_id).seconds, limits.seconds_per_session - meter.of(None).seconds)


def _evolve(state: State, job: CodingTask, event: Event) -> State:
    if not isinstance(event, AgentEvent):
        return TOOL_LOOP.evolve(state, job, event)
    if (agent := state.agents.get(event.agent_id)) is None or not agent.start.outside:
        return state
    if isinstance(event, AgentStarted):
        turns = state.turns.get(event.continues or "", Turns()).continued()
    else:
        turns = evolve_turns(state.turns[agent.id], event, agent)
    return replace(state, turns={**state.turns, agent.id: turns})


def _decide(state: State, job: CodingTask) -> list[Event]:
    if job.returned or (agent := state.agents.get(job.agent_id)) is None:
        return []
    session, turns = state.session, state.turns[agent.id]
    if turns.is_open:
        return _close_cut_off(agent, turns) if turns.is_cut_off else []
    if agent.open_call:
        return _answer_late(state, job, agent.open_call)
    if agent.result:
        return [hand_in(state, job, agent, agent.result)]
    if _is_held(agent, session) or agent.failure:
        return []
    if agent.is_injected:
        return [_call(agent, turns, agent.calls[-1].name, agent.calls[-1].arguments)]
    if reason := _reason_to_give_up(agent, turns):
        return [TaskAbandoned(task_id=job.assigned.task_id, agent_id=agent.id, reason=reason)]
    return news_for(agent, session) or _go_on(agent, turns, session)


def _go_on(agent: Agent, turns: Turns, session: Session) -> list[Event]:
    if isinstance(ending := turns.ending, TurnEnded) and ending.cause == "done":
        return [_call(agent, turns, "finish", json.dumps({"summary": ending.last_words}))]
    if pause := _excess(agent, session):
        return [pause]
    if ending:
        return [
            UserMessage(**agent.ids, origin="loop", text=f"{SYSTEM_LABEL} {_account(ending)} Go on with your task.")
        ]
    is_ready = not (agent.awaits_guidance or session.workspaces[agent.start.workspace_id].requested)
    return [TurnStarted(**agent.ids, turn=turns.count + 1)] if is_ready else []


def _due(state: State, job: CodingTask) -> list[Effect]:
    task_id, agent = job.assigned.task_id, state.agents.get(job.agent_id)
    if agent is None:
        return [StartAgent(task_id, job.agent_id)]
    turns = state.turns[agent.id]
    calls: list[Effect] = [*state.calls([agent.id])] if agent.open_call else []
    if turns.is_open:
        return calls if turns.is_cut_off else [RunTurn(task_id, agent.id, turns.count), *calls]
    if _is_replaced(agent, state.session) and not agent.open_call and (job.returned or not agent.result):
        return [StartAgent(task_id, agent.id)]
    if job.returned:
        return [GiveFeedback(task_id, job.returned.attempt)]
    # Guidance is only for a turn that is about to start.
    return calls if turns.ending else [*state.calls([agent.id])]


def _is_held(agent: Agent, session: Session) -> bool:
    is_leaving = session.steerings.supersede(agent.start) or _is_replaced(agent, session)
    return is_leaving or session.holds(agent.start.task_id)


def _is_replaced(agent: Agent, session: Session) -> bool:
    """A resume, a fork or a profile has chosen other coders."""
    return agent.start.outside not in session.settings.agents


def _excess(agent: Agent, session: Session) -> PauseRequested | None:
    excess = session.meter.excess(session.settings, agent.start.task_id, is_coder=True)
    return PauseRequested(task_id=excess.task_id, cause="budget", reason=excess.reason) if excess else None


def _close_cut_off(agent: Agent, turns: Turns) -> list[Event]:
    if use := next(iter(turns.reported.values()), None):
        return [use.result(CUT_OFF, is_error=True, interrupted=True)]
    return [TurnEnded(**agent.ids, turn=turns.count, cause="interrupted")]


def _answer_late(state: State, job: CodingTask, use: ToolUse) -> list[Event]:
    """The turn that made the call is over, so the agent reads the result in its next prompt."""
    handler = handler_of(use)
    match handler.answer(state, job, use) if handler else []:
        case [*_, ToolCompleted() as result] as events:
            asked = one_line(str(next(iter(use.input.values()), "")), 300)
            text = f"{SYSTEM_LABEL} The answer to your {use.tool} ({asked}):\n\n{result.output}"
            return [*events, UserMessage(agent_id=use.agent_id, task_id=use.task_id, origin="task", text=text)]
    return []


def _call(agent: Agent, turns: Turns, tool: str, arguments: str) -> ToolUse:
    """A call that is made for the agent, between its turns."""
    place = {"call_id": turns.next_call_id, "workspace_id": agent.start.workspace_id}
    return ToolUse(**agent.ids, **place, tool=tool, input=json.loads(arguments))


def _reason_to_give_up(agent: Agent, turns: Turns) -> str | None:
    name, ending = agent.start.outside, turns.ending
    if isinstance(ending, TurnFailed) and ending.kind == "refused":
        return f"{name} refused the task: {one_line(ending.error, 500).rstrip('.')}"
    if turns.strikes < MAX_STRIKES:
        return None
    last = one_line(ending.error, 500) if isinstance(ending, TurnFailed) else "it stopped at a limit of its own"
    return f"{name} failed {MAX_STRIKES} turns in a row. In the last, {last.rstrip('.')}"


def _account(ending: TurnOver) -> str:
    match ending:
        case TurnFailed(kind="crash" | "hang") | TurnEnded(cause="interrupted"):
            return f"Your last turn was cut off, and you have been started again. {_RESTARTED}"
        case TurnEnded(cause="cancelled"):
            return "Your last turn was stopped, along with its commands."
    return "Your last turn ended early."


OUTSIDE = CodingMethod(_evolve, _decide, _due)
