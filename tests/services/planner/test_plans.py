import pytest

from wakeline.contracts.conductor import BoardEntry, PlanRequested
from wakeline.contracts.planner import TaskSpec
from wakeline.services.planner.decisions import fault_in

FIRST = PlanRequested(round=1, reason="goal", workspace_id="w")
SECOND = FIRST.model_copy(update={"board": (BoardEntry(task_id="done", title="", phase="done"),)})


def specs(*graph):
    return [TaskSpec(id=id, title="t", description="", depends_on=needs) for id, *needs in graph]


@pytest.mark.parametrize(
    ("graph", "request_", "words"),
    [
        ([], FIRST, "no tasks"),
        ([["a"], ["a"]], FIRST, "two tasks have the id a"),
        ([["a", "ghost"]], FIRST, "depends on 'ghost'"),
        ([["a", "a"]], FIRST, "cycle"),
        ([["done"]], SECOND, "already merged"),
    ],
)
def test_a_fault_in_a_plan_is_named(graph, request_, words):
    assert words in fault_in(specs(*graph), request_)


def test_a_later_plan_may_build_on_merged_tasks_or_be_empty():
    assert fault_in(specs(["a", "done"], ["b", "a"]), SECOND) is None
    assert fault_in([], SECOND) is None
