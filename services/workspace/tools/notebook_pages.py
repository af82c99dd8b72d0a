"""A notebook as Read shows it: each cell's heading, its numbered source, and the text of its outputs."""

import re
from collections.abc import Iterator

from wakeline.contracts.tools.workspace import Read
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import clip, one_line
from wakeline.services.workspace.sandboxes.output import plain
from wakeline.services.workspace.snapshots.placeholders import SHORTEST_CUT_LINE
from wakeline.services.workspace.tools import text_files
from wakeline.services.workspace.tools.notebooks import BrokenNotebook, Cell, Notebook
from wakeline.services.workspace.tools.text_files import Row, ToolError, shortened

MAX_OUTPUT_CHARS = 1500
"""For all the outputs of one cell."""
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{60,}(?:\\n)?)+[A-Za-z0-9+/=]*")
_HEADING = re.compile(r"\s*\[Cell [\w-]+: \w+")


def page(content: bytes, tool: Read, secrets: Secrets) -> str:
    try:
        cells = Notebook(content).cells
    except BrokenNotebook as broken:
        lines = [_without_base64(line) for line in text_files.lines_of(content, secrets)]
        note = f"[This notebook cannot be read by cell: {broken}. Here is its text, which Edit can change.]"
        return f"{note}\n{text_files.numbered(lines, tool.offset, tool.limit, tool.column)}"
    if not cells:
        return "The notebook has no cells."
    ends = [cell.first_line + cell.source.removesuffix("\n").count("\n") for cell in cells]
    # An offset in the outputs or the metadata after the last cell's source is still within the file.
    offset = min(tool.offset, ends[-1]) if tool.offset <= content.count(b"\n") else tool.offset
    rows = (
        row
        for index, cell in enumerate(cells)
        if ends[index] >= offset
        for row in _rows(cell, f"{index + 1} of {len(cells)}", offset, secrets)
    )
    return text_files.page(rows, max(ends[-1], content.count(b"\n")), tool.limit, tool.column)


def refuse_as_content(content: str) -> None:
    if _HEADING.match(content):
        raise ToolError("Nothing was written. These are cells as Read shows them, but the file is JSON. Use Edit.")


def _rows(cell: Cell, place: str, offset: int, secrets: Secrets) -> Iterator[Row]:
    source = text_files.as_read(secrets.mask(cell.content.decode()))
    lines = source.removesuffix("\n").split("\n")
    heading = f"[Cell {cell.name}: {one_line(cell.kind, 20)}, {place}]"
    for index in range(max(offset - cell.first_line, 0), len(lines)):
        outputs = _outputs(cell, secrets) if index == len(lines) - 1 else ""
        line = _without_base64(lines[index]) if ";base64," in lines[index] else lines[index]
        yield Row(cell.first_line + index, line, heading, outputs)
        heading = ""


def _outputs(cell: Cell, secrets: Secrets) -> str:
    outputs = cell.data.get("outputs")
    if not isinstance(outputs, list) or not outputs:
        return ""
    text = "\n".join(_output_text(output).rstrip("\n") for output in outputs)
    text = clip(_without_base64(plain(text.encode(errors="replace"), secrets)), MAX_OUTPUT_CHARS)
    return "[Output]\n  | " + text.replace("\n", "\n  | ")


def _output_text(output: object) -> str:
    match output:
        case {"ename": name, "evalue": value, **rest}:
            return "\n".join([f"{name}: {value}", _joined(rest.get("traceback", ""), "\n")])
        case {"text": text}:
            return _joined(text)
        case {"data": dict(data)}:
            shown = next((kind for kind in ("text/markdown", "text/plain") if kind in data), None)
            others = [f"({kind} is not shown)" for kind in data if not shown or not kind.startswith("text/")]
            return "\n".join([*([_joined(data[shown])] if shown else []), *others])
    return "(an output of an unknown kind)"


def _joined(text: object, separator: str = "") -> str:
    return separator.join(map(str, text)) if isinstance(text, list) else str(text)


def _without_base64(text: str) -> str:
    """Enough of it is left for the cut to be recognised, should it be copied into a file."""
    return _BASE64.sub(lambda found: shortened(found[0], SHORTEST_CUT_LINE), text)
