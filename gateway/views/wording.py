"""Words that the dashboard, the terminal and Telegram share: counts, money, a session's status, and escaping."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal

from wakeline.contracts.agent import ImagesWithheld, ToolUse
from wakeline.contracts.concerns import Concern
from wakeline.contracts.cuts import cut_to
from wakeline.contracts.evidence import ChangedExpectation
from wakeline.contracts.gateway import Decision, Elapsed, Progress, SessionView, Spend
from wakeline.contracts.images import Image
from wakeline.contracts.session import SessionEnded

# Control characters other than tab and newline, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

THINKING = "thinking"
"""The activity of an agent that waits for its model."""
ACTIVITY_CHARS = 200
TITLE_CHARS = 120
# As gateway/github/issues.py writes a goal. It is read back from the text, since a goal is all that the log keeps.
_ISSUE = re.compile(r"^Resolve GitHub issue (\d+) of \S+\n\n.+\n\n> Issue by [^:\n]+: (.+)", re.MULTILINE)
SUBJECT_INPUTS = ("command", "file_path", "pattern", "query", "description", "question", "id")

Tone = Literal["", "minor", "good", "busy", "warn", "bad"]
"""The dashboard and the terminal each have a colour for it."""
_STATES: dict[Tone, str] = {
    "good": "answered done completed verified approve approved recovered on_track active passed started accepted "
    "solved reached finished",
    "busy": "running coding checking peer_review planner_review merging queued validating open",
    "warn": "waiting awaiting_approval awaiting_validation ordered unverified interrupted paused attention drifting "
    "rework proposed high look waiting_for_approval waiting_for_answer waiting_for_budget waiting_to_resume "
    "cancelling rejected unreachable",
    "bad": "failed refused critical silent stuck unsolved",
}
_TONES = {state: tone for tone, states in _STATES.items() for state in states.split()}

# The levels of narration. The lower the level, the more prominent the event: each view shows the levels up to its own.
PROGRESS = 0
"""`wakeline run` prints the summary and the text."""
HEADLINE = 1
"""`wakeline run` prints only the summary."""
DETAIL = 2
"""Only the dashboard and a replay show it."""
TRACE = 3
"""Only a replay shows it."""

Entry = tuple[int, Tone, str, str]
"""One event in words: its level, its tone, a one-line summary, and the text that goes with it."""


def tone_of(state: str) -> Tone:
    """The tone of a status, an outcome, a phase, a verdict or the like."""
    return _TONES.get(state, "")


def plain(text: str) -> str:
    """Unsafe characters are spelled out and not dropped, so that a diff cannot hide them from its reviewer."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def cost_of(spend: Spend) -> str:
    if spend.cost_usd is not None:
        return dollars(spend.cost_usd)
    return f"unknown (at least {dollars(spend.known_cost_usd)})" if spend.known_cost_usd else "unknown"


def cached_share(spend: Spend) -> str:
    return "unknown" if spend.cached_share is None else f"{spend.cached_share:.0%}"


def tokens_of(count: int, spend: Spend) -> str:
    """One of the counts of `spend`. A server that reports none has not used none."""
    return f"{count:,}" if spend.input_tokens or spend.output_tokens else "unknown"


def branch_command(session: SessionView) -> str | None:
    """The command that puts an ended session's unfinished work on a branch, if it has any."""
    ending, repository = session.ending, session.repository
    if not (repository and ending) or repository.pack or repository.hidden_future or ending.outcome == "verified":
        return None
    begun = (task for task in session.tasks if task.workspace_id and not task.duplicate_of)
    is_left = any(task.phase != "done" or not ending.branch for task in begun)
    return f"wakeline branch {session.session_id}" if is_left else None


def way_on(session: SessionView) -> str | None:
    """The command that takes an ended session on from a coder's word that its task cannot be done."""
    stopped = {each.task_id for each in session.concerns if each.kind == "stop"}
    places = [task.stopped_at for task in session.tasks if task.stopped_at and task.task_id in stopped]
    if not (session.ending and places) or session.ending.outcome == "verified":
        return None
    if session.ending.branch:
        return f'wakeline follow-up {session.session_id} "WHAT TO DO"'
    return f'wakeline fork {session.session_id} --at {min(places)} -m "WHAT TO DO"'


def untold_concerns(session: SessionView) -> list[Concern]:
    """Those that stand, but for a stop that the ending's reasons already give."""
    reasons = " ".join(session.ending.reasons if session.ending else ())
    return [each for each in session.concerns if each.kind != "stop" or " ".join(each.text.split()) not in reasons]


def comment_lines(session: SessionView) -> list[str]:
    """What the reviews that approved each task said."""
    said = ((task.task_id, each) for task in session.tasks for each in task.review_comments)
    return [f"{task_id}, the {each.by}: {' '.join(each.text.split())}" for task_id, each in said]


def describe_call(call: ToolUse) -> str:
    subject = next((str(call.input[name]) for name in SUBJECT_INPUTS if name in call.input), "")
    return " ".join(f"{call.tool} {subject[:ACTIVITY_CHARS]}".split())


def title_of(goal: str) -> str:
    """Its first paragraph on one short line, or the number and title of its issue."""
    issue = _ISSUE.search(goal)
    words = f"Issue #{issue[1]}: {issue[2]}" if issue else re.split(r"\n\s*\n", goal.strip(), maxsplit=1)[0]
    return cut_to(" ".join(words.split()), TITLE_CHARS)


def tasks_done(progress: Progress) -> str:
    return f"{progress.merged} of {counted(progress.planned, 'task')} done"


def worked(elapsed: Elapsed) -> str:
    return duration(elapsed.at(datetime.now(UTC)))


def how_far(session: SessionView) -> str:
    """Such as `1 of 3 tasks done, worked for 4 min`."""
    facts = [
        tasks_done(session.progress) if session.progress.planned else "",
        "" if session.imported_from else f"worked for {worked(session.elapsed)}",
    ]
    return ", ".join(filter(None, facts))


def decision_line(decision: Decision) -> str:
    subject = " ".join(decision.subject.split())[:TITLE_CHARS]
    said = f": {' '.join(decision.comment.split())}" if decision.comment.strip() else ""
    return f"{subject} ({decision.verdict} by {decision.by}){said}"


def closing_lines(session: SessionView) -> list[str]:
    """Why a session has stopped or ended, what is undone or in doubt, and where its work is."""
    concerns = [each.line for each in untold_concerns(session)]
    if (ending := session.ending) is None:
        return [session.suspension.reason, *concerns] if session.suspension else concerns
    command, onward = branch_command(session), way_on(session)
    lines = [
        ending.answer,
        *ending.reasons,
        *concerns,
        ending.branch and f"Branch: {ending.branch}",
        command and f"To put the unfinished work on a branch: {command}",
        onward and f"To say how to go on: {onward}",
    ]
    return [line for line in lines if line]


def spaced(name: str) -> str:
    return name.replace("_", " ")


def by_whom(by: str | None) -> str:
    return f" by {by}" if by else ""


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes = int(seconds // 60)
    if minutes < 60:
        return f"{minutes} min"
    return f"{minutes // 60} h {minutes % 60} min" if minutes < 24 * 60 else counted(minutes // 1440, "day")


def with_image_names(text: str, images: Iterable[Image]) -> str:
    """The text with a line for each image's name, for a place that cannot show images."""
    return "\n".join([text, *(f"[image: {image.name}]" for image in images)])


def correction_notice(settings: Sequence[str]) -> str:
    what = f"The commands are corrected ({', '.join(settings)})" if settings else "The commands stay as they are"
    return f"{what}, and the work is judged again"


def withheld_notice(withheld: ImagesWithheld) -> str:
    names = ", ".join(dict.fromkeys(image.name for image in withheld.images))
    return f"{withheld.model} cannot see images, so it is not shown {names}. If it can, set `images = true` for it"


def what_is_missing(ending: SessionEnded) -> str:
    """Such as `not Kept: test_add; not Shown; left out: vendor/a.c`."""
    claims = ending.evidence.claims if ending.evidence else {}
    gaps = ((name.capitalize(), claim) for name, claim in claims.items() if claim.is_gap)
    words = [f"not {name}{': ' * bool(claim.tests)}{some(claim.tests, claim.count)}" for name, claim in gaps]
    files = [f"left out: {some(ending.left_out)}"] if ending.left_out else []
    return "; ".join([*words, *files])


def expectation_heading(changed: ChangedExpectation) -> str:
    return f"Changed in {changed.path}{', for ' * bool(changed.tests)}{some(changed.tests)}"


def some(names: Sequence[str], count: int = 0) -> str:
    """The first three. `count` is how many there are, if `names` are not all of them."""
    count = count or len(names)
    return ", ".join(names[:3]) + (f" and {count - 3:,} more" if count > 3 else "")
