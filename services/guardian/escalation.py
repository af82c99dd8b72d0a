"""Which intervention answers a trouble: two nudges, then a rollback to the other model, then a person."""

from collections.abc import Mapping, Sequence

from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.guardian import Cause, InjectedCall, Level, SteeringIssued, SteeringKind, Tally
from wakeline.services.guardian.recovery import ADVISORY
from wakeline.services.guardian.state import ALIGNED, Trouble, Watch
from wakeline.services.kit.text import clip

NUDGES = 2
CRITICAL = 50

_RETHINK = "Say what you assumed, check that assumption directly, and then try something that you have not tried."
_TAKE_STOCK = "Look at what you have changed so far, and decide what the task still needs."
NUDGES_BY_CAUSE: Mapping[Cause, Mapping[SteeringKind, str]] = {
    "cycle": {
        "refocus": f"Running them again will tell you nothing new. {_RETHINK}",
        "stop": "Do not make those calls again. If the task is done, call finish.",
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
        "prioritize": "Make the smallest change that moves the task forward, and test it. If it is done, call finish.",
        "refocus": _RETHINK,
        "inject_tool_call": _TAKE_STOCK,
    },
    "broken_constraint": {"stop": "Undo that, and keep to the constraint.", "refocus": "Find a way that keeps to it."},
    "assessment": {"refocus": "Go back to the task as it was given.", "prioritize": "Meet the acceptance criteria."},
    "out_of_scope": {
        "refocus": "If the task needs that, say why in your summary. If not, undo it, and use report_discovery."
    },
    "weakened_tests": {
        "add_constraint": "Unless the task calls for it, restore that, and delete, skip or deselect no test."
    },
    "false_claim": {"inject_tool_call": "Report only what the tests show."},
}


def intervene(
    watch: Watch, trouble: Trouble, steering_id: str, record: Sequence[Tally], test: str | None
) -> list[Event]:
    """Nothing while a sterner step waits for a model's view."""
    if (level := _level(watch, trouble)) is None:
        return []
    task, latest = watch.assigned, watch.looks.latest
    evidence = clip(trouble.evidence, 2000)
    kind = _likeliest(trouble.cause, watch.failed, record)
    advice = latest.advice if latest and latest.step >= trouble.step else ""
    nudge = SteeringIssued(
        task_id=task.task_id,
        steering_id=steering_id,
        kind=kind,
        text=f"{evidence} {advice or NUDGES_BY_CAUSE[trouble.cause][kind]}",
        call=_call(trouble.cause, test) if kind == "inject_tool_call" else None,
        by="guardian",
        cause=trouble.cause,
        agent_id=trouble.agent_id,
    )
    if level == "nudge":
        return [nudge]
    stern = {"level": level, "agent_id": task.agent_id, "call": None}
    if level == "rollback":
        tree = _last_good_tree(watch, trouble)
        files = "you have its files as it left them" if tree == watch.tree else "its last steps were undone"
        text = f'The coder before you got stuck, and {files}. It was told: "{evidence}" {advice}'
        return [nudge.model_copy(update={**stern, "kind": "refocus", "tree": tree, "text": text.strip()})]
    stop = nudge.model_copy(update={**stern, "kind": "stop", "text": f"{evidence} The developer has been asked."})
    return [stop, _question(watch, steering_id, evidence)]


def _level(watch: Watch, trouble: Trouble) -> Level | None:
    if trouble.cause in ADVISORY or len(watch.failed) < NUDGES:
        return "nudge"
    if (latest := watch.looks.latest) is None or latest.step < trouble.step:
        return None
    bar = CRITICAL if trouble.cause == "assessment" else ALIGNED
    # The evidence for a cycle is exact, so a model's good opinion does not outweigh it.
    if latest.score is not None and latest.score >= bar and trouble.cause != "cycle":
        return "nudge"
    return "ask" if watch.has_rolled_back else "rollback"


def _last_good_tree(watch: Watch, trouble: Trouble) -> str:
    """Work that was done between the loops is kept if a model has just found it on course."""
    latest = watch.looks.latest
    is_on_course = latest is not None and latest.score is not None and latest.score >= ALIGNED
    return watch.aligned_tree if is_on_course or trouble.cause == "assessment" else watch.good_tree


def _likeliest(cause: Cause, failed: Sequence[SteeringKind], record: Sequence[Tally]) -> SteeringKind:
    """The kind that has failed least on this task, then the best record. A kind with no record counts as 50%."""
    rates = {each.kind: (each.recovered + 1) / (each.recovered + each.failed + 2) for each in record}
    return min(NUDGES_BY_CAUSE[cause], key=lambda kind: (failed.count(kind), -rates.get(kind, 0.5)))


def _call(cause: Cause, test: str | None) -> InjectedCall:
    command = test if cause == "false_claim" and test else "git status --short; git diff"
    return InjectedCall(tool="Bash", input={"command": command})


def _question(watch: Watch, steering_id: str, evidence: str) -> GateOpened:
    task = watch.assigned
    return GateOpened(
        gate_id=f"{steering_id}.question",
        kind="question",
        task_id=task.task_id,
        title=f"The guardian has stopped {task.task_id}, and asks how to go on.",
        text=(
            f"Nudges and a rollback have not helped with {task.spec.title!r}. Its coder was last told: {evidence}\n\n"
            "Tell the coder what to do, or reject this to cancel the task."
        ),
        by_guardian=True,
    )
