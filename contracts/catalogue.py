"""Every stored event by its wire name, and the way from stored data of any version to today's model."""

from typing import Any

from pydantic import ValidationError

from wakeline.contracts import (
    agent,
    board,
    coder,
    conductor,
    coordination,
    github,
    guardian,
    integrity,
    memory,
    planner,
    progress,
    reviewer,
    session,
    telegram,
    workspace,
)
from wakeline.contracts.base import Event

_OWNERS = (
    session,
    planner,
    conductor,
    coordination,
    coder,
    reviewer,
    guardian,
    memory,
    workspace,
    progress,
    agent,
    integrity,
    board,
    github,
    telegram,
)
EVENTS: dict[str, type[Event]] = {
    member.WIRE: member
    for module in _OWNERS
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Event) and "WIRE" in vars(member)
}


def decode(wire: str, version: int, data: dict[str, Any]) -> Event:
    """Upcast stored data of a known type to today's model. Fields that a newer Wakeline added are dropped."""
    kind = EVENTS[wire]
    if version > kind.VERSION:
        return kind.from_newer_version(version, data)
    for step in range(version, kind.VERSION):
        data = kind.upcast(step, data)
    try:
        return kind.model_validate(data)
    except ValidationError:  # Only now, because "ignore" also empties the models that keep unknown keys.
        return kind.model_validate(data, extra="ignore")
