"""A key-value cache in a SQLite file, which several processes may share."""

import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from wakeline.contracts.groups import in_groups

KEYS_AT_ONCE = 500
LOCK_SECONDS = 2
MAX_BYTES = 2**30
_BYTES_IN_USE = (
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_DROP_THE_OLDEST_QUARTER = (
    "DELETE FROM shelf WHERE rowid IN (SELECT rowid FROM shelf ORDER BY rowid LIMIT (SELECT count(*) / 4 FROM shelf))"
)

logger = logging.getLogger(__name__)


class DiskCache:
    """Its calls block. A file that is deleted, damaged or full gives cache misses, and never an error."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        with self._ignoring_errors(), self._open() as database:
            for some in in_groups(keys, KEYS_AT_ONCE):
                marks = ",".join("?" * len(some))
                found.update(database.execute(f"SELECT key, value FROM shelf WHERE key IN ({marks})", some))
        return found

    def put(self, values: Mapping[str, bytes]) -> None:
        with self._ignoring_errors(), self._open() as database, database:
            database.executemany("INSERT OR REPLACE INTO shelf VALUES (?, ?)", values.items())
            if database.execute(_BYTES_IN_USE).fetchone()[0] > MAX_BYTES:
                database.execute(_DROP_THE_OLDEST_QUARTER)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path, timeout=LOCK_SECONDS)) as database:
            # Files from earlier releases have a table of this name.
            database.execute("CREATE TABLE IF NOT EXISTS shelf (key TEXT PRIMARY KEY, value BLOB NOT NULL)")
            yield database

    @contextmanager
    def _ignoring_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError) as error:
            logger.warning("the cache %s is not usable: %s", self._path, error)
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self._path.unlink(missing_ok=True)
