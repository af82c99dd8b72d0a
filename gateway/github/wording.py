"""What Wakeline writes on GitHub. A model's words stay text there. No I/O."""

import re

from wakeline.contracts.base import digest_of
from wakeline.contracts.gateway import SessionView, TaskView
from wakeline.contracts.oversight import Discovery
from wakeline.contracts.session import SessionEnded

TITLE_CHARS = 120
BLOCK_CHARS = 12_000
"""Four blocks and their headings stay under the 65,536 characters that GitHub allows in a body."""
_REFERENCE = re.compile(r"(@(?=\w)|(?:#|\bGH-|/issues/|/pull/)(?=\d))", re.IGNORECASE)


def title(text: str) -> str:
    return _defused(" ".join(text.strip().split("\n")[0].split()))[:TITLE_CHARS] or "Untitled"


def pull_request(session: SessionView, ending: SessionEnded) -> str:
    spend = session.spend
    cost = f"${spend.cost_usd:.2f}" if spend.cost_usd is not None else "Unknown, since a model had no price,"
    evidence = [
        *([ending.proof.sentence] if ending.proof else []),
        *(f"Failing: {name}" for name in ending.failing_tests),
        *(f"Weakened: {change}" for change in ending.weakened),
        *(f"Flaky: {name}" for name in ending.flaky),
    ]
    sections = {
        f"Outcome: {ending.outcome}": _block("\n".join(ending.reasons)),
        "Goal": _block(session.goal),
        "Plan": _block("\n\n".join(map(_task, session.tasks))),
        "Evidence": f"At commit {ending.commit}:\n\n" + _block("\n".join(evidence)),
        "Cost": f"{cost} for {spend.model_calls} model calls, in Wakeline session `{session.session_id}`.",
    }
    return "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items())


def issue(discovery: Discovery) -> str:
    origin = f"A coding agent found this in Wakeline session `{discovery.session_id}`."
    return f"{origin}\n\n{_block(discovery.description)}\n\n{marker(discovery)}"


def marker(discovery: Discovery) -> str:
    """Finds the issue again when GitHub made it, but its reply was lost."""
    return f"<!-- wakeline {digest_of(f'{discovery.time.isoformat()} {discovery.discovery_id}'.encode())[:24]} -->"


def _task(task: TaskView) -> str:
    return "\n".join([f"{task.task_id} ({task.phase}): {task.title}", *(f"  - {each}" for each in task.acceptance)])


def _block(text: str) -> str:
    text = re.sub(r"``(?=`)", "``\u200b", _defused(text)) or "None."
    clipped = text if len(text) <= BLOCK_CHARS else f"{text[:BLOCK_CHARS]}\n(The rest is in the session's log.)"
    return f"```text\n{clipped}\n```"


def _defused(text: str) -> str:
    """A code block is not enough: a squash merge copies the title and the body into a commit message."""
    return _REFERENCE.sub("\\1\u200b", text)
