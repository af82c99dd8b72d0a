"""The words for each event. The terminal, `wakeline replay`, chat and the dashboard all show these. No I/O.

They hold text that people, models and commands wrote, so whoever shows them must escape them.
"""

from collections.abc import Callable, Container
from typing import Literal, NamedTuple

from wakeline.contracts import (
    agent,
    board,
    coder,
    conductor,
    coordination,
    integrity,
    planner,
    reviewer,
    session,
    tokens,
    workspace,
)
from wakeline.contracts.base import Event
from wakeline.contracts.check_results import CommandResult, failure_lines
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.settings import ceiling_notice
from wakeline.gateway.views import agent_narration
from wakeline.gateway.views.wording import (
    DETAIL,
    HEADLINE,
    PROGRESS,
    TRACE,
    Entry,
    Tone,
    by_whom,
    correction_notice,
    counted,
    spaced,
    tone_of,
    with_image_names,
    withheld_notice,
)

Topic = Literal["session", "tasks", "tests", "reviews", "people", "guardian", "discoveries", "memory", "code", "steps"]

VERDICTS = {"approve": "approved", "rework": "changes asked for", "unknown": "no verdict"}


class Narration(NamedTuple):
    envelope: Envelope
    topic: Topic
    level: int
    tone: Tone
    words: str
    """What happened, in one line."""
    text: str
    """The reason, message or output that goes with it."""

    @property
    def task_id(self) -> str | None:
        return self.envelope.data.get("task_id")

    def knowing(self, cancelled: Container[str]) -> "Narration":
        """The event that ends a session does not say that it was cancelled, so this takes the ids of such sessions."""
        if self.envelope.type == session.SessionEnded.WIRE and self.envelope.session_id in cancelled:
            return self._replace(tone=tone_of("cancelled"), words="Session ended as cancelled")
        return self

    def about(self, subject: str | None) -> str:
        """The words after a task's or an agent's id: `T1: merged`."""
        first = self.words.partition(" ")[0].removesuffix(":")
        if subject is None or subject == first:
            return self.words
        starts_with_a_name = self.topic == "steps" or not first.isalpha()
        return f"{subject}: {self.words if starts_with_a_name else self.words[0].lower() + self.words[1:]}"


def narrate(envelope: Envelope, level: int = DETAIL, base_tree: str | None = None) -> Narration | None:
    """None for an event that is above that level, or only bookkeeping. `base_tree` tells the base's checks apart."""
    event = envelope.event
    found: Narration | None
    if envelope.is_newer_version:
        found = Narration(envelope, "session", DETAIL, "minor", f"{envelope.type}, from a newer Wakeline", "")
    elif isinstance(event, workspace.ChecksCompleted):
        found = Narration(envelope, "tests", *entry) if (entry := _checks(event, base_tree)) else None
    else:
        entries = ((topic, describe(event)) for topic, describe in _TOPICS)
        found = next((Narration(envelope, topic, *entry) for topic, entry in entries if entry), None)
    return found if found and found.level <= level else None


def is_of_the_base(event: workspace.CheckEvent, base_tree: str | None) -> bool:
    return (event.tree, event.purpose) == (base_tree, "suite")


def _session(event: Event) -> Entry | None:
    match event:
        case session.SessionStarted():
            goal = with_image_names(event.goal, event.images)
            return DETAIL, "busy", f"Session started on {event.repository.location}{by_whom(event.by)}", goal
        case session.SessionForked():
            return DETAIL, "busy", f"Forked from {event.parent_id}{by_whom(event.by)}", ""
        case tokens.TokenCreated():
            return DETAIL, "", f"Token {event.name} ({event.scope}) created by {event.by}", ""
        case tokens.TokenRevoked():
            return DETAIL, "warn", f"Token {event.name} revoked by {event.by}", ""
        case session.RunImported():
            return DETAIL, "", f"Imported a run of {event.agent}", event.goal
        case session.SessionResumed() if event.still_paused:
            return PROGRESS, "warn", f"Session resumed. Still paused: {', '.join(event.still_paused)}", ""
        case session.SessionResumed():
            return DETAIL, "busy", f"Session resumed{by_whom(event.by)}", ""
        case session.SessionSuspended():
            return DETAIL, "warn", "Session stopped, and can be resumed", event.reason
        case session.SessionEnded():
            return DETAIL, tone_of(event.outcome), f"Session ended as {event.outcome}", "\n".join(event.reasons)
        case integrity.SessionForgotten():
            return DETAIL, "warn", f"Session forgotten by {event.by}", event.reason
        case session.BaseMoved(repository=moved):
            return PROGRESS, "", f"The base moves to {moved.base_name} ({(moved.base_commit or '')[:12]})", ""
        case planner.RequestRouted():
            return PROGRESS, "", f"Routed to {event.intent}" if event.intent else event.reason, ""
        case session.ServiceFailed():
            return DETAIL, "bad", f"The {event.service} failed", event.error
        case agent.ModelFailed(outside_kind=str()):
            # The end of the turn tells the rest, but an agent may wait out an outage for minutes before that.
            may_last = (event.kind, event.outside_kind) == ("interrupted", "outage")
            return PROGRESS if may_last else DETAIL, "warn", f"{event.model} failed", event.error
        case agent.ModelFailed(kind="interrupted"):
            return PROGRESS, "warn", f"{event.model} is asked again", event.error
        case agent.ModelFailed():
            return PROGRESS, "bad", f"{event.model} failed", event.error
        case agent.ImagesWithheld():
            return PROGRESS, "warn", withheld_notice(event), ""
        case agent.UserMessage() if event.missing_tools:
            return PROGRESS, "warn", "Tools are missing", "\n".join(event.missing_tools)
    return None


def _plans(event: Event) -> Entry | None:
    match event:
        case conductor.PlanRequested():
            first_time = {"goal": "Planning", "question": "Reading the code"}
            return PROGRESS, "", first_time.get(event.reason, f"Planning again ({spaced(event.reason)})"), ""
        case planner.PlanSubmitted():
            text = "\n".join([event.summary, *(f"{task.id}: {task.title}" for task in event.tasks)]).strip()
            return HEADLINE, "", f"Planned {counted(len(event.tasks), 'task')}", text
        case planner.PlanAbandoned():
            return PROGRESS, "bad", "No plan", event.reason
        case conductor.TaskCreated(direct=True):
            return PROGRESS, "", f"Goes straight to a coder, with no plan. Kind: {event.spec.kind or 'none'}", ""
        case conductor.TaskCreated():
            return DETAIL, "", f"Task created: {event.spec.title}", ""
        case coordination.TaskAmended():
            return PROGRESS, "", "Amended", event.reason
        case coordination.TaskOrdered():
            after, paths = ", ".join(event.after), ", ".join(event.paths)
            return PROGRESS, "warn", f"Goes after {after}, as their changes collide in {paths}", ""
        case coordination.CoherenceMeasured() if event.overlaps:
            pairs = (f"{' and '.join(each.tasks)}: {spaced(each.relation)}" for each in event.overlaps)
            return TRACE, "", f"Coherence is {event.score}%", "\n".join(pairs)
    return None


def _tasks(event: Event) -> Entry | None:
    match event:
        case conductor.TaskAssigned(takeover=conductor.Takeover(cause=cause)):
            why = "after a rollback" if cause == "rollback" else "from a silent coder"
            return PROGRESS, "warn", f"Taken over by {event.model} {why}", ""
        case conductor.TaskAssigned():
            return PROGRESS, "busy", f"Started with {event.model}", event.spec.title
        case coder.TaskSubmitted():
            undone = (f"Left undone: {each}" for each in event.left_undone)
            return DETAIL, "", f"Handed in attempt {event.attempt}", "\n".join([event.summary, *undone])
        case coder.TaskAbandoned(needs_plan=True):
            return PROGRESS, "", "The coder asks for a plan", event.reason
        case coder.TaskAbandoned():
            return DETAIL, "bad", "The coder gave up", event.reason
        case conductor.TaskMoved():
            return DETAIL, "", f"Moved to {spaced(event.phase)}", ""
        case conductor.TaskReturned():
            cause_words = "for evidence" if event.cause == "proof" else spaced(event.cause)
            return PROGRESS, "warn", f"Back to its coder ({cause_words})", event.reasons
        case conductor.TaskFailed():
            return PROGRESS, "bad", "Failed", event.reason
        case conductor.TaskCancelled(duplicate_of=str()):
            return PROGRESS, "", "Dropped as a duplicate", event.reason
        case conductor.TaskCancelled():
            return PROGRESS, "warn", "Cancelled", event.reason
    return None


def _code(event: Event) -> Entry | None:
    match event:
        case agent.FileEdited():
            return PROGRESS, "minor", f"{event.status.capitalize()} {event.path} (+{event.added} -{event.removed})", ""
        case workspace.FilesEdited():
            return PROGRESS, "busy", f"Edited by {event.by}: {', '.join(event.paths)}", ""
        case workspace.MergePrepared() if event.conflicts:
            return DETAIL, "warn", f"Merge conflicts in {', '.join(event.conflicts)}", event.notes
        case workspace.MergePrepared():
            return TRACE, "", "Merges cleanly", ""
        case conductor.TaskCompleted():
            return HEADLINE, "good", "Merged", (event.commit_message or "").partition("\n")[0]
        case workspace.BranchDelivered(withheld=True):
            return HEADLINE, "good", "Kept in the log, with no branch", counted(len(event.commits), "commit")
        case workspace.BranchDelivered(unsigned=str(cause)):
            return PROGRESS, "warn", f"Delivered {event.branch}, but not signed", cause
        case workspace.BranchDelivered():
            return HEADLINE, "good", f"Delivered {event.branch}", counted(len(event.commits), "commit")
    return None


def _tests(event: Event) -> Entry | None:
    match event:
        case planner.BriefPrepared(commands=commands):
            others = {"lint": commands.lint, "set-up": commands.setup}
            more = "".join(f"; {name}: {command}" for name, command in others.items() if command)
            return PROGRESS, "", f"Tests: {commands.test or 'none found'}{more}", ""
        case conductor.CommandsAdopted():
            return PROGRESS, "", f"Tests: {event.test}", ""
        case session.CommandsCorrected():
            return PROGRESS, "", correction_notice(event.changed), ""
        case reviewer.ChecksJudged(judgement=found):
            checks = "Checks" if event.stage == "task" else "Checks on the merged tree"
            if not found.passed:
                return HEADLINE, "bad", f"{checks} failed", found.summary
            return HEADLINE, "good", f"{checks} {'passed' if found.suite_green else 'got no worse'}", ""
        case reviewer.FinalJudged(judgement=found) if event.test:
            if found.evidence.green.holds if found.evidence else found.suite_green:
                return HEADLINE, "good", "The whole suite passes", ""
            failure = "cannot run" if event.test.cannot_run else "does not pass"
            return HEADLINE, "bad", f"The whole suite {failure}", found.summary
    return None


def _checks(event: workspace.ChecksCompleted, base_tree: str | None) -> Entry | None:
    if event.analysis and event.analysis.broken:
        return PROGRESS, "warn", f"The analyser `{event.analysis.result.command}` is broken", event.analysis.broken
    if ran := event.command:
        verdict = "passes" if ran.passed else "fails"
        return DETAIL, "", f"A counterexample {verdict} on tree {event.tree[:12]}", ran.transcript
    if (test := event.test) is None:
        return None
    if test.cannot_run:
        return TRACE, "bad", f"`{test.command}` cannot run", test.cannot_run
    counts = ", ".join(f"{count} {status}" for status, count in (test.counts or {}).items() if count)
    facts = f"({counts or f'exit {test.exit_code}'}{', cached from an earlier session' * event.cached})"
    verdict = f"Tests {'pass' if test.passed else 'fail'}"
    if not is_of_the_base(event, base_tree):
        text = "\n".join([f"`{test.command}` exits with {test.exit_code}", *failure_lines(test.failing, test.messages)])
        return HEADLINE if event.cached else TRACE, "minor", f"{verdict} on tree {event.tree[:12]} {facts}", text
    words = "No test runs at the base" if test.no_tests else f"{verdict} at the base {facts}"
    notes = _set_up_notes(test, event.lint)
    return (PROGRESS, "warn", f"{words}. {' '.join(notes)}", "") if notes else (PROGRESS, "", words, "")


def _set_up_notes(test: CommandResult, lint: CommandResult | None) -> list[str]:
    """Signs on the base that the commands are set up wrongly, which is cheapest to mend before any work is done."""
    notes = []
    if not (test.no_tests or test.passed or (test.counts or {}).get("passed")):
        notes.append("If that surprises you, `wakeline doctor --repo DIR` shows their output.")
    parts = lint.each_part if lint else ()
    if causes := [part.cannot_run.removeprefix("bash: line 1: ") for part in parts if part.cannot_run]:
        subject = "The lint" if len(causes) == len(parts) else "Part of the lint"
        notes.append(f"{subject} cannot run, so it checks nothing: {'; '.join(dict.fromkeys(causes))}")
    return notes


def _reviews(event: Event) -> Entry | None:
    if not isinstance(event, reviewer.ReviewSubmitted):
        return None
    words = f"{event.stage.capitalize()} review by {event.model}: {VERDICTS[event.verdict]}"
    lines, more = [event.comments, *(f"Doubt: {each}" for each in event.concerns)], []
    if event.counterexample:
        lines.append(event.counterexample.transcript)
        more.append("a counterexample")
    elif event.refused_counterexample:
        lines.append(f"Its counterexample was not accepted: {event.refused_counterexample}.")
    more += [counted(len(event.concerns), "doubt")] if event.concerns else []
    words += f", with {' and '.join(more)}" if more else ""
    return HEADLINE, "good" if event.verdict == "approve" and not more else "warn", words, "\n".join(lines).strip()


def _people(event: Event) -> Entry | None:
    match event:
        case conductor.GateOpened():
            question = event.text if event.kind == "question" else ""
            return DETAIL, "warn", f"Gate {event.gate_id} opened. {event.title}", question
        case conductor.GateAnswered(automatic=True):
            return DETAIL, "", f"Gate {event.gate_id} passed by {event.by}, with no person looking", ""
        case conductor.GateAnswered(approved=True):
            verb = "answered" if event.comment else "approved"
            return HEADLINE, "good", f"Gate {event.gate_id} {verb} by {event.by}", event.comment
        case conductor.GateAnswered():
            return HEADLINE, "warn", f"Gate {event.gate_id} rejected by {event.by}", event.comment
        case session.NoticeIssued():
            return DETAIL, "", f"Wakeline's notice to {event.agent_id or 'the coder'}", event.text
        case session.MessageSent(is_edit_note=True):
            return DETAIL, "", f"Wakeline's note of an edit by {event.by}", event.text
        case session.MessageSent():
            return PROGRESS, "busy", f"Message from {event.by}", event.text
        case session.FollowUpRequested():
            return PROGRESS, "busy", f"Follow-up from {event.by}", event.text
        case session.ProfileChanged():
            unpriced = (ceiling_notice(model) for model, traits in event.traits.items() if not traits.is_priced)
            return PROGRESS, "", f"Profile changed to {event.name} by {event.by}", " ".join(unpriced)
        case session.PauseRequested():
            return PROGRESS, "warn", "Pausing", event.reason
        case session.PauseLifted():
            return DETAIL, "busy", f"Pause lifted by {event.by}", ""
        case session.CancelRequested():
            return PROGRESS, "warn", f"Cancelled by {event.by}", event.reason
    return None


def _board(event: Event) -> Entry | None:
    """An edit or a new dependency has no words of its own: those of its `TaskAmended` describe it."""
    match event:
        case board.TaskLinked(kind="related"):
            return DETAIL, "", f"Related to {event.other_id} by {event.by}", ""
        case board.TaskUnlinked(kind="related"):
            return DETAIL, "", f"Unlinked from {event.other_id} by {event.by}", ""
        case board.TaskPromoted():
            return DETAIL, "busy", f"Chosen to start next by {event.by}", ""
        case board.TaskCommented():
            return DETAIL, "", f"Comment from {event.by}", event.text
    return None


_TOPICS: tuple[tuple[Topic, Callable[[Event], Entry | None]], ...] = (
    ("steps", agent_narration.describe_steps),
    ("code", _code),
    ("session", _session),
    ("tasks", _plans),
    ("tasks", _tasks),
    ("tests", _tests),
    ("reviews", _reviews),
    ("people", _people),
    ("people", _board),
    ("guardian", agent_narration.describe_guardian),
    ("discoveries", agent_narration.describe_discoveries),
    ("memory", agent_narration.describe_memory),
)
