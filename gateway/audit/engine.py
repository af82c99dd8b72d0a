"""The process that holds the DuckDB file. It takes orders on stdin, and ends as soon as its host does.

DuckDB's own limits miss the time and memory that a single function call takes. Here the kernel enforces both, and
whatever a query does, the store's process goes on.
"""

import os
import queue
import resource
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import duckdb
from pydantic_core import to_json

from wakeline.contracts.audit import Query, QueryResult
from wakeline.contracts.base import Refusal, Refused
from wakeline.gateway.audit import querying
from wakeline.gateway.audit.orders import BROKEN, DONE, MEMORY_BYTES, REFUSED, Position
from wakeline.gateway.audit.projection import Projection

GRACE_SECONDS = 1
NICENESS = 5


class Engine:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._projection: Projection

    def obey(self, order: bytes, body: str) -> Position | QueryResult | None:
        match order:
            case b"open":
                self._projection = Projection(self._folder)
            case b"create":
                self._projection = Projection.create(self._folder, purge_seq=int(body))
            case b"add":
                self._projection.add(body.split("\t"))
            case b"query":
                return self._query(Query.model_validate_json(body))
        return self._projection.position()

    def _query(self, query: Query) -> QueryResult:
        with _kernel_limits(query.max_seconds + GRACE_SECONDS):
            return querying.run(self._projection, query)


@contextmanager
def _kernel_limits(seconds: float) -> Iterator[None]:
    """Only for queries. The limit counts address space, and taking in a long log reserves far more than it uses."""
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


def _listen(lines: queue.SimpleQueue[bytes]) -> NoReturn:
    for line in sys.stdin.buffer:
        if line.endswith(b"\n"):
            lines.put(line)
    os._exit(0)


def _answer(engine: Engine, line: bytes) -> tuple[bytes, Any]:
    order, _, body = line[:-1].partition(b" ")
    try:
        return DONE, engine.obey(order, body.decode())
    except Refused as refused:
        return REFUSED, Refusal(code=refused.code, detail=refused.detail)
    except (duckdb.Error, OSError) as error:
        return REFUSED, Refusal(code=BROKEN, detail=f"cannot keep the views: {' '.join(str(error).split())[:500]}")


def main() -> None:
    os.nice(NICENESS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    engine = Engine(Path(sys.argv[1]))
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(lines,), daemon=True).start()
    while True:
        word, reply = _answer(engine, lines.get())
        sys.stdout.buffer.write(b"%s %s\n" % (word, to_json(reply)))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
