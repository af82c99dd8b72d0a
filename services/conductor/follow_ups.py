"""How a follow-up gets onto the board: through the planner, or as one task for a coder that knows the work."""

import posixpath
import re

from wakeline.contracts.base import Event
from wakeline.contracts.coder import TaskAbandoned
from wakeline.contracts.conductor import TaskCreated
from wakeline.contracts.evidence import Evidence
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.reviewer import FinalJudged, Judgement
from wakeline.contracts.session import FollowUpRequested
from wakeline.services.conductor import pipeline, planning
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.lone_task import lone_task

_NAME = re.compile(r"\w+(?:[./-]\w+)*")


def begin(board: Board, asked: FollowUpRequested) -> list[Event]:
    if not asked.direct:
        return planning.request_plan(board, "follow_up", asked.wording)
    number = len(board.rounds) + 1
    spec = lone_task(asked.wording, number, board.tasks).model_copy(update={"kind": asked.kind})
    return [TaskCreated(task_id=spec.id, spec=spec, round=number, direct=True, kind_is_guessed=asked.kind_is_guessed)]


def spec_as_judged(task: TrackedTask) -> TaskSpec:
    """A commit must not claim a guessed kind that the task's files did not bear out."""
    if task.kind_is_guessed and task.evidence and task.evidence.tasks:
        return task.spec.model_copy(update={"kind": task.evidence.tasks[0].kind})
    return task.spec


def hand_to_planner(board: Board, task: TrackedTask) -> list[Event]:
    if not (isinstance(result := task.result, TaskAbandoned) and result.needs_plan):
        return []
    wanted = f"{task.spec.description}\n\nA coder looked at this, and asked for a plan: {result.reason}"
    cancelled = pipeline.cancel(board, task, "Its coder asked for a plan.")
    return [*cancelled, *planning.request_plan(board, "follow_up", wanted)]


def task_to_continue(board: Board, task: TrackedTask) -> TrackedTask | None:
    """The merged task whose coder gets a direct follow-up: the one that its words point at, or else the latest."""
    merged = sorted(board.in_phase("done"), key=lambda each: each.queued_at)
    if not (task.is_direct and merged):
        return None
    names = set(_NAME.findall(task.spec.description.lower()))
    chosen = max(reversed(merged), key=lambda earlier: _closeness(task, names, earlier))
    # A coder that has had a follow-up since holds the same conversation, and more of it.
    for later in merged:
        chosen = later if later.continues == chosen.agent_id else chosen
    return chosen


def _closeness(task: TrackedTask, names: set[str], earlier: TrackedTask) -> tuple[bool, int, int]:
    paths = [file.path.lower() for file in earlier.judgement.diff.files] if earlier.judgement else []
    files_named = sum(path in names or posixpath.basename(path) in names for path in paths)
    words_shared = task.keywords.words & earlier.keywords.title | task.keywords.names & earlier.keywords.names
    return earlier.id.lower() in names, files_named, len(words_shared)


def new_judgement(board: Board, verdict: FinalJudged) -> Judgement:
    """The final judgement as its gate shows it. In a follow-up, that is without what was delivered before."""
    judgement = verdict.judgement
    if board.session.extends is None or verdict.added is None:
        return judgement
    own = (task.judgement for task in board.in_phase("done") if board.session.is_new(task) and task.judgement)
    flags = tuple(dict.fromkeys(flag for each in own for flag in each.flags))
    is_clean = judgement.passed and judgement.suite_green
    summary = judgement.summary.partition("\n")[0] if is_clean else judgement.summary
    return judgement.model_copy(update={"diff": verdict.added, "flags": flags, "summary": summary})


def new_evidence(board: Board, evidence: Evidence | None) -> Evidence | None:
    """An earlier task's gap stays in view, since approving the gate accepts it."""
    if evidence is None or board.session.extends is None:
        return evidence
    new = {task.id for task in board.tasks.values() if board.session.is_new(task)}
    return evidence.with_tasks(
        [each for each in evidence.tasks if each.task_id in new or each.shown.is_gap or each.connected.is_gap]
    )
