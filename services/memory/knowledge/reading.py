"""Reads the memory events that one project's agents depend on, and leaves other repositories' in the store."""

from collections.abc import Iterable, Sequence

from wakeline.contracts.envelope import Envelope
from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.memory import MemoryEvent, MemoryOpened, MemoryRevised, MemorySaved, TaskRemembered
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.services.memory.knowledge.fold import TYPES

CHANGES = tuple(wire for wire in TYPES if wire != MemoryOpened.WIRE)


async def events_for(log: Log, project: str, until: int) -> list[Envelope]:
    """All that people did, and the sessions of this project and of any that shares a memory with it, in order."""
    peoples = [each async for each in log.read(session_id=SYSTEM_SESSION, until=until, types=CHANGES)]
    shared = [each.data["memory_id"] for each in peoples if shares_a_memory(each)]
    origins = await _mentioning(log, (MemorySaved.WIRE, TaskRemembered.WIRE), shared, until)
    # What is stored under a checkout's path belongs to the project that first ran there.
    paths = {name for name in _projects(peoples) if name.startswith("/")}
    names = {project, *_projects(origins), *(path.rstrip("/") for path in paths)}
    openings = await _mentioning(log, (MemoryOpened.WIRE,), names, until)
    if others := _projects(openings) - names:
        openings = await _mentioning(log, (MemoryOpened.WIRE,), names | others, until)
    sessions = {each.data["session"] for each in openings}
    learnt = await log.read_sessions(sessions, until=until, types=CHANGES, stream=MemoryEvent.STREAM)
    return sorted((*peoples, *openings, *learnt), key=lambda each: each.seq)


def shares_a_memory(envelope: Envelope) -> bool:
    return envelope.type == MemoryRevised.WIRE and bool(envelope.data.get("is_global"))


def _projects(envelopes: Iterable[Envelope]) -> set[str]:
    return {name for each in envelopes if (name := each.data.get("project"))}


async def _mentioning(log: Log, types: Sequence[str], texts: Iterable[str], until: int) -> list[Envelope]:
    wanted = ReadEvents(types=tuple(types), mentioning=tuple(texts), until=until)
    return [each async for each in log.scan(wanted)] if wanted.mentioning else []
