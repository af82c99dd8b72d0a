"""Which intervention answers a problem: two nudges, then a rollback with another model, then a question to a person."""

from collections.abc import Mapping, Sequence

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.guardian import Cause, InjectedCall, Level, SteeringIssued, SteeringKind, Tally
from wakeline.contracts.planner import TaskSpec
from wakeline.services.guardian.recovery import ADVISORY
from wakeline.services.guardian.state import ALIGNED, CoderProblem, State, SupervisedTask
from wakeline.services.kit.text import clip

NUDGES = 2
CRITICAL = 50

_RETHINK = "Say what you assumed, check that assumption directly, and then try something that you have not tried."
_TAKE_STOCK = "Look at what you have changed so far, and decide what the task still needs."
NUDGES_BY_CAUSE: Mapping[Cause, Mapping[SteeringKind, str]] = {
    "cycle": {
        "refocus": f"Running them again will tell you nothing new. {_RETHINK}",
        "stop": "Do not make those calls again. If the task is done, or cannot be done, call finish and say so.",
        "inject_tool_call": _TAKE_STOCK,
    },
    "retry": {"refocus": _RETHINK, "stop": "Do not make that call again. Read the file or the error first."},
    "same_error": {
        "prioritize": "Find the cause of that error: read its whole text, and the code that raises it.",
        "refocus": _RETHINK,
    },
    "undo": {
        "stop": "Neither version works. Find out why before you edit that place again.",
        "inject_tool_call": _TAKE_STOCK,
        "refocus": _RETHINK,
    },
    "no_progress": {
        "prioritize": "Make the smallest change that moves the task forward, and test it. "
        "If it is done, or cannot be done, call finish and say so.",
        "refocus": _RETHINK,
        "inject_tool_call": _TAKE_STOCK,
    },
    "broken_constraint": {"stop": "Undo that, and keep to the constraint.", "refocus": "Find a way that keeps to it."},
    "assessment": {
        "refocus": "Go back to the task as it was given.",
        "prioritize": "Meet the acceptance criteria, or say in finish which cannot be met.",
    },
    "out_of_scope": {
        "refocus": "If the task needs that, say why in your summary. If not, undo it, and use report_discovery."
    },
    "weakened_tests": {
        "add_constraint": "Unless the task calls for it, restore that, and delete, skip or deselect no test."
    },
    "false_claim": {"inject_tool_call": "Report only what the tests show."},
}


def intervene(task: SupervisedTask, problem: CoderProblem, steering_id: str, state: State) -> list[Event]:
    """Gives nothing while a rollback or a question waits for an assessment that covers the problem."""
    if (level := _level(task, problem)) is None:
        return []
    session, latest = state.session, task.assessments.latest
    evidence = clip(problem.evidence, 2000)
    kind = _best_kind(problem.cause, task.failed, state.record or ())
    advice = latest.advice if latest and latest.step >= problem.step else ""
    nudge = SteeringIssued(
        task_id=task.id,
        steering_id=steering_id,
        kind=kind,
        text=f"{evidence} {advice or NUDGES_BY_CAUSE[problem.cause][kind]}",
        call=_call(problem.cause, session.commands.test) if kind == "inject_tool_call" else None,
        by="guardian",
        cause=problem.cause,
        agent_id=problem.agent_id,
    )
    if level == "nudge":
        return [nudge]
    escalated = {"level": level, "agent_id": task.agent_id, "call": None}
    if level == "rollback":
        tree = _last_good_tree(task, problem)
        files = "you have its files as it left them" if tree == task.tree else "its last steps were undone"
        text = f'The coder before you got stuck, and {files}. It was told: "{evidence}" {advice}'
        return [nudge.model_copy(update={**escalated, "kind": "refocus", "tree": tree, "text": text.strip()})]
    stop = nudge.model_copy(update={**escalated, "kind": "stop", "text": f"{evidence} The developer has been asked."})
    return [stop, _question(session.tasks[task.id].spec, steering_id, evidence)]


def _level(task: SupervisedTask, problem: CoderProblem) -> Level | None:
    if problem.cause in ADVISORY or len(task.failed) < NUDGES:
        return "nudge"
    if (latest := task.assessments.latest) is None or latest.step < problem.step:
        return None
    bar = CRITICAL if problem.cause == "assessment" else ALIGNED
    # The evidence for a cycle is exact, so a model's good opinion does not outweigh it.
    if latest.score is not None and latest.score >= bar and problem.cause != "cycle":
        return "nudge"
    return "ask" if task.has_rolled_back else "rollback"


def _last_good_tree(task: SupervisedTask, problem: CoderProblem) -> str:
    """The files to roll back to. Work since the first problem is kept if the last assessment found it on course."""
    latest = task.assessments.latest
    is_on_course = latest is not None and latest.score is not None and latest.score >= ALIGNED
    return task.aligned_tree if is_on_course or problem.cause == "assessment" else task.good_tree


def _best_kind(cause: Cause, failed: Sequence[SteeringKind], record: Sequence[Tally]) -> SteeringKind:
    """The kind that has failed least on this task, then the best record. A kind with no record counts as 50%."""
    rates = {each.kind: (each.recovered + 1) / (each.recovered + each.failed + 2) for each in record}
    return min(NUDGES_BY_CAUSE[cause], key=lambda kind: (failed.count(kind), -rates.get(kind, 0.5)))


def _call(cause: Cause, test: str | None) -> InjectedCall:
    command = test if cause == "false_claim" and test else "git status --short; git diff"
    return InjectedCall(tool="Bash", input={"command": command})


def _question(spec: TaskSpec, steering_id: str, evidence: str) -> GateOpened:
    return GateOpened(
        gate_id=f"{steering_id}.question",
        kind="question",
        task_id=spec.id,
        title=f"The guardian has stopped {spec.id}, and asks how to go on.",
        text=(
            f"Nudges and a rollback have not helped with {spec.title!r}. Its coder was last told: {evidence}\n\n"
            "Tell the coder what to do, or reject this to cancel the task."
        ),
        by_guardian=True,
    )
