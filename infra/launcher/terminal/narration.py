"""The events that are worth a line of progress, in words."""

from wakeline.contracts import agent, conductor, planner, reviewer, session, workspace
from wakeline.contracts.base import Event
from wakeline.launcher.terminal.screen import one_line

Line = tuple[str, str]
"""Words, and their style."""


def narrate(event: Event, repository: session.Repository | None) -> Line | None:
    line = headline(event, repository)
    if line is None:
        return None
    task_id = getattr(event, "task_id", None)
    return one_line(f"{task_id}: {line[0]}" if task_id else line[0], 240), line[1]


def headline(event: Event, repository: session.Repository | None) -> Line | None:
    return _of_session(event, repository) or _of_task(event) or _of_people(event)


def _of_session(event: Event, repository: session.Repository | None) -> Line | None:
    match event:
        case planner.BriefPrepared(commands=commands):
            return f"Tests: {commands.test or 'none found'}" + (f"; lint: {commands.lint}" if commands.lint else ""), ""
        case workspace.ChecksCompleted(test=workspace.CommandResult() as test) if not test.cannot_run:
            if repository is None or (event.tree, event.purpose) != (repository.base_tree, "suite"):
                return None
            counts = ", ".join(f"{count} {status}" for status, count in (test.counts or {}).items() if count)
            return f"Tests {'pass' if test.passed else 'fail'} at the base ({counts or f'exit {test.exit_code}'})", ""
        case conductor.PlanRequested():
            return "Planning" if event.reason == "goal" else f"Planning again ({event.reason.replace('_', ' ')})", ""
        case planner.PlanSubmitted():
            return f"Planned {len(event.tasks)} task{'' if len(event.tasks) == 1 else 's'}", ""
        case planner.PlanAbandoned():
            return f"No plan: {event.reason}", "red"
        case agent.ModelFailed():
            return f"{event.model} failed: {event.error}", "red"
        case conductor.CommandsAdopted():
            return f"Tests: {event.test}", ""
        case reviewer.FinalJudged(judgement=judgement) if event.test:
            is_green = judgement.suite_green
            return f"The whole suite {'passes' if is_green else 'does not pass'}", "" if is_green else "yellow"
        case workspace.BranchDelivered():
            return f"Delivered {event.branch}", "green"
    return None


def _of_task(event: Event) -> Line | None:
    match event:
        case conductor.TaskAssigned():
            return f"started with {event.model}: {event.spec.title}", ""
        case agent.FileEdited():
            return f"{event.status} {event.path} (+{event.added} -{event.removed})", "dim"
        case reviewer.ChecksJudged(judgement=judgement):
            checks = "checks" if event.stage == "task" else "checks on the merged tree"
            return f"{checks} {'passed' if judgement.passed else 'failed'}", "" if judgement.passed else "yellow"
        case reviewer.ReviewSubmitted():
            style = "" if event.verdict == "approve" else "yellow"
            return f"{event.stage} review by {event.model}: {event.verdict}", style
        case conductor.TaskReturned():
            return f"back to its coder ({event.cause.replace('_', ' ')}): {event.reasons}", "yellow"
        case conductor.TaskCompleted():
            return "merged", "green"
        case conductor.TaskFailed():
            return f"failed: {event.reason}", "red"
        case conductor.TaskCancelled():
            return f"cancelled: {event.reason}", "yellow"
    return None


def _of_people(event: Event) -> Line | None:
    match event:
        case conductor.GateAnswered(automatic=False):
            return f"Gate {event.gate_id} {'approved' if event.approved else 'rejected'} by {event.by}", ""
        case session.MessageSent():
            return f"Message from {event.by}: {event.text}", ""
        case workspace.FilesEdited():
            return f"{event.by} edited {', '.join(event.paths)}", ""
        case session.BaseMoved(repository=moved):
            return f"The base moves to {moved.base_name} ({(moved.base_commit or '')[:12]})", ""
        case session.PauseRequested():
            return f"Pausing: {event.reason}", "yellow"
        case session.CancelRequested():
            return f"Cancelled by {event.by}", "yellow"
    return None
