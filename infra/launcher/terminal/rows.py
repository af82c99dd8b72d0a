"""A query's result as JSON objects, as CSV, or as a table."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from rich.cells import cell_len

from wakeline.contracts.audit import QueryResult
from wakeline.launcher.terminal.screen import one_line, plain

CELL_CHARS = 100
FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def objects(result: QueryResult) -> Iterator[dict[str, Any]]:
    names = [column.name for column in result.columns]
    return (dict(zip(names, row, strict=True)) for row in result.rows)


def csv_lines(result: QueryResult) -> Iterator[str]:
    decimals = [column.type.startswith("DECIMAL") and column.type.endswith(")") for column in result.columns]
    yield _csv_line([_inert(column.name) for column in result.columns])
    for row in result.rows:
        yield _csv_line([_csv_cell(value, is_decimal) for value, is_decimal in zip(row, decimals, strict=True)])


def table_lines(result: QueryResult) -> Iterator[str]:
    """One line a row, and every column, however narrow the terminal is."""
    names = [column.name for column in result.columns]
    cells = [[one_line(_text(value), CELL_CHARS) for value in row] for row in (names, *result.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(_is_number(row[index]) for row in result.rows) for index in range(len(names))]
    for row in (cells[0], ["-" * width for width in widths], *cells[1:]):
        yield "  ".join(map(_padded, row, widths, numeric)).rstrip() + "\n"


def _padded(cell: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if to_the_right else cell + padding


def _csv_line(cells: list[Any]) -> str:
    line = io.StringIO()
    # Text is always quoted, so that a spreadsheet which splits at semicolons finds no new cell inside it.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _csv_cell(value: Any, is_decimal: bool) -> Any:
    if value is None or is_decimal or _is_number(value):
        return value
    return _inert(_text(value))


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = plain(text)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def _text(value: Any) -> str:
    if value is None:
        return "NULL"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
