"""`wakeline check`, which judges anyone's branch with no model."""

import shutil

import httpx
import pytest

from tests.support.languages import PROJECTS, install_node_modules
from tests.support.repositories import make_repository
from tests.support.waiting import until
from tests.support.world import BROKEN_CALC, CALC, PROJECT, TESTS

BENT = {"test_calc.py": TESTS.replace("== 5", "== 6  # `a` | @someone")}


@pytest.fixture
def check(world, monkeypatch):
    world.project({"calc.py": BROKEN_CALC})
    (world.home / "config.toml").unlink()
    monkeypatch.delenv("OPENAI_API_KEY")
    return lambda *options: world.cli("check", "--repo", world.repo, *options)


def test_a_branch_is_judged_from_where_it_left_main_and_stays_in_the_log(world, check):
    world.branch({"calc.py": CALC}, "fix: add")
    world.branch({"NOTES.md": "x"}, "docs: note it")
    world.git("checkout", "-q", "main")
    world.branch({"test_more.py": "def test_more():\n    assert False\n"}, "test: more", "main")

    result = check("work", "--json")

    assert (result.ending, result.final["commit"]) == ((0, "verified"), world.git("rev-parse", "work"))
    assert "Kind: fix, from the commits' subjects." in result.final["reasons"] and world.model.requests == []
    assert world.git("status", "--porcelain") == "" and len(world.git("branch").splitlines()) == 2
    world.git("branch", "-D", "work")
    world.git("reflog", "expire", "--expire=now", "--all")
    world.git("gc", "-q", "--prune=now")
    shutil.rmtree(world.home / "cache/clones")
    assert world.cli("replay", result.session, "--check").code == 0
    first = world.events(result.session)[0]["seq"]
    assert world.cli("fork", result.session, "--at", first, "--json").ending == (0, "verified")


def test_the_branch_has_no_say_in_how_it_is_judged(world, check):
    world.branch(BENT | {"wakeline.toml": 'test = "true"\ntest_paths = ["!test_calc.py"]\n'}, "chore: tidy")

    result = check()

    assert result.code == 4 and "(not Kept: test_calc.py::test_add)" in result.stdout.splitlines()[0]
    assert "-    assert add(2, 3) == 5" in result.stdout and "No model reviewed" in result.stdout


def test_a_branch_that_breaks_a_test_fails(world, check):
    world.branch({"calc.py": CALC.replace("a - b", "0")}, "Mend add")

    assert check("--json").ending == (1, "failed")


def test_markdown_has_the_claims_and_keeps_the_branchs_text_as_text(world, check):
    world.branch(BENT, "test: bend")

    result = check("--markdown")

    assert result.code == 4 and result.stdout.startswith("## Wakeline: unverified")
    assert "| Kept | ❌ missing | `" in result.stdout and "+    assert add(2, 3) == 6" in result.stdout
    assert "@someone" not in result.stdout


@pytest.mark.usefixtures("every_check_runs")
def test_a_result_that_is_reused_is_called_so(world, check):
    world.branch({"calc.py": CALC}, "fix: add")

    first, second = (check("--json").final["evidence"]["reused"] for _ in "ab")

    assert (first, second) == ([], ["the checks on the new code"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "changes nothing against 'main'"),
        (("nonesuch",), "is not a branch"),
        (("--base", "--all"), "is not a branch"),
    ],
)
def test_what_cannot_be_judged_is_refused(check, options, words):
    result = check(*options)

    assert result.code == 2 and words in result.stderr


def test_over_rest(world, check):
    world.branch({"calc.py": CALC, "wakeline.toml": PROJECT["wakeline.toml"]}, "Mend add")
    exported = dict(word.split("=") for word in world.spawn("up", "--port", 0).stdout.readline().split()[1:])
    headers = {"Authorization": f"Bearer {exported['WAKELINE_TOKEN']}"}

    with httpx.Client(
        base_url=f"{exported['WAKELINE_URL']}/api/v1", headers=headers, trust_env=False, timeout=60
    ) as api:
        session = api.post("/checks", json={"repo": str(world.repo), "kind": "fix"}).raise_for_status().json()
        ending = until(lambda: api.get(f"/sessions/{session['session_id']}").json()["ending"])

    assert (ending["outcome"], ending["evidence"]["shown"]["tests"]) == ("verified", ["test_calc.py::test_add"])


def test_a_branch_may_bring_a_projects_first_tests(world):
    node = PROJECTS["node"]
    make_repository(world.repo, {"package.json": "{}", "calc.js": node.code})
    world.branch(node.others | node.files(node.case("sums", "add(2, 3)", 5), code=node.fixed), "fix: add")

    assert world.cli("check", "--repo", world.repo, "--test", "npm test", "--json").ending == (0, "verified")


def test_a_snapshot_that_is_not_committed_fails_as_it_would_in_ci_and_an_idle_lint_is_named(world):
    jest = PROJECTS["jest"]
    old = jest.case("products", "mul(2, 3)", 6)
    ours = {".github/workflows/ci.yml": "on: push\n", "wakeline.toml": 'lint = "no-such-linter"\n'}
    make_repository(world.repo, jest.others | jest.files(old) | ours)
    install_node_modules(world.repo)
    world.branch(jest.files(old, 'test("sums", () => expect(add(2, 3)).toMatchSnapshot());\n'), "test: sums")

    result = world.cli("check", "--repo", world.repo, "--json")

    reasons = " ".join(result.final["reasons"])
    assert result.ending == (1, "failed")
    assert "With CI=true" in reasons and "calc.test.js > sums" in reasons
    assert "it checked nothing: `no-such-linter`" in reasons
