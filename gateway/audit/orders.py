"""What the host and its DuckDB process say to each other: a word, a space and JSON, on one line."""

from typing import Literal

from wakeline.contracts.base import Message

MEMORY_BYTES = 2**30
"""What DuckDB may count. The process may have twice as much."""

Order = Literal["open", "create", "add", "query"]
"""`create` takes a `purge_seq`, `add` pages with tabs between them, and `query` a `Query`."""
DONE = b"done"
REFUSED = b"refused"

BROKEN = "storage"
"""The code of a refusal that a new file might cure."""
OUT_OF_TIME = "the query was stopped at its time limit"


class Position(Message):
    """What a projection holds, and which store it came from."""

    seq: int
    ends: dict[int, str]
    """The ids of its first and last events, by `seq`."""
    purge_seq: int
    """The last `SECRET_PURGED` when its file was made, or 0."""
