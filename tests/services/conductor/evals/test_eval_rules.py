import pytest

from wakeline.contracts.evaluation import AnswerKey, CommitAccount, NewName
from wakeline.services.conductor.evals.goals import closed_issue, goal_of
from wakeline.services.conductor.evals.judging import answer_key, fault_in


@pytest.mark.parametrize(
    ("message", "goal"),
    [
        ("Fix it (#12)\r\n\r\nWhy.\r\n\r\nSigned-off-by: A <a@b.c>\r\nChange-Id: I12\r\n", "Fix it\n\nWhy."),
        ("Undo 1a2b3c4d, see https://example.com/a/b/pull/3/files now", "Undo, see now"),
        (f"Mend\n\n(cherry picked from commit {'1a' * 20})\nWakeline-Session: x", "Mend"),
        ("Note: 1000000 is defaced by #1a2b3c4d and '1a2b3c4d'",) * 2,
        ("Fixes #12\n\nCo-authored-by: A <a@b.c>", None),
        ("", None),
    ],
)
def test_a_goal_is_the_message_without_what_leads_to_the_commit(message, goal):
    assert goal_of(CommitAccount(message=message, names=()), None) == goal


def test_a_goal_quotes_the_fault_and_not_the_fix():
    account = CommitAccount(
        message="Use `return len(xs)`, not `return len(xs) - 1`", names=(), answer=["return len(xs)"]
    )
    goal = goal_of(account, "> -  return len(xs) - 1\n> +  return len(xs);")
    assert goal == "Use `[code left out]`, not `return len(xs) - 1`\n\n> -  return len(xs) - 1\n> +  [code left out];"


def test_a_goal_may_quote_a_signature():
    names = (NewName(path="a.py", name="f", signature="def f(x, strict=False):"),)
    account = CommitAccount(message="Add strict=False", names=names, answer=["strict=False"])
    assert goal_of(account, None).startswith("Add strict=False\n")


def test_a_goal_has_the_issue_and_the_new_names():
    names = (NewName(path="cart.py", name="Cart.total", signature="def total(self):"),)
    goal = goal_of(CommitAccount(message="Fixes #12", names=names), "> Issue: No total")
    assert goal.startswith("Fixes #12\n\n> Issue: No total\n\n")
    assert goal.endswith("\n- cart.py: `def total(self):` in `Cart`")


@pytest.mark.parametrize(
    ("message", "number"), [("Fix #387: None", 387), ("x\n\ncloses: GH-4", 4), ("x (#9)", None), ("Fixes a/b#3", None)]
)
def test_only_an_issue_that_the_commit_closes_is_linked(message, number):
    assert closed_issue(message) == number


BEFORE = dict.fromkeys(["old", "flake", "dropped"], "passed") | dict.fromkeys(["was_red", "red_once", "red"], "failed")
AFTER = dict.fromkeys(["old", "was_red", "red_once", "new", "flake", "random-1"], "passed") | {"red": "failed"}


@pytest.mark.parametrize(
    ("changes", "fault", "may_be_a_flake"),
    [
        ({}, None, None),
        ({"flake": "failed", "random-1": None, "random-2": "passed"}, None, None),
        ({"new": "failed"}, "Still not passing: new.", False),
        ({"new": "skipped", "was_red": None}, "Still not passing: new and 1 more.", False),
        ({"red_once": "failed"}, "It breaks red_once.", True),
        ({"old": None}, "It breaks old.", True),
        ({"random-1": "failed"}, "It breaks random-1.", True),
    ],
)
def test_an_attempt_must_do_as_well_as_the_real_commit(changes, fault, may_be_a_flake):
    key = answer_key(BEFORE, AFTER, shown=["new", "was_red"], unreliable=["flake"])
    tests = {name: status for name, status in (AFTER | changes).items() if status}
    found = fault_in(key, tests, exited_well=False)
    assert (found and found.sentence, found and found.may_be_a_flake) == (fault, may_be_a_flake)


def test_an_exit_code_decides_only_where_no_test_has_a_name():
    assert fault_in(AnswerKey(), {}, exited_well=True) is None
    assert fault_in(AnswerKey(), {}, exited_well=False).may_be_a_flake
    assert fault_in(AnswerKey(mended={"new"}), {}, exited_well=True)
