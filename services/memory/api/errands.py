"""What the answers to several kinds of errand share."""

import secrets
from typing import Any, TypeVar

from wakeline.contracts import memory_api as api
from wakeline.contracts.base import Message, Refused
from wakeline.services.memory.api import reports
from wakeline.services.memory.library.fold import Library
from wakeline.services.memory.library.keeper import Keeper
from wakeline.services.memory.search.keyword_index import Fields

Item = TypeVar("Item")


async def find(
    keeper: Keeper, project: str | None, query: str, limit: int, where: Fields, least: float = 0
) -> list[reports.Scored]:
    await keeper.wake_embedder()
    return [(found.memory, found.similarity) for found in await keeper.search(project, query, limit, where, least)]


def require(found: Item | None, kind: str, name: str) -> Item:
    if found is None:
        raise Refused("not_found", f"there is no {kind} {name[:100]!r}")
    return found


def changes_of(edit: Message) -> dict[str, Any]:
    changes = edit.model_dump(exclude_none=True)
    if changes.keys() == {"by"}:
        raise Refused("invalid", "the edit changes nothing")
    return changes


def home_of(library: Library, given: api.Scoped) -> str:
    return library.project(given.project) or api.DEFAULT_PROJECT


def new_id(initial: str, errand: api.Errand[Any]) -> str:
    """A repeated call gets the id that it got before."""
    return initial + (errand.request_id or secrets.token_hex(8)).replace("-", "")[:15]
