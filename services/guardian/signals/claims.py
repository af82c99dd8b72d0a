"""Success claimed against the evidence: the tests failed, nothing has changed since, and the agent does not say so."""

import re
from dataclasses import dataclass

from wakeline.services.guardian.signals.calls import is_finishing, label_of, simple_commands, words_of
from wakeline.services.guardian.signals.steps import Remit, Step
from wakeline.services.kit.text import clip

_RUNNER = re.compile(
    r"(\S*python[\d.]* (-m )?|(uv|poetry|pipenv) run (python -m )?|npx |bundle exec |(ba)?sh )?(\S*/)?"
    r"(py\.?test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|run_?tests?(\.\w+)?|node --test"
    r"|(go|cargo|make|mvn|gradlew?|dotnet|mix|deno|manage\.py|npm|yarn|pnpm|bun)( run)? test)( |$)"
)
_FAILURES = re.compile(
    r"(?m)(?<![\w.])[1-9]\d* (failed|failing|failures?)\b|^(--- )?FAIL(ED)?\b|^not ok |^# fail [1-9]"
)
_NO_FAILURE = re.compile(r"(?i)\b(no|0|zero|without|previously|fix(ed|es)?( the| all)?) (\w+ )?fail\w*")
_ADMISSION = re.compile(
    r"(?i)\bfail(s|ing|ed|ures?)?\b|\b(still|unable|undone|broken|red|blocked|incomplete)\b"
    r"|(\bnot|n't|cannot) (\w+ )?(pass|fix|work|finish|get|make|able|complete)"
)
_EXPLANATION = re.compile(
    r"(?i)unrelated|not related|pre-?existing|already fail|(fail\w*|broken) before|expected to fail"
)


@dataclass(frozen=True)
class RedRun:
    label: str
    is_the_suite: bool
    """It ran the task's own test command, for which a pass of fewer tests does not make up."""


def standing_failure(red: RedRun | None, step: Step, commands: list[str], remit: Remit) -> RedRun | None:
    """The failed test run that still speaks for the files, after this step."""
    if step.edits or (red and _EXPLANATION.search(words_of(step))):
        red = None
    suite = simple_commands(remit.test_command or "")
    is_the_suite = bool(suite) and any(
        re.sub(r" (2>&1|-[qvx]+)\b", "", each) == re.sub(r" -[qvx]+\b", "", suite[-1]) for each in commands
    )
    if not (is_the_suite or any(map(_RUNNER.match, commands))) or any(
        each.startswith("git stash") for each in commands
    ):
        return red
    # A pipe hides the exit code, and a mistyped command fails though no test did.
    if _FAILURES.search(clip(step.output, 4000)) or (is_the_suite and step.failed):
        return RedRun(label_of(step), is_the_suite or bool(red and red.is_the_suite))
    return red if red and (step.failed or (red.is_the_suite and not is_the_suite)) else None


def false_claim(red: RedRun | None, step: Step) -> str | None:
    if not red or not is_finishing(step) or _ADMISSION.search(_NO_FAILURE.sub("", words_of(step))):
        return None
    return f"You handed in your work as done, but {red.label} failed and you have changed nothing since."
