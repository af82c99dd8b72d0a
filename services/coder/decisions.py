"""The coder's `Decider`: which tasks it has, and which method codes them."""

from wakeline.contracts.agent import AgentEvent, UserMessage
from wakeline.contracts.base import Event, TaskEvent
from wakeline.contracts.coder import FilesProposed, TaskAbandoned, TaskSubmitted
from wakeline.contracts.conductor import GateAnswered, TaskAssigned, TaskReturned
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.findings import FindingsShared
from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.model.session import Session
from wakeline.contracts.outside import TurnOver
from wakeline.contracts.session import Claim, SeatTaken
from wakeline.contracts.settings import EditMode
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.services.coder.findings.fold import evolve_findings
from wakeline.services.coder.outside.method import OUTSIDE
from wakeline.services.coder.state import CodingMethod, CodingTask, Effect, GiveFeedback, ReadWholeFiles, RunTurn, State
from wakeline.services.coder.tool_loop import TOOL_LOOP
from wakeline.services.coder.whole_files import WHOLE_FILES
from wakeline.services.kit.agents.conversation import user_entry
from wakeline.services.kit.agents.state import evolve_agents
from wakeline.services.kit.decider import Decider

METHODS: dict[EditMode, CodingMethod] = {"tools": TOOL_LOOP, "whole": WHOLE_FILES}


def evolve(state: State, envelope: Envelope, session: Session) -> State:
    state = evolve_agents(state, envelope, session)
    if (findings := evolve_findings(state.findings, envelope.event, session)) is not state.findings:
        return replace(state, findings=findings)
    match event := envelope.event:
        case FindingsShared() if agent := state.agents.get(event.agent_id):
            # As step 0 it leaves at the first compaction, when the files that it shows have probably changed.
            entry = user_entry(0, event.text(state.findings.texts))
            return state.with_agent(replace(agent, conversation=agent.conversation.add(entry)))
        case TaskAssigned():
            fresh = CodingTask(event, event.agent_id, event.tree)
            earlier = state.jobs[event.task_id] if event.takeover else fresh
            return state.with_job(replace(fresh, feedback=earlier.feedback, steerings=earlier.steerings))
        case TaskEvent() | AgentEvent() if before := state.jobs.get(event.task_id):
            job = _evolve_job(before, event)
            return _method(state, job).evolve(state if job is before else state.with_job(job), job, event)
        case Claim() | SeatTaken(service=State.SERVICE) if state.turns:
            return replace(state, turns={key: turns.after_restart() for key, turns in state.turns.items()})
        case GateAnswered():
            return replace(state, answers={**state.answers, event.gate_id: event})
        case ChecksCompleted(purpose="suite"):
            return replace(state, checks={**state.checks, event.tree: event})
    return state


def decide(state: State) -> list[Event]:
    for job in sorted(_being_coded(state), key=lambda job: state.place_in_line(job.assigned.task_id)):
        if events := _method(state, job).decide(state, job):
            return events
    return []


def due(state: State) -> list[Effect]:
    return [effect for job in _being_coded(state) for effect in _method(state, job).due(state, job)]


def _method(state: State, job: CodingTask) -> CodingMethod:
    """The one place that chooses. It is asked for each task, so the tasks of one session could differ."""
    settings, agent = state.session.settings, state.agents.get(job.agent_id)
    is_outside = agent.start.outside if agent else settings.outside_coder(job.assigned.model)
    return OUTSIDE if is_outside else METHODS[settings.edit_mode]


def _being_coded(state: State) -> list[CodingTask]:
    return [] if state.session.cancelled_by else state.open_jobs


def _evolve_job(job: CodingTask, event: Event) -> CodingTask:
    match event:
        case TaskSubmitted() | TaskAbandoned():
            return replace(job, is_handed_in=True)
        case TaskReturned():
            feedback = (*job.feedback, event) if event.reasons else job.feedback
            return replace(job, tree=event.tree, is_handed_in=False, returned=event, feedback=feedback)
        case SteeringIssued() if event.kind != "add_constraint":
            # A rollback or a question quotes the guardian's evidence itself, so the nudges before it are dropped.
            kept = tuple(each for each in job.steerings if not (each.cause and event.cause))
            return replace(job, steerings=(*kept, event) if event.level == "nudge" else kept)
        case UserMessage() if job.returned and event.agent_id == job.agent_id:
            return replace(job, returned=None)
    return job


def work_of(item: Effect | Event) -> str | None:
    match item:
        case TaskAbandoned():  # The result of a start that was not possible.
            return f"starting {item.agent_id}"
        case GiveFeedback() | UserMessage(origin="feedback"):
            return f"feedback on {item.task_id}"
        case RunTurn() | TurnOver():
            return f"turn {item.turn} of {item.agent_id}"
        case ReadWholeFiles() | FilesProposed():
            return f"reading the reply of {item.agent_id}"
    return None


DECIDER: Decider[State, Effect] = Decider(State(), evolve, decide, due, work_of)
