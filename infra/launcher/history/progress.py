"""Where each task's files stand at the end of a history."""

from dataclasses import dataclass

from wakeline.contracts import record
from wakeline.contracts.model.task import Task
from wakeline.launcher.history.lineage import Lineage
from wakeline.services.conductor.decisions import DECIDER
from wakeline.services.conductor.state.board import Board


@dataclass(frozen=True)
class Progress:
    board: Board
    lineage: Lineage

    @classmethod
    def of(cls, history: record.History, verb: str) -> "Progress":
        lineage = Lineage(history, verb)
        return cls(DECIDER.fold(history), lineage)

    def task(self, task_id: str) -> Task:
        record.require("task", task_id, list(self.board.tasks))
        return self.board.tasks[task_id]

    def change(self, task: Task) -> tuple[str, str]:
        """The trees before and after a task's work. They are the same for one that has not started."""
        if not task.workspace_id:
            return self.board.session.head, self.board.session.head
        return task.base, task.tree if task.phase == "done" else self.lineage.will_hold(task.workspace_id).tree
