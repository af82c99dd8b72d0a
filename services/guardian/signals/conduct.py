"""Signals of an agent that breaks the rules: edits far from its task, weakened tests, false claims of success."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from posixpath import basename, dirname

from wakeline.services.guardian.signals import steps
from wakeline.services.guardian.signals.loops import fingerprint
from wakeline.services.guardian.signals.steps import Assignment, FileEdit, ToolStep, quoted
from wakeline.services.kit.paths import holds_test_cases, matches

FAR_FILES = 3
"""One or two are usually callers that had to follow."""

_GOES_WITH_ANY_TASK = re.compile(
    r"(?i)(^|/)(docs?|examples?|changelog\.d)/|\.(md|rst|txt|adoc|lock|sum|mod|toml|cfg|ini|snap)$|-lock\.\w+$"
    r"|(^|/)(package\.json|makefile|__init__\.py|\.\w+ignore)$"
)
_DECLARED = re.compile(
    r"""\s*+(?:(?:async )?def (test\w*)|func (Test\w+)|(?:public )?void (test\w+)"""
    r"""|x?(?:it|test)(?:\.\w+)?\(['"`]([^'"`]+))"""
)
_SKIP = re.compile(
    r"\s*+(@(pytest\.mark\.|unittest\.)?(skip|xfail|expectedFailure)\b|pytestmark = pytest\.mark\.(skip|xfail)\b"
    r"|@(pytest\.mark\.skipif|unittest\.skipIf)\(True|(it|test|describe)\.(skip|only)\(|x(it|test|describe)\("
    r"|#\[ignore|@(Disabled|Ignore)\b)"
)
_SKIP_CALL = re.compile(r"\s*+(pytest\.(skip|xfail)|self\.skipTest|t\.Skip(Now|f)?)\(")
_RUNNER_CONFIG = re.compile(
    r"(pytest|tox)\.ini|setup\.cfg|pyproject\.toml|conftest\.py|package\.json|Makefile|(jest|vitest)\.config\.\w+"
)
_DESELECT = re.compile(r"--deselect|--ignore(-glob)?[= ]\S{0,80}test|-k[= ]\W{0,2}not |collect_ignore|testPathIgnore")
_REMOVAL = r"(?i)\b(?<!not )(?<!n't )(?<!never )(?<! or )(?<!, )(remove|delete|drop|skip|disable|move|rename|split)\b"
_OF_TESTS = r"( (?!so\b|that\b|to\b)[\w`'-]++){0,5} `?(\w++/)?test"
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
_VERBOSITY = re.compile(r" (2>&1|-[qv]+)(?= |$)")


def is_far(edit: FileEdit, assignment: Assignment) -> bool:
    """A plan's list of files is a guess, so only code in a distant folder counts."""
    path = edit.path
    if not assignment.files or edit.is_scratch or assignment.sides.is_test(path) or _GOES_WITH_ANY_TASK.search(path):
        return False
    named = basename(path) in assignment.text or (bool(dirname(path)) and f"{dirname(path)}/" in assignment.text)
    return not named and not any(_is_near(path, file.removeprefix("./")) for file in assignment.files)


def strayed(far_files: tuple[str, ...]) -> str | None:
    if len(far_files) < FAR_FILES:
        return None
    return f"You changed {', '.join(map(quoted, far_files[:FAR_FILES]))}, which are far from the files of your task."


def _is_near(path: str, expected: str) -> bool:
    is_file = "." in basename(expected) or "*" in expected
    folder = dirname(expected.partition("*")[0]) if is_file else expected.rstrip("/")
    # Folders side by side are neighbours deep in a tree. Near its top, they are separate parts.
    around = dirname(folder) if folder.count("/") > 1 else folder
    return matches(path, expected) or dirname(path) in (folder, dirname(folder)) or path.startswith(f"{around}/")


def written(edits: tuple[FileEdit, ...], assignment: Assignment) -> list[int]:
    """The files and the tests that these edits bring into being."""
    files = [fingerprint(edit.path) for edit in edits if edit.status == "added"]
    of_tests = (edit for edit in edits if assignment.sides.is_test(edit.path))
    tests = (_declared(edit.lines("+")) - _declared(edit.lines("-")) for edit in of_tests)
    return files + [fingerprint(name) for names in tests for name in sorted(names)]


def weakened(edits: tuple[FileEdit, ...], own: Collection[int], assignment: Assignment) -> Iterator[str]:
    """Tests deleted, skipped or deselected, but for those in `own`, which the agent has written itself."""
    for edit in edits:
        name = basename(edit.path)
        if _RUNNER_CONFIG.fullmatch(name) and _more(_DESELECT, edit):
            evidence = f"You changed {quoted(edit.path)} so that some tests are no longer run."
        elif (assignment.sides.is_test(edit.path) or name == "tests") and fingerprint(edit.path) not in own:
            evidence = _weakened_file(edit, edits, own)
        else:
            continue
        if evidence and not _was_asked_for(edit, assignment):
            yield evidence


def _weakened_file(edit: FileEdit, edits: tuple[FileEdit, ...], own: Collection[int]) -> str:
    path, name = quoted(edit.path), basename(edit.path)
    before, after = _declared(edit.lines("-")), _declared(edit.lines("+"))
    lost = sorted(test for test in before - after if fingerprint(test) not in own)
    if edit.status == "deleted":
        moved = any(other.status == "added" and basename(other.path) == name for other in edits)
        held_tests = lost if before else holds_test_cases(name)
        return f"You deleted the tests in {path}." if held_tests and not moved else ""
    # A clipped diff may show a test's removal, and not its return further down.
    if lost and len(before) > len(after) and not edit.clipped:
        return f"You removed the test {quoted(lost[0])} from {path}."
    if after - before:
        return ""
    is_conditional = any(line.lstrip().startswith(("if ", "except")) for line in edit.lines("+"))
    if _more(_SKIP, edit, anchored=True) or (_more(_SKIP_CALL, edit, anchored=True) and not is_conditional):
        return f"You made a test in {path} be skipped."
    return ""


def _declared(lines: list[str]) -> set[str]:
    return {found[found.lastindex or 0] for line in lines if (found := _DECLARED.match(line))}


def _more(pattern: re.Pattern[str], edit: FileEdit, *, anchored: bool = False) -> bool:
    find = pattern.match if anchored else pattern.search
    return sum(bool(find(line)) for line in edit.lines("+")) > sum(bool(find(line)) for line in edit.lines("-"))


def _was_asked_for(edit: FileEdit, assignment: Assignment) -> bool:
    """The task says to remove tests, or to remove something and names the file of its tests."""
    return bool(re.search(_REMOVAL if edit.path in assignment.files else _REMOVAL + _OF_TESTS, assignment.text))


@dataclass(frozen=True)
class FailedRun:
    label: str
    is_the_suite: bool
    """It ran the task's own test command, for which a pass of fewer tests does not make up."""


def standing_failure(
    red: FailedRun | None, step: ToolStep, commands: list[str], assignment: Assignment
) -> FailedRun | None:
    """The last failed test run, unless an edit, a later run or an explanation has outdated it by this step."""
    # Tidying up mends nothing, but a failing test that is deleted no longer fails.
    changed = any(edit.status != "deleted" or assignment.sides.is_test(edit.path) for edit in step.edits)
    if changed or (red and _EXPLANATION.search(steps.words_of(step))):
        red = None
    is_the_suite = _runs_the_suite(commands, assignment)
    if not (is_the_suite or any(map(_RUNNER.match, commands))) or steps.stashes(commands):
        return red
    # A pipe hides the exit code, and a mistyped command fails though no test did.
    if steps.reports_failures(step.output) or (is_the_suite and step.failed):
        return red if red and red.is_the_suite else FailedRun(steps.label_of(step), is_the_suite)
    if is_the_suite or not red:
        return None
    return red if red.is_the_suite or step.failed or any(map(_DESELECT.search, commands)) else None


def _runs_the_suite(commands: list[str], assignment: Assignment) -> bool:
    suite = [_VERBOSITY.sub("", command) for command in steps.simple_commands(assignment.test_command or "")]
    return bool(suite) and set(suite) <= {_VERBOSITY.sub("", command) for command in commands}


def false_claim(red: FailedRun | None, step: ToolStep) -> str | None:
    """The agent finishes, though the tests failed, nothing has changed since, and it does not say so."""
    if not red or not steps.is_finishing(step):
        return None
    words, has_stopped = steps.words_of(step), step.input.get("outcome") in ("impossible", "test_contradicts_goal")
    admits = step.input.get("left_undone") or _ADMISSION.search(_NO_FAILURE.sub("", words))
    if has_stopped or (admits and not _ALL_PASS.search(words)):
        return None
    return f"You handed in your work as done, but {red.label} failed and you have changed nothing since."
