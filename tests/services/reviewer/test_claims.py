"""The four claims, as a table of runs. A is the base, D is delivered, B has the old tests and C the new."""

import pytest

from tests.support.evidence import NEW, OLD, concluded, ran, split_of
from wakeline.contracts.split import BROKEN_ON_PURPOSE, ChangedPackage
from wakeline.contracts.split import TestHunk as Hunk

TREES = {"A": OLD, "B": "b" * 40, "C": "c" * 40, "D": NEW, "C+": "e" * 40, "broken": "f" * 40, "B-": "1" * 40}
FILE = "tests/test_cart.py"
NAMES = {name: f"{FILE}::test_{name}" for name in "xyn"} | {
    "file": FILE,
    "x[1]": f"{FILE}::test_x[0x1]",
    "x[2]": f"{FILE}::test_x[0x2]",
}
STATUSES = {"+": "passed", "-": "failed", "~": "skipped"}
TIMEOUT = ran(137, timed_out=True)
HIDDEN = ran(0, failed=[NAMES["x"]], passed=[NAMES["y"]])
LAZY = ran(failed=[NAMES["n"]], output="ModuleNotFoundError")
LINTER = ran(1, output="a.py:1: error: x")
UNLOADED = ran(4, output=f"ImportError: {BROKEN_ON_PURPOSE}")


def run_of(text):
    """Such as "+x -y", or an exit code for a run that names no tests."""
    if not isinstance(text, str):
        return ran(text) if isinstance(text, int) else text
    return ran(**{status: [NAMES[w[1:]] for w in text.split() if w[0] == sign] for sign, status in STATUSES.items()})


def judge(kind, runs, split=None, **options):
    """A list gives a tree's first run, and then its later ones. Without B or C, the test side did not change."""
    by_tree = {TREES[name]: given if isinstance(given, list) else [given] for name, given in runs.items()}
    trees = {"old_tests": "B", "old_tests_at_least": "B-", "new_tests": "C", "new_tests_and_files": "C+"}
    fields = {field: TREES[name] for field, name in trees.items() if name in runs}
    fields["packages"] = (ChangedPackage(name="shop", files=("a.py",), broken=TREES["broken"]),) * ("broken" in runs)

    def answer(check):
        return run_of(by_tree[check.tree][0 if check.run == 1 and check.test else -1])

    return concluded(split_of({}, {}, **fields | (split or {})), answer, kind=kind, stage="branch", **options)


@pytest.mark.parametrize(
    ("kind", "runs", "missing"),
    [
        pytest.param("fix", {"A": "-x +y", "D": "+x +y"}, "", id="an old failure mended"),
        pytest.param("fix", {"A": "+x", "B": "+x", "C": "+x -n", "D": "+x +n"}, "", id="a regression test"),
        pytest.param("fix", {"A": "+x", "B": "+x", "C": "-x", "D": "+x"}, "", id="an old test made stricter"),
        pytest.param("fix", {"A": "-x +y", "B": "+x +y", "C": "-n +y", "D": "+n +y"}, "", id="a renamed test"),
        pytest.param("fix", {"A": "-file", "D": "+x +y"}, "", id="a file that loads again"),
        pytest.param("fix", {"A": "+x", "D": "+x"}, "shown", id="a comment"),
        pytest.param(None, {"A": "+x", "D": "+x"}, "shown", id="no kind"),
        pytest.param("feat", {"A": "+x", "B": "+x", "C": "+x +n", "D": "+x +n"}, "shown", id="a blind test"),
        pytest.param("feat", {"A": "+x", "B": "+x", "C": "+x ~n", "D": "+x +n"}, "shown", id="skipped on old code"),
        pytest.param("feat", {"A": "+x", "B": "+x", "C": ["+x -n", "+n"], "D": "+x +n"}, "shown", id="a flaky one"),
        pytest.param("feat", {"A": "+x", "B": "+x", "C": "-n", "D": ["+x +n", "-n"]}, "shown", id="it fails alone"),
        pytest.param("feat", {"A": "+x", "B": "+x", "C": TIMEOUT, "D": "+x +n"}, "shown", id="a cut run"),
        pytest.param("feat", {"A": "+x", "B": "+x", "C": "-file", "C+": "+n", "D": "+x +n"}, "", id="a new file"),
        pytest.param("fix", {"A": "+x", "B": "+x", "C": "-file", "C+": "+n", "D": "+x +n"}, "shown", id="as a fix"),
        pytest.param("fix", {"A": "+x", "B": "+x", "C": "-file", "C+": "-n", "D": "+x +n"}, "", id="and a bug too"),
        pytest.param("fix", {"A": "-x", "B": "-x", "C": "+x", "D": "+x"}, "kept shown", id="a bent test"),
        pytest.param("feat", {"A": "+x", "B": "-x", "C": "-x", "D": "+x"}, "kept", id="a changed expectation"),
        pytest.param("feat", {"A": "+x", "B": ["-x", "+x"], "C": "-x", "D": "+x"}, "", id="a flake in B"),
        pytest.param("feat", {"A": "+x", "B": ran(101), "C": "-x", "D": "+x"}, "kept", id="B does not compile"),
        pytest.param("chore", {"A": "+x", "B": "+x", "B-": "-x", "D": "+x"}, "kept", id="a file that may be code"),
        pytest.param("fix", {"A": "+x", "B": "+x", "C": LAZY, "C+": "+n", "D": "+x +n"}, "shown", id="a late import"),
        pytest.param("fix", {"A": "+x", "B": "+x", "C": "-n", "C+": "+n", "D": "+x +n"}, "", id="a missing data file"),
        pytest.param("fix", {"A": "-x +y", "D": "+x ~y"}, "kept", id="the code skips a test"),
        pytest.param("chore", {"A": "-x +y", "D": "~x +y"}, "kept", id="the code skips a failure"),
        pytest.param("chore", {"A": "-file +y", "D": "~file +y"}, "kept", id="the code skips a file"),
        pytest.param("chore", {"A": "+x +y", "B": "+x +y", "D": "+x"}, "kept", id="a dropped test"),
        pytest.param("chore", {"A": "+x +y", "B": "+x +y", "D": "+x ~y +n"}, "kept", id="a skip for a new test"),
        pytest.param("chore", {"A": ["+x[1]", "+x[2]"], "D": "+x[2]"}, "", id="names that differ on each run"),
        pytest.param("chore", {"A": "+x[1] +x[2]", "D": "+x[2]"}, "kept", id="a case that is gone"),
        pytest.param("fix", {"A": "-x", "D": 0}, "green kept shown", id="an early exit"),
        pytest.param("fix", {"A": ran(1, output="1 failed"), "D": 0}, "green kept shown", id="and with no names"),
        pytest.param("chore", {"A": "-x +y", "D": HIDDEN}, "green", id="exit 0"),
        pytest.param("fix", {"A": "-x -y", "D": "+x -y"}, "green", id="another old failure"),
        pytest.param("feat", {"A": ran(5), "B": ran(5), "C": "-file", "D": "+n"}, "", id="no tests at the base"),
        pytest.param("fix", {"A": 1, "D": 0}, "", id="exit codes"),
        pytest.param("fix", {"A": 0, "B": 0, "C": 1, "D": 0}, "", id="exit codes and a new test"),
        pytest.param("fix", {"A": 1, "B": 1, "C": 0, "D": 0}, "kept shown", id="exit codes and a bent test"),
        pytest.param("fix", {"A": 1, "D": 1}, "green kept shown", id="exit codes that settle nothing"),
        pytest.param("refactor", {"A": "+x", "D": "+x", "broken": "-file"}, "", id="a refactoring"),
        pytest.param("refactor", {"A": "+x", "D": "+x", "broken": "+x"}, "connected", id="of code nobody loads"),
        pytest.param("refactor", {"A": "+x", "D": "+x", "broken": LINTER}, "connected", id="a linter notices"),
        pytest.param("refactor", {"A": "+x", "D": "+x", "broken": UNLOADED}, "", id="conftest loads it"),
        pytest.param("refactor", {"A": "+x", "D": [TIMEOUT, "+x"], "broken": "-x"}, "", id="a frozen run"),
    ],
)  # fmt: skip
def test_which_claims_are_missing(kind, runs, missing):
    judgement, _ = judge(kind, runs)

    assert judgement.passed
    assert [name for name, claim in judgement.evidence.claims.items() if claim.is_gap] == missing.split()


def test_a_suite_that_never_ran_is_not_said_to_have_lost_or_changed_a_test():
    hunks = (Hunk(path=FILE, diff="+def test_n(): ...", tests=("test_n",), removes=False),)

    evidence = judge("feat", {"A": 1, "B": 1, "C": 1, "D": 1}, {"hunks": hunks})[0].evidence

    assert "it is unknown which passed then" in evidence.kept.sentence
    assert "no test can show the change" in evidence.shown.sentence
    assert not evidence.changed_expectations


def test_a_timeout_is_blamed_when_it_comes_twice():
    judgement, asked = judge("chore", {"A": "+x", "D": TIMEOUT})

    assert not judgement.passed and sum(check.tree == NEW for check in asked) == 2


@pytest.mark.parametrize(("kind", "is_missing"), [(None, False), ("docs", False), ("fix", True)])
def test_documentation_alone_needs_no_test_unless_it_is_called_a_fix(kind, is_missing):
    assert bool(judge(kind, {"A": "+x", "D": "+x"}, {"only_documentation": True})[0].evidence.gaps) == is_missing


def test_a_fix_with_a_new_test_runs_the_whole_suite_three_times():
    _, asked = judge("fix", {"A": "+x +y", "B": "+x +y", "C": "-n", "D": "+x +y +n"})

    assert [check.tree for check in asked if not check.only] == [TREES[name] for name in "ADB"]
    assert {check.only for check in asked} == {(), (NAMES["n"],)}


@pytest.mark.parametrize(
    ("kind", "runs", "asked_for"),
    [
        pytest.param("fix", {"A": "+x", "B": "+x", "C": "+x -n", "D": "+x +n"}, "A D B C C", id="it names its tests"),
        pytest.param("fix", {"A": 0, "B": 0, "C": 1, "D": 0}, "A D B C C", id="it names none"),
        pytest.param("fix", {"A": "-x +y", "D": "+x +y"}, "A D A", id="no test is added"),
        pytest.param("fix", {"A": "+x", "B": "+x", "C": "+x +n", "D": "+x +n"}, "A D B C", id="a blind test"),
        pytest.param("fix", {"A": 0, "B": 0, "C": UNLOADED, "C+": 1, "D": 0}, "A D B C C+ C+", id="a new file"),
    ],
)
def test_a_runner_that_cannot_choose_makes_only_the_runs_that_the_claims_need(kind, runs, asked_for):
    _, asked = judge(kind, runs)

    assert [check.tree for check in asked] == [TREES[name] for name in asked_for.split()]


def test_names_that_differ_on_each_run_show_nothing_however_many_they_are():
    def answer(check):
        drawn = [f"{NAMES['n']}[{check.check_id}-{n}]" for n in range(101)]
        return ran(passed=[NAMES["x"], *drawn * (check.tree != OLD)])

    judgement, _ = concluded(split_of({}, {}, new_tests=TREES["C"]), answer, kind="fix", stage="branch")

    assert judgement.evidence.shown.holds is False


def test_the_summary_says_when_shown_rests_on_loading():
    evidence = judge("feat", {"A": "+x", "B": "+x", "C": "-file", "D": "+x +n"})[0].evidence

    assert "rests on loading alone" in evidence.shown.sentence and evidence.tasks[0].rests_on_loading


def test_a_package_that_no_suite_loads_is_named():
    packages = (
        ChangedPackage(name="api", files=("a.py",), broken=TREES["broken"]),
        ChangedPackage(name="app", files=("b.swift",), broken=None),
    )

    evidence = judge("fix", {"A": "-x", "D": "+x", "broken": "-x"}, {"packages": packages})[0].evidence

    assert evidence.gaps == [] and ["b.swift, in app" in note for note in evidence.tasks[0].notes] == [True]


@pytest.mark.parametrize(("source", "holds"), [("p/fast.c", False), ("p/a.proto", True), ("examples/a.c", True)])
def test_a_run_on_an_old_build_of_changed_source_is_not_green(source, holds):
    """A Python file in the same change makes Shown hold, so the runs alone would pass this."""
    after = ran(passed=[NAMES["x"]], old_builds=("p/fast.abi3.so",))

    assert judge("fix", {"A": "-x", "D": after}, {"built_sources": (source,)})[0].evidence.green.holds == holds


def test_a_run_on_a_build_folder_that_could_not_be_renewed_is_not_green():
    translated = judge("fix", {"A": "-x", "D": ran(passed=[NAMES["x"]], old_builds=("de.mo",))})[0].evidence.green
    assert "de.mo" in str(translated)
    green = judge("fix", {"A": "-x", "D": ran(passed=[NAMES["x"]], old_builds=("lib/dist/",))})[0].evidence.green

    assert not green.holds and "lib/dist/" in green.sentence


def test_a_changed_expectation_comes_with_its_own_diff():
    def tests(x, y):
        return {FILE: f"def test_x():\n    assert x() == {x}\n" + "\n" * 9 + f"def test_y():\n    assert y() == {y}\n"}

    hunks = split_of(tests(1, 1), tests(2, "1.0")).hunks
    (changed,) = judge("feat", {"A": "+x +y", "B": "-x +y", "C": "-x +y", "D": "+x +y"}, {"hunks": hunks})[
        0
    ].evidence.changed_expectations

    assert changed.tests == (NAMES["x"],) and "-    assert x() == 1\n+    assert x() == 2" in changed.diff
    assert "y()" not in changed.diff
