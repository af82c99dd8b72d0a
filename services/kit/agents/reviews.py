"""How a review is run, whether by another coder's model or by the planner's."""

from collections.abc import Mapping
from functools import partial

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import ReviewRequested, TaskCancelled, TaskFailed, TaskReturned
from wakeline.contracts.reviewer import ReviewStage, ReviewSubmitted
from wakeline.contracts.tools.base import Tool
from wakeline.contracts.tools.submissions import SubmitReview
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.loop import Stuck, advance
from wakeline.services.kit.agents.state import AgentCall, AgentsState, StartAgent
from wakeline.services.kit.agents.trials import Trials, try_counterexample
from wakeline.services.kit.text import clip, clip_items

Reviews = Mapping[str | None, ReviewRequested]
"""The open reviews by task. A review's agent has the review's id."""


class StartReview(StartAgent):
    pass


def evolve_reviews(reviews: Reviews, event: Event, stage: ReviewStage) -> Reviews:
    match event:
        case ReviewRequested() if event.stage == stage:
            return {**reviews, event.task_id: event}
        case ReviewSubmitted() | TaskReturned() | TaskFailed() | TaskCancelled():
            return {task_id: review for task_id, review in reviews.items() if task_id != event.task_id}
    return reviews


def decide_reviews(reviews: Reviews, trials: Trials, state: AgentsState) -> list[Event]:
    for review in sorted(reviews.values(), key=lambda review: state.place_in_line(review.task_id)):
        if (agent := state.agents.get(review.review_id)) and (events := _continue(review, agent, trials, state)):
            return events
    return []


def due_for_reviews(reviews: Reviews, state: AgentsState) -> list[StartReview | AgentCall]:
    unstarted = [StartReview(r.task_id, r.review_id) for r in reviews.values() if r.review_id not in state.agents]
    return [*unstarted, *state.calls(review.review_id for review in reviews.values())]


def _continue(review: ReviewRequested, agent: Agent, trials: Trials, state: AgentsState) -> list[Event]:
    which = review.model_dump(include={"task_id", "review_id", "stage"})
    steps_left = state.session.settings.limits.steps_per_review - agent.steps
    submitted = partial(ReviewSubmitted, **which, model=agent.model)
    if agent.result:
        given = SubmitReview.model_validate(agent.result.input)
        submitted = partial(submitted, concerns=clip_items(given.concerns), settles=given.settles[:100])
        verdict = submitted(verdict=given.verdict, comments=clip(given.comments, 20_000), criteria=given.criteria)
        if command := given.counterexample.strip():
            return try_counterexample(command, verdict, agent, trials, state.session, can_mend=steps_left > 0)
        return [verdict]
    step = advance(agent, state.session, steps_left, _validate)
    return [submitted(verdict="unknown", comments=step.reason)] if isinstance(step, Stuck) else step


def _validate(tool: Tool) -> str | None:
    if not isinstance(tool, SubmitReview):
        return None
    unmet = [entry.criterion for entry in tool.criteria if not entry.met]
    if tool.verdict == "approve" and unmet:
        return f"you approve, yet mark this as not met: {unmet[0]}. Ask for rework, or correct the entry."
    if tool.verdict == "rework" and not (tool.comments.strip() or unmet or tool.counterexample.strip()):
        return "say in comments what the coder must change."
    return None
