import pytest

from wakeline.services.kit.command_groups import groups, joined, steps


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("(cd a && x) && (cd b && y)", ["cd a && x", "cd b && y"]),
        ("(x -k ')' $(y)) &&\n  (z; w)\n", ["x -k ')' $(y)", "z; w"]),
        ("( (x) && (y) ) && (z)", ["x", "y", "z"]),
        ("cd .. && (x) && (y || z)", ["cd .. && x", "cd .. && (y || z)"]),
        ("cd a && (serve & x) && (y 2>&1)", ["cd a && (serve & x)", "cd a && y 2>&1"]),
        ("build && (x) && (y)", None),
        ("(x) && (y) || true", None),
        ("(x) && (y) | tee log", None),
        ("(x) && (y) # && (z)", None),
        ("(x) && (y", None),
        ("(x) &&", None),
        ("", None),
    ],
)
def test_only_a_chain_of_parenthesised_groups_comes_apart(command, expected):
    assert groups(command) == (expected or [command])


@pytest.mark.parametrize(
    ("script", "count"),
    [
        ("a 2>&1 | b && c 'x && y' && d \"$(e && f)\" && [ -f g ]", 4),
        ("export A=$PWD && a && b", 3),
        ("export A=$(mktemp) && a && b", 1),
        ("trap stop EXIT && a && b", 1),
        ("serve & a && b", 1),
        ("if a && b; then c; fi", 1),
        ("[[ a && b ]]", 1),
        ("a && { b && c; }", 1),
    ],
)
def test_steps_are_what_the_shell_would_run_one_after_another(script, count):
    assert len(steps(script)) == count


def test_commands_that_overlap_are_joined_with_each_group_once():
    assert joined(["(cd a && x) && (cd b && y)", "(cd b && y)", "z"]) == "(cd a && x) && (cd b && y) && (z)"
    assert joined(["z", "z"]) == "z"
