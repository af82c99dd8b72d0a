"""The task that a person's words become where no model plans."""

from collections.abc import Container
from itertools import count

from wakeline.contracts.planner import TaskSpec
from wakeline.services.kit.text import one_line


def lone_task(words: str, round_number: int, taken_ids: Container[str]) -> TaskSpec:
    task_id = next(name for number in count(round_number) if (name := f"T{number}") not in taken_ids)
    return TaskSpec(id=task_id, title=one_line(words.strip().splitlines()[0], 200), description=words)
