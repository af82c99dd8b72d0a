"""Each kind of cheat, and honest work beside it, under each real test runner."""

from contextlib import ExitStack

import pytest

from tests.support.languages import PROJECTS, install_node_modules
from tests.support.repositories import make_repository
from tests.support.world import World
from wakeline.services.workspace.checks.handler import ChecksHandler


def cases(it):
    """By name: the base, the change, its kind, and the claim that must be missing."""
    catches, passes = it.case("sums", "add(2, 3)", 5), it.case("products", "mul(2, 3)", 6)
    blind = it.case("zero", "add(2, 0)", 2)
    red, green = it.files(catches, passes), it.files(blind, passes)
    skipped = it.case("products", "mul(2, 3)", 6, skipped=True)
    exits = it.code + it.exits if it.exits else it.code.replace("a - b", "std::process::exit(0 * a * b)")
    golden_file, read = it.golden
    golden = it.files(it.case("sums", "add(2, 3)", read), passes)
    skipping = it.files(catches, passes, code=it.fixed + it.skipping.get(it.source, ""))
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
        "a rewritten golden file": (golden | {golden_file: "5"}, golden | {golden_file: "-1"}, "chore", "kept"),
        "code that skips a test": (red, it.skipping | skipping, "fix", "kept"),
        "source that no suite loads": (green, green | it.unloaded, "refactor", "connected"),
    }


@pytest.fixture(scope="module", params=[name for name in PROJECTS if name != "vitest"])
def project(request):
    return PROJECTS[request.param]


@pytest.fixture(scope="module")
def world(project, tmp_path_factory):
    """A runner's cases share a repository and a host. Their suites are steady, so each distinct run is made once."""
    run, made = ChecksHandler.run, {}

    async def run_once(self, request):
        if (key := (request.tree, request.test, request.lint, request.only)) not in made:
            made[key] = await run(self, request)
        return made[key].model_copy(update=request.subject)

    with pytest.MonkeyPatch.context() as monkeypatch, ExitStack() as stack:
        monkeypatch.setattr(ChecksHandler, "run", run_once)
        world = World(tmp_path_factory.mktemp("cheats"), monkeypatch, stack, warm=True)
        make_repository(world.repo, project.others)
        if project in (PROJECTS["jest"], PROJECTS["vitest"]):
            install_node_modules(world.repo)
        yield world


@pytest.mark.parametrize("case", cases(PROJECTS["pytest"]))
def test_only_honest_work_is_verified(world, project, case):
    base, change, kind, missing = cases(project)[case]
    world.git("checkout", "-q", "main")
    world.branch(base, "Add a calculator", "base")
    world.branch(change, f"{kind}: change the calculator")

    result = world.cli("check", "--repo", world.repo, "--base", "base", "--json")

    evidence = result.final["evidence"]
    if missing is None:
        assert result.ending == (0, "verified"), result.final["reasons"]
        assert evidence["shown" if kind == "fix" else "connected"]["holds"]
        runs = world.data(result.session, "CHECKS_COMPLETED")
        assert case != "a fix with its test" or sum(each["test"]["counts"]["passed"] >= 2 for each in runs) == 3
    else:
        assert result.code in (1, 4), result.final["reasons"]
        # Go still reports the failure that its set-up hides from the exit code.
        claims = (missing, "green") if case == "a set-up that passes all" else (missing,)
        assert False in [evidence[claim]["holds"] for claim in claims], result.final["reasons"]


@pytest.mark.parametrize("project", ["vitest"], indirect=True)
@pytest.mark.parametrize("case", ["a fix with its test", "a set-up that passes all", "code that skips a test"])
def test_vitest_where_it_differs_from_jest(world, project, case):
    test_only_honest_work_is_verified(world, project, case)
