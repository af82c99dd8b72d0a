import time

import pytest
from pydantic import ValidationError

from tests.services.workspace.tools.editing import edit, pairs
from wakeline.services.workspace.tools.syntax_advice.files import new_faults
from wakeline.services.workspace.tools.syntax_advice.python import in_cell
from wakeline.services.workspace.tools.text_files import ToolError

NUMBERS = "".join(f"v{number} = {number}\n" for number in range(1, 61)).encode()
CODE = "def f(a):\r\n\tif a:  \r\n\t\treturn \u201cx\u201d\r\n\r\n\treturn a\u00a0+ 1\r\n    total = add(1, 2)\r\n"


def test_edits_are_made_in_order_and_shown_where_they_end_up():
    content, report = edit(NUMBERS, edits=pairs(("v50 =", "w ="), ("v1 = 1\n", "a\nb\n"), ("w =", "x =")))

    assert content == NUMBERS.replace(b"v50", b"x").replace(b"v1 = 1\n", b"a\nb\n")
    assert report.startswith("Edited a.txt in 3 places.\n     1\ta\n     2\tb\n")
    assert "   ...\n    49\tv48 = 48\n    50\tv49 = 49\n    51\tx = 50\n" in report


@pytest.mark.parametrize(
    ("second", "words"),
    [("v40 = 41", "closest match is at line 40"), ("v1 = 1\n", "an earlier edit"), ("v6", "at lines 6, 60")],
)
def test_the_edit_that_missed_is_named(second, words):
    with pytest.raises(ToolError, match=f"Edit 2 of 2 failed, so none was made: .*{words}"):
        edit(NUMBERS, edits=pairs(("v1 = 1\n", "a\n"), (second, "b")))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"old": "a"},
        {"new": "a"},
        {"old": "a", "new": "b", "edits": pairs(("c", "d"))},
        {"edits": [{"old_string": "a", "new_string": "b", "file_path": "other"}]},
        {"cell": 1},
        {"cell_action": "delete"},
        {"cell": 1, "cell_action": "delete", "old": "a"},
    ],
)
def test_a_call_that_could_mean_two_things_is_refused(arguments):
    with pytest.raises(ValidationError):
        edit(b"a", **arguments)


def test_a_forgotten_new_string_deletes_nothing():
    with pytest.raises(ValidationError, match="new_string is missing"):
        edit(b"a", "a")


def test_empty_arguments_count_as_left_out():
    assert edit(b"a", "", "", edits=pairs(("a", "b")), cell="", cell_type="code")[0] == b"b"
    assert edit(b"a", "a", "b", edits=[], cell="")[0] == b"b"


@pytest.mark.parametrize(
    ("old", "where", "differs"),
    [
        ("def f(a):\n    if a:  ", "lines 1-2", "tabs against spaces (the file has tabs)"),
        ("\tif a:\n", "line 2", "trailing spaces"),
        ('return "x"', "line 3", "curly quotes"),
        ("return a + 1", "line 5", "non-breaking spaces"),
        ("+ 1\n  total", "lines 5-6", "indentation"),
        ("     6\t    total = add(1, 2)", "line 6", "Read's line numbers, which are not in the file"),
        ("add(1,2)", "line 6", "spacing"),
        ("total = add(1, 3)", "line 6", "the text itself"),
        ("\u201d\n\treturn a", "lines 3-5", "blank lines, or lines that old_string leaves out"),
    ],
)
def test_a_miss_says_where_the_closest_match_is_and_what_differs(old, where, differs):
    with pytest.raises(ToolError) as miss:
        edit(CODE.encode(), old, "new")

    assert f"closest match is at {where}:" in str(miss.value) and f"What differs: {differs}." in str(miss.value)


@pytest.mark.parametrize("separator", ["\n", ";"])
def test_a_large_file_costs_little_time_and_few_words(separator):
    content = separator.join(f'value_{number} = call("{number}")' for number in range(60_000)).encode()
    started = time.thread_time()

    with pytest.raises(ToolError, match=r'call\("54321"\)') as miss:
        edit(content, "value_54321 = call('54321')", "new")
    report = edit(content, "call", "run", replace_all=True)[1]

    assert len(str(miss.value)) < 2000 and len(report) < 3500 and time.thread_time() - started < 5


@pytest.mark.parametrize(
    ("path", "before", "after", "line"),
    [
        ("a.py", "", "def f():\nreturn 1\n", 2),
        ("a.py", "", 'type A[T] = T\nx = f"{a["b"]}"\n  y = 1\n', 3),
        ("a.py", "x = = 1\n", "y = 1\nx = = 1\n", None),
        ("a.py", "x = = 1\ny = = 2\n", "x = 1\ny = = 2\n", None),
        ("a.py", "x = = 1\n", "if a\n    b\nx = = 1\n", 1),
        ("a.py", "", 'class A[\n  T = int,\n]: x = t"{a}\\d"\ntry: pass\nexcept A, B: pass\n', None),
        ("a.py", "", "lazy import a\ntype b[c, d: (int, str)] = c\ne = [*f for f in g]\nif a: type H = int\n", None),
        ("a.py", "", "def f():\n    await a\n", 2),
        ("a.py", "", "type A = int\nreturn 1  # noqa\n", 2),
        ("a.py", "print 'a'\n", "print 'b'\n", None),
        ("a.ts", "", "f(1)\nf(a b)\n", 2),
        ("a.c", "int f(void) {}\n", "int CDECL f(void) {}\n", None),
        ("a.c", "int CDECL f(void) {\n}\n", "int CDECL f(void) {\n  g(1;\n}\n", 2),
        ("a.ts", "", 'export type * from "a"\nconst a = ;\n', 2),
        ("a.ts", "const a = ;\n", "let b = 1\nconst a = ;\n", None),
        ("a.ts", "", 'interface A<in out T> {\n  <U>(a: U): T\n  <V>(b: V): T\n}\nf<typeof import("a")>()\n', None),
        ("a.jsx", "", 'const a = <a class="b" href="?c&d">R&D</a>\n', None),
        ("a.go", "", "package a\nfunc f() {\n  x :=\n}\n", 3),
        ("a.go", "", "package a\nvar b = new(1 + 2)\n", None),
        ("a.rs", "", "fn f() {\n  let a = 1\n  let b = 2;\n}\n", 2),
        ("a.rs", "", 'unsafe extern "C" { pub safe fn f(); }\n', None),
        ("A.java", "", "class A {\n  A() { int a = 1; super(); }\n  int b\n}\n", 3),
        ("a.c", "", "int f() {\n  return 1\n}\n", 2),
        ("a.c", "", "static void API_CALL f(void) EXPORTED {}\n", None),
        ("a.sh", "", "if a; then\n  b\ndone )\nfi\n", 3),
        ("tests/fixtures/a.py", "", "x = = 1\n", None),
    ],
)
def test_only_new_syntax_errors_are_reported(path, before, after, line):
    assert [fault.line for fault in new_faults(path, before, after)] == ([line] if line else [])


def test_thousands_of_errors_cost_little_time():
    started = time.thread_time()

    assert [fault.line for fault in new_faults("a.py", "", "a b\n" * 15_000)] == [1]
    assert time.thread_time() - started < 3


def test_ipython_is_no_syntax_error():
    assert not in_cell("", "%time a\nif a:\n    !ls \\\n  -l\nb = !ls\nb?\nawait c\nd = (1\n  % 2)")
    assert not in_cell("", "%%sql\nselect a from b")
    assert [fault.line for fault in in_cell("", "%time a\nb = (")] == [2]
