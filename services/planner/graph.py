"""What makes a plan valid."""

from collections import Counter
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from wakeline.contracts.conductor import PlanRequested
from wakeline.contracts.planner import TaskSpec


def fault_in(tasks: Sequence[TaskSpec], request: PlanRequested) -> str | None:
    """The first thing wrong with a plan, in words for the planner."""
    done = {entry.task_id for entry in request.board if entry.phase == "done"}
    ids = Counter(task.id for task in tasks)
    if not tasks and not request.board:
        return "the plan has no tasks."
    for task in tasks:
        if ids[task.id] > 1:
            return f"two tasks have the id {task.id}."
        if task.id in done:
            return f"{task.id} is already merged. Leave it out, and give new work a new id."
        if unknown := [other for other in task.depends_on if other not in ids and other not in done]:
            return f"{task.id} depends on {unknown[0]!r}, which is neither in this plan nor merged."
    try:
        TopologicalSorter({task.id: task.depends_on for task in tasks}).prepare()
    except CycleError as cycle:
        return f"the dependencies form a cycle: {' -> '.join(cycle.args[1])}."
    return None
