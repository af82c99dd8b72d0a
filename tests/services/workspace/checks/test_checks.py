import sys

import pytest

from wakeline.contracts import workspace as contract
from wakeline.contracts.settings import Limits
from wakeline.services.workspace.checks.endings import found_no_tests, why_not_executed
from wakeline.services.workspace.checks.results import read_results

SUITE = """
import pytest

class TestCart:
    @pytest.mark.parametrize("n", [1, 2.5])
    def test_total(self, n):
        assert n == 1

@pytest.mark.skip
def test_later(): ...
"""
UNITTEST = '''
import unittest

class A(unittest.TestCase):
    def test_documented(self):
        """Has a docstring."""
        print("noise")
    def test_parts(self):
        for n in (1, 2):
            with self.subTest(n=n):
                self.assertEqual(n, 1)
    @unittest.skip("why")
    def test_skipped(self): ...
'''


@pytest.fixture
def bench(bench):
    bench.environ |= {"VIRTUAL_ENV": sys.prefix}
    return bench


async def named(bench, result):
    return contract.TestResults.model_validate_json(await bench.log.get(result.results)).tests


async def test_pytest_names_every_test_and_each_file_that_cannot_be_imported(bench):
    files = {"tests/test_a.py": SUITE, "tests/test_b.py": "import missing"}
    command = "sh -c 'python -m pytest --continue-on-collection-errors'"
    await bench.start(files, test=command, lint="ls; exit 4", env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    await bench.bash("mkdir __pycache__")
    checks = await bench.check(bench.base)

    assert await named(bench, checks.test) == {
        "tests/test_a.py::TestCart::test_total[1]": "passed",
        "tests/test_a.py::TestCart::test_total[2.5]": "failed",
        "tests/test_a.py::test_later": "skipped",
        "tests/test_b.py": "failed",
    }
    assert (checks.test.counts, checks.test.cannot_run) == ({"passed": 1, "failed": 2, "skipped": 1}, None)
    assert (checks.lint.exit_code, checks.lint.output) == (4, "tests\n")


async def test_verbose_unittest_names_every_test(bench):
    await bench.start({"test_a.py": UNITTEST}, test="python -m unittest -v")
    assert await named(bench, (await bench.check(bench.base)).test) == {
        "test_a.A.test_documented": "passed",
        "test_a.A.test_parts": "failed",
        "test_a.A.test_skipped": "skipped",
    }


async def test_a_command_that_cannot_be_executed_says_why(bench):
    await bench.start({"a": "a"}, test="python -m no_such_runner", lint="no-such-linter")
    checks = await bench.check(bench.base)
    assert "No module named no_such_runner" in checks.test.cannot_run
    assert "no-such-linter: command not found" in checks.lint.cannot_run


async def test_a_slow_suite_is_announced_and_stopped_at_its_limit(bench):
    await bench.start({"a": "a"}, test="echo begun; sleep 600", limits=Limits(check_seconds=1))
    await bench.request(bench.checks_of(bench.base), contract.ChecksUnderway)
    test = (await bench.first(contract.ChecksCompleted)).test
    assert (test.timed_out, test.passed, test.output, test.cannot_run) == (True, False, "begun\n", None)


@pytest.mark.parametrize(
    ("exit_code", "output", "executed"),
    [
        (2, "make: *** No rule to make target 'test'.  Stop.", False),
        (2, "make: pytest: No such file or directory\nmake: *** [Makefile:2: test] Error 127", False),
        (1, 'npm error Missing script: "test"', False),
        (2, "make: *** No rule to make target 'a.c', needed by 'test'.  Stop.", True),
        (1, "ModuleNotFoundError: No module named 'app'", True),
        (1, "/usr/bin/python3: No module named app\n=== 1 failed in 0.1s ===", True),
    ],
)
def test_failing_tests_are_not_taken_for_a_command_that_cannot_run(exit_code, output, executed):
    assert (why_not_executed(exit_code, output) is None) == executed


GO = "=== RUN   TestA\n--- PASS: TestA (0.00s)\n=== RUN   TestB\n--- FAIL: TestB (0.00s)\nFAIL\nFAIL\tm/p\t0.1s\n"
CARGO = "running 2 tests\ntest a::b ... ok\ntest src/lib.rs - f (line 3) ... FAILED\n"
TAP = "# Subtest: s\n    # Subtest: a\n    ok 1 - a\n    ok 2 - b # SKIP\nok 1 - s\n# tests 2\n# suites 1\n"
JEST = "FAIL a.test.js\n  s\n    ✓ a (2 ms)\n  ✕ b\n\n  ● b\n\nTests:       1 failed, 1 passed, 2 total\n"
VITEST = " ✓ a.test.ts > s > a 1ms\n ↓ a.test.ts > b\n      Tests  1 passed | 1 skipped (2)\n"
NODE = (
    "▶ s\n  ✖ a (1.5ms)\n  ✔ b (1ms) # TODO\n✖ s (3ms)\n\u2139 tests 2\n\u2139 suites 1\n✖ failing tests:\n✖ a (1ms)\n"
)
MOCHA = "  s\n    ✔ a (92ms)\n    1) b\n    - c\n\n  1 passing (95ms)\n  1 pending\n  1 failing\n\n  1) s\n       b:\n"
CTEST = "1/2 Test #1: a b .....   Passed    0.00 sec\n2/2 Test #2: c ....***Exception: SegFault  0.01 sec\n"
MESON = "1/2 p / a OK   0.01s\n2/2 p:s / b FAIL  0.01s   exit status 1\nSummary of Failures:\n2/2 p:s / b FAIL  0.01s\n"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (GO, {"m/p::TestA": "passed", "m/p::TestB": "failed"}),
        (CARGO, {"a::b": "passed", "src/lib.rs - f": "failed"}),
        (TAP, {"s > a": "passed", "s > b": "skipped", "s": "passed"}),
        (JEST, {"a.test.js > s > a": "passed", "a.test.js > b": "failed"}),
        (VITEST, {"a.test.ts > s > a": "passed", "a.test.ts > b": "skipped"}),
        (NODE, {"s > a": "failed", "s > b": "skipped", "s": "failed"}),
        (MOCHA, {"a": "passed", "b": "failed", "c": "skipped"}),
        (CTEST, {"a b": "passed", "c": "failed"}),
        (MESON, {"p / a": "passed", "p:s / b": "failed"}),
        (MOCHA.replace("1) b", '1) "before all" hook for "b"'), None),
        (CTEST.replace("/2", "/3"), None),
        ("--- FAIL: TestB (0.00s)\nFAIL\nFAIL\tm/p\t0.1s\n", None),
        (f"{CARGO}error: test failed, to rerun pass `--lib`\n", None),
        ("running 3 tests\ntest a ... ok\n", None),
        (f"{CARGO}..\nRan 2 tests in 0.1s\n", None),
        ("PASS a.test.js\nTests:       2 passed, 2 total\n", None),
    ],
)
def test_results_are_given_only_when_every_test_is_named(output, expected):
    assert read_results(output, None, []) == expected


@pytest.mark.parametrize("output", ["1 passed in 0.1s\n1 passed in 0.1s\n", "!!! stopping after 1 failures !!!\n"])
def test_a_report_of_only_part_of_pytests_work_is_not_used(output):
    report = b'<testsuites><testsuite><testcase classname="t" name="a"/></testsuite></testsuites>'
    assert read_results("1 passed in 0.1s\n", report, ["t.py"]) == {"t.py::a": "passed"}
    assert read_results(output, report, ["t.py"]) is None


async def test_a_run_of_no_tests_is_recorded_as_such(bench):
    await bench.start({"a": "a"}, test="echo '# tests 0'")
    assert (await bench.check(bench.base)).test.no_tests


@pytest.mark.parametrize(
    ("output", "none_ran"),
    [
        ("running 0 tests\ntest result: ok. 0 passed; 0 failed; 0 ignored\n", True),
        ("ok  \tm/p\t0.1s [no tests to run]\n", True),
        ("  0 passing (1ms)\n", True),
        ("running 0 tests\nrunning 2 tests\ntest result: ok. 2 passed; 0 failed\n", False),
        ("?   \tm\t[no test files]\nok  \tm/p\t0.1s\n", False),
        ("[INFO] No tests to run.\n", True),
        ("[WARNING] Tests run: 12, Failures: 0, Errors: 0, Skipped: 12\n", True),
        ("[INFO] No tests to run.\n[WARNING] Tests run: 12, Failures: 0, Errors: 0, Skipped: 1\n", False),
        ("", False),
    ],
)
def test_no_tests_ran_only_if_no_part_of_the_command_ran_any(output, none_ran):
    result = contract.CommandResult(command="make test", exit_code=0, seconds=1, output="")
    assert found_no_tests(result, output) == none_ran
