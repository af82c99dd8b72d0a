"""Looks at and tends memory. With no remote gateway, each command has a librarian of its own while it runs."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from wakeline.cli.connection import connect, person
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Message, Refused
from wakeline.contracts.memory import PatternDraft
from wakeline.contracts.remembered import Bullet, Memory, Pattern
from wakeline.gateway.client import Client
from wakeline.gateway.memory.client import MemoryClient
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway
from wakeline.launcher.memory_wiring import keeper_for
from wakeline.services.memory.api.service import serve_librarian
from wakeline.services.memory.library.wording import title_of
from wakeline.services.workspace.git.checkout import inspect_repository

Item = TypeVar("Item", bound=Message)


@dataclass(frozen=True)
class Scope:
    repo: Path
    name: str | None
    everywhere: bool = False

    def project(self) -> str | None:
        return None if self.everywhere else self.name or inspect_repository(self.repo, None).identity


async def list_memories(scope: Scope, flags: Mapping[str, Any], *, as_json: bool) -> None:
    query = api.MemoryQuery(project=scope.project(), **flags)
    async with open_memory() as memory:
        page = await memory.memories(query)
    _print(page.memories, _memory_line, as_json, "No memories match.")
    if page.next_offset and not query.query:
        Screen().note(f"These are the newest {query.limit}. --limit shows more, and `memory search` finds the rest.")


async def show(memory_id: str, *, as_json: bool) -> None:
    async with open_memory() as memory:
        _print([await memory.memory(memory_id)], _in_full, as_json)


async def add(scope: Scope, flags: Mapping[str, Any], *, as_json: bool) -> None:
    lesson = api.NewLesson(project=scope.project(), by=person(), **flags)
    async with open_memory() as memory:
        _print([await memory.add_lesson(lesson)], _memory_line, as_json)


async def edit(
    key: str, *, text: str | None = None, is_global: bool | None = None, retired: bool | None = None, as_json: bool
) -> None:
    """An id's first letter says what it names."""
    if is_global is not None and key.startswith(("b", "p")):
        raise Refused("invalid", "only a memory can be global; bullets and patterns belong to one project")
    async with open_memory() as memory:
        if key.startswith("b"):
            bullet = await memory.edit_bullet(key, api.BulletEdit(text=text, retired=retired, by=person()))
            _print([bullet], _bullet_line, as_json)
        elif key.startswith("p"):
            pattern = await memory.edit_pattern(key, api.PatternEdit(name=text, retired=retired, by=person()))
            _print([pattern], _pattern_lines, as_json)
        else:
            change = api.MemoryEdit(content=text, is_global=is_global, retired=retired, by=person())
            _print([await memory.edit_memory(key, change)], _memory_line, as_json)


async def playbook(scope: Scope, *, markdown: bool, retired: bool, as_json: bool) -> None:
    if markdown and (retired or as_json):
        raise Refused("invalid", "--markdown goes with neither --retired nor --json")
    project = scope.project()
    async with open_memory() as memory:
        if markdown:
            Screen().result((await memory.playbook_markdown(api.Scoped(project=project))).rstrip())
        else:
            found = await memory.playbook(api.PlaybookQuery(project=project, retired=retired))
            _print(sorted(found.bullets, key=lambda each: each.section), _bullet_line, as_json, "No bullets.")


async def patterns(scope: Scope, *, as_json: bool) -> None:
    query = api.PatternQuery(project=scope.project(), limit=50)
    async with open_memory() as memory:
        _print(await memory.patterns(query), _pattern_lines, as_json, "No patterns. `memory extract` makes one.")


async def extract(scope: Scope, flags: Mapping[str, Any], *, preview: bool, as_json: bool) -> None:
    order = api.Extraction(project=scope.project(), by=person(), **flags)
    async with open_memory() as memory:
        if preview:
            sampling = api.Sampling(project=order.project, task_type_regex=order.task_type_regex)
            _print([await memory.preview_pattern(sampling)], _draft_lines, as_json)
        else:
            _print([await memory.extract_pattern(order)], _extracted_line, as_json)


@asynccontextmanager
async def open_memory() -> AsyncIterator[MemoryClient]:
    async with connect() as connection:
        if connection.address is None:
            yield MemoryClient(connection.client)
            return
        # Under a name of its own, so that it takes no other client's request with it when it ends.
        name, token = f"cli-{secrets.token_hex(4)}", secrets.token_hex(24)
        async with (
            connection.log() as log,
            keeper_for(log, connection.home) as keeper,
            serve_librarian(keeper, name),
            serve_gateway(Gateway(log, name), token) as url,
            Client.connect(url, token) as client,
        ):
            yield MemoryClient(client)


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
    score = memory.similarity_score if isinstance(memory, api.Listed) else None
    text = title_of(memory.task.description) if memory.task else memory.content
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
