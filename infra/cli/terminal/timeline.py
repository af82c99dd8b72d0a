"""A session's history in words: a line for each event that tells something, with its text or diff below it."""

import json

from wakeline.cli.terminal.narration import CACHED, headline, steering_title
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts import agent, coder, conductor, coordination, guardian, planner, reviewer, session, workspace
from wakeline.contracts.base import Event
from wakeline.contracts.diffs import read_diff
from wakeline.contracts.envelope import Envelope
from wakeline.gateway.views.session import describe_call
from wakeline.gateway.views.wording import spaced, with_image_names

TEXT_LINES = 12
LINE_CHARS = 400
INDENT = " " * 8 + "| "
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}

Entry = tuple[str, str]
"""What happened, and the text that goes with it."""


def show(screen: Screen, envelope: Envelope, task_id: str | None) -> None:
    event = envelope.event
    words, style = headline(event, None) or ("", "")
    words, text = _of_agent(event) or _of_work(event) or _of_supervision(event) or _of_session(envelope) or (words, "")
    if not words:
        return
    who = getattr(event, "agent_id", None) or task_id
    told = one_line(f"{who}: {words}" if who else words, 300)
    screen.result(f"{envelope.seq:>6} {envelope.time:%H:%M:%S} {told}", style)
    if isinstance(event, agent.FileEdited):
        show_diff(screen, event.diff)
    if isinstance(event, workspace.FilesEdited):
        show_patch(screen, event.diff)
    show_text(screen, text)


def show_text(screen: Screen, text: str, limit: int = TEXT_LINES) -> None:
    lines = text.strip().splitlines()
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


def _of_agent(event: Event) -> Entry | None:
    match event:
        case agent.AgentStarted():
            return f"starts as {event.role} on {event.model}", ""
        case agent.UserMessage():
            return f"is told ({event.origin})", event.text
        case agent.ModelRequested():
            return f"step {event.step}, request to {event.model}", ""
        case agent.Thinking():
            return "thinks", event.text
        case agent.AgentMessage():
            return "says", event.text
        case agent.ToolUse():
            words, command = describe_call(event), str(event.input.get("command", ""))
            if words == event.tool and event.input and event.tool not in ("finish", "submit_plan", "submit_review"):
                words += f" {json.dumps(event.input, ensure_ascii=False)}"
            return words, "" if command in words else command
        case agent.ToolCompleted():
            code = "" if event.exit_code is None else f" (exit {event.exit_code})"
            ending = "was interrupted" if event.interrupted else "failed" if event.is_error else "done"
            return f"{event.tool} {ending}{code}", "" if event.output == "Recorded." else event.output
        case agent.SubagentInvoked():
            return f"hands over to {event.subagent_id}: {event.description}", ""
        case agent.ContextCompacted():
            return f"the steps before {event.keep_from} leave its context", ""
    return None


def _of_work(event: Event) -> Entry | None:
    match event:
        case planner.PlanSubmitted():
            return f"Plan {event.round}", "\n".join([event.summary, *(f"{t.id}: {t.title}" for t in event.tasks)])
        case coder.TaskSubmitted():
            return f"submits try {event.attempt}", event.summary
        case coder.TaskAbandoned():
            return f"gives up: {event.reason}", ""
        case workspace.ChecksCompleted(test=workspace.CommandResult() as test):
            words = f"`{test.command}` exits with {test.exit_code} on tree {event.tree[:12]}{CACHED * event.cached}"
            return words, "\n".join(test.failing)
        case reviewer.ReviewSubmitted():
            return f"{event.stage} review by {event.model}: {event.verdict}", event.comments
        case conductor.TaskReturned():
            return f"back to its coder ({spaced(event.cause)})", event.reasons
        case workspace.MergePrepared():
            return f"conflicts in {', '.join(event.conflicts)}" if event.conflicts else "merges cleanly", ""
        case conductor.GateOpened():
            return f"Gate {event.gate_id}: {event.title}", event.text if event.kind == "question" else ""
        case conductor.GateAnswered():
            return f"Gate {event.gate_id} {'approved' if event.approved else 'rejected'} by {event.by}", event.comment
    return None


def _of_supervision(event: Event) -> Entry | None:
    match event:
        case guardian.AlignmentAssessed(score=int()):
            return f"alignment {event.score}% ({spaced(event.band)})", f"{event.reasons}\n{event.advice}"
        case guardian.SteeringIssued():
            return steering_title(event), event.text
        case coordination.CoherenceMeasured() if event.overlaps:
            pairs = (f"{' and '.join(each.tasks)}: {spaced(each.relation)}" for each in event.overlaps)
            return f"Coherence is {event.score}%", "\n".join(pairs)
    return None


def _of_session(envelope: Envelope) -> Entry | None:
    name = f"Session {envelope.session_id}"
    match event := envelope.event:
        case session.SessionStarted():
            goal = with_image_names(event.goal, event.images)
            return f"{name} starts on {event.repository.root}, {envelope.time:%Y-%m-%d} (times are UTC)", goal
        case session.RunImported():
            return f"{name} is a run of {event.agent}, {envelope.time:%Y-%m-%d} (times are UTC)", event.goal
        case session.SessionForked():
            return f"{name} forks from {event.parent_id}, {envelope.time:%Y-%m-%d}", ""
        case session.SessionResumed():
            return f"{name} resumes, {envelope.time:%Y-%m-%d}", ""
        case session.MessageSent():
            return f"Message from {event.by}", event.text
        case session.PauseLifted():
            return f"{event.by} lifts the pause", ""
        case session.SessionSuspended():
            return f"{name} waits: {event.reason}", ""
        case session.SessionEnded():
            return f"{name} ends as {event.outcome}", "\n".join(event.reasons)
    return None
