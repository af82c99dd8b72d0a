"""Read-only SQL over the log, and the requests to the projection that answers it."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from wakeline.contracts.base import Message, Request
from wakeline.contracts.store import LargeRequest

MAX_SQL_CHARS = 50_000
MAX_ROWS = 50_000
MAX_RESULT_BYTES = 8_000_000
MAX_SECONDS = 30


class Query(Message):
    """One SELECT, in DuckDB's dialect. Its limits can only be lowered."""

    model_config = ConfigDict(extra="forbid")

    sql: str = Field(min_length=1, max_length=MAX_SQL_CHARS)
    max_rows: int = Field(default=MAX_ROWS, ge=1, le=MAX_ROWS)
    max_seconds: float = Field(default=MAX_SECONDS, gt=0, le=MAX_SECONDS)


class Column(Message):
    name: str
    """Unique within a result: a name that comes again gets `_1`, `_2` and so on."""
    type: str
    """DuckDB's name for it."""


class QueryResult(Message):
    columns: tuple[Column, ...]
    rows: list[list[Any]]
    """JSON values, in the order of `columns`."""
    truncated: Literal["rows", "bytes"] | None
    """The limit that cut the result short. None when it is whole."""
    seq: int
    """The last event that the query saw."""


class Rebuilt(Message):
    events: int
    seconds: float


class RunQuery(LargeRequest):
    """Gives a `QueryResult`. Refusals: `invalid` (wrong SQL, or more than a read), `limit`, `storage`."""

    SUBJECT = "wakeline.audit.query"

    query: Query


class RebuildViews(Request[Rebuilt]):
    """Deletes the projection's files, and makes it again from the store."""

    SUBJECT = "wakeline.audit.rebuild"
