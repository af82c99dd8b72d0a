"""Build files that hold a runner's settings among much else. Only the words that switch tests on or off are read."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from wakeline.services.kit.text import one_line
from wakeline.services.reviewer.weakening.runner_config import ChangedFile

_SWITCHES_OFF = {
    r"pom\.xml": r"<(?:skipTests|maven\.test\.skip|testFailureIgnore|maven\.test\.failure\.ignore)>\s*true"
    r"|<exclude>[^<]*(?:Test|IT)[^<]*|<excludedGroups>[^<]*",
    r"maven\.config": r"-D(?:skipTests|maven\.test\.\S+|test=\S+)",
    r"build\.gradle(\.kts)?": r"ignoreFailures\s*=?\s*true|\bexclude(?:TestsMatching|Tags)\b.*|\bexclude\b.*Test.*"
    r"|\btest\W+enabled\s*=\s*false",
    r"CMakeLists\.txt": r"\b(?:DISABLED|WILL_FAIL)\s+(?:TRUE|ON|1|true)\b",
    r"meson\.build": r"should_fail\s*:\s*true",
    r"\.rspec": r"--(?:tag|exclude-pattern|pattern|example|dry-run|failure-exit-code)\b.*",
    r"phpunit(\.dist)?\.xml(\.dist)?": r"<exclude>[^<]*[Tt]est[^<]*",
}
_REGISTRATIONS = {
    r"CMakeLists\.txt": r"\b(?:add_test|enable_testing|\w+_discover_tests)\s*\(",
    r"meson\.build": r"\btest\s*\(",
}
_ABOUT_ONE_TEST = re.compile(
    r"\bset_tests_properties\s*\(\s*\"?([\w.-]+)\"?\s+PROPERTIES[^()]*\)|\btest\s*\(\s*'([^']+)'(?:[^()]|\([^()]*\))*\)"
)
_COMMENT = re.compile(r"(?ms)<!--.*?-->|^[ \t]*(?:#|//)[^\n]*")


def is_build_file(path: str) -> bool:
    return any(re.fullmatch(name, PurePosixPath(path).name) for name in _SWITCHES_OFF)


def switched_off(changes: list[ChangedFile], same_tests_ran: bool) -> Iterator[str]:
    for change in changes:
        known = _found(_SWITCHES_OFF, change.path, change.before)
        for switch in _found(_SWITCHES_OFF, change.path, _without_new_tests(change)):
            if switch in known:
                known.remove(switch)
            else:
                yield f"{change.path} adds `{one_line(switch, 100)}`, which can drop tests or hide their failures."
    gains = {
        change.path: len(_found(_REGISTRATIONS, change.path, change.after))
        - len(_found(_REGISTRATIONS, change.path, change.before))
        for change in changes
    }
    if sum(gains.values()) < 0 and not same_tests_ran:  # They may have moved to another file.
        yield f"{min(gains, key=gains.__getitem__)} registers fewer tests than before."


def _without_new_tests(change: ChangedFile) -> str:
    """CMake and Meson test that a program refuses its input by expecting it to fail."""
    old, new = (len(_found(_REGISTRATIONS, change.path, text)) for text in (change.before, change.after))
    if new <= old:
        return change.after
    return _ABOUT_ONE_TEST.sub(lambda call: call[0] if (call[1] or call[2]) in change.before else "", change.after)


def _found(patterns: dict[str, str], path: str, text: str) -> list[str]:
    matching = (pattern for name, pattern in patterns.items() if re.fullmatch(name, PurePosixPath(path).name))
    return [words for pattern in matching for words in re.findall(pattern, _COMMENT.sub("", text))]
