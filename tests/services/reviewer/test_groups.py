"""A command of several groups is judged group by group."""

import pytest

from tests.support.evidence import NEW, OLD, concluded, in_groups, judged, ran, split_of
from wakeline.contracts.split import ChangedPackage
from wakeline.services.workspace.checks.parts import as_one

X, Y = "test_a.py::test_x", "test_a.py::test_y"
B, C, BROKEN = "b" * 40, "c" * 40, "f" * 40
GREEN, RED, MORE = ran(passed=[X]), ran(failed=[X]), ran(passed=[X, Y])
TYPED, MISTYPED = ran(0, command="tsc"), ran(2, command="tsc", output="error TS2322")
COUNTED, MISCOUNTED = ran(0, command="t", output="3 passed"), ran(1, command="t", output="1 failed")
MISSING = ran(127, command="ruff", cannot_run="ruff: not found")


def both(pair):
    return in_groups(api=pair[0], web=pair[1])


@pytest.mark.parametrize(
    ("before", "after", "fault"),
    [
        ((RED, TYPED), (RED, MISTYPED), "`cd web && tsc` passed before this change, and fails now."),
        ((RED, GREEN), (RED, RED), f"Broken by this change: web/{X}."),
        ((RED, GREEN), (RED, ran(1, passed=[X])), "`cd web && pytest` passed before this change, and fails now."),
        ((ran(2, failed=["test_a.py"]), GREEN), (RED, ran(passed=[X], failed=[Y])), f"Broken by this change: web/{Y}."),
        ((RED, GREEN), (RED, ran(127, cannot_run="gone")), "`cd web && pytest` can no longer be run."),
        ((RED, MISTYPED), (GREEN, MISTYPED), None),
    ],
)
def test_one_red_group_hides_nothing_in_another(before, after, fault):
    judgement = judged(both(before), both(after))
    assert (judgement.faults, judgement.suite_green) == ((fault,) if fault else (), False)


def test_a_lint_group_is_blamed_if_it_passed_and_one_that_cannot_start_is_only_noted():
    def lint(last):
        return in_groups(a=MISSING, b=ran(1, command="eslint"), c=last)[0]

    assert judged(GREEN, GREEN, lint=(lint(TYPED), lint(MISTYPED))).faults == (
        "The lint `cd c && tsc` passed before this change, and fails now.",
    )
    unchanged = judged(GREEN, GREEN, lint=(lint(TYPED), lint(TYPED)))
    assert unchanged.passed and unchanged.summary.count("ruff: not found") == 1


@pytest.mark.parametrize(("other", "is_blamed"), [(TYPED, True), (MISSING, False)])
def test_a_new_lint_step_must_start_if_the_others_do(other, is_blamed):
    def lint(*steps):
        return as_one("npm run lint", [step.model_copy(update={"within": "npm run lint"}) for step, _ in steps])

    added = ran(127, command="prettier", cannot_run="prettier: not found")

    assert judged(GREEN, GREEN, lint=(lint(COUNTED, other), lint(COUNTED, other, added))).passed != is_blamed


def examine(kind, runs, **options):
    """A request for one group gets only that group's result."""

    def answer(check):
        whole = dict(zip(("api", "web"), runs[check.tree], strict=True))
        return in_groups(**{folder: run for folder, run in whole.items() if f"cd {folder} " in check.test})

    trees = {"old_tests": B, "new_tests": C}
    packages = (ChangedPackage(name="api", files=("a.py",), broken=BROKEN),) * (BROKEN in runs)
    split = split_of({}, {}, packages=packages, **{name: tree for name, tree in trees.items() if tree in runs})
    return concluded(split, answer, kind=kind, stage="branch", test=both(runs[OLD])[0].command, **options)


@pytest.mark.parametrize(
    ("kind", "runs", "missing"),
    [
        pytest.param("fix", {OLD: (RED, TYPED), NEW: (GREEN, TYPED)}, "", id="a fix"),
        pytest.param("fix", {OLD: (RED, MISTYPED), NEW: (GREEN, MISTYPED)}, "green", id="types were red"),
        pytest.param("fix", {OLD: (RED, MISSING), NEW: (GREEN, MISSING)}, "green", id="a group never ran"),
        pytest.param("fix", {OLD: (GREEN, MISTYPED), NEW: (GREEN, TYPED)}, "shown", id="types show nothing"),
        pytest.param("fix", {OLD: (GREEN, MISCOUNTED), NEW: (GREEN, COUNTED)}, "", id="a suite without names"),
        pytest.param("fix", {OLD: (COUNTED, MISTYPED), NEW: (COUNTED, TYPED)}, "shown", id="nor beside a count"),
        pytest.param("fix", {OLD: (MISCOUNTED, TYPED), NEW: (COUNTED, TYPED)}, "", id="a count beside types"),
        pytest.param("fix", {OLD: (RED, MISCOUNTED), NEW: (GREEN, ran(0, command="t"))}, "green kept shown", id="exit"),
        pytest.param("chore", {OLD: (GREEN, TYPED), B: (GREEN, MISTYPED), NEW: (GREEN, TYPED)}, "kept", id="bent"),
        pytest.param("chore", {OLD: (GREEN, MISTYPED), B: (GREEN, MISTYPED), NEW: (GREEN, TYPED)}, "kept", id="hidden"),
        pytest.param("chore", {OLD: (GREEN, TYPED), NEW: (GREEN, TYPED), BROKEN: (GREEN, MISTYPED)}, "connected"),
        pytest.param("chore", {OLD: (GREEN, TYPED), NEW: (GREEN, TYPED), BROKEN: (RED, TYPED)}, ""),
    ],
)
def test_which_claims_are_missing(kind, runs, missing):
    judgement, _ = examine(kind, runs)

    assert judgement.passed
    assert [name for name, claim in judgement.evidence.claims.items() if claim.is_gap] == missing.split()


@pytest.mark.parametrize(("types", "is_green"), [(TYPED, True), (MISTYPED, False)])
def test_quarantine_excuses_only_its_own_group(types, is_green):
    run = (ran(passed=[Y], failed=[X]), types)
    assert examine("chore", {OLD: run, NEW: run}, quarantine=["test_x"])[0].evidence.green.holds == is_green


def test_single_tests_run_only_their_group():
    runs = {OLD: (GREEN, GREEN), B: (GREEN, GREEN), C: (GREEN, ran(failed=[Y])), NEW: (GREEN, MORE)}
    judgement, asked = examine("fix", runs)

    assert judgement.evidence.gaps == []
    assert {(check.test, check.only) for check in asked if check.only} == {("(cd web && pytest)", (f"web/{Y}",))}


@pytest.mark.parametrize(
    ("builder", "old", "new", "is_shown", "whole_runs"),
    [
        pytest.param(TYPED, ran(passed=[X], failed=[Y]), MORE, True, 2, id="a build runs before single tests"),
        pytest.param(GREEN, ran(passed=[X], failed=[Y]), MORE, True, 5, id="a suite that builds"),
        pytest.param(GREEN, COUNTED, COUNTED, False, 3, id="failing for lack of the build shows nothing"),
    ],
)
def test_a_group_may_need_what_an_earlier_one_builds(builder, old, new, is_shown, whole_runs):
    def answer(check):
        if "cd api" not in check.test:
            return in_groups(web=ran(failed=[Y]) if new is MORE else MISCOUNTED)
        web = {OLD: GREEN if new is MORE else old, C: old, NEW: new}[check.tree]
        return in_groups(api=builder, web=web) if "cd web" in check.test else in_groups(api=builder)

    split, command = split_of({}, {}, new_tests=C), both((builder, new))[0].command
    judgement, asked = concluded(split, answer, kind="fix", stage="branch", test=command)

    assert (judgement.evidence.shown.holds, sum(not check.only for check in asked)) == (is_shown, whole_runs)
