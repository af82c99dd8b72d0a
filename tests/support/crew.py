"""Scripts for a whole crew: a plan, each coder's replies, and the reviewers' verdicts."""

import threading
from collections import Counter

from tests.support.scripted_model import Answer, call

APPROVE = call("submit_review", verdict="approve", comments="Looks right.")
SILENT = Answer(status=404, error="There is no such model.")


def assessment(score, reasons="So it looks.", **more):
    return call("submit_assessment", score=score, reasons=reasons, **more)


def reflection(*texts, **more):
    return call("submit_reflection", insights=[{"text": text} for text in texts], **more)


def task(id, title=None, **more):
    return {
        "id": id,
        "title": title or f"Do {id}",
        "description": f"The work of {id}.",
        "acceptance": ["It works."],
        "kind": "chore",
        **more,
    }


def plan(*tasks, **more):
    return call("submit_plan", tasks=list(tasks), **more)


def approve(**more):
    return call("submit_review", verdict="approve", **more)


def rework(comments):
    return call("submit_review", verdict="rework", comments=comments)


def write(path, content):
    return call("Write", file_path=path, content=content)


def edit(path, old, new):
    return call("Edit", file_path=path, old_string=old, new_string=new)


def bash(command, **more):
    return call("Bash", command=command, **more)


def finish(summary="Done.", **more):
    return call("finish", summary=summary, **more)


class Crew:
    """Each list is played in order, and its last entry repeats. An entry is an answer, or a function of the request.

    Coders are keyed by task id. With no `plans`, the plan has one task for each of them.
    """

    def __init__(
        self, coders, *, plans=None, reviews=(APPROVE,), gates=(APPROVE,), guardians=(SILENT,), reflections=(SILENT,)
    ):
        self._parts = {
            "plan": plans or [plan(*map(task, coders))],
            "review": reviews,
            "gate": gates,
            "guardian": guardians,
            "memory": reflections,
            **{("coder", task_id): answers for task_id, answers in coders.items()},
        }
        self._played = Counter()
        self._lock = threading.Lock()

    def __call__(self, asked):
        part = part_of(asked)
        with self._lock:
            turn = self._played[part]
            self._played[part] += 1
        answers = self._parts[part]
        answer = answers[min(turn, len(answers) - 1)]
        return answer if isinstance(answer, Answer) else answer(asked)


def part_of(asked):
    if asked.role == "coder":
        return ("coder", asked.task)
    if asked.role in ("guardian", "memory"):
        return asked.role
    if asked.role == "reviewer":
        return "review"
    return "plan" if "submit_plan" in asked.tools else "gate"
