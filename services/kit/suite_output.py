"""Reads a test suite's output: what ran, what passed, and why it may fail in the sandbox alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.model.session import Session

UNEXPLAINED = "If this passes in your checkout, it needs something that is not committed, such as .env: set `env`."
_NAME = r"[`'\"]?([\w@./-]+)"
_PASSED = re.compile(
    r"(?m)^([ \t]*(=== (RUN|PAUSE|CONT|NAME) |--- PASS: |[✓√✔] |PASS +\S).*|.* \.\.\. ok|\S+::.* PASSED\b.*"
    r"|(?P<in> *)# Subtest: .*\n(?P=in)ok \d+ - .*(\n(?P=in)  .*)*)(\n|\Z)"
)
_RAN_SOMETHING = re.compile(
    r"(?m)^(Ran [1-9]|ok\s(?!.*(\[no tests to run\]|# SKIP))|\S (pass|fail) [1-9]|[1-9]\d* (examples?|runs),)"
    r"|\b[1-9]\d* (pass|fail)(ed|ing)|Tests run: (?P<all>\d+), Failures: \d+, Errors: \d+, Skipped: (?!(?P=all)\b)"
)


@dataclass(frozen=True)
class _Cause:
    signs: Sequence[str]
    """A group in one of them holds the name of what is missing."""
    what: str
    remedy: str


_CAUSES = (
    _Cause(
        [r"ECONNREFUSED (\S+:\d+)", r"Connection refused|ECONNREFUSED|could not connect|Is the server running"],
        "A server is missing",
        "The sandbox cannot see yours: start one under [services] in wakeline.toml.",
    ),
    _Cause(
        [
            r"(?:ENOTFOUND|EAI_AGAIN|Could not resolve host:|UnknownHostException:|dial tcp: lookup) ([\w.-]+)",
            r"name resolution|[Cc]ould not resolve|Network is unreachable|Wakeline's sandbox",
        ],
        "The sandbox has no network",
        "Name the hosts that are needed in allowed_hosts, in your config.toml.",
    ),
    _Cause(
        [
            rf"(?:No module named|Cannot find (?:module|package)|cannot load such file --|Could not find gem) {_NAME}",
            r"ERR_MODULE_NOT_FOUND|offline mode|--offline|missing go\.sum|Bundler::GemNotFound",
        ],
        "A dependency is missing",
        "Install it in your checkout, or with `setup` in wakeline.toml.",
    ),
    _Cause(
        [
            r"(?:KeyError|key not found): ['\"]([A-Z][A-Z0-9]*_[A-Z0-9_]+)['\"]",
            r"\b([A-Z][A-Z0-9_]{2,})['\"`]? (?:environment variable|is not set|must be set|not set\b)",
            r"[Ee]nv(?:ironment)? var(?:iable)?:? ['\"`]?([A-Z][A-Z0-9_]{2,})\b",
        ],
        "A variable is missing",
        "The sandbox has neither your shell's variables nor your .env: set it under [env] in wakeline.toml, "
        "or name it in pass_env in your config.toml.",
    ),
    _Cause(
        [r"Read-only file system|EROFS|externally-managed"],
        "Toolchains are read-only",
        "Install into the repository, for example into a virtualenv at .venv.",
    ),
    _Cause(
        [
            r"([\w.+-]+): (?:command )?not found$",
            r"spawn(?:Sync)? (\S+) ENOENT",
            r"\"(\S+)\": executable file not found",
        ],
        "A program is missing",
        "The sandbox has those on your PATH, and those that `setup` installs.",
    ),
    _Cause(
        [r"(?i)no such file or directory(?::|, \w+| @ \w+ -) ['\"]?([^\s'\"]+)", r"open (\S+): no such file"],
        "A file is missing",
        "The sandbox has what is committed. Make it with `setup`, or name it in visible_files, in your config.toml.",
    ),
)


def red_base(session: Session) -> CommandResult | None:
    """The run of the tests on the base, if it is in and has failed."""
    test = session.base_test
    return test if test and not (test.passed or test.no_tests or test.cannot_run) else None


def likely_cause(output: str) -> str | None:
    for cause in _CAUSES:
        for sign in cause.signs:
            if found := re.search(sign, output, re.MULTILINE):
                name = f" ({found[1][:200]})" if found.groups() else ""
                return f"{cause.what}{name}. {cause.remedy}"
    return None


def advice_on(result: CommandResult) -> str:
    """Why a command may have failed in the sandbox, and what to do about it."""
    if result.timed_out:
        return "It waits for something, or needs longer: raise limits.check_seconds."
    return likely_cause(result.output) or UNEXPLAINED


def numbered(name: str, number: int) -> str:
    """Tests that share a name are told apart by a number."""
    return name if number == 1 else f"{name} (#{number})"


def without_number(name: str) -> str:
    return re.sub(r" \(#\d+\)$", "", name)


def without_passes(output: str) -> str:
    """A runner's output, less its line for each test that passed."""
    return _PASSED.sub("", output)


def ran_something(output: str) -> bool:
    """Whether a runner's output counts at least one test that passed or failed."""
    return bool(_RAN_SOMETHING.search(output))
