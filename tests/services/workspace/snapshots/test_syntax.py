import json

import pytest

from wakeline.services.workspace.snapshots.syntax import fault

CELL = {"cell_type": "code", "metadata": {}, "source": [], "outputs": [], "execution_count": None}
NOTEBOOK = json.dumps({"cells": [CELL], "metadata": {}, "nbformat": 4})


def saved(text, *, on_windows):
    return ("\ufeff" + text.replace("\n", "\r\n") if on_windows else text).encode()


@pytest.mark.parametrize("on_windows", [False, True])
@pytest.mark.parametrize(
    ("path", "before", "after", "words"),
    [
        ("a.json", '{"a": 1}\n', '{"a": 1\n"b": 2}\n', "Expecting ',' delimiter: line 2"),
        ("a.json", '{"a": 1}', '{"a": 1,}', "not valid JSON"),
        ("a.json", '{"a": 1}', '{"a": 1} // one', "Extra data"),
        ("a.json", '{"a": 1}', '{"a": NaN}', "NaN"),
        ("a.json", '{"a": 1}', '{"a": "{{ a }}" "b": 2}', "delimiter"),
        ("a.json", '// c\n{"a": "//,]",}', '/* c\n*/\n{"a" 1}', "line 3"),
        ("a.json", '// c\n{"a": 1}', '// c\n{"a": "http://x", /* d */}', None),
        ("a.json", "{oops", "{oops again", None),
        ("a.json", '{"a": 1}', '{"a": {{ a }}}', None),
        ("web/tsconfig.base.json", '{"a": 1}', '{"a": 1, // why\n}', None),
        ("a.jsonl", "{}\n{}\n", "{}\n{\n", "line 2"),
        ("a.ipynb", NOTEBOOK, NOTEBOOK[:-1], "delimiter"),
        ("a.ipynb", NOTEBOOK, NOTEBOOK.replace('"outputs": [], ', ""), "cell 1 has no outputs"),
        ("a.toml", "a = 1\n", "a = 1\na = 2\n", "line 2"),
        ("Cargo.lock", "a = 1\n", "a = 2\n", None),
        ("a.yml", "a: 1\n", "a: 1\n b: 2\n", "line 2"),
        ("a.yml", "a: 1\n", "a: 1\nb:\n  a: 1\na: 2\n", "duplicate key 'a': line 4"),
        ("a.yml", "a: &x 1\nb: *x\n", "a: 1\nb: *x\n", "undefined alias"),
        ("a.yml", "a: 1\na: 2\n", "a: 1\na: [\n", "not valid YAML"),
        ("a.yml", "a: 1\n", "a: !Ref b\nc: ${{ d }}\n---\na: [a, a]\n", None),
        ("a.yml", "a: 1\n", "{{- if .On }}\na: {{ .A }}\n{{- end }}\n", None),
        ("chart/templates/a.yaml", "a: 1\n", "{{ if .On }}\na: 1\n{{ else }}\na: 2\n{{ end }}\n", None),
        pytest.param("a.yml", "a: 1\n", "[" * 500 + "]" * 500, None, id="deep"),
        ("pom.xml", '<?xml version="1.0" encoding="UTF-8"?>\n<a/>', "<a>\n<b></a>", "mismatched tag: line 2"),
        ("a.svg", "<a/>", "<a>R&D</a>", "not valid XML"),
        ("tox.ini", "[a]\nb = 1\n", "[a]\nb = 1\n[a]\n", "already exists"),
        ("a.txt", "{}", "{", None),
    ],
)
def test_a_change_may_not_make_a_file_less_readable(path, before, after, words, on_windows):
    found = fault(path, saved(after, on_windows=on_windows), lambda: saved(before, on_windows=on_windows))

    assert words in found if words else found is None
