"""Which blobs a message names. A blob that holds a `ChangeList` names more."""

import json
import re
from collections.abc import Iterator
from functools import cache
from types import NoneType
from typing import get_args, get_type_hints

from wakeline.contracts.base import Digest, Message, UnknownEvent
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.workspace import Snapshot

_PLAIN = (str, int, float, NoneType)
"""Ruled out first, since `isinstance` is slow for a model and `verify` asks it of every field in the log."""


def blobs_of(message: Message) -> Iterator[str]:
    for part in _parts(message):
        for value in (getattr(part, name) for name in _digest_fields(type(part))):
            yield from value if isinstance(value, tuple) else filter(None, [value])


def change_lists_of(message: Message) -> Iterator[str]:
    return (part.changes for part in _parts(message) if isinstance(part, Snapshot))


def possible_blobs_of(envelope: Envelope) -> list[str]:
    """Nothing says which fields of an unknown event name blobs, so these are all its values that look like a digest."""
    return digests_in(envelope) if isinstance(envelope.event, UnknownEvent) else []


def digests_in(envelope: Envelope) -> list[str]:
    return re.findall(r'"([0-9a-f]{64})"', json.dumps(envelope.data))


def _parts(message: Message) -> Iterator[Message]:
    yield message
    values = [getattr(message, name) for name in _field_names(type(message))]
    for value in values:
        if isinstance(value, tuple):
            values += value
        elif not isinstance(value, _PLAIN) and isinstance(value, Message):
            yield from _parts(value)


@cache
def _field_names(kind: type[Message]) -> tuple[str, ...]:
    return tuple(kind.model_fields)


@cache
def _digest_fields(kind: type[Message]) -> tuple[str, ...]:
    hints = get_type_hints(kind, include_extras=True)
    return tuple(name for name in kind.model_fields if Digest in (hints[name], *get_args(hints[name])))
