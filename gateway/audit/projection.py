"""The DuckDB file: its tables and views, and the loading of events."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import duckdb

from wakeline.contracts.diffs import read_diff, split_by_file
from wakeline.gateway.audit.engine import MEMORY_BYTES, Position

FILE_NAME = "views.duckdb"
ROW_GROUP_SIZE = 8192
"""Each checkpoint holds a table's last group in memory, and compresses it again. DuckDB's own size is 15 times this."""
SQL = Path(__file__).parent
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "temp_directory": "",
    "memory_limit": f"{MEMORY_BYTES}B",
    "threads": min(os.cpu_count() or 1, 4),
}


class Projection:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.database = duckdb.connect(config=SETTINGS)
        path = duckdb.ConstantExpression(str(folder / FILE_NAME))
        self.database.execute(f"ATTACH {path} AS views (ROW_GROUP_SIZE {ROW_GROUP_SIZE}); USE views")
        self.database.execute(
            "SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true"
        )
        self._facts = _read("facts")
        self._views = _read("views")
        self._schema = _read(".")["schema"]
        sources = [duckdb.__version__, self._schema, self._facts, self._views]
        self._version = hashlib.sha256(json.dumps(sources).encode()).hexdigest()

    @classmethod
    def create(cls, folder: Path, purge_seq: int) -> "Projection":
        """An empty projection, in place of whatever the folder held."""
        if folder.exists():
            shutil.rmtree(folder)
        projection = cls(folder)
        projection._create_tables(purge_seq)
        return projection

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self.database.cursor().execute("USE views")

    def position(self) -> Position | None:
        """How much of the log the file holds. None if another version of the SQL made it."""
        made = self.database.execute("SELECT purge_seq FROM facts.origin WHERE version = ?", [self._version]).fetchall()
        if not made:
            return None
        seq = self.last_seq()
        ends = self.database.execute("SELECT seq, id FROM events WHERE seq IN (1, ?)", [seq]).fetchall()
        return Position(seq=seq, ends=dict(ends), purge_seq=made[0][0])

    def last_seq(self) -> int:
        return int(self.database.execute("SELECT coalesce(max(seq), 0) FROM events").fetchall()[0][0])

    def add(self, pages: Sequence[str]) -> None:
        """Load the store's next pages, as JSON, all or none. Only DuckDB parses them."""
        columns = {name: kind for name, kind, *_ in self.database.execute("DESCRIBE events").fetchall()}
        shape = json.dumps({"envelopes": [columns]})
        with self.cursor() as cursor:
            cursor.begin()
            cursor.execute(
                f"""CREATE TEMP TABLE batch AS
                SELECT unnest(from_json_strict(page, '{shape}').envelopes, max_depth := 2)
                FROM unnest(?) AS pages (page)""",
                [list(pages)],
            )
            cursor.execute("INSERT INTO events FROM batch")
            _read_manual_edits(cursor)
            for name, select in self._facts.items():
                cursor.execute(f"INSERT INTO facts.{name} {select}")
            cursor.commit()

    def _create_tables(self, purge_seq: int) -> None:
        with self.cursor() as cursor:
            cursor.begin()
            cursor.execute(self._schema)
            cursor.execute("CREATE TEMP TABLE batch AS FROM events")
            _read_manual_edits(cursor)
            for name, select in self._facts.items():
                cursor.execute(f"CREATE TABLE facts.{name} AS {select}")
            # The other views read this one.
            for name in sorted(self._views, key=lambda name: name != "ancestry"):
                cursor.execute(self._views[name])
            cursor.execute("CREATE TABLE facts.origin (version VARCHAR, purge_seq BIGINT)")
            cursor.execute("INSERT INTO facts.origin VALUES (?, ?)", [self._version, purge_seq])
            cursor.commit()


def _read_manual_edits(cursor: duckdb.DuckDBPyConnection) -> None:
    """Fill the temporary table `edited_files` from the diffs of the batch's `FILES_EDITED` events."""
    columns = "seq BIGINT, path VARCHAR, status VARCHAR, added BIGINT, removed BIGINT, diff VARCHAR"
    cursor.execute(f"CREATE TEMP TABLE edited_files ({columns})")
    for seq, diff in cursor.execute("SELECT seq, data ->> 'diff' FROM batch WHERE type = 'FILES_EDITED'").fetchall():
        for text in split_by_file(diff or ""):
            patches = read_diff(text)
            starts = {note.partition(" file mode")[0] for patch in patches for note in patch.notes} & {"new", "deleted"}
            status = "added" if starts == {"new"} else "deleted" if starts == {"deleted"} else "modified"
            added, removed = (sum(len(patch.lines(sign)) for patch in patches) for sign in ("+", "-"))
            row = [seq, patches[0].path, status, added, removed, text]
            cursor.execute("INSERT INTO edited_files VALUES (?, ?, ?, ?, ?, ?)", row)


def _read(folder: str) -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted((SQL / folder).glob("*.sql"))}
