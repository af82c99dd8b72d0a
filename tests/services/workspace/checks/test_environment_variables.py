"""Tests that look at `CI`, or at the variables that load the hooks."""

from types import SimpleNamespace

import pytest

from tests.support.repositories import make_repository
from wakeline.services.kit.git import Git
from wakeline.services.workspace.checks.checker import may_differ_in_ci

WORKFLOW = ".github/workflows/ci.yml"
SEES_NOTHING = (
    'test ! -e was-here && touch was-here && test -z "$PYTHONPATH$NODE_OPTIONS" && [[ $PATH != *wakeline-* ]]'
)
REPORTS = "echo '<testsuite><testcase name=\"a\"/></testsuite>' >junit.xml"


@pytest.mark.parametrize(
    ("text", "paths", "command", "expected"),
    [
        ("expect(a).toMatchSnapshot();", [WORKFLOW], "t", True),
        ("it.only('a', f);", [".gitlab-ci.yml"], "(CI=1 a) && (b)", True),
        ("if os.getenv('CI'):", [WORKFLOW], "t", True),
        ("forbidOnly: !!process.env.CI,", [WORKFLOW], "t", True),
        ("it.only('a', f);", [], "t", False),
        ("it.only('a', f);", [WORKFLOW], "CI=false t", False),
        ("# As in CI, only 1.0-SNAPSHOT", [WORKFLOW], "t", False),
    ],
)
def test_only_a_suite_that_could_tell_is_run_again_under_ci(tmp_path, text, paths, command, expected):
    make_repository(tmp_path / "repo", {"a": text, "README.md": "$CI"})
    clone = SimpleNamespace(git=Git.of_user(tmp_path / "repo"))

    assert may_differ_in_ci(clone, "HEAD", paths, command, {}) is expected


@pytest.mark.parametrize(
    ("test", "test_report"),
    [("bash run.sh", None), (f"{REPORTS}; bash run.sh", "junit.xml"), (f"({REPORTS}; bash run.sh) && (true)", "*.xml")],
)
async def test_a_runner_that_no_hook_knows_passes_as_in_a_shell(bench, test, test_report):
    await bench.start({"a.py": "", "a.js": "", "run.sh": SEES_NOTHING}, test=test, test_report=test_report)

    result = (await bench.check(bench.base)).test

    assert (result.passed, bool(result.counts)) == (True, bool(test_report)), result.output


async def test_a_flaky_suite_is_not_excused_by_its_run_without_hooks(bench, tmp_path):
    count = tmp_path / "runs"
    script = f': "$PATH"; echo >>{count}; test $(wc -l <{count}) != 1'
    await bench.start({"a.py": "", "run.sh": script}, sandbox="none", test="sh run.sh")

    assert not (await bench.check(bench.base)).test.passed


async def test_a_command_that_does_not_write_the_report_still_names_its_tests(bench):
    tests = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"
    await bench.start({"test_a.py": tests}, test="python3 -m unittest", test_report="junit.xml")

    assert (await bench.check(bench.base)).test.counts["passed"] == 1


async def test_the_lint_builds_without_what_a_failed_build_has_left(bench):
    build = "sh build.sh"
    files = {"build.sh": "test -e out || { touch out; exit 1; }"}
    await bench.start(files, test=f"({build} || true) && (true)", lint=build)

    assert not (await bench.check(bench.base)).lint.passed
