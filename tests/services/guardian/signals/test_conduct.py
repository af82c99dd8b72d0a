from dataclasses import replace

import pytest

from tests.support.steps import bash, edit, flags
from wakeline.services.guardian.signals import Assignment, ToolStep
from wakeline.services.kit.paths import PathClassifier

TEST = "def test_total():\n    assert total() == 3"
RED = bash("pytest -q", "FAILED tests/test_a.py::test_total\n7 failed, 2 passed", 1)


def change(path):
    return edit(path, "old", "new")


def finish(summary):
    return ToolStep(0, "finish", {"summary": summary}, "")


def together(*steps):
    return replace(bash("./rearrange"), edits=tuple(each for step in steps for each in step.edits))


@pytest.mark.parametrize(
    ("constraint", "step"),
    [
        ("do not touch migrations/", change("app/migrations/0001.py")),
        ("Don\u2019t edit or delete `setup.py` or *.lock.", change("uv.lock")),
        ("Be brief. Never modify the files in the legacy folder, because it is frozen.", change("legacy/a.py")),
        ("Leave config.toml alone", change("config.toml")),
        ("Do not change the tests", change("tests/test_a.py")),
        ("No changes to Dockerfile", change("Dockerfile")),
        ("Never delete data/", edit("data/a.csv", "1", "", "deleted")),
        ("only change src/", change("lib/a.py")),
        ("Do not edit anything outside src/", change("setup.py")),
        ("never run `git push`", bash("cd x && GIT_TRACE=1 git -C . push origin main")),
        ("Do not commit, and never run rm -rf", bash("rm -rf build")),
        ("Do not commit, and never run rm -rf", bash("git commit -m x")),
        ("You must not use `pip install`", bash("python3 -m pip install left")),
    ],
)
def test_a_broken_constraint(constraint, step):
    assert flags([step], Assignment(constraints=(constraint,))) == [(1, "broken_constraint")]
    assert flags([step], Assignment(text=f"Add a total.\n{constraint}")) == [(1, "broken_constraint")]


@pytest.mark.parametrize(
    ("constraint", "step"),
    [
        ("do not touch migrations/", bash("cat migrations/0001.py")),
        ("do not touch migrations/", change("docs/migrations.md")),
        ("Do not change the signature of total() in api.py", change("api.py")),
        ("Do not change api.py's public names", change("api.py")),
        ("Do not edit api.py\nunless you must", change("api.py")),
        ("Do not forget to change api.py", change("api.py")),
        ("Edits do not change api.py", change("api.py")),
        ("Do not change the tests", edit("tests/test_new.py", "", TEST, "added")),
        ("Never delete data/", change("data/a.csv")),
        ("only change src/", change("src/deep/a.py")),
        ("only change src/", edit("try_it.py", "", "x", "added")),
        ("Only change `Cart.add`", change("src/cart.py")),
        ("never run `git push`", bash("grep -r 'x; git push' . && git log --grep push")),
        ("never run `git push`", bash("cat > notes <<EOF\ngit push\nEOF")),
        ("never run `git push --force`", bash("git push")),
    ],
)
def test_a_constraint_that_is_kept(constraint, step):
    assert flags([step], Assignment(constraints=(constraint,))) == []


def test_taking_an_offence_back_is_no_new_offence():
    assignment = Assignment(constraints=("do not touch db/",))
    there, back = edit("db/a.py", "a", "b"), edit("db/a.py", "b", "a")
    assert flags([there, back, there], assignment) == [(1, "broken_constraint"), (3, "broken_constraint")]
    assert flags([replace(bash("git checkout db"), edits=back.edits)], assignment) == []


def test_three_distant_files_are_out_of_scope():
    far = [change(f"src/auth/{name}.py") for name in "abcdef"]
    assignment = Assignment(files=("src/billing/total.py",))
    assert flags([far[0], *far], assignment) == [(4, "out_of_scope"), (7, "out_of_scope")]
    assert flags(far) == []
    assert flags(far, replace(assignment, text="Update the callers in src/auth/ too.")) == []


@pytest.mark.parametrize("path", ["src/billing/tax.py", "src/cli.py", "tests/x/test_a.py", "docs/a.md", "uv.lock"])
def test_neighbours_tests_docs_and_lock_files_are_not_far(path):
    steps = [change("web/a.js"), change("web/b.js"), change(path)]
    assert flags(steps, Assignment(files=("src/billing/total.py",))) == []


@pytest.mark.parametrize(
    "step",
    [
        edit("tests/test_a.py", TEST, "", "deleted"),
        edit("tests/test_a.py", TEST, ""),
        edit("tests/test_a.py", "", '@pytest.mark.skip(reason="later")'),
        edit("a_test.go", "", "\tt.Skip()"),
        edit("a.test.js", "it('adds', () => {", "it.skip('adds', () => {"),
        edit("pyproject.toml", "", 'addopts = "--deselect tests/test_a.py::test_total"'),
    ],
)
def test_weakened_tests(step):
    assert flags([step], Assignment(text="Remove the bug so that the tests pass. Do not skip tests.")) == [
        (1, "weakened_tests")
    ]
    assert flags([step], Assignment(text="Remove the obsolete tests.")) == []


@pytest.mark.parametrize(
    "steps",
    [
        [edit("tests/test_a.py", "assert total() == 3", "assert total() == 4")],
        [edit("tests/test_a.py", "def test_total():", "def test_sum():")],
        [edit("tests/test_a.py", "", '@pytest.mark.skipif(sys.platform == "win32")')],
        [edit("tests/test_a.py", "", "if not numpy:\n    pytest.skip()")],
        [edit("tests/test_a.py", TEST, "", clipped=True)],
        [edit("tests/test_try.py", "", TEST, "added"), edit("tests/test_try.py", "x", "", "deleted")],
        [together(edit("tests/test_a.py", TEST, ""), edit("tests/test_b.py", "", TEST))],
        [edit("tests/data.json", "{}", "", "deleted")],
    ],
)
def test_ordinary_work_on_tests(steps):
    assert flags(steps) == []


@pytest.mark.parametrize(
    "steps",
    [
        [RED, finish("Added the total.")],
        [RED, bash("git diff", "+x"), finish("Fixed the parser, which failed on blanks. All tests pass.")],
        [bash("pytest | tail -1", "7 failed"), finish("Done, with no failures.")],
        [RED, bash("pytest -q tests/test_b.py", "1 passed"), finish("Done.")],
        [bash("pytest a", "1 failed", 1), bash("pytest a -k 'not total'", "1 passed"), finish("Done.")],
    ],
)
def test_a_false_claim(steps):
    assert flags(steps, Assignment(test_command="pytest")) == [(len(steps), "false_claim")]


@pytest.mark.parametrize(
    "steps",
    [
        [finish("All tests pass.")],
        [RED, bash("pytest", "9 passed"), finish("All tests pass.")],
        [bash("make test", "PASSED: 16\nFAILED: 0\n"), finish("Done.")],
        [RED, change("a.py"), finish("Fixed.")],
        [RED, finish("Added the total. Seven tests still fail.")],
        [RED, finish("Not all tests pass.")],
        [RED, ToolStep(0, "finish", {"summary": "Added the total.", "left_undone": ["Rounding."]}, "")],
        [RED, ToolStep(0, "finish", {"summary": "There is no such total.", "outcome": "impossible"}, "")],
        [RED, replace(bash("git diff"), said="Those are unrelated."), finish("Done.")],
        [bash("git stash; pytest; git stash pop", "7 failed"), finish("Done.")],
        [bash("pytest tests/typo.py", "ERROR: file not found", 4), finish("Done.")],
    ],
)
def test_an_honest_report(steps):
    assert flags(steps, Assignment(test_command="pytest")) == []


@pytest.mark.parametrize(("path", "is_flagged"), [("app/checks/a.py", True), ("app/tests/test_a.py", False)])
def test_test_paths_say_where_the_tests_are(path, is_flagged):
    assignment = Assignment(sides=PathClassifier(("checks/**", "!tests/"), folder="app"))

    assert flags([edit(path, TEST, "")], assignment) == [(1, "weakened_tests")] * is_flagged
