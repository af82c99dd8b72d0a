"""The Markdown of pull requests, issues and CI summaries. A model's text cannot add markup, mentions or references."""

import re

from wakeline.contracts.base import digest_of
from wakeline.contracts.evidence import ClaimResult
from wakeline.contracts.gateway import Discovery, SessionView, TaskView
from wakeline.contracts.session import SessionEnded
from wakeline.gateway.views.wording import comment_lines, expectation_heading, plain, untold_concerns

TITLE_CHARS = 120
BLOCK_CHARS = 12_000
CONCERNS_CHARS = 9000
COMMENTS_CHARS = 2000
"""Four blocks, these two and the table of claims stay under the 65,536 characters that GitHub allows in a body."""
CELL_CHARS = 1000
_SIGNS = {"holds": "✅", "missing": "❌", "accepted": "⚠️", "not claimed": "\u2796"}
_REFERENCE = re.compile(r"(@(?=\w)|(?:#|\bGH-|/issues/|/pull/)(?=\d))", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>|~&]|\$(?!\d)|(?<![^\W_])_|_(?![^\W_])")
_ADDRESS = re.compile(r":(?=//)|\bwww(?=\.)", re.IGNORECASE)


def title(text: str) -> str:
    return _without_references(" ".join(text.strip().split("\n")[0].split()))[:TITLE_CHARS] or "Untitled"


def as_text(text: str) -> str:
    """One line in which nothing is markup or a link. It must not start the line that it is put in."""
    words = _MARKUP.sub(r"\\\g<0>", _without_references(" ".join(plain(text).split())))
    return _ADDRESS.sub("\\g<0>\u200b", words)


def as_code(text: str) -> str:
    """A code span that holds exactly this line."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{' '.join(plain(text).splitlines())}{padding}{fence}"


def pull_request(session: SessionView, ending: SessionEnded) -> str:
    spend, comments = session.spend, comment_lines(session)
    cost = f"${spend.cost_usd:.2f}" if spend.cost_usd is not None else "Unknown, since a model had no price,"
    sections = {
        f"Outcome: {ending.outcome}": _block("\n".join(_other_reasons(ending))),
        "Concerns": _concerns(session),
        "Goal": _block("\n\n".join(session.requests) or session.goal),
        "Plan": _block("\n\n".join(map(_task, session.tasks))),
        "Evidence": _evidence(ending),
        "Reviewers' comments": _block("\n\n".join(comments), COMMENTS_CHARS) if comments else "",
        "Cost": f"{cost} for {spend.model_calls} model calls, in Wakeline session `{session.session_id}`.",
    }
    return "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items() if text)


def check_summary(session: SessionView, ending: SessionEnded) -> str:
    """The result of `wakeline check`, for a CI job's summary."""
    parts = [f"## Wakeline: {ending.outcome}", _code_span(session.goal), _evidence(ending)]
    return "\n\n".join([*parts, _block("\n".join(_other_reasons(ending)))])


def _concerns(session: SessionView) -> str:
    """Each gets a share of the room, so that long ones do not push the others out."""
    lines = [each.line for each in untold_concerns(session)]
    is_too_long = len("\n\n".join(lines)) > CONCERNS_CHARS
    share = max(CONCERNS_CHARS // len(lines) - 10, 100) if is_too_long else CONCERNS_CHARS
    shown = (line if len(line) <= share else f"{line[:share]}…" for line in lines)
    note = f"\n\nCut to fit. `wakeline status {session.session_id}` shows all {len(lines):,}." * is_too_long
    return _block("\n\n".join(shown), CONCERNS_CHARS) + note if lines else ""


def _other_reasons(ending: SessionEnded) -> list[str]:
    claims = ending.evidence.lines if ending.evidence else []
    return [reason for reason in ending.reasons if reason not in claims]


def _evidence(ending: SessionEnded) -> str:
    evidence, parts = ending.evidence, [f"At commit {ending.commit}:"]
    if evidence:
        rows = (_row(name, claim) for name, claim in evidence.claims.items())
        parts.append("\n".join(["| Claim | Result | Why |", "|---|---|---|", *rows]))
    changes = (
        [f"{expectation_heading(each)}\n{each.diff}" for each in evidence.changed_expectations] if evidence else []
    )
    failing = [f"Failing: {each}" for each in ending.failures]
    return "\n\n".join(
        [*parts, *([_block("\n\n".join([*changes, "\n".join(failing)]).strip())] if changes or failing else [])]
    )


def _row(name: str, claim: ClaimResult) -> str:
    why = claim.sentence + (f" {claim.accepted_by} accepted that." if claim.accepted_by else "")
    return f"| {name.capitalize()} | {_SIGNS[claim.standing]} {claim.standing} | {_code_span(why)} |"


def _code_span(text: str) -> str:
    """As a code span, in which nothing is markup, and which cannot end a table's cell."""
    words = " ".join(plain(text).replace("`", "").replace("|", "\u00a6").split())
    return f"`{_without_references(words[:CELL_CHARS])}`"


def issue(discovery: Discovery) -> str:
    origin = f"A coding agent found this in Wakeline session `{discovery.session_id}`."
    return f"{origin}\n\n{_block(discovery.description)}\n\n{marker(discovery)}"


def marker(discovery: Discovery) -> str:
    """Finds the issue again when GitHub made it, but its reply was lost."""
    return f"<!-- wakeline {digest_of(f'{discovery.time.isoformat()} {discovery.discovery_id}'.encode())[:24]} -->"


def _task(task: TaskView) -> str:
    return "\n".join([f"{task.task_id} ({task.phase}): {task.title}", *(f"  - {each}" for each in task.acceptance)])


def _block(text: str, limit: int = BLOCK_CHARS) -> str:
    text = re.sub(r"``(?=`)", "``\u200b", _without_references(plain(text))) or "None."
    clipped = text if len(text) <= limit else f"{text[:limit]}\n(The rest is in the session's log.)"
    return f"```text\n{clipped}\n```"


def _without_references(text: str) -> str:
    """A code block is not enough: a squash merge copies the title and the body into a commit message."""
    return _REFERENCE.sub("\\1\u200b", text)
