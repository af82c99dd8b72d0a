"""Copies of a whole SQLite store: a backup, and the move to PostgreSQL. Neither counts until it has verified."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.groups import in_groups
from wakeline.contracts.integrity import Verification
from wakeline.event_store.database import Transaction, open_database
from wakeline.event_store.integrity import verify
from wakeline.event_store.sqlite import FILE_NAME, MOVED, SqliteDatabase

BATCH = 500
COPIED_AS_THEY_ARE = ("leases", "blob_chunks", "purged_blobs", "blob_names")


def back_up(folder: Path, destination: Path) -> Verification:
    """The destination appears whole or not at all, and only its owner can read it."""
    _require_store(folder)
    try:
        if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
            raise Refused("conflict", f"{destination} already exists; name a new or empty folder")
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".wakeline-") as scratch:
            draft = Path(scratch, "store")
            draft.mkdir(mode=0o700)
            with closing(SqliteDatabase(folder)) as source:
                source.copy_to(draft / FILE_NAME)
            with closing(SqliteDatabase(draft)) as copy, copy.transaction(commit=False) as log:
                found = _verified(verify(log, None), "no backup was made")
            _fsync(draft)
            draft.replace(destination)
            _fsync(destination.parent)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Refused("storage", f"{destination} cannot be written: {cause}") from error
    return found


def move_to_postgres(folder: Path, url: str) -> Verification:
    """The SQLite file stays, but no longer opens. A move that was cut off can be run again."""
    _require_store(folder)
    with closing(SqliteDatabase(folder, alone=True)) as source, closing(open_database(url)) as target:
        with source.transaction(commit=False) as old:
            expected = _verified(verify(old, None), "nothing was moved")
            with target.transaction(commit=True) as new:
                if not new.head():
                    _copy(old, new)
                elif verify(new, expected.anchor).fault or not expected.anchor:
                    raise Refused("conflict", "that PostgreSQL database already holds another log; name an empty one")
                _verified(verify(new, expected.anchor), "nothing was moved")
        try:
            (folder / MOVED).write_text("This store has moved to PostgreSQL. Delete this file to use it again.\n")
        except OSError as error:
            raise Refused("storage", f"the log is copied, but {folder} cannot be marked: {error.strerror}") from error
    return expected


def _copy(old: Transaction, new: Transaction) -> None:
    for batch in in_groups(old.records(), BATCH):
        new.insert(batch)
    for table in COPIED_AS_THEY_ARE:
        new.cursor.execute(f"DELETE FROM {table}")  # With no events, nothing can name what is there.
        for row in old.cursor.stream(f"SELECT * FROM {table}", ()):
            new.cursor.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", tuple(row))


def _require_store(folder: Path) -> None:
    if not (folder / FILE_NAME).is_file():
        raise Refused("not_found", f"there is no store in {folder}")


def _verified(found: Verification, consequence: str) -> Verification:
    if found.fault:
        raise Refused("damaged", f"event {found.fault.seq} {found.fault.problem}, so {consequence}")
    return found


def _fsync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
