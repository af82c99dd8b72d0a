"""The options with which a compiled runner runs only some tests. It may run more, and never fewer."""

import re
from collections.abc import Sequence

_GO_TEST = re.compile(r"\S+::((?:Test|Example|Fuzz)\w*)(/\S*)?")
_JAVA_TEST = re.compile(r"(?P<outer>[\w.]+)(?P<inner>\$[\w$]+)?::(?:(?P<method>[a-z_]\w*)(?:\(\))?|.*)", re.DOTALL)


def options(only: Sequence[str], gradle_script: str) -> dict[str, list[str]]:
    """By the program's name."""
    if not only:
        return {name: [] for name in ("go", "cargo", "ctest", "mvn", "gradle")}
    go = dict.fromkeys(found[1] for found in map(_GO_TEST.fullmatch, only) if found)
    java = ",".join(name for pair in _java(only) for name in _for_surefire(*pair))
    return {
        "go": [f"-run=^({'|'.join(go)})$"] if go else [],
        "cargo": list(dict.fromkeys(filter(None, map(_for_cargo, only)))),
        "ctest": ["-R", "^({})$".format("|".join(re.sub(r"([][^$.*+?|()\\])", r"\\\1", name) for name in only))],
        "mvn": [f"-Dtest={java}", "-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false"] if java else [],
        "gradle": ["--init-script", gradle_script] if java else [],
    }


def gradle_script(only: Sequence[str]) -> str:
    """`--tests` would have to follow each test task, and fails in a project that has none of them."""
    patterns = [f"{name}.{method}" if method else f"{name}*" for name, method in _java(only)]
    lines = ["filter.failOnNoMatchingTests = false", *(f"filter.includeTestsMatching('{each}')" for each in patterns)]
    return "\n".join(["allprojects { tasks.withType(Test) {", *lines, "} }"])


def _for_cargo(name: str) -> str:
    """An example in a comment is named `FILE - ITEM`, or by its file alone."""
    return next(iter(name.removesuffix(" -").rpartition(" - ")[2].split()), "").lstrip("-")


def _java(only: Sequence[str]) -> list[tuple[str, str | None]]:
    """Each class, with the method unless the test has parameters, a title of its own or a class around its class."""
    found = list(map(_JAVA_TEST.fullmatch, only))
    pairs = dict.fromkeys((each["outer"], None if each["inner"] else each["method"]) for each in found if each)
    return list(pairs) if all(found) else []


def _for_surefire(name: str, method: str | None) -> list[str]:
    return [f"{name}#{method}"] if method else [name, f"{name}$*"]
