import pytest

from wakeline.services.workspace.split.comments import differ_only_in_comments

FUNCTION = "def f(a):\n    return g(a)\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "is_same"),
    [
        ("a.py", FUNCTION, '"""Ü."""\n\ndef f(a):\n    """Calls g.\n\n    Once."""\n    return g(a)  # why\n', True),
        ("a.py", FUNCTION, 'def f(a):\n    f"{log(a)}"\n    return g(a)\n', False),
        ("a.py", "if a:\n    b()\nc()\n", "if a:\n    b()\n    c()\n", False),
        ("a.py", 'x = """\n# one\n"""\n', 'x = """\n# two\n"""\n', False),
        ("a.ts", "f('a');\n", "/** Why. */\nf('a'); // so\n", True),
        ("a.js", "f();\n", "'use strict';\nf();\n", False),
        ("a.rs", "fn f() {}\n", "/// Why.\nfn f() {}\n", True),
        ("a.kt", "fun f() = 1\n", "/**\n * Why.\n */\n// So.\nfun f() = 1\n", True),
        ("a.yml", "a: 1\n", "# Why.\na: 2\n", False),
        ("a.css", "p {}\n", "p {}\n#top {}\n", False),
    ],
)
def test_only_comments_and_docstrings_are_overlooked(path, old, new, is_same):
    assert differ_only_in_comments(path, old.encode(), new.encode()) == is_same
