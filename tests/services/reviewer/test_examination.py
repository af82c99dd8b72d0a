"""Each test gives what the checks would say, by tree and run, and looks at which are asked for and what follows."""

import pytest

from tests.support.evidence import NEW, OLD, concluded, ran, split_of

A, B, ADDED = "tests/test_x.py::test_a", "tests/test_x.py::test_b", "tests/test_new.py::test_c"
MIXED = "b" * 40
GREEN = {A: "passed", B: "passed"}
RED = {A: "passed", B: "failed"}


def examine(old, new, *, paths=("src/x.py",), test="t", **options):
    """`old` and `new` list each run's results, or its exit code for a runner that names no tests."""

    def answer(check):
        tests = {OLD: old, NEW: new}[check.tree][check.run - 1]
        if isinstance(tests, int):
            return ran(tests)
        return ran(**{status: [name for name in tests if tests[name] == status] for status in set(tests.values())})

    return concluded(split_of({}, dict.fromkeys(paths, "x")), answer, kind="chore", test=test, **options)


def test_a_failure_is_blamed_only_after_a_second_run_on_both_trees():
    judgement, asked = examine([GREEN, GREEN], [RED, RED])

    assert (judgement.passed, judgement.broken, judgement.flaky) == (False, (B,), ())
    assert [(check.tree, check.run) for check in asked] == [(OLD, 1), (NEW, 1), (OLD, 2), (NEW, 2)]


def test_a_test_that_passes_the_second_time_is_flaky():
    judgement, _ = examine([GREEN, GREEN], [RED, GREEN])

    assert (judgement.passed, judgement.suite_green, judgement.flaky) == (True, True, (B,))


def test_a_test_that_also_fails_on_the_base_blames_no_task_but_is_not_green():
    judgement, _ = examine([GREEN, RED], [RED, RED])

    assert (judgement.passed, judgement.suite_green, judgement.flaky) == (True, False, (B,))


def test_a_flake_does_not_hide_a_real_break():
    judgement, _ = examine([GREEN, GREEN], [{A: "failed", B: "failed"}, RED])

    assert (judgement.passed, judgement.broken, judgement.flaky) == (False, (B,), (A,))


def test_a_new_test_gets_no_second_chance():
    judgement, asked = examine([GREEN], [{**GREEN, ADDED: "failed"}])

    assert (judgement.passed, len(asked)) == (False, 2)


def test_a_runner_that_names_no_tests_is_tried_again_too():
    assert examine([0, 0], [1, 0])[0].flaky == ("t",)
    assert not examine([0, 0], [1, 1])[0].passed


def test_repeat_demands_every_pass():
    assert len(examine([GREEN], [GREEN] * 3, repeat=3)[1]) == 4
    assert not examine([GREEN, GREEN], [GREEN, RED, GREEN, GREEN], repeat=3)[0].passed


def test_a_quarantined_failure_counts_against_nobody_and_is_named():
    judgement, _ = examine([GREEN], [RED], test="pytest", quarantine=["test_b"])
    through_make, _ = examine([GREEN], [RED], test="make test", quarantine=["test_b"])

    assert (judgement.passed, judgement.suite_green, judgement.quarantined) == (True, True, (B,))
    assert (through_make.passed, through_make.suite_green) == (True, False)
    assert not examine([GREEN] * 2, [{A: "failed", B: "failed"}] * 2, quarantine=["test_b"])[0].passed


def test_fast_commands_serve_a_task_only_if_they_cover_all_of_it():
    fast = {"src/**": "quick", "docs/": "spell"}

    def command(*paths, stage="task"):
        return examine([GREEN], [GREEN], paths=paths, stage=stage, test_fast=fast)[1][0].test

    assert command("src/a/b.py") == "quick"
    assert command("docs/a.md", "src/b.py") == "(quick) && (spell)"
    assert command("src/b.py", "setup.py") == command("src/b.py", stage="final") == "t"


@pytest.mark.parametrize(
    ("old", "new", "runs", "ending"),
    [
        ([], [GREEN], 1, "passes"),
        ([GREEN], [RED, RED], 3, "fails"),
        ([GREEN], [GREEN | {ADDED: "failed"}] * 2, 3, "fails"),
        ([GREEN], [RED, GREEN], 3, "passes"),
        ([RED], [RED | {ADDED: "failed"}], 2, "is doubted"),
        ([RED], [{A: "failed", B: "failed"}] * 2, 3, "fails"),
    ],
)
def test_a_change_is_blamed_only_for_what_it_breaks_under_ci(old, new, runs, ending):
    def answer(check):
        tests = {OLD: old, NEW: new}[check.tree][check.run - 1] if "CI=true" in check.test else GREEN
        named = {status: [name for name in tests if tests[name] == status] for status in ("passed", "failed")}
        return ran(**named, may_differ_in_ci="CI=true" not in check.test)

    judgement, asked = concluded(split_of({}, {"a.py": "x"}), answer, kind="chore")

    assert ("fails" if judgement.faults else "is doubted" if judgement.evidence.notes else "passes") == ending
    assert [check.test for check in asked[2:]] == ["export CI=true && (pytest)"] * runs


@pytest.mark.parametrize(
    ("old", "new", "new_in_ci"),
    [
        ({"passed": [A], "failed": [B]}, {"passed": [A, B]}, {"passed": [A], "failed": [B]}),
        ({"passed": [A]}, {"passed": [A], "skipped": [ADDED]}, {"passed": [A], "failed": [ADDED]}),
    ],
    ids=["a fix that does not hold there", "a new test that only CI runs"],
)
def test_a_failure_under_ci_that_cannot_be_blamed_is_told(old, new, new_in_ci):
    def answer(check):
        in_ci = "CI=true" in check.test
        return ran(**(old if check.tree == OLD else new_in_ci if in_ci else new), may_differ_in_ci=not in_ci)

    judgement, _ = concluded(split_of({}, {"a.py": "x"}), answer, kind="chore")

    assert judgement.passed and "may fail in CI" in judgement.evidence.notes[0]


@pytest.mark.parametrize(
    ("fails_at", "failing", "met_by_tests"),
    [(None, (), ()), ((NEW, 1), ("c",), ()), ((NEW, 2), ("c",), ()), ((MIXED, 1), (), ("c",))],
)
def test_a_counterexample_must_pass_each_repeat_and_is_flagged_if_only_test_files_make_it(
    fails_at, failing, met_by_tests
):
    def answer(check):
        return ran(int(bool(check.command) and (check.tree, check.run) == fails_at))

    split = split_of({}, {"tests/probe.sh": "x"}, old_tests=MIXED, old_tests_at_least=MIXED)

    judgement, _ = concluded(split, answer, kind="chore", repeat=2, counterexamples=("c",))

    assert (judgement.passed, judgement.counterexamples, judgement.met_by_tests) == (not failing, failing, met_by_tests)
    assert any("only with the changes to test files" in flag for flag in judgement.flags) == bool(met_by_tests)
