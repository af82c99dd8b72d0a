"""A Jupyter notebook's cells, and changes to them that leave every other byte of its JSON as its editor saved it."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from wakeline.contracts.base import digest_of
from wakeline.services.workspace.tools.text_files import ToolError

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[\s,:\ufeff]*")
_FIRST_INDENT = re.compile(r"\ufeff?\s*\{(\r?\n)([ \t]*)")
_ESCAPED_LETTER = re.compile(r"\\u(?<!\\\\u)(?!00[0-7])")
_LINE = r"[^\n]*\n|[^\n]+"
_NOT_RUN: Mapping[str, object] = {"execution_count": None, "outputs": []}
_FIRST_VERSION_WITH_IDS = 5


class BrokenNotebook(Exception):
    """Says why the file cannot be read by cell."""


class _Value(NamedTuple):
    data: Any
    start: int
    end: int


@dataclass(frozen=True)
class Cell:
    name: str
    """Its id, or else its number."""
    data: dict[str, Any]
    start: int
    end: int
    first_line: int
    """The line of the file at which its source starts, so that Read, Grep, diffs and blame agree. Where the file has
    several lines of source on one line, the numbers run ahead of the file's."""

    @property
    def kind(self) -> str:
        return str(self.data["cell_type"])

    @property
    def source(self) -> str:
        return "".join(self.data["source"])

    @property
    def content(self) -> bytes:
        return self.source.encode(errors="replace")


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


class Notebook:
    """Each change returns the file's new content."""

    def __init__(self, content: bytes) -> None:
        try:
            self._text = content.decode()
            self._data = json.loads(self._text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            raise BrokenNotebook(f"it is not valid JSON: {error}") from error
        if not isinstance(self._data, dict) or not isinstance(self._data.get("cells"), list):
            raise BrokenNotebook("it has no list of cells, as nbformat 4 has")
        self._layout = _FIRST_INDENT.match(self._text)
        self._list = self._members(self._text.index("{"))["cells"]
        ids = [_id_of(cell) for cell in self._data["cells"]]
        self.has_ids = all(ids) and len(set(ids)) == len(ids)
        self.cells = list(self._cells())

    @property
    def language(self) -> str:
        match self._data.get("metadata"):
            case {"language_info": {"name": str(name)}} | {"kernelspec": {"language": str(name)}}:
                return name.lower()
            case {"kernelspec": {"name": str(name)}} if "python" not in name:
                return name.lower()
        return "python"

    def index_of(self, name: str) -> int:
        names = [cell.name for cell in self.cells]
        for known in (names, [str(number) for number in range(1, len(names) + 1)]):
            if name in known:
                return known.index(name)
        raise ToolError(f"There is no cell {name[:80]!r} among its {len(names)}. Read shows each cell's name.")

    def with_sources(self, sources: Mapping[int, str]) -> bytes:
        """The outputs of these cells are cleared, since they came from other code."""
        changes = []
        for index, source in sources.items():
            members = self._members(self.cells[index].start)
            changes.append((members["source"], self._source_json(members["source"], source)))
            changes += [(members[key], json.dumps(empty)) for key, empty in _NOT_RUN.items() if key in members]
        return self._spliced(*((value.start, value.end, text) for value, text in changes))

    def with_kind(self, index: int, kind: str) -> bytes:
        cell = self.cells[index]
        dropped = ("attachments",) if kind == "code" else _NOT_RUN
        data = {key: value for key, value in cell.data.items() if key not in dropped} | {"cell_type": kind}
        return self._spliced((cell.start, cell.end, self._cell_json(data)))

    def with_new_cell(self, index: int, kind: str) -> bytes:
        data: dict[str, Any] = {"cell_type": kind, "metadata": {}, "source": []}
        new_id = digest_of(self._text.encode())[:8]
        if isinstance(minor := self._data.get("nbformat_minor"), int) and minor >= _FIRST_VERSION_WITH_IDS:
            data["id"] = new_id
        elif self.cells and _id_of(self.cells[0].data):
            data["metadata"] = {"id": new_id}
        text, before = self._cell_json(data), self._line_start(2)
        if not self.cells:
            return self._spliced((self._list.start, self._list.end, f"[{before}{text}{self._line_start(1)}]"))
        if index < len(self.cells):
            return self._spliced((self.cells[index].start, self.cells[index].start, f"{text},{before or ' '}"))
        return self._spliced((self.cells[-1].end, self.cells[-1].end, f",{before or ' '}{text}"))

    def without(self, index: int) -> bytes:
        cells = self.cells
        if len(cells) == 1:
            return self._spliced((self._list.start, self._list.end, "[]"))
        if index == 0:
            return self._spliced((cells[0].start, cells[1].start, ""))
        return self._spliced((cells[index - 1].end, cells[index].end, ""))

    def _cells(self) -> Iterator[Cell]:
        line, counted, free = 1, 0, 1
        for number, value in enumerate(self._values(self._list.start), 1):
            match value.data:
                case {"cell_type": str(), "source": str() | list() as parts} if all(isinstance(p, str) for p in parts):
                    source = self._members(value.start)["source"]
                case _:
                    raise BrokenNotebook(f"cell {number} needs a cell_type, and text as its source")
            start = self._text.index('"', source.start) if parts else source.start
            line, counted = line + self._text.count("\n", counted, start), start
            cell = Cell(_id_of(value.data) if self.has_ids else str(number), *value, first_line=max(line, free))
            free = cell.first_line + cell.source.count("\n") + 1
            yield cell

    def _values(self, start: int) -> Iterator[_Value]:
        """The items of the list that starts there, or an object's keys and values in turn."""
        at = start + 1
        while (gap := _BETWEEN_VALUES.match(self._text, at)) and self._text[gap.end()] not in "]}":
            data, at = _DECODER.raw_decode(self._text, gap.end())
            yield _Value(data, gap.end(), at)

    def _members(self, start: int) -> dict[str, _Value]:
        values = self._values(start)
        return {key.data: value for key, value in zip(values, values, strict=True)}

    def _source_json(self, old: _Value, source: str) -> str:
        """An item that stays keeps its spelling, since editors differ in what they escape and where they split."""
        if isinstance(old.data, str):
            return self._json(source)
        items = list(self._values(old.start))
        spelled = {item.data: self._text[item.start : item.end] for item in items}
        before, after = self._line_start(4), self._line_start(3)
        if items:
            before, after = self._text[old.start + 1 : items[0].start], self._text[items[-1].end : old.end - 1]
        between = self._text[items[0].end : items[1].start] if len(items) > 1 else f",{before or ' '}"
        unsplit = [re.escape(item) for item in spelled if item.endswith("\n") and item.count("\n") > 1]
        lines = [spelled.get(line) or self._json(line) for line in re.findall("|".join([*unsplit, _LINE]), source)]
        return f"[{before}{between.join(lines)}{after}]" if lines else "[]"

    def _cell_json(self, data: dict[str, Any]) -> str:
        """Its keys are in the order of another cell of its kind, or else sorted, as Jupyter has them."""
        data = {**_NOT_RUN, **data} if data["cell_type"] == "code" else data
        order = next((list(cell.data) for cell in self.cells if cell.data.keys() >= data.keys()), sorted(data))
        return self._json({key: data[key] for key in order if key in data}).replace("\n", self._line_start(2))

    def _json(self, value: object) -> str:
        return json.dumps(value, indent=self._layout[2] if self._layout else None, ensure_ascii=self._escapes_letters)

    @cached_property
    def _escapes_letters(self) -> bool:
        return self._text.isascii() and bool(_ESCAPED_LETTER.search(self._text))

    def _line_start(self, depth: int) -> str:
        """Empty for a file that is all on one line."""
        return self._layout[1] + self._layout[2] * depth if self._layout else ""

    def _spliced(self, *changes: tuple[int, int, str]) -> bytes:
        pieces, done = [], 0
        for start, end, text in sorted(changes):
            pieces += [self._text[done:start], text]
            done = end
        # Half of a surrogate pair becomes the escape that JSON has for it.
        return "".join([*pieces, self._text[done:]]).encode(errors="backslashreplace")


def _id_of(cell: object) -> str:
    """Colab keeps a cell's id in its metadata."""
    match cell:
        case {"id": str(found)} | {"metadata": {"id": str(found)}} if re.fullmatch(r"[\w-]{1,64}", found):
            return found
    return ""
