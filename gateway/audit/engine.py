"""The functions that run in DuckDB's helper process. They import DuckDB late, so the gateway never loads it.

DuckDB's own limits miss the time and memory that a single function call takes. Here the kernel enforces both, and
whatever a query does, the store's process goes on.
"""

import os
import resource
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import to_json

from wakeline.contracts.audit import Query
from wakeline.contracts.base import Message

if TYPE_CHECKING:
    from wakeline.gateway.audit.projection import Projection

MEMORY_BYTES = 2**30
"""DuckDB's own memory limit. The process may use twice as much."""
GRACE_SECONDS = 1
NICENESS = 5
OUT_OF_TIME = "the query was stopped at its time limit"

_projection: "Projection"


class Position(Message):
    """How much of the log a projection holds, and which store it came from."""

    seq: int
    ends: dict[int, str]
    """The ids of its first and last events, by `seq`."""
    purge_seq: int
    """The last event of `ERASING` when its file was made, or 0."""


def open_file(folder: Path, purge_seq: int | None) -> Position | None:
    """A process's first call. Given a `purge_seq`, it replaces the file with an empty one."""
    global _projection
    os.nice(NICENESS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    from wakeline.gateway.audit.projection import Projection

    _projection = Projection(folder) if purge_seq is None else Projection.create(folder, purge_seq)
    return _projection.position()


def add(pages: Sequence[bytes]) -> Position | None:
    _projection.add([page.decode() for page in pages])
    return _projection.position()


def run(query: Query) -> bytes:
    """Returns the `QueryResult` as JSON."""
    from wakeline.gateway.audit import querying

    with _kernel_limits(query.max_seconds + GRACE_SECONDS):
        result = querying.run(_projection, query)
    return to_json(result)


@contextmanager
def _kernel_limits(seconds: float) -> Iterator[None]:
    """For queries, not loads: the limit counts address space, and loading a long log reserves far more than it uses."""
    usual, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if usual == resource.RLIM_INFINITY or usual > 2 * MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_DATA, (2 * MEMORY_BYTES, ceiling))
    # Nothing handles SIGALRM, so it ends the process.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        resource.setrlimit(resource.RLIMIT_DATA, (usual, ceiling))
