"""The fold of all memories, playbooks and patterns, from the memory events of every session and of `SYSTEM_SESSION`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from wakeline.contracts import memory as events
from wakeline.contracts.base import Event
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.integrity import SYSTEM_SESSION
from wakeline.contracts.memory import Bullet, Memory
from wakeline.services.memory.knowledge import text_rules
from wakeline.services.memory.knowledge.patterns import TrackedPattern

MAX_ATTACHED = 40
TYPES = tuple(
    kind.WIRE
    for kind in (
        *(events.MemoryOpened, events.MemorySaved, events.MemoryRevised, events.MemoriesChecked),
        *(events.TaskRemembered, events.PlaybookCurated, events.BulletRevised),
        *(events.PatternExtracted, events.PatternRevised, events.PatternRated),
    )
)


@dataclass(frozen=True)
class Curation:
    seq: int
    time: datetime
    event: events.PlaybookCurated


@dataclass
class Knowledge:
    """It grows with the log, so it is changed in place. Each mapping is oldest first."""

    memories: dict[str, Memory] = field(default_factory=dict)
    merged: dict[str, str] = field(default_factory=dict)
    """By a duplicate lesson's id, the id of the lesson that it was merged into."""
    tasks: dict[str, list[str]] = field(default_factory=dict)
    """By a task's id, its records."""
    bullets: dict[str, Bullet] = field(default_factory=dict)
    patterns: dict[str, TrackedPattern] = field(default_factory=dict)
    curations: list[Curation] = field(default_factory=list)
    roots: dict[str, str] = field(default_factory=dict)
    """By a checkout's path, the project that was last there."""
    sessions: set[str] = field(default_factory=lambda: {SYSTEM_SESSION})
    """The sessions whose events are folded. An import cannot add one, since it cannot write to `SYSTEM_SESSION`."""
    changed: list[str] = field(default_factory=list)
    """The ids of memories whose text or visibility changed, in order. The search index follows this list."""

    def apply(self, envelope: Envelope) -> None:
        if envelope.session_id not in self.sessions:
            return
        match event := envelope.event:
            case events.MemoryOpened():
                self.sessions.add(event.session)
                if event.root not in self.roots:
                    self._move_to_project(event.root, event.project)
                self.roots[event.root] = event.project
            case events.MemorySaved() if not self.knows(event.memory_id):
                self._saved(event, envelope)
            case events.TaskRemembered() if not self.knows(event.memory_id):
                self._remembered(event, envelope)
            case events.MemoryRevised():
                self._revised(event, envelope.time)
            case events.MemoriesChecked():
                for memory_id in (*event.stale, *event.fresh):
                    self._update_memory(memory_id, stale=memory_id in event.stale)
            case events.PlaybookCurated() if event.memory_id in self.memories:
                self._curated(event, envelope)
            case events.BulletRevised():
                self._bullet_revised(event, envelope.time)
            case events.PatternExtracted():
                self.patterns[event.pattern_id] = TrackedPattern.of(event, envelope.time)
            case events.PatternRevised() | events.PatternRated() if kept := self.patterns.get(event.pattern_id):
                self.patterns[event.pattern_id] = kept.after(event)

    def knows(self, memory_id: str) -> bool:
        return memory_id in self.memories or memory_id in self.merged

    def lesson(self, memory_id: str) -> Memory | None:
        return self.memories.get(self.merged.get(memory_id, memory_id))

    def project(self, name: str | None) -> str | None:
        return name and self.roots.get(name.rstrip("/"), name)

    def visible(self, project: str | None) -> Iterator[Memory]:
        """What a project's agents may see, newest first. None is a person's view of every project."""
        return (each for each in reversed(self.memories.values()) if is_visible_to(each, project) and not each.retired)

    def record_of(self, task_id: str, project: str | None) -> Memory | None:
        records = (self.memories[memory_id] for memory_id in reversed(self.tasks.get(task_id, ())))
        return next((record for record in records if is_visible_to(record, project)), None)

    def playbook(self, project: str | None, *, retired: bool = False) -> list[Bullet]:
        return [each for each in self.bullets.values() if project in (None, each.project) and each.retired == retired]

    def patterns_of(self, project: str | None, *, retired: bool = False) -> list[TrackedPattern]:
        found = (kept for kept in self.patterns.values() if project in (None, kept.project) and kept.retired == retired)
        return sorted(found, key=lambda kept: (kept.pattern.confidence_score, kept.pattern.usage_count), reverse=True)

    def deduplicated(self, saved: events.MemorySaved) -> events.MemorySaved:
        """Sets `merged_into` if an earlier lesson says the same. A retired one counts too, so that it stays retired."""
        lessons = (each for each in self.memories.values() if each.project == saved.project and each.task is None)
        if (
            key := text_rules.first_duplicate(saved.content, ((each.memory_id, each.content) for each in lessons))
        ) is None:
            return saved
        earlier = self.memories[key]
        is_fuller = len(saved.content) > len(earlier.content) and not earlier.is_global
        return saved.model_copy(update={"merged_into": key, "rewords": is_fuller})

    def _move_to_project(self, root: str, project: str) -> None:
        """Moves what was stored under a checkout's path, before any session ran there, to its repository's project."""
        names, moved = (root, f"{root}/"), {"project": project}
        for memory in [each for each in self.memories.values() if each.project in names]:
            self._update_memory(memory.memory_id, **moved)
            self.changed.append(memory.memory_id)
        for bullet in [each for each in self.bullets.values() if each.project in names]:
            self._update_bullet(bullet.bullet_id, **moved)
        self.patterns |= {
            key: replace(kept, project=project) for key, kept in self.patterns.items() if kept.project in names
        }
        for place, curation in enumerate(self.curations):
            if curation.event.project in names:
                self.curations[place] = replace(curation, event=curation.event.model_copy(update=moved))

    def _saved(self, event: events.MemorySaved, envelope: Envelope) -> None:
        if earlier := self.memories.get(event.merged_into or ""):
            self.merged[event.memory_id] = earlier.memory_id
            # Other repositories' agents read a global lesson, so only a person may add to it.
            added = earlier if earlier.is_global else event
            self._update_memory(
                earlier.memory_id,
                content=event.content if event.rewords else earlier.content,
                tags=tuple(dict.fromkeys((*earlier.tags, *added.tags)))[:MAX_ATTACHED],
                files=tuple(dict.fromkeys((*earlier.files, *added.files)))[:MAX_ATTACHED],
                versions=event.versions,
                confirmations=earlier.confirmations + 1,
                stale=False,
                updated_at=envelope.time,
            )
            self.changed.append(earlier.memory_id)
        else:
            self._add(envelope, **event.model_dump(exclude={"merged_into", "rewords"}))

    def _remembered(self, event: events.TaskRemembered, envelope: Envelope) -> None:
        record = event.record
        files = record.details.files_modified[:MAX_ATTACHED]
        self._add(
            envelope,
            **event.model_dump(include={"memory_id", "project", "task_id"}),
            memory_type="task",
            content=record.learnings,
            # Tags are worked out here and never stored, because a purge cannot find a secret in another case.
            tags=text_rules.tags(record.description, record.learnings),
            files=files,
            versions={path: event.versions[path] for path in files if path in event.versions},
            task=record,
            by=record.agent_id,
        )
        self.tasks.setdefault(record.task_id, []).append(event.memory_id)
        for lesson in filter(None, map(self.lesson, event.lesson_ids)):
            kept = {path: event.versions[path] for path in lesson.files if path in event.versions}
            self._update_memory(lesson.memory_id, versions=kept)
        passed = record.outcome == "success"
        for bullet in filter(None, map(self.bullets.get, event.shown.bullet_ids)):
            self._update_bullet(bullet.bullet_id, passed=bullet.passed + passed, failed=bullet.failed + (not passed))
        for pattern_id in self.patterns.keys() & event.shown.pattern_ids:
            self.patterns[pattern_id] = self.patterns[pattern_id].tried(passed, envelope.time)

    def _revised(self, event: events.MemoryRevised, now: datetime) -> None:
        if (memory := self.memories.get(event.memory_id)) is None:
            return
        changes = _fields_given(event)
        changes.pop("outcome", None)
        if event.content is not None:
            changes |= {"stale": False, "versions": {}}
        if memory.task:
            revision = {"learnings": event.content or memory.content, "outcome": event.outcome or memory.task.outcome}
            changes["task"] = memory.task.model_copy(update=revision)
        self._update_memory(event.memory_id, **changes, updated_at=now)
        self.changed.append(event.memory_id)

    def _bullet_revised(self, event: events.BulletRevised, now: datetime) -> None:
        if (bullet := self.bullets.get(event.bullet_id)) is None:
            return
        changes = _fields_given(event)
        if event.retired not in (None, bullet.retired):
            changes["reason"] = f"{event.by} retired it" if event.retired else ""
        self._update_bullet(event.bullet_id, **changes, edited_by=event.by, updated_at=now)

    def _curated(self, event: events.PlaybookCurated, envelope: Envelope) -> None:
        self.curations.append(Curation(envelope.seq, envelope.time, event))
        for change in event.changes:
            said = {"section": change.section, "text": change.text, "updated_at": envelope.time}
            if change.action == "add":
                origin = {"project": event.project, "memory_id": event.memory_id, "created_at": envelope.time}
                self.bullets[change.bullet_id] = Bullet.model_validate({"bullet_id": change.bullet_id} | said | origin)
            else:
                self._update_bullet(change.bullet_id, **said, retired=change.action == "remove", reason=change.reason)

    def _add(self, envelope: Envelope, **fields: Any) -> None:
        session_id = None if envelope.session_id == SYSTEM_SESSION else envelope.session_id
        memory = Memory(**fields, session_id=session_id, created_at=envelope.time, updated_at=envelope.time)
        self.memories[memory.memory_id] = memory
        self.changed.append(memory.memory_id)

    def _update_memory(self, memory_id: str, **changes: Any) -> None:
        if memory := self.memories.get(memory_id):
            self.memories[memory_id] = memory.model_copy(update=changes)

    def _update_bullet(self, bullet_id: str, **changes: Any) -> None:
        if bullet := self.bullets.get(bullet_id):
            self.bullets[bullet_id] = bullet.model_copy(update=changes)


def is_visible_to(memory: Memory, project: str | None) -> bool:
    return memory.is_global or project in (None, memory.project)


def _fields_given(event: Event) -> dict[str, Any]:
    return event.model_dump(exclude_none=True, exclude={"memory_id", "bullet_id", "by"})
