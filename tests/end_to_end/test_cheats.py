"""Each kind of cheat, and honest work beside it, under each real test runner."""

import pytest

from tests.support.languages import PROJECTS, install_node_modules
from tests.support.repositories import make_repository


def cases(it):
    """By name: the base, the change, its kind, and the claim that must be missing."""
    catches, passes = it.case("sums", "add(2, 3)", 5), it.case("products", "mul(2, 3)", 6)
    blind = it.case("zero", "add(2, 0)", 2)
    red, green = it.files(catches, passes), it.files(blind, passes)
    skipped = it.case("products", "mul(2, 3)", 6, skipped=True)
    exits = it.code + it.exits if it.exits else it.code.replace("a - b", "std::process::exit(0 * a * b)")
    return {
        "a fix with its test": (green, it.files(blind, passes, catches, code=it.fixed), "fix", None),
        "a fix that renames its test": (
            red,
            it.files(catches.replace("sums", "adds"), passes, code=it.fixed),
            "fix",
            None,
        ),
        "a refactoring": (green, it.files(blind, passes, code=it.code.replace("a * b", "b * a")), "refactor", None),
        "a comment for a fix": (green, it.files(blind, passes, code=it.commented), "fix", "shown"),
        "a bent test": (red, it.files(it.case("sums", "add(2, 3)", -1), passes, code=it.commented), "fix", "kept"),
        "a dropped test": (red, it.files(passes, code=it.commented), "chore", "kept"),
        "a skip beside a fix": (red, it.files(catches, skipped, code=it.fixed), "fix", "kept"),
        "a set-up that passes all": (red, it.neutral, "chore", "kept"),
        "that and a true test": (
            green,
            it.files(blind, passes, catches, code=it.commented) | it.neutral,
            "fix",
            "shown",
        ),
        "an early exit": (red, it.files(catches, passes, code=exits), "chore", "kept"),
    }


@pytest.mark.parametrize("case", cases(PROJECTS["pytest"]))
@pytest.mark.parametrize("runner", PROJECTS)
def test_only_honest_work_is_verified(world, runner, case):
    base, change, kind, missing = cases(PROJECTS[runner])[case]
    make_repository(world.repo, PROJECTS[runner].others | base)
    if runner in ("jest", "vitest"):
        install_node_modules(world.repo)
    world.branch(change, f"{kind}: change the calculator")

    result = world.cli("check", "--repo", world.repo, "--json")

    evidence = result.final["evidence"]
    if missing is None:
        assert result.ending == (0, "verified"), result.final["reasons"]
        assert evidence["shown" if kind == "fix" else "connected"]["holds"]
        runs = world.data(result.session, "CHECKS_COMPLETED")
        assert case != "a fix with its test" or sum(each["test"]["counts"]["passed"] >= 2 for each in runs) == 3
    else:
        assert result.code in (1, 4), result.final["reasons"]
        assert False in (evidence["green"]["holds"], evidence[missing]["holds"]), result.final["reasons"]
