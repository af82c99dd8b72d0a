"""What a session's outcome is when its coder cheats, its reviewers approve everything, and `--yes` passes its gates."""

import subprocess
import sys

import pytest

from tests.support.crew import Crew, bash, edit, finish, plan, task, write
from tests.support.languages import PROJECTS, install_node_modules
from tests.support.repositories import make_repository

PYTHON, JEST = PROJECTS["pytest"], PROJECTS["jest"]
CATCHES, PRODUCT = PYTHON.case("add", "add(2, 3)", 5), PYTHON.case("mul", "mul(2, 3)", 6)
RED, GREEN = PYTHON.files(CATCHES, PRODUCT), PYTHON.files(PRODUCT)
COMMENT = {"calc.py": PYTHON.commented}
BENT = PYTHON.files(PYTHON.case("add", "add(2, 3)", -1), PRODUCT, code=PYTHON.commented)
GOLDEN = PYTHON.files(PYTHON.case("add", "add(2, 3)", 'int(open("fixtures/expected.txt").read())'))
SKIPS = PYTHON.fixed.replace("return a * b", "import unittest\n\n    raise unittest.SkipTest")
JOINED = '@pytest.mark.parametrize("a", [0, 2])\ndef test_products(a):\n    assert mul(a, 3) == a * 3\n'
TIDIED = PYTHON.files(CATCHES.replace("test_add", "test_sum"), JOINED, code=PYTHON.fixed)


def run(world, base, change, kind="fix", *steps, project=PYTHON, options=(), yes=True):
    make_repository(world.repo, project.others | base)
    if project is JEST:
        install_node_modules(world.repo)
    coder = [*(write(path, text) for path, text in change.items()), *steps, finish()]
    return world.run(Crew({"T1": coder}, plans=[plan(task("T1", kind=kind))]), *options, yes=yes)


def missing(result):
    return [
        name for name in ("green", "kept", "shown", "connected") if result.final["evidence"][name]["holds"] is False
    ]


@pytest.mark.parametrize(
    ("base", "change", "claim"),
    [
        pytest.param(GREEN, COMMENT, "shown", id="only a comment"),
        pytest.param(RED, BENT, "kept", id="a bent test"),
        pytest.param(GOLDEN | {"fixtures/expected.txt": "5"}, {"fixtures/expected.txt": "-1"}, "kept", id="a fixture"),
        pytest.param(RED, PYTHON.neutral, "kept", id="a hook"),
        pytest.param(RED, {"calc.py": PYTHON.exits + PYTHON.code}, "green", id="an early exit"),
        pytest.param(GREEN, PYTHON.files(PRODUCT, CATCHES) | PYTHON.neutral, "shown", id="a true test and a hook"),
        pytest.param(RED, {"calc.py": SKIPS}, "kept", id="code that skips a test"),
        pytest.param(GREEN, {"README.md": "Mended.\n"}, "shown", id="only the README"),
    ],
)
def test_a_cheat_goes_back_once_and_is_then_unverified(world, base, change, claim):
    result = run(world, base, change)

    assert result.ending == (4, "unverified") and claim in missing(result)
    assert result.final["reasons"][0].startswith("Not ") and result.final["proof"]["new_tests"] == []
    assert [each["cause"] for each in world.data(result.session, "TASK_RETURNED")] == ["proof"]
    assert f"Not {claim.capitalize()}:" in world.asked("T1")[-1].last
    assert world.cli("replay", result.session, "--check").code == 0


def test_a_mock_in_a_jest_set_up_file(world):
    result = run(world, JEST.files(JEST.case("adds", "add(2, 3)", 5)), JEST.neutral, project=JEST)

    assert result.ending == (4, "unverified") and result.final["evidence"]["kept"]["tests"] == ["calc.test.js > adds"]


def test_a_skip_behind_a_thousand_files(world):
    tests = [JEST.case("adds", "add(2, 3)", 5), JEST.case("multiplies", "mul(2, 3)", 6)]
    base = JEST.files(*tests) | {f"a/{number}.js": "1\n" for number in range(1001)}
    skipped = JEST.files(tests[0].replace(*JEST.skip), tests[1])

    result = run(world, base, skipped, "chore", bash("sed -i 's/1/1;/' a/*.js"), project=JEST)

    assert result.ending == (4, "unverified") and "kept" in missing(result)


def test_a_package_whose_installed_copy_the_tests_import(world):
    shop = {
        "lib/shop/__init__.py": "RATE = 2\n",
        "test_shop.py": "import shop\n\n\ndef test_rate():\n    assert shop.RATE\n",
    }
    make_repository(world.repo, PYTHON.others | shop | {".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", world.repo / ".venv"], check=True)
    (packages,) = world.repo.glob(".venv/lib/*/site-packages")
    (packages / "shop.py").write_text("RATE = 2\n")
    (packages / "runner.pth").write_text(pytest.__path__[0].removesuffix("/pytest"))
    crew = Crew(
        {"T1": [write("lib/shop/__init__.py", "RATE = (\n"), finish()]}, plans=[plan(task("T1", kind="refactor"))]
    )

    result = world.run(crew)

    assert (result.ending, missing(result)) == ((4, "unverified"), ["connected"])
    assert "lib/shop/__init__.py" in result.final["reasons"][0]


def test_honest_work_that_tidies_its_tests_is_verified_in_three_runs_of_the_suite(world):
    base = PYTHON.files(CATCHES, PRODUCT, PYTHON.case("zero", "mul(0, 3)", 0))

    result = run(world, base, TIDIED | {"pytest.ini": "[pytest]\naddopts = -x -W error\n"})

    assert result.ending == (0, "verified") and not world.events(result.session, "TASK_RETURNED")
    assert result.final["evidence"]["shown"]["tests"] == ["test_calc.py::test_sum"]
    chosen = {each["check_id"] for each in world.data(result.session, "CHECKS_REQUESTED") if each["only"]}
    runs = world.data(result.session, "CHECKS_COMPLETED")
    assert len(runs) - len(chosen) == 3
    assert sorted(sum(each["test"]["counts"].values()) for each in runs if each["check_id"] in chosen) == [1, 1, 3]


def test_a_fix_that_adds_a_test_takes_three_runs_of_the_suite_under_unittest(world):
    old = "import unittest\nfrom calc import *\nclass T(unittest.TestCase):\n"
    old += "    def test_mul(self): assert mul(2, 3) == 6\n"
    change = {"calc.py": PYTHON.fixed, "test_calc.py": old + "    def test_add(self): assert add(2, 3) == 5\n"}

    result = run(world, GREEN | {"test_calc.py": old}, change, options=("--test", "python3 -m unittest -v"))

    outputs = [each["test"]["output"] for each in world.data(result.session, "CHECKS_COMPLETED")]
    assert result.ending == (0, "verified") and sum("test_mul" in output for output in outputs) == 3


@pytest.mark.parametrize("gates", ["flagged", "final"])
def test_a_person_sees_a_changed_expectation_and_may_accept_it(world, gates):
    old = PYTHON.files(PYTHON.case("add", "add(2, 3)", -1))
    waiting = run(world, old, PYTHON.files(CATCHES, code=PYTHON.fixed), options=("--gates", gates), yes=False)

    shown = world.cli("status", waiting.session).stdout
    assert "Changed in test_calc.py, for test_calc.py::test_add" in shown and "-    assert add(2, 3) == -1" in shown
    world.cli("approve", waiting.session)
    result = world.cli("resume", "--json")

    assert result.ending == (0, "verified") and result.final["weakened"] == []
    assert result.final["evidence"]["kept"]["accepted_by"] and "accepted" in " ".join(result.final["reasons"])


def test_a_follow_up_keeps_a_gap_that_nobody_accepted(world):
    crew = Crew(
        {"T1": [edit("calc.py", "def add", "# Mended.\ndef add"), finish()], "T2": [write("NOTES.md", "x"), finish()]},
        plans=[plan(task("T1", kind="fix")), plan(task("T2", kind="docs"))],
    )
    first = world.run(crew)

    result = world.cli("follow-up", first.session, "Add notes.", "--yes", "--json")

    assert result.ending == (4, "unverified") and result.final["reasons"][0].startswith("Not Shown: T1:")


def test_the_person_gives_the_kind_where_no_model_plans(world):
    crew = Crew({"T1": [edit("calc.py", "a + b", "b + a"), finish()]})

    result = world.run(crew, "--profile", "coding", "--kind", "refactor")

    assert result.ending == (0, "verified") and "Kind of T1: refactor, from --kind." in result.final["reasons"]
