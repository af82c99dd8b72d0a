"""Which memories an agent starts with, and which have gone stale."""

from collections.abc import Mapping, Sequence

from wakeline.contracts.memory import Memory
from wakeline.services.memory.knowledge.fold import Knowledge
from wakeline.services.memory.knowledge.text_rules import keywords

MAX_PRELOADED = 20
MAX_TASKS = 5
MAX_CHECKED = 10_000


def candidates(knowledge: Knowledge, project: str, session_id: str) -> list[Memory]:
    """The session's own merged tasks are left out, because its agents are already told of them."""
    return [
        memory
        for memory in knowledge.visible(project)
        if not (memory.task and memory.session_id == session_id and memory.task.outcome == "success")
    ]


def choose(memories: Sequence[Memory], ranked: Sequence[str], about: str) -> list[Memory]:
    """The search's hits, then the rest by the words that they share with the task.

    Lessons fill any spare places, related or not. Records of tasks are included only if they are related.
    """
    places = {memory_id: place for place, memory_id in enumerate(ranked)}
    subject = set(keywords(about))
    shared = {memory.memory_id: len(subject & _subject_of(memory)) for memory in memories}

    def rank(memory: Memory) -> tuple[int, bool, int, int]:
        return places.get(memory.memory_id, len(places)), memory.stale, -shared[memory.memory_id], -memory.confirmations

    ordered = sorted(memories, key=rank)
    tasks = [each.memory_id for each in ordered if each.task and (each.memory_id in places or shared[each.memory_id])]
    wanted = set(tasks[:MAX_TASKS])
    return [memory for memory in ordered if memory.task is None or memory.memory_id in wanted][:MAX_PRELOADED]


def staleness_changes(
    knowledge: Knowledge, project: str, session_id: str, blobs: Mapping[str, str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The memories that have become stale, and those that no longer are. A session's own work is not merged yet."""
    checked = (each for each in knowledge.visible(project) if each.project == project and each.session_id != session_id)
    flipped = [each for each in checked if each.stale == (each.versions.items() <= blobs.items())][:MAX_CHECKED]
    return (
        tuple(memory.memory_id for memory in flipped if not memory.stale),
        tuple(memory.memory_id for memory in flipped if memory.stale),
    )


def _subject_of(memory: Memory) -> set[str]:
    return set(memory.tags if memory.task else (*memory.tags, *keywords(memory.content[:400])))
