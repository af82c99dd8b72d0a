"""Folds the memories from a checkpoint on. For one project's agents, other repositories' stay in the store."""

from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.memory import MemoryEvent, MemoryOpened, MemoryRevised, MemorySaved, TaskRemembered
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.checkpoints import Checkpoint
from wakeline.event_store.client import Log
from wakeline.services.memory.knowledge.fold import TYPES, Knowledge

CHANGES = tuple(wire for wire in TYPES if wire != MemoryOpened.WIRE)


async def read_knowledge(log: Log, checkpoints: Path | None, project: str | None, until: int) -> Knowledge:
    """For a project: all that people did, and the sessions of this project and of any that shares a memory with it."""
    names = await _related(log, project, until) if project else set()
    path = checkpoints and checkpoints / (f"memories-{digest_of(project.encode())}" if project else "memories")
    checkpoint = Checkpoint(log, path, Knowledge, Path(__file__).parent, key=repr(sorted(names)))
    knowledge, after = await checkpoint.load(until)
    if project:
        for envelope in await _events_of(log, names, knowledge.sessions, after, until):
            knowledge.apply(envelope)
    else:
        async for envelope in log.read(after=after, until=until, types=TYPES):
            knowledge.apply(envelope)
    await checkpoint.save(knowledge, until)
    return knowledge


def shares_a_memory(envelope: Envelope) -> bool:
    return envelope.type == MemoryRevised.WIRE and bool(envelope.data.get("is_global"))


async def _related(log: Log, project: str, until: int) -> set[str]:
    """The project, those whose memories it may see, and the paths that people have stored memories under."""
    peoples = [each async for each in log.read(session_id=SYSTEM_SESSION, until=until, types=CHANGES)]
    shared = [each.data["memory_id"] for each in peoples if shares_a_memory(each)]
    origins = await _mentioning(log, (MemorySaved.WIRE, TaskRemembered.WIRE), shared, 0, until)
    # What is stored under a checkout's path belongs to the project that first ran there.
    paths = {name.rstrip("/") for name in _projects(peoples) if name.startswith("/")}
    at_paths = await _mentioning(log, (MemoryOpened.WIRE,), paths, 0, until)
    return {project, *_projects(origins), *paths, *_projects(at_paths)}


async def _events_of(log: Log, names: Set[str], opened: Set[str], after: int, until: int) -> list[Envelope]:
    """In order. `opened` has the sessions that were known before these events."""
    peoples = [each async for each in log.read(session_id=SYSTEM_SESSION, after=after, until=until, types=CHANGES)]
    openings = await _mentioning(log, (MemoryOpened.WIRE,), names, after, until)
    sessions = {*opened, *(each.data["session"] for each in openings)} - {SYSTEM_SESSION}
    learnt = await log.read_sessions(sessions, after=after, until=until, types=CHANGES, stream=MemoryEvent.STREAM)
    return sorted((*peoples, *openings, *learnt), key=lambda each: each.seq)


def _projects(envelopes: Iterable[Envelope]) -> set[str]:
    return {name for each in envelopes if (name := each.data.get("project"))}


async def _mentioning(log: Log, types: Sequence[str], texts: Iterable[str], after: int, until: int) -> list[Envelope]:
    wanted = ReadEvents(types=tuple(types), mentioning=tuple(texts), after=after, until=until)
    return [each async for each in log.scan(wanted)] if wanted.mentioning else []
