"""The events that are worth a line of progress, in words."""

from collections import Counter

from wakeline.cli.terminal.screen import one_line
from wakeline.contracts import agent, conductor, coordination, guardian, memory, planner, reviewer, session, workspace
from wakeline.contracts.base import Event
from wakeline.contracts.mcp import TOOLS_MISSING
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import ceiling_notice
from wakeline.gateway.views.wording import correction_notice, counted, spaced, withheld_notice

CACHED = ", cached from an earlier session"
BULLET_VERBS = {"add": "added", "change": "changed", "remove": "removed"}
CUT_SHORT = {"time": "memory.learn_seconds ran out", "absent": "memory does not answer", "interrupt": "interrupted"}

Line = tuple[str, str]
"""Words, and their style."""


def narrate(event: Event, repository: Repository | None) -> Line | None:
    line = headline(event, repository)
    if line is None:
        return None
    task_id = getattr(event, "task_id", None)
    return one_line(f"{task_id}: {line[0]}" if task_id else line[0], 240), line[1]


def headline(event: Event, repository: Repository | None) -> Line | None:
    return (
        _of_session(event, repository)
        or _of_task(event)
        or _of_guardian(event)
        or _of_coordination(event)
        or _of_memory(event)
        or _of_people(event)
    )


def _of_session(event: Event, repository: Repository | None) -> Line | None:
    match event:
        case planner.BriefPrepared(commands=commands):
            others = {"lint": commands.lint, "set-up": commands.setup}
            more = "".join(f"; {name}: {command}" for name, command in others.items() if command)
            return f"Tests: {commands.test or 'none found'}{more}", ""
        case workspace.ChecksCompleted(test=workspace.CommandResult() as test) if not test.cannot_run:
            return _of_checks(event, test, repository)
        case planner.RequestRouted():
            return f"Routed to {event.intent}" if event.intent else event.reason, ""
        case session.ProfileChanged():
            unpriced = "".join(f". {ceiling_notice(model)}" for model, its in event.traits.items() if not its.is_priced)
            return f"{event.by} changed the profile to {event.name}{unpriced}", ""
        case session.CommandsCorrected():
            return correction_notice(event.changed), ""
        case session.FollowUpRequested():
            return f"{event.by} asks for more: {event.text}", ""
        case conductor.PlanRequested(reason="question"):
            return "Reading the code", ""
        case conductor.PlanRequested():
            return "Planning" if event.reason == "goal" else f"Planning again ({spaced(event.reason)})", ""
        case planner.PlanSubmitted():
            return f"Planned {counted(len(event.tasks), 'task')}", ""
        case planner.PlanAbandoned():
            return f"No plan: {event.reason}", "red"
        case agent.ModelFailed(kind="interrupted"):
            return f"{event.model} is asked again: {event.error}", "yellow"
        case agent.ImagesWithheld():
            return withheld_notice(event), "yellow"
        case agent.ModelFailed():
            return f"{event.model} failed: {event.error}", "red"
        case conductor.CommandsAdopted():
            return f"Tests: {event.test}", ""
        case reviewer.FinalJudged(judgement=judgement) if event.test:
            is_green = judgement.evidence.green.holds if judgement.evidence else judgement.suite_green
            return f"The whole suite {'passes' if is_green else 'does not pass'}", "" if is_green else "yellow"
        case workspace.ChecksCompleted(analysis=workspace.Analysis(broken=str(cause), result=result)):
            return f"The analyser `{result.command}` is broken: {cause}", "yellow"
        case agent.UserMessage(origin="task", text=text) if text.startswith(TOOLS_MISSING):
            return text.removeprefix(TOOLS_MISSING), "yellow"
        case workspace.BranchDelivered(unsigned=str(cause)):
            return f"Delivered {event.branch}, but not signed: {cause}", "yellow"
        case workspace.BranchDelivered():
            return f"Delivered {event.branch}", "green"
    return None


def is_of_the_base(event: workspace.CheckEvent, repository: Repository | None) -> bool:
    return repository is not None and (event.tree, event.purpose) == (repository.base_tree, "suite")


def _of_checks(
    event: workspace.ChecksCompleted, test: workspace.CommandResult, repository: Repository | None
) -> Line | None:
    counts = ", ".join(f"{count} {status}" for status, count in (test.counts or {}).items() if count)
    evidence = f"({counts or f'exit {test.exit_code}'}{CACHED * event.cached})"
    verb = "pass" if test.passed else "fail"
    if is_of_the_base(event, repository):
        return _of_base(test, event.lint, f"Tests {verb} at the base {evidence}")
    return (f"Tests {verb} on tree {event.tree[:12]} {evidence}", "dim") if event.cached else None


def _of_base(test: workspace.CommandResult, lint: workspace.CommandResult | None, words: str) -> Line:
    """Trouble with the set-up is cheapest to mend now."""
    notes = []
    if test.no_tests:
        words = "No test runs at the base"
    elif not test.passed and not (test.counts or {}).get("passed"):
        notes.append("If that surprises you, `wakeline doctor --repo DIR` shows their output.")
    parts = lint.each_part if lint else ()
    if causes := [part.cannot_run.removeprefix("bash: line 1: ") for part in parts if part.cannot_run]:
        subject = "The lint" if len(causes) == len(parts) else "Part of the lint"
        notes.append(f"{subject} cannot run, so it checks nothing: {'; '.join(dict.fromkeys(causes))}")
    return (f"{words}. {' '.join(notes)}", "yellow") if notes else (words, "")


def _of_task(event: Event) -> Line | None:
    match event:
        case conductor.TaskAssigned(takeover=conductor.Takeover(cause=cause)):
            why = "after a rollback" if cause == "rollback" else "from a silent coder"
            return f"taken over by {event.model} {why}", "yellow"
        case conductor.TaskAssigned():
            return f"started with {event.model}: {event.spec.title}", ""
        case agent.FileEdited():
            return f"{event.status} {event.path} (+{event.added} -{event.removed})", "dim"
        case reviewer.ChecksJudged(judgement=judgement):
            checks = "checks" if event.stage == "task" else "checks on the merged tree"
            if not judgement.passed:
                return f"{checks} failed", "yellow"
            return f"{checks} {'passed' if judgement.suite_green else 'got no worse'}", ""
        case reviewer.ReviewSubmitted():
            style = "" if event.verdict == "approve" else "yellow"
            return f"{event.stage} review by {event.model}: {event.verdict}", style
        case conductor.TaskReturned(cause="proof"):
            return f"back to its coder, for evidence. {event.reasons}", "yellow"
        case conductor.TaskReturned():
            return f"back to its coder ({spaced(event.cause)}): {event.reasons}", "yellow"
        case conductor.TaskCompleted():
            return "merged", "green"
        case conductor.TaskFailed():
            return f"failed: {event.reason}", "red"
        case conductor.TaskCancelled(duplicate_of=str()):
            return f"dropped as a duplicate: {event.reason}", ""
        case conductor.TaskCancelled():
            return f"cancelled: {event.reason}", "yellow"
    return None


def _of_guardian(event: Event) -> Line | None:
    match event:
        case guardian.SignalRaised():
            return f"signal ({spaced(event.kind)}): {event.detail}", "yellow"
        case guardian.AlignmentAssessed(score=None):
            return f"alignment unknown: {event.reasons}", "dim"
        case guardian.AlignmentAssessed() if event.band != "on_track":
            return f"alignment {event.score}% ({event.band}): {event.reasons}", "yellow"
        case guardian.SteeringIssued():
            return f"{steering_title(event)}: {event.text}", "yellow"
        case guardian.SteeringResolved():
            seconds = "" if event.recovery_seconds is None else f" in {event.recovery_seconds:.1f} s"
            name = "rollback" if event.level == "rollback" else spaced(event.kind)
            return f"result of {name}: {event.result}{seconds}", "yellow" if event.result == "failed" else ""
        case guardian.AgentStuck():
            return f"{event.agent_id} has been silent for {event.silent_seconds:g} s", "red"
    return None


def steering_title(steering: guardian.SteeringIssued) -> str:
    titles = {"nudge": f"steered ({spaced(steering.kind)})", "rollback": "rolled back", "ask": "stopped"}
    return f"{titles[steering.level]} by {steering.by}"


def _of_coordination(event: Event) -> Line | None:
    match event:
        case coordination.DiscoveryMade():
            fates = {"started": "started", "proposed": f"proposed, as {event.note}", "joined": f"joins {event.same_as}"}
            facts = f"{spaced(event.type)}; {fates[event.disposition]}"
            return f"discovery {event.discovery_id} ({facts}): {event.title}", ""
        case coordination.DiscoveryAccepted():
            return f"Discovery {event.discovery_id} accepted by {event.by}", ""
        case coordination.TaskAmended():
            return f"amended: {event.reason}", ""
        case coordination.TaskOrdered():
            return f"goes after {', '.join(event.after)}, as their changes collide in {', '.join(event.paths)}", ""
    return None


def _of_memory(event: Event) -> Line | None:
    match event:
        case memory.MemorySaved():
            verb = "confirmed" if event.merged_into else "saved"
            return f"{verb} a memory ({spaced(event.memory_type)}): {event.content}", "dim"
        case memory.LearningAwaited():
            return f"Learning from this session, for at most {event.seconds:g} s", "dim"
        case memory.PlaybookCurated(changes=(_, *_)):
            counts = Counter(BULLET_VERBS[change.action] for change in event.changes)
            return f"playbook: {', '.join(f'{count} {verb}' for verb, count in counts.items())}", ""
        case memory.PlaybookCurated(problem=str(problem)):
            return f"nothing for the playbook: {problem}", "dim"
        case memory.MemoryFailed():
            return f"memory could not learn from it: {event.error}", "yellow"
        case memory.LearningEnded() if event.cause != "finished":
            return f"Learning was cut short: {CUT_SHORT[event.cause]}", "yellow"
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
