"""The narrator's words for what agents do: their steps, the guardian's supervision, discoveries and memory."""

import json
from collections import Counter

from wakeline.contracts import agent, coordination, guardian, memory, outside, workspace
from wakeline.contracts.base import Event
from wakeline.contracts.findings import FindingsShared
from wakeline.gateway.views.wording import (
    DETAIL,
    HEADLINE,
    PROGRESS,
    TRACE,
    Entry,
    counted,
    describe_call,
    spaced,
    tone_of,
)

BULLET_VERBS = {"add": "added", "change": "changed", "remove": "removed"}
TURN_FAILURES = {
    "setup": "could not be started",
    "crash": "crashed",
    "hang": "hung",
    "model": "got an error from its model",
    "refused": "refused the task",
}
CUT_SHORT = {"time": "memory.learn_seconds ran out", "absent": "memory does not answer", "interrupt": "interrupted"}


def describe_steps(event: Event) -> Entry | None:
    if isinstance(event, workspace.SandboxSpawned):
        return DETAIL, "", f"Sandbox ready ({event.kind})", ""
    if not isinstance(event, agent.AgentEvent):
        return None
    who = event.agent_id
    match event:
        case agent.ModelRequested():
            return TRACE, "", f"Step {event.step}, request to {event.model}", ""
        case agent.ToolUse():
            words, command = describe_call(event), str(event.input.get("command", ""))
            if words == event.tool and event.input and event.tool not in ("finish", "submit_plan", "submit_review"):
                words += f" {json.dumps(event.input, ensure_ascii=False)[:300]}"
            return DETAIL, "", words, "" if command in words else command
        case agent.ToolCompleted():
            code = "" if event.exit_code is None else f" (exit {event.exit_code})"
            ending = "was interrupted" if event.interrupted else "failed" if event.is_error else "done"
            return TRACE, "", f"{event.tool} {ending}{code}", "" if event.output_kind == "receipt" else event.output
        case agent.AgentStarted():
            role = "subagent" if event.parent_id else event.role
            return DETAIL, "", f"{who} started as {role} on {event.outside or event.model}", ""
        case agent.UserMessage() if not event.missing_tools:
            return TRACE, "", f"{who} was told ({event.origin})", event.text
        case FindingsShared():
            given = f"{counted(len(event.files), 'file')} and {counted(event.commands, 'command')}"
            return DETAIL, "", f"{who} was given the planner's {given}", "\n".join(event.files)
        case agent.Thinking():
            return DETAIL, "", f"{who} thought", event.text
        case agent.AgentMessage():
            return DETAIL, "", f"{who} said", event.text
        case agent.SubagentInvoked():
            return TRACE, "", f"{who} handed over to {event.subagent_id}: {event.description}", ""
        case agent.ContextCompacted():
            return DETAIL, "", f"The steps before {event.keep_from} left the context", event.notes
    return _describe_turns(event)


def _describe_turns(event: agent.AgentEvent) -> Entry | None:
    who = event.agent_id
    match event:
        case outside.TurnStarted():
            return TRACE, "", f"{who} began turn {event.turn}", ""
        case outside.ModelCallStarted():
            return TRACE, "", f"Step {event.step}, request through the proxy", ""
        case outside.TurnEnded():
            return TRACE, "", f"{who} ended turn {event.turn} ({event.cause})", ""
        case outside.TurnFailed():
            level = DETAIL if event.kind == "setup" else PROGRESS  # The pause that follows gives the same reason.
            return level, "bad", f"{who} {TURN_FAILURES[event.kind]}", event.error
        case outside.ConversationStored() if event.too_large:
            return PROGRESS, "warn", f"{who} has files that are too large to store", "\n".join(event.too_large)
        case outside.ConversationStored():
            return TRACE, "", f"{who} had its conversation stored", "\n".join(file.path for file in event.files)
        case outside.ConversationOpened(how="afresh"):
            return HEADLINE, "warn", f"{who} starts afresh on its files, with a summary: {event.reason}", ""
        case outside.ConversationOpened(how="loaded"):
            return PROGRESS, "minor", f"{who} loaded its conversation", ""
        case outside.ConversationOpened():
            return TRACE, "", f"{who} opened a conversation", ""
    return None


def describe_guardian(event: Event) -> Entry | None:
    match event:
        case guardian.SignalRaised():
            return PROGRESS, "warn", f"Signal ({spaced(event.kind)})", event.detail
        case guardian.AlignmentAssessed(score=None):
            return PROGRESS, "minor", "Alignment unknown", event.reasons
        case guardian.AlignmentAssessed():
            words, text = f"Alignment {event.score}% ({spaced(event.band)})", f"{event.reasons}\n{event.advice}".strip()
            return (DETAIL, "good", words, text) if event.band == "on_track" else (PROGRESS, "warn", words, text)
        case guardian.SteeringIssued():
            titles = {"nudge": f"Steered ({spaced(event.kind)})", "rollback": "Rolled back", "ask": "Stopped"}
            return PROGRESS, "warn", f"{titles[event.level]} by {event.by}", event.text
        case guardian.SteeringResolved():
            seconds = "" if event.recovery_seconds is None else f" in {event.recovery_seconds:.1f} s"
            name = "rollback" if event.level == "rollback" else spaced(event.kind)
            return PROGRESS, tone_of(event.result), f"Result of {name}: {event.result}{seconds}", ""
        case guardian.AgentStuck():
            return PROGRESS, "bad", f"{event.agent_id} has been silent for {event.silent_seconds:g} s", ""
    return None


def describe_discoveries(event: Event) -> Entry | None:
    match event:
        case coordination.DiscoveryMade():
            fates = {"started": "started", "proposed": f"proposed, as {event.note}", "joined": f"joins {event.same_as}"}
            facts = f"{spaced(event.type)}; {fates[event.disposition]}"
            return HEADLINE, "busy", f"Discovery {event.discovery_id} ({facts}): {event.title}", event.description
        case coordination.DiscoveryAccepted():
            return PROGRESS, "good", f"Discovery {event.discovery_id} accepted by {event.by}", ""
    return None


def describe_memory(event: Event) -> Entry | None:
    match event:
        case memory.MemorySaved():
            verb = "Confirmed" if event.merged_into else "Saved"
            return PROGRESS, "minor", f"{verb} a memory ({spaced(event.memory_type)})", event.content
        case memory.MemorySearched():
            return DETAIL, "", f"Searched memory: {counted(len(event.matches), 'match', 'matches')}", event.query
        case memory.LearningAwaited():
            return PROGRESS, "minor", f"Learning from this session, for at most {event.seconds:g} s", ""
        case memory.PlaybookCurated(changes=(_, *_)):
            counts = Counter(BULLET_VERBS[change.action] for change in event.changes)
            words = f"Playbook: {', '.join(f'{count} {verb}' for verb, count in counts.items())}"
            return HEADLINE, "", words, "\n".join(change.text for change in event.changes)
        case memory.PlaybookCurated(problem=str(problem)):
            return PROGRESS, "minor", "Nothing for the playbook", problem
        case memory.PatternExtracted():
            return DETAIL, "", f"Pattern extracted by {event.by}: {event.name}", ""
        case memory.MemoryFailed():
            return PROGRESS, "warn", "Memory could not learn from it", event.error
        case memory.LearningEnded() if event.cause != "finished":
            return PROGRESS, "warn", "Learning was cut short", CUT_SHORT[event.cause]
    return None
