"""Runs SQL on the log, and rebuilds its views."""

import sys

from wakeline.cli.connection import connect
from wakeline.cli.terminal import rows
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts.audit import MAX_RESULT_BYTES, MAX_ROWS, MAX_SQL_CHARS, Query
from wakeline.contracts.base import Refused
from wakeline.gateway.audit.spreadsheet import csv_lines
from wakeline.launcher import stdin

INCOMPLETE = 1
LIMITS = {"rows": f"{MAX_ROWS:,} rows", "bytes": f"{MAX_RESULT_BYTES:,} bytes"}


async def query(sql: str, *, as_json: bool, as_csv: bool) -> int:
    if as_json and as_csv:
        raise Refused("invalid", "choose --json or --csv, and not both")
    request = Query(sql=stdin.read_text("the query", MAX_SQL_CHARS) if sql == "-" else sql)
    async with connect() as connection:
        result = await connection.client.query(request)
    screen = Screen()
    if as_json:
        for row in rows.objects(result):
            screen.json(row)
    elif as_csv:
        sys.stdout.writelines(csv_lines(result))
    else:
        sys.stdout.writelines(rows.table_lines(result))
    sys.stdout.flush()
    if result.truncated is None:
        return 0
    complain(
        f"the result is incomplete: it stops after {len(result.rows):,} rows, at the limit of "
        f"{LIMITS[result.truncated]}. Select less, or page with WHERE seq > N ORDER BY seq"
    )
    return INCOMPLETE


async def rebuild(*, as_json: bool) -> None:
    async with connect() as connection:
        rebuilt = await connection.client.rebuild()
    if as_json:
        Screen().json(rebuilt.model_dump())
    else:
        Screen().result(f"Rebuilt the views from {rebuilt.events:,} events in {rebuilt.seconds:.1f} s.")
