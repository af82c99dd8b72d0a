"""What a test command, a lint command or an analyser gave."""

from collections.abc import Mapping, Sequence
from textwrap import indent
from typing import Literal

from pydantic import Field

from wakeline.contracts.base import Digest, Message

TestStatus = Literal["passed", "failed", "skipped"]


class TestResults(Message):
    tests: dict[str, TestStatus]
    """By the runner's own names, such as `tests/test_cart.py::test_total`."""
    messages: dict[str, str] = Field(default_factory=dict)
    """Why tests failed, in a few of the runner's lines."""


LEADING_FAILURES = 10


def failure_lines(names: Sequence[str], messages: Mapping[str, str]) -> list[str]:
    """Each failing test's name, with its message below it."""
    return [f"FAILED {name}\n{indent(messages.get(name, ''), '    ')}".rstrip() for name in names]


class CommandResult(Message):
    command: str
    exit_code: int
    timed_out: bool = False
    seconds: float
    output: str
    """stdout and stderr together. Of a long output, the two ends and the failures."""
    whole_output: Digest | None = None
    """For a failed test or lint command that printed much, a blob that holds up to a million characters of it."""
    cannot_run: str | None = None
    """The cause, when the command itself could not be executed."""
    results: Digest | None = None
    """A blob that holds `TestResults`, where the runner can give them."""
    counts: dict[TestStatus, int] | None = None
    failing: tuple[str, ...] = ()
    """The first 50 failing tests."""
    messages: dict[str, str] = Field(default_factory=dict)
    """Why the first 10 of those failed."""
    no_tests: bool = False
    """The runner found no test, or skipped them all. Such a run is neither a pass nor a failure."""
    coverage: float | None = None
    """The percentage of the code that ran, where the output reports one."""
    old_builds: tuple[str, ...] = ()
    """What was copied from the checkout's last build and not built again: modules, and folders with a final slash."""
    parts: tuple["CommandResult", ...] = ()
    """Where groups, or the steps of a package script, ran apart. `results` lists their tests in this order."""
    within: str | None = None
    """For a step of a package script, the group that starts the script."""
    unreached: tuple[str, ...] = ()
    """The later steps of a package script that failed, where they could not be run apart."""
    stopped_early: bool = False
    """The runner ended before it had run all its tests."""
    may_differ_in_ci: bool = False
    """The project has CI, and its tests or their runner may read the variable `CI`, which this run lacked."""

    @property
    def each_part(self) -> tuple["CommandResult", ...]:
        return self.parts or (self,)

    @property
    def title(self) -> str:
        return f"`{self.command}`" + (f" in `{self.within}`" if self.within else "")

    @property
    def report(self) -> str:
        """The first failing tests with their messages, and then the output."""
        lines = failure_lines(self.failing[:LEADING_FAILURES], self.messages)
        return "\n".join([*lines, "", self.output]) if self.messages else self.output

    @property
    def never_ran(self) -> str:
        """A sentence that names the steps of a script that were not reached. Empty if there are none."""
        steps = ", ".join(f"`{step}`" for step in self.unreached)
        return steps and f" Its script stops at the first failure, so this may never have run: {steps}."

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.timed_out

    @property
    def transcript(self) -> str:
        ending = "Timed out" if self.timed_out else f"Exit code {self.exit_code}"
        return "\n".join(filter(None, [f"$ {self.command}", self.output.rstrip(), f"[{ending}]"]))


class AnalyserRemark(Message):
    """One finding of an analyser."""

    rule: str
    level: Literal["error", "warning", "note", "suppressed"]
    message: str
    path: str
    line: int | None = None
    source: str = ""
    """The text of that line."""

    @property
    def is_problem(self) -> bool:
        return self.level in ("error", "warning")

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path or "(no file)"


class Remarks(Message):
    remarks: tuple[AnalyserRemark, ...]


class Analysis(Message):
    result: CommandResult
    remarks: Digest | None = None
    """A blob that holds `Remarks`, when SARIF was read."""
    broken: str | None = None
    """Why the analyser's run shows nothing about the tree."""

    @property
    def is_conclusive(self) -> bool:
        """An exit code that is not 0 could also mean a passing fault of the analyser."""
        return not self.broken and (self.remarks is not None or self.result.passed)
