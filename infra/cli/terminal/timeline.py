"""Events on the terminal: a line of progress, an entry of `wakeline replay`, or the step that blame or bisect found."""

from collections.abc import Container, Sequence

from wakeline.cli.terminal.screen import TONE_STYLES, Line, Screen, one_line
from wakeline.contracts import agent, session, workspace
from wakeline.contracts.agent import ToolUse
from wakeline.contracts.diffs import read_diff
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.history import Step, StepApproval, StepReview
from wakeline.contracts.repository import Repository
from wakeline.gateway.views.narration import narrate
from wakeline.gateway.views.wording import HEADLINE, PROGRESS, TRACE, describe_call

TEXT_LINES = 12
REASONING_LINES = 60
LINE_CHARS = 400
INDENT = " " * 8 + "| "
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def progress_line(envelope: Envelope, repository: Repository | None) -> Line | None:
    if (line := narrate(envelope, HEADLINE, repository.base_tree if repository else None)) is None:
        return None
    reason = f": {line.text}" if line.text and line.level == PROGRESS else ""
    return one_line(line.about(line.task_id) + reason, 240), TONE_STYLES.get(line.tone, "")


def show(screen: Screen, envelope: Envelope, task_id: str | None, cancelled: Container[str]) -> None:
    if (line := narrate(envelope, TRACE)) is None:
        return
    line, event = line.knowing(cancelled), envelope.event
    words = one_line(line.about(event.agent_id if isinstance(event, agent.AgentEvent) else task_id), 300)
    if isinstance(event, session.Claim | session.RunImported):
        words += f" ({envelope.session_id}, {envelope.time:%Y-%m-%d}, times are UTC)"
    screen.result(f"{envelope.seq:>6} {envelope.time:%H:%M:%S} {words}", TONE_STYLES.get(line.tone, ""))
    if envelope.is_newer_version:
        return
    if isinstance(event, agent.FileEdited):
        show_diff(screen, event.diff)
    if isinstance(event, workspace.FilesEdited):
        show_patch(screen, event.diff)
    show_text(screen, line.text)


def show_text(screen: Screen, text: str, limit: int = TEXT_LINES) -> None:
    lines = text.rstrip().lstrip("\r\n").splitlines()
    if len(lines) > limit + 1:
        lines[limit // 2 : -limit // 2] = [f"… {len(lines) - limit:,} lines …"]
    for line in lines:
        screen.result(INDENT + (line if len(line) <= LINE_CHARS * limit else f"{line[: LINE_CHARS * limit]}…"), "dim")


def show_diff(screen: Screen, diff: str) -> None:
    """One file's hunks, without its header. A change that has none, as to a binary file, shows the header's notes."""
    for file in read_diff(diff):
        lines = [line for hunk in file.hunks for line in (hunk.heading, *hunk.lines) if line]
        show_patch(screen, "\n".join(lines or file.notes))


def show_patch(screen: Screen, patch: str) -> None:
    for line in patch.rstrip("\n").split("\n") if patch else []:
        screen.result(INDENT + line.removesuffix("\r"), DIFF_STYLES.get(line[:1], ""))


def show_step(screen: Screen, step: Step, path: str | None = None) -> None:
    """With a `path`, only that file's diff is shown, unless the file has been renamed since."""
    screen.result(f"Session:   {step.session_id}")
    screen.result(f"Task:      {step.task_id}: {one_line(step.task_title)}")
    if step.edited_by:
        screen.result(f"Step:      an edit by hand, by {one_line(step.edited_by)} (seq {step.seq})")
        show_patch(screen, step.diff or "")
        return
    if step.agent_id is None or step.tool is None:
        screen.result(f"Step:      its merge with the other tasks' work (seq {step.seq})")
        return
    use = ToolUse(
        agent_id=step.agent_id, task_id=None, call_id="", tool=step.tool, input=step.input or {}, workspace_id=None
    )
    screen.result(f"Agent:     {step.agent_id}" + (f" on {step.model}" if step.model else ""))
    which = f"a call injected by {one_line(step.injected_by)}" if step.injected_by else step.step
    screen.result(f"Step:      {which} (seq {step.seq}): {one_line(describe_call(use), 300)}")
    screen.result("Reasoning:" if step.reasoning else "Reasoning: none came with the reply")
    show_text(screen, step.reasoning, REASONING_LINES)
    for edit in [edit for edit in step.edits if edit.path == path] or step.edits:
        screen.result(f"Change:    {edit.status} {one_line(edit.path, 300)}")
        show_diff(screen, edit.diff)


def show_verdicts(screen: Screen, reviews: Sequence[StepReview], approvals: Sequence[StepApproval]) -> None:
    for review in reviews:
        screen.result(f"Review:    {review.stage} review by {review.model}: {review.verdict} (seq {review.seq})")
        show_text(screen, review.comments)
    if not reviews:
        screen.result("Review:    no model reviewed it")
    for answer in approvals:
        verdict = f"{'approved' if answer.approved else 'rejected'} by {one_line(answer.by)}"
        screen.result(f"Gate:      {answer.gate_id} {verdict}{', and no person' * answer.automatic} (seq {answer.seq})")
        show_text(screen, answer.comment)
