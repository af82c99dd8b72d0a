import pytest

from wakeline.contracts import workspace as contract
from wakeline.contracts.settings import Limits
from wakeline.services.workspace.checks.runner_output import found_no_tests, why_not_executed


async def test_the_lint_runs_on_nothing_but_the_tree(bench):
    await bench.start({"tests/a": "a"}, test="true", lint="ls; exit 4")
    await bench.bash("mkdir __pycache__")
    lint = (await bench.check(bench.base)).lint
    assert (lint.exit_code, lint.output) == (4, "tests\n")


async def test_a_command_that_cannot_be_executed_says_why(bench):
    await bench.start({"a": "a"}, test="python3 -m no_such_runner", lint="no-such-linter")
    checks = await bench.check(bench.base)
    assert "No module named no_such_runner" in checks.test.cannot_run
    assert "no-such-linter: command not found" in checks.lint.cannot_run


async def test_a_slow_suite_is_announced_and_stopped_at_its_limit(bench):
    await bench.start({"a": "a"}, test="echo begun; sleep 600", limits=Limits(check_seconds=1))
    await bench.request(bench.checks_of(bench.base), contract.ChecksUnderway)
    test = (await bench.first(contract.ChecksCompleted)).test
    assert (test.timed_out, test.passed, test.output, test.cannot_run) == (True, False, "begun\n", None)


@pytest.mark.parametrize(("test", "announced"), [("true", 1), ("false", 0)])
async def test_a_slow_lint_is_announced_only_after_tests_that_pass(bench, test, announced):
    await bench.start({"a": "a"}, test=test, lint="sleep 600", limits=Limits(check_seconds=1))

    assert (await bench.check(bench.base)).lint.timed_out
    assert len([each async for each in bench.log.read(types=["CHECKS_UNDERWAY"])]) == announced


@pytest.mark.parametrize(
    ("exit_code", "output", "executed"),
    [
        (2, "make: *** No rule to make target 'test'.  Stop.", False),
        (2, "make: pytest: No such file or directory\nmake: *** [Makefile:2: test] Error 127", False),
        (1, 'npm error Missing script: "test"', False),
        (2, "make: *** No rule to make target 'a.c', needed by 'test'.  Stop.", True),
        (3, "[INFO] Initializing environment for https://a.example/b.\nAn unexpected error has occurred", False),
        (1, "[INFO] Installing environment for local.\nblack....Failed", True),
        (1, "ModuleNotFoundError: No module named 'app'", True),
        (1, "/usr/bin/python3: No module named app\n=== 1 failed in 0.1s ===", True),
    ],
)
def test_failing_tests_are_not_taken_for_a_command_that_cannot_run(exit_code, output, executed):
    assert (why_not_executed(exit_code, output) is None) == executed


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
