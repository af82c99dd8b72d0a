"""How each event changes a session."""

import re
from collections.abc import Iterable, Mapping
from functools import reduce

from wakeline.contracts import agent, conductor, coordination, github, planner, workspace
from wakeline.contracts import session as life
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.gateway import Discovery
from wakeline.contracts.model import counterexamples
from wakeline.contracts.model.concerns import evolve_concerns
from wakeline.contracts.model.session import UNOPENED, Branch, Session, WorkspaceState
from wakeline.contracts.model.spend import NO_SPEND, add_charge, add_to_role, evolve_meter
from wakeline.contracts.model.steering import evolve_steerings
from wakeline.contracts.model.task import cancelled, evolve_tasks
from wakeline.contracts.outside import TurnOver, TurnStarted
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.reviewer import ReviewSubmitted

_OF_A_WORKSPACE = (agent.ToolCompleted, conductor.WorkspaceEvent, workspace.SandboxSpawned, workspace.FilesEdited)


def fold(history: Iterable[Envelope]) -> Session:
    return reduce(evolve, history, UNOPENED)


def evolve(session: Session, envelope: Envelope) -> Session:
    event, meter = envelope.event, evolve_meter(session.meter, envelope)
    tasks, workspaces = evolve_tasks(session.tasks, envelope, session.head), _workspaces(session.workspaces, event)
    steerings = evolve_steerings(session.steerings, event)
    session = replace(session, seq=envelope.seq, meter=meter, tasks=tasks, workspaces=workspaces, steerings=steerings)
    if isinstance(event, agent.AgentEvent):
        return _after_step(session, event)
    if isinstance(event, life.Claim | life.PauseLifted) and any(pause.cause == "budget" for pause in session.pauses):
        task_id = event.task_id if isinstance(event, life.PauseLifted) else None
        session = replace(session, meter=meter.renewed(session.settings, task_id))
    session = replace(session, concerns=evolve_concerns(session.concerns, event, tasks))
    for part in (_lifecycle, _people, _checks, _commits, _findings):
        session = part(session, envelope)
    return session


def _after_step(session: Session, event: agent.AgentEvent) -> Session:
    match event:
        case agent.ModelRequested() if event.role in agent.AUXILIARY:
            return session
        case agent.ToolUse() if session.is_in_a_turn(event.agent_id):
            return session
        case agent.ModelRequested() | agent.ToolUse(workspace_id=str()) | TurnStarted():
            return replace(session, open_steps={**session.open_steps, event.agent_id: event})
        case agent.ModelReplied() | agent.ModelFailed():
            by_role = add_to_role(session.spend_by_role, event)
            session = replace(session, spend=add_charge(session.spend, event), spend_by_role=by_role)
        case agent.ToolCompleted():
            session = replace(session, slowest_seconds=max(session.slowest_seconds, event.seconds))
        case TurnOver():
            return _without_step(session, event.agent_id)
        case _:
            return session
    return session if session.is_in_a_turn(event.agent_id) else _without_step(session, event.agent_id)


def _without_step(session: Session, agent_id: str) -> Session:
    return replace(session, open_steps={key: step for key, step in session.open_steps.items() if key != agent_id})


def _workspaces(workspaces: Mapping[str, WorkspaceState], event: Event) -> Mapping[str, WorkspaceState]:
    if not isinstance(event, _OF_A_WORKSPACE) or (name := event.workspace_id) is None:
        return workspaces
    known = workspaces.get(name)
    if isinstance(event, conductor.WorkspaceRequested):
        return {**workspaces, name: WorkspaceState(event.task_id, known.tree if known else event.tree, event.tree)}
    return workspaces if known is None or (new := _workspace(known, event)) is known else {**workspaces, name: new}


def _workspace(known: WorkspaceState, event: Event) -> WorkspaceState:
    match event:
        case agent.ToolCompleted() if tree := event.snapshot.tree if event.snapshot else event.tree:
            return known if tree == known.tree else replace(known, tree=tree)
        case workspace.SandboxSpawned() if event.tree == known.requested:
            return replace(known, tree=event.tree, requested=None)
        case workspace.FilesEdited():
            return replace(known, tree=event.snapshot.tree, requested=known.requested and event.snapshot.tree)
        case conductor.WorkspaceReleased():
            return replace(known, tree=known.requested or known.tree, requested=None, released=True)
    return known


def _lifecycle(session: Session, envelope: Envelope) -> Session:
    match event := envelope.event:
        case life.RunImported():
            return replace(session, id=envelope.session_id, first=(event, envelope.time))
        case life.SessionStarted():
            begun, candidate = (event, envelope.time), event.repository.candidate
            session = replace(session, id=envelope.session_id, first=begun, opened=begun, claim=event)
            head = candidate.tree if candidate else event.repository.base_tree
            return replace(session, head=head, given=event.commands, configured=event.configured)
        case life.SessionForked():
            return _forked(_claimed(session, event), event, envelope)
        case life.Claim():
            return _claimed(session, event)
        case life.ProfileChanged() if session.claim:
            claim = session.claim.model_copy(update={"settings": event.applied_to(session.settings)})
            return replace(session, claim=claim, profile_changes=session.profile_changes + 1)
        case life.BaseMoved():
            opened = session.start.model_copy(update={"repository": event.repository}), envelope.time
            return replace(session, opened=opened, base_result=None)
        case planner.RequestRouted():
            return replace(session, routing=event)
        case life.FollowUpRequested(text=str()):  # Reading a field refuses a newer version now, and not in a view.
            return replace(session, follow_ups=(*session.follow_ups, event))
        case life.SessionSuspended() if session.ending is None:
            return replace(session, suspension=event)
        case life.SessionEnded():
            return replace(session, ending=event, suspension=None, pauses=())
    return session


def _claimed(session: Session, claim: life.Claim) -> Session:
    if session.opened:
        start = session.start.model_copy(update={"repository": claim.relocated(session.start.repository)})
        session = replace(session, opened=(start, session.started_at))
    if session.first and not isinstance(first := session.first[0], life.RunImported):
        first = first.model_copy(update={"repository": claim.relocated(first.repository)})
        session = replace(session, first=(first, session.first[1]))
    profile_changes = session.profile_changes + bool(
        session.claim and claim.settings.profile != session.settings.profile
    )
    pauses = life.pauses_after(session.pauses, claim)
    return replace(session, claim=claim, profile_changes=profile_changes, suspension=None, pauses=pauses, corrected=())


def _forked(session: Session, event: life.SessionForked, envelope: Envelope) -> Session:
    """A fork has its parent's work and open gates, but not its ending, cancellation, delivery or spend."""
    name = envelope.session_id
    return replace(
        session,
        id=name,
        first=(event, envelope.time),
        ending=None,
        cancelled_by=None,
        commits=tuple(_commit_of_fork(each, name) for each in session.commits),
        delivery=None,
        extends=None,
        pull_request=None,
        unpushed=None,
        unfollowed=None,
        spend=NO_SPEND,
        spend_by_role={},
        open_steps={},
        discoveries={key: each.model_copy(update={"session_id": name}) for key, each in session.discoveries.items()},
    )


def _commit_of_fork(commit: conductor.PlannedCommit, session_id: str) -> conductor.PlannedCommit:
    message = re.sub(r"(?m)^Wakeline-Session: .*$", f"Wakeline-Session: {session_id}", commit.message)
    return conductor.PlannedCommit(tree=commit.tree, message=message)


def _people(session: Session, envelope: Envelope) -> Session:
    match event := envelope.event:
        case life.PauseRequested():
            return replace(session, pauses=(*session.pauses, event))
        case life.PauseLifted():
            return replace(session, pauses=life.pauses_after(session.pauses, event))
        case life.CancelRequested(task_id=None):
            return replace(session, cancelled_by=event.by)
        case life.MessageSent():
            return replace(session, messages=(*session.messages, event))
        case life.NoticeIssued():
            return replace(session, notices=(*session.notices, event))
        case workspace.FilesEdited():
            return _edited_by_hand(session, event)
        case conductor.GateOpened():
            return replace(session, gates={**session.gates, event.gate_id: event})
        case conductor.GateAnswered() | conductor.GateWithdrawn() if gate := session.gates.get(event.gate_id):
            session = replace(session, gates={key: other for key, other in session.gates.items() if other is not gate})
            return _answered(session, gate, event) if isinstance(event, conductor.GateAnswered) else session
    return session


def _answered(session: Session, gate: conductor.GateOpened, answer: conductor.GateAnswered) -> Session:
    if gate.counterexamples:
        return replace(session, counterexamples=counterexamples.after_answer(session.counterexamples, gate, answer))
    if gate.by_guardian:
        if not answer.approved and (task := session.tasks.get(gate.task_id or "")):
            session = replace(session, tasks={**session.tasks, task.id: cancelled(task, answer.by)})
        return _with_message(session, gate.task_id, answer.comment, answer.by) if answer.comment else session
    if gate.kind == "host":
        return _host_answered(session, gate, answer)
    if gate.kind in ("plan", "question", "final") and answer.comment.strip():
        return replace(session, remarks=(*session.remarks, (gate, answer)))
    return session


def _edited_by_hand(session: Session, edit: workspace.FilesEdited) -> Session:
    paths = ", ".join(edit.paths)
    if session.opened and session.start.is_from_0_1_0:  # Its agents read this as the person's own message.
        text = f"I edited your files by hand: {paths}. Build on my edit.\n\n{edit.diff}"
        return _with_message(session, edit.task_id, text, edit.by)
    text = f"A person edited your files by hand: {paths}. Build on that edit.\n\n{edit.diff}"
    note = life.MessageSent(task_id=edit.task_id, text=text, by=edit.by, is_edit_note=True)
    return replace(session, messages=(*session.messages, note), hand_edits=(*session.hand_edits, edit))


def _host_answered(session: Session, gate: conductor.GateOpened, answer: conductor.GateAnswered) -> Session:
    verdict = "is now allowed. Run the command again." if answer.approved else "is refused. Do without it."
    text = f"Network access to {', '.join(gate.hosts)} {verdict}"
    if gate.asker:
        text += f"\n\nThe person who decided that added: {answer.comment}" if answer.comment else ""
        notice = life.NoticeIssued(task_id=gate.task_id, agent_id=gate.asker, text=text)
        return replace(session, notices=(*session.notices, notice))
    if gate.task_id:  # 0.1.0 named no asker, and its agents counted the answer among the messages that they had read.
        return _with_message(session, gate.task_id, f"{text} {answer.comment}".strip(), answer.by)
    return session


def _with_message(session: Session, task_id: str | None, text: str, by: str) -> Session:
    return replace(session, messages=(*session.messages, life.MessageSent(task_id=task_id, text=text, by=by)))


def _checks(session: Session, envelope: Envelope) -> Session:
    match event := envelope.event:
        case planner.BriefPrepared():
            return replace(session, brief=event, is_briefed=True)
        case conductor.CommandsAdopted() if session.brief:
            brief = session.brief.model_copy(update={"commands": _adopting(session.commands, event)})
            return replace(session, brief=brief, given=_adopting(session.given, event))
        case life.CommandsCorrected():
            session = replace(session, given=event.commands, configured=event.configured, corrected=event.changed)
            return replace(session, revision=session.revision + 1, is_briefed=False, base_result=None)
        case workspace.ChecksCompleted():
            if session.opened and session.base_result is None and event.check_id == session.base_check.check_id:
                session = replace(session, base_result=event)
            seconds = sum(result.seconds for result in (event.test, event.lint) if result)
            return replace(session, slowest_seconds=max(session.slowest_seconds, seconds))
    return session


def _adopting(commands: Commands, adopted: conductor.CommandsAdopted) -> Commands:
    return commands.model_copy(update={"test": adopted.test, "setup": commands.setup or adopted.setup})


def _commits(session: Session, envelope: Envelope) -> Session:
    match event := envelope.event:
        case conductor.TaskCompleted(commit_message=str(message)):
            commit = conductor.PlannedCommit(tree=event.tree, message=message)
            return replace(session, head=event.tree, commits=(*session.commits, commit))
        case conductor.DeliveryRequested():
            now = int(envelope.time.timestamp())
            dated = tuple(each.model_copy(update={"seconds": each.seconds or now}) for each in event.commits)
            return replace(session, delivery=event, dated=dated)
        case workspace.BranchDelivered():
            tips = (*(session.extends.tips if session.extends else ()), *event.commits[-1:])
            return replace(session, delivery=event, delivered=Branch(event.branch, session.dated, tips, envelope.seq))
        case life.BaseMoved():
            return replace(session, head=event.repository.base_tree, commits=(), delivered=None)
        case life.FollowUpRequested() if branch := session.delivered:
            # The delivered commits keep their messages and times, and so their ids.
            return replace(session, commits=(*branch.commits, *session.commits[len(branch.commits) :]), extends=branch)
    return session


def _findings(session: Session, envelope: Envelope) -> Session:
    match event := envelope.event:
        case ReviewSubmitted():
            return replace(session, counterexamples=counterexamples.after_review(session.counterexamples, event))
        case coordination.CoherenceMeasured():
            return replace(session, coherence=event)
        case coordination.DiscoveryMade():
            place = {"seq": envelope.seq, "time": envelope.time, "session_id": envelope.session_id}
            return _with_discovery(session, Discovery(**dict(event) | place, status=event.disposition))
        case coordination.DiscoveryAccepted() if found := session.discoveries.get(event.discovery_id):
            accepted = found.model_copy(update={"status": "accepted", "accepted_by": event.by})
            return _with_discovery(session, accepted) if found.status == "proposed" else session
        case conductor.TaskCreated(parent_id=str()) if found := session.discoveries.get(event.task_id):
            return _with_discovery(session, found.model_copy(update={"status": "started"}))
        case github.PullRequestPublished():
            return replace(session, pull_request=event, unpushed=None)
        case github.PullRequestWithheld():
            return replace(session, unpushed=event)
        case github.PullRequestLeft():
            return replace(session, unfollowed=event)
        case github.IssueFiled():
            return replace(session, issues=(*session.issues, event))
    return session


def _with_discovery(session: Session, discovery: Discovery) -> Session:
    return replace(session, discoveries={**session.discoveries, discovery.discovery_id: discovery})
