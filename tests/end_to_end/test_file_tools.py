"""A coder finds, reads and edits a notebook, and a file whose path looks like a pattern."""

import json

from tests.support.crew import Crew, edit, finish, write
from tests.support.repositories import make_repository
from tests.support.scripted_model import call

PAGE = "app/[locale]/(shop)/page.tsx"
RAN = {"execution_count": 1, "metadata": {}, "outputs": [{"output_type": "stream", "name": "stdout", "text": ["5"]}]}


def notebook(source, **more):
    cell = {"cell_type": "code", "id": "sum", **RAN, **more, "source": source.splitlines(keepends=True)}
    return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, indent=1)


def test_a_coder_is_told_what_each_edit_did(world):
    page = "export function Page() {\n\tconst a = 1\n\treturn a\n}\n"
    make_repository(world.repo, {PAGE: page, "app/l/(shop)/page.tsx": page, "sum.ipynb": notebook('a = "5"\nprint(a)')})
    rename = {"old_string": "Page", "new_string": "Shop"}
    coder = [
        call("Glob", pattern=PAGE),
        call("Edit", file_path=PAGE, edits=[rename, {"old_string": "    return a", "new_string": "    return 2"}]),
        call("Edit", file_path=PAGE, edits=[rename, {"old_string": "a = 1", "new_string": "a = (2"}]),
        edit(PAGE, "(2", "2"),
        write("tool.py", "def f():\nreturn 1\n"),
        write("tool.py", "def f():\n    return 1\n"),
        call("Read", file_path="sum.ipynb"),
        edit("sum.ipynb", '"5"\nprint(a)', '"6"\nprint(a)'),
        finish(),
    ]

    result = world.run(Crew({"T1": coder}))

    told = [message["content"] for message in world.asked("T1")[-1].messages if message["role"] == "tool"]
    found, missed, broke, mended, wrote, _, cells = told[:7]
    assert found == PAGE
    assert "Edit 2 of 2 failed" in missed and "line 3" in missed and "tabs against spaces" in missed
    assert "     1\texport function Shop" in broke and "syntax error at line 2" in broke and "syntax" not in mended
    assert "New syntax error at line 2" in wrote
    assert "[Cell sum: code, 1 of 1]" in cells and '\ta = "5"' in cells
    assert world.delivered(result, PAGE).strip() == page.replace("Page", "Shop").replace("1", "2").strip()
    assert world.delivered(result, "sum.ipynb") == notebook('a = "6"\nprint(a)', execution_count=None, outputs=[])
    blamed = world.cli("blame", f"{PAGE}:1", "--repo", world.repo)
    assert PAGE in blamed.stdout and "Edit" in blamed.stdout
