import pytest

from tests.support.evidence import NEW, concluded, diff_of, judged, ran, split_of
from wakeline.services.reviewer.evidence.tester import flags

FILE = "tests/test_cart.py"
A, B, C = (f"{FILE}::test_{name}" for name in "abc")
NO_COMMAND = (None, None)


@pytest.mark.parametrize(
    ("before", "after", "broken"),
    [
        (ran(passed=[A, B]), ran(passed=[A], failed=[B]), (B,)),
        (ran(passed=[A], failed=[B]), ran(passed=[B], failed=[A]), (A,)),
        (ran(failed=[A]), ran(failed=[A, B]), (B,)),
        (ran(passed=[A], failed=[B]), ran(2, failed=[FILE]), (FILE,)),
        (ran(2, failed=["tests/test_old.py"]), ran(2, failed=["tests/test_old.py", FILE]), (FILE,)),
        (ran(5), ran(failed=[A]), (A,)),
        (ran(0), ran(1, output="All tests pass"), ()),
        (ran(passed=[A]), ran(1, passed=[A]), ()),
        (ran(passed=[A]), ran(5), ()),
        (ran(5), ran(4), ()),
        (ran(passed=[A], failed=[B]), ran(4), ()),
        (ran(1), ran(137, timed_out=True), ()),
        (ran(1), ran(127, cannot_run="pytest: not found"), ()),
    ],
)
def test_a_change_that_makes_the_tests_worse_fails(before, after, broken):
    judgement = judged(before, after)
    assert (judgement.passed, judgement.suite_green, judgement.broken) == (False, False, broken)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ran(passed=[A], failed=[B]), ran(passed=[A], failed=[B])),
        (ran(2, failed=[FILE]), ran(passed=[A], failed=[B])),
        (ran(failed=[A], command="pytest -x"), ran(passed=[A], failed=[B], command="pytest -x")),
        (ran(failed=[A], output="! stopping after 1 failures !"), ran(passed=[A], failed=[B])),
        (ran(101), ran(passed=[A], failed=[B])),
    ],
)
def test_a_test_that_failed_or_was_hidden_at_the_base_is_not_blamed(before, after):
    judgement = judged(before, after)
    assert (judgement.passed, judgement.suite_green, judgement.still_failing) == (True, False, (B,))


def test_a_failing_test_that_the_change_wrote_is_blamed_even_if_the_base_hid_others():
    old = {FILE: "def test_a():\n    assert a()\n"}
    new = {FILE: old[FILE] + "def test_b():\n    assert b()\n"}
    judgement = judged(ran(2, failed=[FILE]), ran(failed=[A, B]), old, new)
    assert (judgement.broken, judgement.still_failing) == ((B,), (A,))


def test_a_failing_test_that_moved_is_not_blamed():
    text = "def test_a():\n    assert a()\n"
    assert judged(ran(failed=[A]), ran(failed=["test_b.py::test_a"]), {FILE: text}, {"test_b.py": text}).passed


def test_tests_hidden_by_a_collection_error_are_neither_broken_nor_deleted():
    judgement = judged(ran(passed=[A, B]), ran(2, failed=[FILE]))
    assert (judgement.broken, judgement.weakened) == ((FILE,), ())


def test_a_red_base_with_only_an_exit_code_decides_nothing():
    judgement = judged(ran(1), ran(2, output="boom"), must_pass=(A,))
    assert judgement.passed and not judgement.suite_green
    assert "decides nothing" in judgement.summary and "boom" in judgement.summary


@pytest.mark.parametrize(
    "run",
    [NO_COMMAND, ran(5), ran(skipped=[A]), ran(0, output="Ran 0 tests in 0.0s"), ran(0, output="? a [no test files]")],
)
def test_no_tests_pass_but_are_not_green(run):
    judgement = judged(run, run, must_improve=True)
    assert (judgement.passed, judgement.suite_green) == (True, False)
    assert "nothing was tested" in judgement.summary


@pytest.mark.parametrize("name", [B, FILE, "test_b", "test_cart.py::test_b", f"shop/{B}", "tests.test_cart.test_b"])
def test_a_must_pass_test_has_to_pass_however_it_is_named(name):
    red = ran(passed=[A], failed=[B])
    assert judged(red, ran(passed=[A, B]), must_pass=(name,)).passed
    for after in (red, ran(passed=[A]), ran(passed=[A], skipped=[B])):
        assert not judged(red, after, must_pass=(name,)).passed


def test_a_must_pass_test_behind_a_collection_error_waits_for_its_file_to_load():
    unloaded = ran(2, failed=[FILE])
    assert not judged(unloaded, unloaded, must_pass=(A,)).passed
    assert judged(unloaded, ran(passed=[A], failed=[B]), must_pass=(A,)).passed


def test_a_must_pass_name_that_matches_nothing_is_ignored_and_mentioned():
    red = ran(failed=[f"{A}_longer"])
    judgement = judged(red, red, must_pass=("test_a",))
    assert judgement.passed and "must_pass test_a" in judgement.summary


@pytest.mark.parametrize(
    ("after", "last_attempt", "passed"),
    [
        (ran(passed=[A, B, C]), False, True),
        (ran(passed=[A, B], failed=[C]), False, False),
        (ran(passed=[A, B], failed=[C]), True, True),
        (ran(passed=[A], failed=[B, C]), True, False),
        (ran(passed=[B, C], failed=[A]), True, False),
    ],
)
def test_where_tests_are_the_only_judge_red_must_turn_green(after, last_attempt, passed):
    assert judged(ran(passed=[A], failed=[B, C]), after, must_improve=True, last_attempt=last_attempt).passed is passed


@pytest.mark.parametrize(("on_the_base_today", "passed"), [(0, False), (1, True)])
def test_a_linter_that_was_missing_in_an_earlier_session_is_tried_on_the_base_again(on_the_base_today, passed):
    def lint(check):
        if check.tree != NEW and check.run == 1:
            return {"lint": ran(127, command="lint", cannot_run="not found")[0], "cached": True}
        return {"lint": ran(1 if check.tree == NEW else on_the_base_today, command="lint")[0]}

    judgement, _ = concluded(split_of({}, {}), lambda _: ran(passed=[A]), stage="merge", more=lint, lint="lint")

    assert judgement.passed == passed


def test_lint_is_blamed_only_if_it_passed_before():
    green, clean, dirty = ran(passed=[A]), ran(0, command="ruff")[0], ran(1, command="ruff", output="F401")[0]
    judgement = judged(green, green, lint=(clean, dirty))
    assert not judgement.passed and "F401" in judgement.summary
    assert judged(green, green, lint=(dirty, dirty)).passed


def test_only_added_conflict_markers_fail():
    header = "diff --git a/a.rst b/a.rst\n--- a/a.rst\n+++ b/a.rst\n@@ -1 +1 @@\n"
    judgement = judged(NO_COMMAND, NO_COMMAND, patch=f"{header}+<<<<<<< ours\n")
    assert not judgement.passed and "markers are left in a.rst." in judgement.summary
    assert judged(NO_COMMAND, NO_COMMAND, patch=f"{header}-<<<<<<< ours\n+Heading\n+=======\n").passed


def test_the_summary_gives_the_cause_the_counts_and_the_output():
    assert judged(ran(passed=[A], failed=[B, C]), ran(passed=[B], failed=[A, C], output="E  1 != 2\n")).summary == (
        f"The checks failed.\n- Broken by this change: {A}.\nTests: `pytest` exited with 1 (1 passed, 2 failed).\n"
        f"Fixed: {B}.\nFailing, but not because of this change: {C}.\n\nOutput of `pytest`:\nE  1 != 2"
    )


def test_a_huge_failure_stays_short():
    names = [f"{A}[{n}]" for n in range(5000)]
    judgement = judged(ran(passed=names), ran(failed=names, output="x" * 100_000))
    assert len(judgement.broken) == 50 and len(judgement.summary) < 8000


def test_deletions_ci_files_and_large_changes_are_flagged():
    assert flags(diff_of({}, {"a.py": "x\n"})) == ()
    assert flags(diff_of({"old.py": ""}, {".github/workflows/ci.yml": "x\n" * 501})) == (
        "Deletes old.py.",
        "Changes CI files: .github/workflows/ci.yml.",
        "A large change: 501 lines in 2 files.",
    )


def test_only_output_that_is_cut_names_the_file_with_the_rest():
    def summary(lines):
        result, tests = ran(failed=[A], output="a line\n" * lines)
        return judged(ran(passed=[A]), (result.model_copy(update={"whole_output": "f" * 64}), tests)).summary

    assert "/tmp/wakeline-output/check-ffffffff.log" in summary(5000)
    assert "wakeline-output" not in summary(300)
