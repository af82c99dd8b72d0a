"""What a command's output says where there are no results by test: that it could not start, or found no test."""

import re

from wakeline.contracts.workspace import CommandResult
from wakeline.services.kit.text import ran_something

NOTHING_COLLECTED = 5
"""The exit code of pytest, and of unittest from Python 3.12, when there are no tests."""

_PYTEST_SUMMARY = re.compile(r"(?m)^=* ?(?:\d+ \w+(?:, )?)+ in [\d.]+s")
_OTHER_SUMMARY = re.compile(
    r"(?m)^(Ran \d+ tests? in |test result: |[#\u2139] tests \d|Tests: +\d| +Tests +\d|ok  \t|FAIL\t| +\d+ passing \("
    r"|\d+% tests passed|Ok: +\d)"
)
_NOT_EXECUTED = re.compile(
    r"(?m)^(\S*python[\d.]*: (No module named \S+|can't open file .*)"
    r"|npm (ERR!|error) ([Mm]issing script|enoent Could not read package\.json).*|.*ERR_PNPM_NO_SCRIPT.*"
    r"|error Command \".*\" not found.*|error: no such command.*|error: could not find `Cargo\.toml`.*"
    r"|error: Failed to spawn.*|go: (cannot find main module|go\.mod file not found).*"
    r"|make: \*\*\* (No rule to make target '[^']*'\.|No targets|\[.*\] Error 12[67]$).*)"
)
_PRE_COMMIT_GAVE_UP = 3
_FETCHING_HOOKS = re.compile(r"(?m)^\[INFO\] (?:Initializing|Installing) environment for (\S+)\.$")
_RAN_NOTHING = re.compile(
    r"(?m)^(Ran 0 tests|running 0 tests|No tests? (files |were )?(found|executed|defined)|\S (tests|pass) 0$"
    r"| *0 passing|0 (examples|runs),|=* ?(no tests ran|\d+ skipped) in )|\[no test(s to run| files)\]"
    r"|\] (No tests to run|Tests are skipped)\.|Tests run: (?P<all>\d+), Failures: 0, Errors: 0, Skipped: (?P=all)$"
)


def found_no_tests(result: CommandResult, output: str, *, has_an_empty_report: bool = False) -> bool:
    """`output` is all that was kept, where the result has only its ends."""
    if result.timed_out or result.exit_code not in (0, NOTHING_COLLECTED):
        return False
    if result.counts:
        return not result.counts.get("passed") and not result.counts.get("failed")
    if result.exit_code == NOTHING_COLLECTED:
        return bool(re.search(r"(?i)py\.?test|unittest|no tests ran", f"{result.command} {output}"))
    return (has_an_empty_report or bool(_RAN_NOTHING.search(output))) and not ran_something(output)


def why_not_executed(exit_code: int, output: str) -> str | None:
    """None when tests ran, however badly: their own output may quote any of these messages."""
    if exit_code == 0 or _PYTEST_SUMMARY.search(output) or _OTHER_SUMMARY.search(output):
        return None
    if exit_code in (126, 127):
        lines = output.strip().splitlines() or [f"exit code {exit_code}"]
        return next((line for line in lines if "not found" in line), lines[-1])[:300]
    if exit_code == _PRE_COMMIT_GAVE_UP and (hooks := _FETCHING_HOOKS.findall(output)):
        return f"pre-commit's cache lacks {hooks[-1][:200]}; `pre-commit install-hooks` fetches it"
    found = _NOT_EXECUTED.search(output)
    return found[0][:300] if found else None
