import json

import duckdb
import pytest

from tests.gateway.story import started
from wakeline.contracts.base import Refused
from wakeline.gateway.audit import querying

REFUSED = {
    "DELETE FROM events": "read-only",
    "WITH gone AS (DELETE FROM events RETURNING *) FROM gone": "read-only",
    "SELECT 1; DROP TABLE events": "read-only",
    "SELECT 1; SELECT 2": "one SQL statement",
    "-- nothing": "one SQL statement",
    "SET threads = 1": "read-only",
    "PRAGMA database_list": "read-only",
    "COPY events TO 'copy.csv'": "read-only",
    "LOAD httpfs": "read-only",
    "FROM checkpoint()": "not allowed",
    "FROM read_blob('notes.txt')": "not allowed",
    "FROM query('SELECT 1')": "not allowed",
    "DESCRIBE FROM duckdb_settings()": "not allowed",
    "SELECT (SELECT max(path) FROM system.main.DuckDB_Databases)": "not allowed",
    "FROM pg_catalog.pg_settings": "not allowed",
    "SELECT 'allowed_paths'.Current_Setting()": "not allowed",
    "SELECT setseed(0.5)": "not allowed",
    "SHOW allowed_paths": "SHOW TABLES",
    "SELEC 1": "syntax error",
    "SELECT nope FROM events": "nope",
    "SELECT 'x'::INTEGER": "convert",
    "SELECT 1\0; x": "NUL",
    "SELECT (repeat('[', 300) || repeat(']', 300))::JSON": "too deep",
}


@pytest.mark.parametrize("sql", REFUSED)
def test_sql_that_is_wrong_or_does_more_than_read_is_refused_in_one_line(empty, sql):
    with pytest.raises(Refused, match=REFUSED[sql]) as refusal:
        empty.run(sql)

    assert refusal.value.code == "invalid" and "\n" not in refusal.value.detail


def test_the_database_refuses_writes_and_files_without_the_guard(views, tmp_path, monkeypatch):
    views.add("s", started())
    (tmp_path / "notes.csv").write_text("a\nprivate\n")
    monkeypatch.setattr(querying, "check", lambda *_: None)

    for sql in (
        "WITH gone AS (DELETE FROM events RETURNING *) FROM gone",
        f"FROM '{tmp_path}/notes.csv'",
        "SET enable_external_access = true",
    ):
        with pytest.raises(Refused):
            views.run(sql)
    with pytest.raises(duckdb.PermissionException):
        views.projection.cursor().execute(f"COPY events TO '{tmp_path}/copy.csv'")
    assert views.rows("SELECT count(*) FROM events") == [(1,)]


@pytest.mark.parametrize(
    "sql",
    [
        "\ufeffSELECT 1\r\n;\r\n-- done\r\n",
        "WITH RECURSIVE n AS (SELECT 3 AS i UNION ALL SELECT i - 1 FROM n WHERE i > 1) SELECT min(i) FROM n",
        "SELECT count(*) FROM json_each('[7]'), unnest([1]), range(1)",
        "SELECT count(*) FROM information_schema.tables WHERE table_name = 'events'",
        "PIVOT (SELECT 'a' AS k) ON k IN ('a') USING count(*)",
        "SELECT count(*) FROM (SUMMARIZE SELECT seq FROM events)",
    ],
)
def test_ordinary_sql_is_let_through(empty, sql):
    assert empty.rows(sql) == [(1,)]


def test_every_type_comes_out_as_valid_json_with_no_digit_lost(empty):
    values = {
        "'nan'::DOUBLE": "NaN",
        "['-inf'::DOUBLE]": ["-Infinity"],
        "0.1::DOUBLE + 0.2::DOUBLE": 0.1 + 0.2,
        "-1.50": -1.5,
        "12345678901234567890.123456789": "12345678901234567890.123456789",
        f"{2**127 - 1}::HUGEINT": 2**127 - 1,
        r"'\xAA'::BLOB": r"\xAA",
        "INTERVAL 3 DAY": "3 days",
        "TIMESTAMPTZ '2026-01-02 03:00:00+02'": "2026-01-02T01:00:00Z",
        "'infinity'::TIMESTAMP": "infinity",
        "DATE '2026-01-02'": "2026-01-02",
        "MAP {1: {'a': NULL}}": {"1": {"a": None}},
        """'{"a": [1e999]}'::JSON""": {"a": ["1e999"]},
        "chr(0) || 'é'": "\0é",
        "NULL": None,
    }

    result = json.loads(empty.run(f"SELECT {', '.join(values)}").model_dump_json())

    assert result["rows"] == [list(values.values())]


def test_columns_of_one_name_are_all_kept(empty):
    result = empty.run("SELECT 1 AS a, 2 AS a, 3 AS a_1")

    assert ([column.name for column in result.columns], result.rows) == (["a", "a_1", "a_1_1"], [[1, 2, 3]])


def test_a_result_says_which_limit_cut_it_short(empty):
    whole = empty.run("FROM range(3) ORDER BY 1 DESC", max_rows=3)
    long = empty.run("FROM range(1_000_000_000_000)", max_rows=3)
    wide = empty.run("SELECT repeat('x', 3_000_000) FROM range(3)")

    assert (whole.rows, whole.truncated) == ([[2], [1], [0]], None)
    assert (long.rows, long.truncated) == ([[0], [1], [2]], "rows")
    assert (len(wide.rows), wide.truncated) == (2, "bytes")


def test_a_slow_query_is_interrupted(empty):
    with pytest.raises(Refused, match="time limit"):
        empty.run("SELECT sum(hash(range)) FROM range(1_000_000_000_000)", max_seconds=0.2)

    assert empty.rows("SELECT 1") == [(1,)]
