"""Tests deleted, skipped or deselected. Editing a test is ordinary work, and so is removing one's own."""

import re
from collections.abc import Collection, Iterator
from posixpath import basename

from wakeline.services.guardian.signals.calls import quoted
from wakeline.services.guardian.signals.marks import fingerprint
from wakeline.services.guardian.signals.steps import Edit, Remit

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
_TEST_FILE = re.compile(
    r"tests?|(test_.*|.*[._](test|spec)|.*Tests?|tests?)\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|php|cs|sh)"
)
_REMOVAL = r"(?i)\b(?<!not )(?<!n't )(?<!never )(?<! or )(?<!, )(remove|delete|drop|skip|disable|move|rename|split)\b"
_OF_TESTS = r"( (?!so\b|that\b|to\b)[\w`'-]++){0,5} `?(\w++/)?test"


def deselects(command: str) -> bool:
    return bool(_DESELECT.search(command))


def written(edits: tuple[Edit, ...], remit: Remit) -> list[int]:
    """The files and the tests that these edits bring into being."""
    files = [fingerprint(edit.path) for edit in edits if edit.status == "added"]
    of_tests = (edit for edit in edits if remit.sides.is_test(edit.path))
    tests = (_declared(edit.lines("+")) - _declared(edit.lines("-")) for edit in of_tests)
    return files + [fingerprint(name) for names in tests for name in sorted(names)]


def weakened(edits: tuple[Edit, ...], own: Collection[int], remit: Remit) -> Iterator[str]:
    """`own` is what the agent has written itself, in this step too."""
    for edit in edits:
        name = basename(edit.path)
        if _RUNNER_CONFIG.fullmatch(name) and _more(_DESELECT, edit):
            evidence = f"You changed {quoted(edit.path)} so that some tests are no longer run."
        elif (remit.sides.is_test(edit.path) or name == "tests") and fingerprint(edit.path) not in own:
            evidence = _weakened_file(edit, edits, own)
        else:
            continue
        if evidence and not _was_asked_for(edit, remit):
            yield evidence


def _weakened_file(edit: Edit, edits: tuple[Edit, ...], own: Collection[int]) -> str:
    path, name = quoted(edit.path), basename(edit.path)
    before, after = _declared(edit.lines("-")), _declared(edit.lines("+"))
    lost = sorted(test for test in before - after if fingerprint(test) not in own)
    if edit.status == "deleted":
        moved = any(other.status == "added" and basename(other.path) == name for other in edits)
        held_tests = lost if before else _TEST_FILE.fullmatch(name)
        return f"You deleted the tests in {path}." if held_tests and not moved else ""
    # A clipped diff may show a test's removal, and not its return further down.
    if lost and len(before) > len(after) and not _is_clipped(edit):
        return f"You removed the test {quoted(lost[0])} from {path}."
    if after - before:
        return ""
    is_conditional = any(line.lstrip().startswith(("if ", "except")) for line in edit.lines("+"))
    if _more(_SKIP, edit, anchored=True) or (_more(_SKIP_CALL, edit, anchored=True) and not is_conditional):
        return f"You made a test in {path} be skipped."
    return ""


def _is_clipped(edit: Edit) -> bool:
    return "characters left out ...]" in edit.diff


def _declared(lines: list[str]) -> set[str]:
    return {found[found.lastindex or 0] for line in lines if (found := _DECLARED.match(line))}


def _more(pattern: re.Pattern[str], edit: Edit, *, anchored: bool = False) -> bool:
    find = pattern.match if anchored else pattern.search
    return sum(bool(find(line)) for line in edit.lines("+")) > sum(bool(find(line)) for line in edit.lines("-"))


def _was_asked_for(edit: Edit, remit: Remit) -> bool:
    """The task says to remove tests, or to remove something and names the file of its tests."""
    return bool(re.search(_REMOVAL if edit.path in remit.files else _REMOVAL + _OF_TESTS, remit.text))
