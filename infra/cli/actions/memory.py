"""The `memory` commands, as a client of the gateway."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from typing import Any, TypeVar

from wakeline.cli.commands.memory import ProjectFlags
from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Message, Refused
from wakeline.contracts.memory import Bullet, Memory, Pattern, PatternDraft
from wakeline.contracts.memory_requests import HOST_WORKERS
from wakeline.gateway.memory.client import MemoryClient
from wakeline.launcher import this_machine

Item = TypeVar("Item", bound=Message)


def _project(scope: ProjectFlags) -> str | None:
    return None if scope.everywhere else scope.name or this_machine.project_of(scope.repo)


async def list_memories(scope: ProjectFlags, flags: Mapping[str, Any], *, as_json: bool) -> None:
    query = api.MemoryQuery(project=_project(scope), **flags)
    async with connect() as connection, _searcher(connection) if query.query else nullcontext() as worker:
        page = await MemoryClient(connection.client).memories(query.model_copy(update={"worker": worker}))
    _print(page.memories, _memory_line, as_json, "No memories match.")
    if page.next_offset and not query.query:
        Screen().note(f"These are the newest {query.limit}. --limit shows more, and `memory search` finds the rest.")


async def show(memory_id: str, *, as_json: bool) -> None:
    async with _open_memory() as (memory, _):
        _print([await memory.memory(memory_id)], _in_full, as_json)


async def add(scope: ProjectFlags, flags: Mapping[str, Any], *, as_json: bool) -> None:
    given = {"project": _project(scope), "by": person(), **flags}
    async with _open_memory() as (memory, mask):
        lesson = api.NewLesson(**mask(given))
        _print([await memory.add_lesson(lesson)], _memory_line, as_json)


async def edit(
    key: str, *, text: str | None = None, is_global: bool | None = None, retired: bool | None = None, as_json: bool
) -> None:
    """An id's first letter says what it names."""
    if is_global is not None and key.startswith(("b", "p")):
        raise Refused("invalid", "only a memory can be global; bullets and patterns belong to one project")
    async with _open_memory() as (memory, mask):
        text = mask(text)
        if key.startswith("b"):
            bullet = await memory.edit_bullet(key, api.BulletEdit(text=text, retired=retired, by=person()))
            _print([bullet], _bullet_line, as_json)
        elif key.startswith("p"):
            pattern = await memory.edit_pattern(key, api.PatternEdit(name=text, retired=retired, by=person()))
            _print([pattern], _pattern_lines, as_json)
        else:
            change = api.MemoryEdit(content=text, is_global=is_global, retired=retired, by=person())
            _print([await memory.edit_memory(key, change)], _memory_line, as_json)


async def playbook(scope: ProjectFlags, *, markdown: bool, retired: bool, as_json: bool) -> None:
    if markdown and (retired or as_json):
        raise Refused("invalid", "--markdown goes with neither --retired nor --json")
    project = _project(scope)
    async with _open_memory() as (memory, _):
        if markdown:
            Screen().result((await memory.playbook_markdown(api.Scoped(project=project))).rstrip())
        else:
            found = await memory.playbook(api.PlaybookQuery(project=project, retired=retired))
            _print(sorted(found.bullets, key=lambda each: each.section), _bullet_line, as_json, "No bullets.")


async def patterns(scope: ProjectFlags, *, as_json: bool) -> None:
    query = api.PatternQuery(project=_project(scope), limit=50)
    async with _open_memory() as (memory, _):
        _print(await memory.patterns(query), _pattern_lines, as_json, "No patterns. `memory extract` makes one.")


async def extract(scope: ProjectFlags, flags: Mapping[str, Any], *, preview: bool, as_json: bool) -> None:
    given = {"project": _project(scope), "by": person(), **flags}
    async with _open_memory() as (memory, mask):
        extraction = api.Extraction(**mask(given))
        if preview:
            sampling = api.Sampling(project=extraction.project, task_type_regex=extraction.task_type_regex)
            _print([await memory.preview_pattern(sampling)], _draft_lines, as_json)
        else:
            _print([await memory.extract_pattern(extraction)], _extracted_line, as_json)


@asynccontextmanager
async def _open_memory() -> AsyncIterator[tuple[MemoryClient, Callable[[Any], Any]]]:
    """With a function that masks this shell's secrets, which a gateway that another shell started does not know."""
    async with connect() as connection:
        yield MemoryClient(connection.client), connection.secrets.mask_data


@asynccontextmanager
async def _searcher(connection: Connection) -> AsyncIterator[str | None]:
    """The worker to search with. A hosted embedder or a Qdrant server needs this shell's keys, so one runs here."""
    if connection.address is None:
        yield None
        return
    chosen = this_machine.load_config(connection.home).memory
    if chosen.embedder in HOST_WORKERS and not chosen.qdrant_url:
        yield HOST_WORKERS[chosen.embedder]
    else:
        async with connection.worker() as worker:
            yield worker.name if worker else None


def _print(items: Sequence[Item], describe: Callable[[Item], str], as_json: bool, if_none: str = "") -> None:
    screen = Screen()
    for item in items:
        if as_json:
            screen.json(item.model_dump(mode="json"))
        else:
            screen.result(describe(item))
    if not items and not as_json:
        screen.note(if_none)


def _memory_line(memory: Memory) -> str:
    score = memory.match_score if isinstance(memory, api.Listed) else None
    text = memory.task.title if memory.task else memory.content
    scored = "" if score is None else f"{score:.2f}  "
    return f"{memory.memory_id}  {scored}[{_marks(memory)}] {one_line(text, 120)}"


def _marks(memory: Memory) -> str:
    marks = {"stale": memory.stale, "global": memory.is_global, "retired": memory.retired}
    kind = f"task, {memory.task.outcome}" if memory.task else memory.memory_type
    return ", ".join([kind, *(mark for mark, holds in marks.items() if holds)])


def _in_full(memory: Memory) -> str:
    session = f" in session {memory.session_id}" if memory.session_id else ""
    again = f", and confirmed {memory.confirmations} more" if memory.confirmations else ""
    facts = {
        "Tags": memory.tags,
        "Files": memory.files,
        "Went wrong": memory.task.details.errors if memory.task else (),
    }
    lines = [
        f"{memory.memory_id} [{_marks(memory)}]",
        f"Saved by {memory.by}{session} on {memory.created_at:%Y-%m-%d}{again}",
        *(f"{name}: {', '.join(values)}" for name, values in facts.items() if values),
    ]
    paragraphs = ["\n".join(lines), memory.task.description if memory.task else "", memory.content]
    return "\n\n".join(filter(None, paragraphs))


def _bullet_line(bullet: Bullet) -> str:
    retired = f"; retired: {bullet.reason}" if bullet.retired else ""
    counts = f"{bullet.passed} passed, {bullet.failed} failed{retired}"
    return f"{bullet.bullet_id}  [{bullet.section}] {one_line(bullet.text, 500)} ({counts})"


def _pattern_lines(pattern: Pattern) -> str:
    figures = f"confidence {pattern.confidence_score:.0%}, used {pattern.usage_count}"
    steps = (f"    {number}. {one_line(step)}" for number, step in enumerate(pattern.template_steps, 1))
    return "\n".join([f"{pattern.pattern_id}  {one_line(pattern.name)} ({figures})", *steps])


def _draft_lines(draft: PatternDraft) -> str:
    counts = f"{draft.samples_used} of {draft.matching_tasks} matching tasks succeeded"
    lines = [f"{counts}. Confidence: {draft.confidence_score:.0%}."]
    for title, shared in (("Step", draft.common_steps), ("Tool", draft.common_tools)):
        lines += [f"{title}: {one_line(each.text)} ({each.count}/{draft.samples_used})" for each in shared]
    return "\n".join(lines)


def _extracted_line(made: api.Extracted) -> str:
    return (
        f"{made.pattern_id}  {one_line(made.name)} ({made.samples_used} tasks, confidence {made.confidence_score:.0%})"
    )
