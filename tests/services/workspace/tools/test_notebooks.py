import json
import re

import pytest

from tests.services.workspace.tools.editing import edit, pairs
from tests.support.dummies import armoured, github_token, key_lines
from wakeline.contracts.diffs import without_pictures
from wakeline.contracts.tools.workspace import Read
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.tools.notebook_pages import page
from wakeline.services.workspace.tools.text_files import ToolError

PICTURE = "iVBORw0KGgo" * 500
OUTPUTS = [
    {"name": "stdout", "output_type": "stream", "text": ["row\n"] * 2000},
    {"data": {"image/png": PICTURE, "text/plain": ["<Figure>"]}, "metadata": {}, "output_type": "display_data"},
    {"ename": "KeyError", "evalue": "'b'", "output_type": "error", "traceback": ["\x1b[31mKeyError\x1b[0m"]},
]
SAVED_BY = {
    "jupyter": lambda data: json.dumps(data, indent=1, ensure_ascii=False) + "\n",
    "colab": lambda data: json.dumps(data, indent=2),
    "windows": lambda data: "\ufeff" + json.dumps(data, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
    "script": json.dumps,
}


def code(source, outputs=()):
    ran = {"execution_count": 1 if outputs else None, "metadata": {}, "outputs": list(outputs)}
    return {"cell_type": "code", **ran, "source": source.splitlines(keepends=True)}


def text(source):
    return {"cell_type": "markdown", "metadata": {}, "source": source.splitlines(keepends=True)}


def saved(*cells, by="jupyter", minor=4):
    data = {"cells": cells, "metadata": {"version": "3.9", "by": "Zoë"}, "nbformat": 4, "nbformat_minor": minor}
    return SAVED_BY[by](data).encode()


def read(content, **arguments):
    return page(content, Read(file_path="a.ipynb", **arguments), Secrets())


TITLE, PLOT, EMPTY = text("# Café"), code('a = "é"\nplot(a)', OUTPUTS), code("")


@pytest.mark.parametrize("by", SAVED_BY)
@pytest.mark.parametrize(
    ("arguments", "cells"),
    [
        ({"old": '"é"\nplot(a)', "new": '"è"\nb = 1\nplot(a)'}, [TITLE, code('a = "è"\nb = 1\nplot(a)'), EMPTY]),
        ({"edits": pairs(("Café", "Bar"), ("plot", "show"))}, [text("# Bar"), code('a = "é"\nshow(a)'), EMPTY]),
        ({"cell": 1, "old": "a", "new": "o"}, [text("# Cofé"), PLOT, EMPTY]),
        ({"cell": 3, "new": "b\nc"}, [TITLE, PLOT, code("b\nc")]),
        ({"cell": 2, "new": "b", "cell_type": "markdown"}, [TITLE, text("b"), EMPTY]),
        ({"cell": 1, "new": "b", "cell_type": "code"}, [code("b"), PLOT, EMPTY]),
        ({"cell": 1, "new": "b", "cell_action": "insert_before"}, [code("b"), TITLE, PLOT, EMPTY]),
        ({"new": "b", "cell_action": "insert_after", "cell_type": "markdown"}, [TITLE, PLOT, EMPTY, text("b")]),
        ({"cell": 1, "cell_action": "delete"}, [PLOT, EMPTY]),
        ({"cell": 3, "cell_action": "delete"}, [TITLE, PLOT]),
    ],
)
def test_a_changed_notebook_is_as_its_own_editor_would_save_it(by, arguments, cells):
    assert edit(saved(TITLE, PLOT, EMPTY, by=by), path="a.ipynb", **arguments)[0] == saved(*cells, by=by)


@pytest.mark.parametrize("source", [["a = 1\n\nb = 2\n", "c"], ["a = 1\r\n", "c"], "a = 1\r\nc"])
def test_a_cell_that_is_edited_and_restored_has_its_bytes_again(source):
    content = saved({**EMPTY, "source": source})
    changed = edit(content, "c", "d", path="a.ipynb")[0]

    assert edit(changed, new="".join(source).replace("\r", ""), path="a.ipynb", cell=1)[0] == content != changed


def test_a_new_cell_has_an_id_where_the_format_has_them():
    content, report = edit(saved(minor=5), new="a = (", path="a.ipynb", cell_action="insert_after")
    name = json.loads(content)["cells"][0]["id"]

    assert f"New syntax error at line 10 (cell {name})" in report and f"[Cell {name}: code, 1 of 1]" in read(content)
    assert edit(content, path="a.ipynb", cell=name, cell_action="delete")[0] == saved(minor=5)


def test_cells_are_read_under_the_files_line_numbers_with_short_outputs():
    content = saved(TITLE, PLOT, text(f"![](data:image/png;base64,{PICTURE})"))
    shown = read(content)

    number = int(re.search(r"(\d+)\tplot\(a\)", shown)[1])
    assert b'"plot(a)"' in content.split(b"\n")[number - 1] and len(shown) < 4000
    assert "  | (image/png is not shown)\n  | KeyError: 'b'\n  | KeyError\n" in shown
    assert read(content, offset=number, limit=1).startswith(f"[Cell 2: code, 2 of 3]\n{number:6}\tplot(a)\n[Output]")


@pytest.mark.parametrize("by", ["jupyter", "script"])
def test_a_long_notebook_is_read_in_pages(by):
    content = saved(*(code(f"a_{number} = 1\n" * 20) for number in range(200)), by=by)
    pages = [read(content)]
    while more := re.search(r"offset=(\d+)", pages[-1]):
        pages.append(read(content, offset=int(more[1])))

    assert len(pages) > 1 and "".join(pages).count(" = 1") == 4000


def test_a_cells_secret_is_never_shown_and_stays_in_the_file():
    token = github_token(1)
    content = saved(code(f'key = "{token}"\na = 1', [{"output_type": "stream", "text": token}]))
    line = re.search(r"key = .*", read(content))[0]

    changed, report = edit(content, new=f"{line}\na = 2", path="a.ipynb", cell=1)

    assert changed == saved(code(f'key = "{token}"\na = 2')) and token not in read(content) + report


def test_outputs_are_not_taken_for_source_but_metadata_can_be_edited():
    content = saved(TITLE, PLOT)

    with pytest.raises(ToolError, match="source of any one cell"):
        edit(content, "<Figure>", "b", path="a.ipynb")
    assert edit(content, '"3.9"', '"3.12"', path="a.ipynb")[0] == content.replace(b"3.9", b"3.12")


def test_a_broken_notebook_says_why_and_can_be_mended():
    broken = saved(TITLE).replace(b'"markdown",', b'"markdown"')

    assert "not valid JSON: Expecting ',' delimiter: line 5" in read(broken) and '"cell_type"' in read(broken)
    with pytest.raises(ToolError, match="line 5"):
        edit(broken, new="b", path="a.ipynb", cell=1)
    assert edit(broken, 'markdown"', 'markdown",', path="a.ipynb")[0] == saved(TITLE)


def test_a_reviewers_diff_has_no_pictures():
    line = f'-      "image/png": "{PICTURE}\\n",\n'
    notebook, other = (f"diff --git a/{name} b/{name}\n@@ -1 +0,0 @@\n{line}" for name in ("a.ipynb", "a.json"))

    assert without_pictures(notebook + other) == notebook.replace(f"{PICTURE}\\n", "(base64)") + other


async def test_grep_searches_cells_as_read_shows_them(bench):
    key = key_lines()
    await bench.start({"a.ipynb": saved(PLOT, code(armoured(key))).decode()})

    hit = (await bench.call("Grep", pattern='^a = "|iVBOR')).output
    number = re.fullmatch(r'a.ipynb:(\d+):a = "é"', hit)[1]
    shown = (await bench.call("Read", file_path="a.ipynb")).output
    assert f'{number}\ta = "é"' in shown and key[5] not in shown
    assert key[5] not in (await bench.call("Grep", pattern=re.escape(key[5][:9]))).output
    assert (await bench.call("Write", file_path="a.ipynb", content=shown[:40])).is_error
