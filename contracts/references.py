"""Which blobs a message names. A blob that holds a `ChangeList` names more."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_type_hints

from wakeline.contracts.base import Digest, Message, UnknownEvent
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.workspace import Snapshot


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


def _parts(value: Any) -> Iterator[Message]:
    if isinstance(value, Message):
        yield value
        value = tuple(getattr(value, name) for name in type(value).model_fields)
    if isinstance(value, tuple):
        for item in value:
            yield from _parts(item)


@cache
def _digest_fields(kind: type[Message]) -> tuple[str, ...]:
    hints = get_type_hints(kind, include_extras=True)
    return tuple(name for name in kind.model_fields if Digest in (hints[name], *get_args(hints[name])))
