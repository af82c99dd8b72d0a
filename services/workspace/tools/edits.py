"""The Edit tool: makes all of a call's changes to a file or a notebook, or none, and words the result."""

from collections.abc import Iterator, Sequence
from itertools import islice

from wakeline.contracts.masks import MASKS
from wakeline.contracts.tools.workspace import Edit, Replacement
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.snapshots.syntax import decoded
from wakeline.services.workspace.tools.closest_match import closest
from wakeline.services.workspace.tools.notebooks import BrokenNotebook, Notebook, is_notebook
from wakeline.services.workspace.tools.passages import MAX_PLACES, Passage
from wakeline.services.workspace.tools.syntax_advice import python
from wakeline.services.workspace.tools.syntax_advice.fault import Fault
from wakeline.services.workspace.tools.syntax_advice.files import new_faults
from wakeline.services.workspace.tools.text_files import ToolError, as_read, excerpt, require_text

MAX_SHOWN_LINES = 40
MAX_SHOWN_CHARS = 3000
MAX_SYNTAX_NOTES = 3


def edited(content: bytes, tool: Edit, secrets: Secrets) -> tuple[bytes, str]:
    """The new content, and what to tell the agent."""
    require_text(content)
    if notebook := _notebook_to_edit(content, tool, secrets):
        return (_change_cell if tool.is_of_whole_cell else _replace_in_cells)(notebook, tool, secrets)
    passage = Passage(content, secrets)
    count = _replace_each([passage], tool.replacements)
    new = passage.content()
    notes = _worded(new_faults(tool.file_path, decoded(content), decoded(new)), passage)
    return new, "\n".join([_headline(tool, count), *_bounded(passage.changed_lines()), *notes])


def notes_on_rewrite(path: str, previous: bytes, content: bytes, secrets: Secrets) -> list[str]:
    """The new syntax errors of a file that Write has written."""
    faults = new_faults(path, decoded(previous), decoded(content))
    return _worded(faults, Passage(content, secrets)) if faults else []


def _notebook_to_edit(content: bytes, tool: Edit, secrets: Secrets) -> Notebook | None:
    """None if the call is about the file's own text, as when it changes a notebook's metadata or mends its JSON."""
    names_a_cell = tool.is_of_whole_cell or bool(tool.cell)
    if not is_notebook(tool.file_path):
        if names_a_cell:
            raise ToolError("Only a notebook (.ipynb) has cells. Give old_string and new_string, and no cell.")
        return None
    try:
        notebook = Notebook(content)
    except BrokenNotebook as broken:
        if names_a_cell:
            raise ToolError(f"Its cells cannot be edited: {broken}. Mend its text with old_string.") from broken
        return None
    old = tool.replacements[0].old_string
    if names_a_cell or '"' not in old or any(Passage(cell.content, secrets).find(old, old) for cell in notebook.cells):
        return notebook
    return None if Passage(content, secrets).find(old, old) else notebook


def _replace_in_cells(notebook: Notebook, tool: Edit, secrets: Secrets) -> tuple[bytes, str]:
    chosen = [notebook.index_of(tool.cell)] if tool.cell else range(len(notebook.cells))
    passages = {index: _passage_of(notebook, index, secrets) for index in chosen}
    count = _replace_each(list(passages.values()), tool.replacements)
    changed = {index: passage for index, passage in passages.items() if passage.is_changed}
    content, rows = _with_cells(notebook, changed)
    return content, "\n".join([_headline(tool, count), *rows])


def _change_cell(notebook: Notebook, tool: Edit, secrets: Secrets) -> tuple[bytes, str]:
    """With no cell named, a new one goes before the first or after the last."""
    is_after = tool.cell_action == "insert_after"
    index = notebook.index_of(tool.cell) + is_after if tool.cell else len(notebook.cells) * is_after
    later = notebook.cells[index + (tool.cell_action == "delete") :] if tool.cell_action != "replace" else []
    notes = ["[The cells after it have new numbers.]"] if later and not notebook.has_ids else []
    if tool.cell_action == "delete":
        done = f"Edited {tool.file_path}: deleted cell {notebook.cells[index].name}."
        return notebook.without(index), "\n".join([done, *notes])
    if tool.cell_action != "replace":
        notebook = Notebook(notebook.with_new_cell(index, tool.cell_type or "code"))
    elif tool.cell_type and tool.cell_type != notebook.cells[index].kind:
        notebook = Notebook(notebook.with_kind(index, tool.cell_type))
    passage = _passage_of(notebook, index, secrets)
    passage.rewrite(tool.new_string or "")
    content, rows = _with_cells(notebook, {index: passage} if passage.is_changed else {})
    verb = "replaced" if tool.cell_action == "replace" else "inserted"
    done = f"Edited {tool.file_path}: {verb} cell {passage.cell} ({one_line(notebook.cells[index].kind, 20)})."
    return content, "\n".join([done, *rows, *notes])


def _passage_of(notebook: Notebook, index: int, secrets: Secrets) -> Passage:
    cell = notebook.cells[index]
    return Passage(cell.content, secrets, cell.first_line, cell.name)


def _with_cells(notebook: Notebook, changed: dict[int, Passage]) -> tuple[bytes, list[str]]:
    """The notebook's new content, and the rows that show what has changed."""
    sources = {index: passage.content().decode() for index, passage in changed.items()}
    content = notebook.with_sources(sources)
    cells, rows, notes = Notebook(content).cells, [], []
    for index, passage in changed.items():
        before, passage.first_line = notebook.cells[index], cells[index].first_line
        cleared = ", whose old outputs are cleared" if before.data.get("outputs") else ""
        rows += [f"[Cell {passage.cell}{cleared}]", *islice(passage.changed_lines(), MAX_SHOWN_LINES)]
        if before.kind == "code" and notebook.language == "python":
            notes += _worded(python.in_cell(before.source, sources[index]), passage)
    return content, [*_bounded(iter(rows)), *notes[:MAX_SYNTAX_NOTES]]


def _replace_each(passages: Sequence[Passage], replacements: Sequence[Replacement]) -> int:
    """Returns how many places have changed."""
    count = 0
    for number, replacement in enumerate(replacements, 1):
        try:
            count += _replace(passages, replacement)
        except ToolError as error:
            if len(replacements) == 1:
                raise
            said = f"Edit {number} of {len(replacements)} failed, so none was made: {error}"
            if any(each.text.count("\n") != each.original.count("\n") for each in passages):
                said += "\nLines are numbered as the edits before it would leave them."
            raise ToolError(said) from error
    return count


def _replace(passages: Sequence[Passage], replacement: Replacement) -> int:
    old, new = (text.replace("\r\n", "\n") for text in (replacement.old_string, replacement.new_string))
    if not old:
        raise ToolError("old_string is empty. To create a file, use Write.")
    if old == new:
        raise ToolError("old_string and new_string are the same.")
    found = {passage: matches for passage in passages if (matches := passage.find(old, new))}
    count = sum(map(len, found.values()))
    if count == 0:
        raise ToolError(_miss(passages, old, new))
    if count > 1 and not replacement.replace_all:
        places = [(passage, each.start()) for passage, matches in found.items() for each in matches[:MAX_PLACES]]
        lines = list(dict.fromkeys(f"{passage.line_at(at)}{_in_cell(passage)}" for passage, at in places[:MAX_PLACES]))
        listed = f"line{'s' * (len(lines) > 1)} {', '.join(lines)}{' and further on' * (count > MAX_PLACES)}"
        raise ToolError(f"old_string occurs {count} times, at {listed}. Add the lines around it, or set replace_all.")
    for passage, matches in found.items():
        passage.replace(matches, old, new)
    return count


def _miss(passages: Sequence[Passage], old: str, new: str) -> str:
    if any(passage.as_shown(old) in as_read(passage.original) for passage in passages):
        return "old_string is not in the file any more: an earlier edit of this call changes that text."
    said = ["old_string is not in the file."]
    if passages and passages[0].cell:
        where = f"cell {passages[0].cell}" if len(passages) == 1 else "any one cell"
        said = [f"old_string is not in the file, as the source of {where}."]
    if any(MASKS.search(passage.text) for passage in passages):
        said.append("Secrets in it are masked, so copy each mask as Read shows it.")
    near = [(each, passage) for passage in passages if (each := closest(as_read(passage.text), passage.as_shown(old)))]
    if not near:
        return " ".join([*said, "Nothing in it is close. Read it again, and copy the text exactly."])
    match, passage = max(near, key=lambda pair: pair[0].likeness)
    if new.strip() and new not in old and new in match.text[max(match.start - len(new), 0) : match.end + len(new)]:
        said.append("new_string is there already, so this edit may have been made.")
    return " ".join([*said, match.describe(passage.first_line, _in_cell(passage))])


def _in_cell(passage: Passage) -> str:
    return f" (cell {passage.cell})" if passage.cell else ""


def _headline(tool: Edit, count: int) -> str:
    return f"Edited {tool.file_path}" + (f" in {count} places." if count > 1 else ".")


def _bounded(rows: Iterator[str]) -> Iterator[str]:
    room = MAX_SHOWN_CHARS
    for number, row in enumerate(rows):
        if number == MAX_SHOWN_LINES or (room := room - len(row)) < 0:
            yield "[Further changes are not shown.]"
            return
        yield row


def _worded(faults: Sequence[Fault], passage: Passage) -> list[str]:
    """A fault's line is quoted from the masked text, which has the same lines."""
    lines, notes = as_read(passage.text).removesuffix("\n").split("\n") if faults else [], []
    for fault in faults[:MAX_SYNTAX_NOTES]:
        index = min(fault.line, len(lines)) - 1
        number, kind = passage.first_line + index, "New syntax error" if fault.is_certain else "Likely new syntax error"
        notes.append(f"[{kind} at line {number}{_in_cell(passage)}: {fault.reason}]")
        notes.append(f"{number:6}\t{excerpt(lines[index], fault.column)}")
    return notes
