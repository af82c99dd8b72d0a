"""A query's result as CSV that a spreadsheet will not run."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from wakeline.contracts.audit import QueryResult
from wakeline.gateway.views.wording import plain

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def csv_lines(result: QueryResult) -> Iterator[str]:
    decimals = [column.type.startswith("DECIMAL") and column.type.endswith(")") for column in result.columns]
    yield _csv_line([_not_a_formula(column.name) for column in result.columns])
    for row in result.rows:
        yield _csv_line([_csv_cell(value, is_decimal) for value, is_decimal in zip(row, decimals, strict=True)])


def _csv_line(cells: list[Any]) -> str:
    line = io.StringIO()
    # Text is always quoted, so that a spreadsheet which splits at semicolons finds no new cell inside it.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _csv_cell(value: Any, is_decimal: bool) -> Any:
    if value is None or is_decimal or type(value) in (int, float):
        return value
    return _not_a_formula(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _not_a_formula(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = plain(text)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text
