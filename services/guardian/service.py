"""The guardian's effects."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Heartbeat, heartbeat_subject
from wakeline.contracts.guardian import AgentStuck, SteeringResolved, Tally, TrackRecordRead
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.services.guardian.decisions import DECIDER, AwaitAssessment, AwaitSilence, Effect, ReadTrackRecord
from wakeline.services.guardian.state import State
from wakeline.services.guardian.trajectory import describe
from wakeline.services.kit.agents.effects import AgentEffects, AgentSpec
from wakeline.services.kit.agents.state import StartAgent
from wakeline.services.kit.service import Context, Perform, Service

RECORD_LENGTH = 500
TICKS_PER_BEAT = 2
SILENT_TICKS = 4


@asynccontextmanager
async def open_handler(context: Context[State]) -> AsyncIterator[Perform[Effect]]:
    effects = AgentEffects(context, Path(__file__).parent / "prompts")
    tick_seconds = context.state().session.settings.limits.heartbeat_seconds / TICKS_PER_BEAT
    monitor = _HeartbeatMonitor()

    async def perform(effect: Effect) -> Sequence[Event]:
        match effect:
            case ReadTrackRecord():
                return [await _track_record(context.log)]
            case AwaitAssessment(request, at):
                await asyncio.sleep((at - datetime.now(UTC)).total_seconds())
                return [request]
            case StartAgent():
                return await _start_assessor(effects, context.state(), effect)
            case AwaitSilence(task_id, agent_id):
                await monitor.silence_of(agent_id)
                return [AgentStuck(task_id=task_id, agent_id=agent_id, silent_seconds=SILENT_TICKS * tick_seconds)]
        return await effects.call(effect)

    async with context.log.bus.subscribe(heartbeat_subject(context.session_id), Heartbeat, monitor.on_heartbeat):
        yield perform


class _HeartbeatMonitor:
    """Counts silence in the guardian's own heartbeats, so a bus outage or a sleeping laptop does not count."""

    def __init__(self) -> None:
        self._silent: dict[str, tuple[int, asyncio.Event]] = {}

    def on_heartbeat(self, beat: Heartbeat) -> None:
        for agent_id, (ticks, alarm) in self._silent.items():
            ticks = 0 if agent_id in beat.agents else ticks + (beat.service == "guardian")
            self._silent[agent_id] = ticks, alarm
            if ticks >= SILENT_TICKS:
                alarm.set()

    async def silence_of(self, agent_id: str) -> None:
        alarm = asyncio.Event()
        self._silent[agent_id] = 0, alarm
        try:
            await alarm.wait()
        finally:
            if self._silent[agent_id][1] is alarm:
                del self._silent[agent_id]


async def _track_record(log: Log) -> TrackRecordRead:
    page = await log.page(ReadEvents(types=(SteeringResolved.WIRE,), newest_first=True, limit=RECORD_LENGTH))
    results = (envelope.event for envelope in page.envelopes)
    counts = Counter((e.kind, e.result) for e in results if isinstance(e, SteeringResolved) and e.level == "nudge")
    kinds = sorted({kind for kind, _ in counts})
    tallies = (Tally(kind=kind, recovered=counts[kind, "recovered"], failed=counts[kind, "failed"]) for kind in kinds)
    return TrackRecordRead(tallies=tuple(tallies))


async def _start_assessor(effects: AgentEffects, state: State, start: StartAgent) -> list[Event]:
    session, task = state.session, state.tasks[start.task_id or ""]
    known, messages = session.tasks[task.id], [each.text for each in session.peoples_messages(task.id)]
    seen = {
        "spec": known.spec,
        "steps": describe(task.trajectory.recent),
        "signals": task.signals,
        "orders": [*session.steerings.peoples_constraints(task.id), *messages],
        "interventions": [each.steering for each in task.recoveries],
    }
    return await effects.start(AgentSpec("assessor", start.agent_id, task.id, known.workspace_id), "trajectory", **seen)


GUARDIAN = Service("guardian", DECIDER, open_handler, beats_per_interval=TICKS_PER_BEAT)
