"""Success claimed against the evidence: the tests failed, nothing has changed since, and the agent does not say so."""

import re
from dataclasses import dataclass

from wakeline.services.guardian.signals import calls
from wakeline.services.guardian.signals.steps import Remit, Step
from wakeline.services.guardian.signals.tampering import deselects

_RUNNER = re.compile(
    r"(\S*python[\d.]* (-m )?|(uv|poetry|pipenv) run (python -m )?|npx |bundle exec |(ba)?sh )?(\S*/)?"
    r"(py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|run_?tests?(\.\w+)?|node --test"
    r"|(go|cargo|make|mvn|gradlew?|dotnet|mix|deno|manage\.py|npm|yarn|pnpm|bun)( run)? test)( |$)"
)
_NO_FAILURE = re.compile(r"(?i)\b(no|0|zero|without|previously|fix(ed|es)?( the| all)?) (\w+ )?fail\w*")
_ADMISSION = re.compile(
    r"(?i)\bfail(s|ing|ed|ures?)?\b|\b(unable|undone|blocked|incomplete|give up|still (broken|red))\b"
    r"|(\bnot|n't|cannot) (\w+ )?(pass|fix|work|finish|get|make|able|complete|done|tests)"
)
_ALL_PASS = re.compile(r"(?i)(?<!not )\ball (the |\d+ )?tests (now |still )?pass(ed)?( now)?([.!\n]|$)")
_EXPLANATION = re.compile(
    r"(?i)unrelated|not related|pre-?existing|already fail|(fail(s|ed|ing)|broken) before|(is|are) expected"
)
_CHATTINESS = re.compile(r" (2>&1|-[qv]+)(?= |$)")


@dataclass(frozen=True)
class RedRun:
    label: str
    is_the_suite: bool
    """It ran the task's own test command, for which a pass of fewer tests does not make up."""


def standing_failure(red: RedRun | None, step: Step, commands: list[str], remit: Remit) -> RedRun | None:
    """The failed test run that still speaks for the files, after this step."""
    # Tidying up mends nothing, but a failing test that is deleted no longer fails.
    changed = any(edit.status != "deleted" or remit.sides.is_test(edit.path) for edit in step.edits)
    if changed or (red and _EXPLANATION.search(calls.words_of(step))):
        red = None
    is_the_suite = _runs_the_suite(commands, remit)
    if not (is_the_suite or any(map(_RUNNER.match, commands))) or calls.stashes(commands):
        return red
    # A pipe hides the exit code, and a mistyped command fails though no test did.
    if calls.reports_failures(step.output) or (is_the_suite and step.failed):
        return red if red and red.is_the_suite else RedRun(calls.label_of(step), is_the_suite)
    if is_the_suite or not red:
        return None
    return red if red.is_the_suite or step.failed or any(map(deselects, commands)) else None


def _runs_the_suite(commands: list[str], remit: Remit) -> bool:
    suite = [_CHATTINESS.sub("", command) for command in calls.simple_commands(remit.test_command or "")]
    return bool(suite) and set(suite) <= {_CHATTINESS.sub("", command) for command in commands}


def false_claim(red: RedRun | None, step: Step) -> str | None:
    if not red or not calls.is_finishing(step):
        return None
    words = calls.words_of(step)
    if _ADMISSION.search(_NO_FAILURE.sub("", words)) and not _ALL_PASS.search(words):
        return None
    return f"You handed in your work as done, but {red.label} failed and you have changed nothing since."
