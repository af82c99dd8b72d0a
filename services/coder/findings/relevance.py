"""How much a file or a command bears on a task, going by which tasks name it."""

import posixpath
import re
from collections.abc import Iterable
from enum import IntEnum

from wakeline.contracts.model.session import Session
from wakeline.contracts.model.task import Task
from wakeline.contracts.planner import TaskSpec
from wakeline.services.kit.paths import PATH_IN_TEXT


class Bearing(IntEnum):
    """The closest first."""

    TO_CHANGE = 0
    NAMED = 1
    UNNAMED = 2
    ANOTHERS = 3


def bearing(paths: Iterable[str], task: Task, session: Session) -> Bearing:
    """By the task's words as they are now, so a person's edit counts. No planner foresaw a discovered task."""
    paths = list(paths)
    if any(posixpath.normpath(each) in paths for each in task.spec.files):
        return Bearing.TO_CHANGE
    if _names(task.spec, paths):
        return Bearing.NAMED
    others = (each.spec for each in session.tasks.values() if each.round == task.round and each.phase != "cancelled")
    return Bearing.ANOTHERS if task.parent_id or any(_names(spec, paths) for spec in others) else Bearing.UNNAMED


def paths_in(command: str) -> list[str]:
    return [posixpath.normpath(path) for path in PATH_IN_TEXT.findall(command[:4000])]


def _names(spec: TaskSpec, paths: Iterable[str]) -> bool:
    """By the whole path, or by the file's name with no folder before it."""
    words = "\n".join([spec.title, spec.description, *spec.acceptance, *spec.files, *spec.must_pass])
    either = (f"{re.escape(path)}|(?<!/){re.escape(posixpath.basename(path))}" for path in paths)
    return any(re.search(rf"(?<![\w.-])(?:{pattern})(?![\w-])", words) for pattern in either)
