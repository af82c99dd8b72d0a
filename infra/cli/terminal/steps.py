"""What `blame` and `bisect` found, in words."""

from collections.abc import Sequence

from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.cli.terminal.timeline import show_diff, show_patch, show_text
from wakeline.contracts.agent import ToolUse
from wakeline.contracts.history import Step, StepApproval, StepReview
from wakeline.gateway.views.session import describe_call

REASONING_LINES = 60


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
