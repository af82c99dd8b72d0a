"""What passes between the host and the runner. A frame is two lengths, a JSON object and a payload of bytes."""

import json
import os
import struct
import sys
from _thread import allocate_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Fields = dict[str, "Any"]
"""A JSON object. `typing` is not imported at run time, since it takes half a megabyte in each sandbox."""

LENGTHS = struct.Struct("!II")
_writing = allocate_lock()


def frame(header: object, payload: bytes) -> bytes:
    encoded = json.dumps(header).encode()
    return LENGTHS.pack(len(encoded), len(payload)) + encoded + payload


def send(header: object, payload: bytes) -> None:
    with _writing:
        rest = memoryview(frame(header, payload))
        while rest:
            rest = rest[os.write(1, rest) :]


def receive() -> tuple[Fields, bytes]:
    """Exits when the host has gone."""
    header, payload = map(_read, LENGTHS.unpack(_read(LENGTHS.size)))
    return json.loads(header), payload


def _read(size: int) -> bytes:
    received = bytearray()
    while len(received) < size:
        if not (chunk := os.read(0, min(size - len(received), 1 << 20))):
            sys.exit()
        received += chunk
    return bytes(received)
