"""A query's result as JSON objects or as a table."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len

from wakeline.cli.terminal.screen import one_line
from wakeline.contracts.audit import QueryResult

CELL_CHARS = 100


def objects(result: QueryResult) -> Iterator[dict[str, Any]]:
    names = [column.name for column in result.columns]
    return (dict(zip(names, row, strict=True)) for row in result.rows)


def table_lines(result: QueryResult) -> Iterator[str]:
    names = [column.name for column in result.columns]
    numeric = [any(_is_number(row[index]) for row in result.rows) for index in range(len(names))]
    return (f"{line}\n" for line in aligned([list(map(_text, row)) for row in (names, *result.rows)], numeric))


def aligned(rows: Sequence[Sequence[str]], to_the_right: Sequence[bool]) -> Iterator[str]:
    """One line a row, and every column, however narrow the terminal is. The first row has the headings."""
    cells = [[one_line(value, CELL_CHARS) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in (cells[0], ["-" * width for width in widths], *cells[1:]):
        yield "  ".join(map(_padded, row, widths, to_the_right)).rstrip()


def _padded(cell: str, width: int, to_the_right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if to_the_right else cell + padding


def _text(value: Any) -> str:
    if value is None:
        return "NULL"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
