"""Works out what belongs to a session or a repository that is to be forgotten. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from wakeline.contracts import memory
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.batches import (
    QUEUE,
    BatchItemAdded,
    BatchItemStarted,
    BatchItemStopped,
    ItemEvent,
    Sequel,
    Work,
)
from wakeline.contracts.cuts import cut_to, first_names
from wakeline.contracts.envelope import EVENTS, Envelope
from wakeline.contracts.evaluation import EvalOpened
from wakeline.contracts.integrity import FORGOTTEN, SYSTEM_SESSION, Forget, Forgetting
from wakeline.contracts.model import batch as batches
from wakeline.contracts.session import RunImported, SessionForked, SessionResumed, SessionStarted
from wakeline.contracts.worker import FollowUp, StartRequest

GOAL_CHARS = 70
NAMED_AT_MOST = 20
_BEGINNINGS = (SessionStarted, SessionForked, RunImported, EvalOpened)
TYPES = tuple(
    wire
    for wire, kind in EVENTS.items()
    if issubclass(kind, (*_BEGINNINGS, SessionResumed, ItemEvent, memory.MemoryEvent))
)
"""The events that `scope_of` needs."""


@dataclass(frozen=True)
class Scope:
    summary: Forgetting
    """Every event of its `sessions` is erased."""
    erased: frozenset[int]
    """The `seq`s of other events to erase: what people did to the memories that go."""
    rewritten: Mapping[int, Event]
    """By `seq`, queues' events without their content. Budgets and the watcher of GitHub still need the rest."""

    def leaves(self, envelope: Envelope) -> bool:
        is_changed = envelope.seq in self.erased or envelope.seq in self.rewritten
        return not is_changed and envelope.session_id not in self.summary.sessions


def scope_of(history: Sequence[Envelope], request: Forget, head: int) -> Scope:
    goals = {each.session_id: _goal(each.event) for each in history if isinstance(each.event, _BEGINNINGS)}
    sessions = _with_dependants(history, request, goals.keys() & _named(history, request))
    items = _items(history, request, sessions)
    learnt = _Learnt(sessions, _projects(history, request, goals.keys() - sessions))
    for envelope in history:
        learnt.add(envelope)
    summary = Forgetting(
        head=head,
        sessions={name: goal for name, goal in goals.items() if name in sessions},
        items=tuple(f"{batch}/{item}" for batch, item in items),
        memories=len(learnt.memories),
        bullets=len(learnt.bullets),
        patterns=len(learnt.patterns),
        quoted_in=tuple(learnt.quoted_in),
    )
    rewritten = {
        each.seq: _without_content(event)
        for each in history
        if isinstance(event := each.event, BatchItemAdded | BatchItemStopped)
        and (each.session_id, event.item_id) in items
    }
    return Scope(summary, frozenset(learnt.erased), rewritten)


def _goal(event: SessionStarted | SessionForked | RunImported | EvalOpened) -> str:
    goal = f"An eval of {event.request.repo}" if isinstance(event, EvalOpened) else " ".join(event.goal.split())
    return cut_to(goal, GOAL_CHARS)


def _named(history: Iterable[Envelope], request: Forget) -> set[str | None]:
    return {request.session_id, *(each.session_id for each in history if _is_in_repository(each.event, request))}


def _is_in_repository(event: Event, request: Forget) -> bool:
    match event:
        case SessionStarted() | SessionForked():
            return event.repository.root == request.root or event.repository.identity == request.identity
        case SessionResumed(moved_to=str(root)):
            return root == request.root
        case EvalOpened():
            return _is_in_checkout(event.request.repo, request)
    return False


def _is_in_checkout(folder: str | None, request: Forget) -> bool:
    """A path that is not known to be a checkout may be a folder of many."""
    if folder is None or request.root is None:
        return False
    if request.identity is None:
        return folder == request.root
    return any(map(PurePath(folder).is_relative_to, (request.root, *request.clones)))


def _with_dependants(history: Iterable[Envelope], request: Forget, named: set[str]) -> set[str]:
    dependants = defaultdict(set)
    for source, dependant in _dependencies(history):
        dependants[source].add(dependant)
    found, newest = set(named), named
    while newest := {each for name in newest for each in dependants[name]} - found:
        found |= newest
    if (others := sorted(found - named)) and not request.with_forks:
        listed = first_names(others[:NAMED_AT_MOST], len(others))
        raise Refused(
            "conflict", f"forks, follow-ups or an eval hold its content too: {listed}; --with-forks erases all"
        )
    return found


def _dependencies(history: Iterable[Envelope]) -> Iterator[tuple[str, str]]:
    """Pairs in which the second cannot outlast the first. An eval and its sessions share their goals and results."""
    for envelope in history:
        name = envelope.session_id
        match event := envelope.event:
            case SessionForked():
                yield event.parent_id, name
            case SessionStarted() if (candidate := event.repository.candidate) and candidate.work_of:
                yield candidate.work_of, name
            case BatchItemStarted() if not name.startswith(QUEUE):
                yield from ((event.session_id, name), (name, event.session_id))


def _items(history: Iterable[Envelope], request: Forget, sessions: set[str]) -> list[tuple[str, str]]:
    """The queue and the id of each item that goes. None may be open, since a runner would go on with it."""
    queues = defaultdict[str, batches.Batch](batches.Batch)
    for envelope in history:
        if (name := envelope.session_id).startswith(f"{QUEUE}-"):
            queues[name] = batches.evolve(queues[name], envelope)
    found = []
    for name, queue in queues.items():
        going = [item.id for item in queue.items.values() if _goes(item, request, sessions)]
        waiting = [
            item.id for item in queue.items.values() if not item.outcome and {item.id, item.work.after} & {*going}
        ]
        if waiting:
            raise Refused(
                "conflict", f"the queue still needs it; first run `wakeline queue remove {' '.join(waiting)}`"
            )
        found += [(name, item_id) for item_id in going]
    return found


def _goes(item: batches.Item, request: Forget, sessions: set[str]) -> bool:
    if isinstance(work := item.work.request, Sequel) and work.session_id in sessions:
        return True
    if item.start and item.start.session_id in sessions:
        return True
    return item.session_id is None and _is_in_checkout(item.work.repo, request)


def _without_content(event: BatchItemAdded | BatchItemStopped) -> Event:
    if isinstance(event, BatchItemStopped):
        return event.model_copy(update={"reason": "It was forgotten.", "branch": None, "root": None})
    work, origin = event.work, event.work.origin
    request = (
        Sequel(session_id=work.request.session_id, follow_up=FollowUp(message=FORGOTTEN))
        if isinstance(work.request, Sequel)
        else StartRequest(goal=FORGOTTEN, repo=f"/{FORGOTTEN}")
    )
    answers = origin.answers and origin.answers.model_copy(update={"branch": FORGOTTEN})
    origin = origin.model_copy(update={"answers": answers})
    left = Work(request=request, priority=work.priority, after=work.after, origin=origin)
    return event.model_copy(update={"work": left})


def _projects(history: Iterable[Envelope], request: Forget, staying: set[str]) -> set[str]:
    """The names under which memory may have kept the repository, but none that a session which stays has too.

    A path may have held another repository before, and a checkout that is gone may have clones elsewhere.
    """
    if request.root is None:
        return set()
    names = {request.root, request.identity or request.root}
    opened = [each.event for each in history if isinstance(each.event, memory.MemoryOpened)]
    names |= {name for each in opened if {each.root, each.project} & names for name in (each.root, each.project)}
    names -= {name for each in opened if each.session in staying for name in (each.root, each.project)}
    return names | {f"{name}/" for name in names}


@dataclass
class _Learnt:
    """Follows memory's events in order, from what the sessions and projects taught to whatever refers to that."""

    sessions: set[str]
    projects: set[str]
    memories: set[str] = field(default_factory=set)
    bullets: set[str] = field(default_factory=set)
    patterns: set[str] = field(default_factory=set)
    steps: set[str] = field(default_factory=set)
    """Those of the tasks that go. A pattern quotes its samples' steps, and does not name the samples."""
    staying_steps: set[str] = field(default_factory=set)
    """Unrelated tasks share steps such as "Change README.md", so these say nothing of a pattern's samples."""
    erased: list[int] = field(default_factory=list)
    quoted_in: dict[str, None] = field(default_factory=dict)

    def add(self, envelope: Envelope) -> None:
        if not isinstance(event := envelope.event, memory.MemoryEvent):
            return
        is_by_a_person = envelope.session_id == SYSTEM_SESSION
        if envelope.session_id in self.sessions:
            self._note(event)
        elif is_by_a_person and self._follows(event):
            self._note(event)
            self.erased.append(envelope.seq)
        elif isinstance(event, memory.TaskRemembered):
            self.staying_steps.update(_steps_of(event.record))
        elif not is_by_a_person and self._any_goes(_quoted_by(event)):
            self.quoted_in[envelope.session_id] = None

    def _follows(self, event: memory.MemoryEvent) -> bool:
        match event:
            case memory.PatternExtracted() if self._quotes_a_step(event.draft):
                return True
            case memory.TaskRemembered() if event.record.task_id.partition(".")[0] in self.sessions:
                return True
        ids = (getattr(event, name, "") for name in ("memory_id", "bullet_id", "pattern_id"))
        return getattr(event, "project", None) in self.projects or self._any_goes(ids)

    def _quotes_a_step(self, draft: memory.PatternDraft) -> bool:
        return bool({_key(step.text) for step in draft.common_steps} & self.steps - self.staying_steps)

    def _any_goes(self, ids: Iterable[str]) -> bool:
        return any(each in self.memories or each in self.bullets or each in self.patterns for each in ids)

    def _note(self, event: memory.MemoryEvent) -> None:
        match event:
            case memory.MemorySaved():
                self.memories.add(event.memory_id)
            case memory.TaskRemembered(record=record):
                self.memories.add(event.memory_id)
                self.steps.update(_steps_of(record))
            case memory.PlaybookCurated():
                self.bullets.update(change.bullet_id for change in event.changes if change.action == "add")
            case memory.PatternExtracted():
                self.patterns.add(event.pattern_id)


def _steps_of(record: memory.TaskRecord) -> Iterable[str]:
    return map(_key, record.details.steps or (f"Change {path}" for path in record.details.files_modified))


def _key(step: str) -> str:
    """A pattern has each step on one line, and cuts a long one short."""
    return " ".join(step.split())[:100]


def _quoted_by(event: memory.MemoryEvent) -> Iterable[str]:
    match event:
        case memory.MemoryPreloaded(shown=shown):
            return (*shown.memory_ids, *shown.bullet_ids, *shown.pattern_ids)
        case memory.MemorySearched():
            return (match.memory_id for match in event.matches)
        case memory.PlaybookCurated():
            return (*event.related, *(change.bullet_id for change in event.changes))
    return ()
