import pytest

from tests.support.folding import Fold, started
from wakeline.contracts import conductor as said
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.settings import Limits
from wakeline.contracts.workspace import SandboxSpawned
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.conductor.schedule import assign_next


@pytest.mark.parametrize(("sandbox", "counts"), [("local", [8, 8, 10, 13]), ("kubernetes", [20, 20, 20, 20])])
def test_beyond_the_first_tasks_only_a_few_sandboxes_start_at_once_on_this_machine(sandbox, counts):
    log = Fold(DECIDER.evolve, DECIDER.initial)
    opening = started(sandbox=sandbox, limits=Limits(parallel_tasks=20)).model_copy(update={"configured": Commands()})
    log.add(opening, said.PlanRequested(round=1, reason="goal", workspace_id="p"))
    for name in map(str, range(30)):
        log.add(said.TaskCreated(task_id=name, spec=TaskSpec(id=name, title="t", description=""), round=1))

    def assigned_once_started(count):
        for asked in log.of(said.WorkspaceRequested)[:count]:
            log.add(SandboxSpawned(**asked.model_dump(), kind=sandbox, branch="b"))
        while events := assign_next(log.state):
            log.add(*events)
        return len(log.of(said.TaskAssigned))

    assert [assigned_once_started(count) for count in (0, 4, 6, 9)] == counts
