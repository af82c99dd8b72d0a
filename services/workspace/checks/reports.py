"""Reads the reports that a run of the test command has left, and gives each test a stable, unique name."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, TestCase
from pydantic import TypeAdapter

from wakeline.contracts.check_results import TestStatus
from wakeline.services.kit.suite_output import numbered, without_number
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox

MAX_REPORT_BYTES = 100_000_000
Results = dict[str, TestStatus]

_USUAL_PLACES = {
    ("pom.xml",): ("**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"),
    (".gradle", ".gradle.kts"): ("**/build/test-results/*/TEST-*.xml",),
}
_OF_A_NESTED_BUILD = re.compile(r"(^|/)(target/.+/target/\w+-reports|build/(tmp|resources)/.+/test-results)/")


class Case(NamedTuple):
    name: str
    status: TestStatus
    message: str = ""
    """Why it failed, in the runner's words."""


@dataclass(frozen=True)
class Report:
    tests: Sequence[Case]
    stopped: bool = False
    """The runner may have stopped before its last test."""
    exit_code_only: bool = False
    """A runner that writes no report has failed. `tests` holds one failed test, named after that runner."""


UNREADABLE = Report((), stopped=True)
_FROM_A_HOOK = TypeAdapter(Report)


def from_hook(content: bytes) -> Report:
    try:
        # A title can hold half of a surrogate pair, which is valid for JavaScript and for no file.
        text = json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace")
        return _FROM_A_HOOK.validate_json(text)
    except (ValueError, RecursionError):
        return UNREADABLE


def from_junit(content: bytes) -> Report:
    try:
        # Node puts a test that has no suite directly under the root, where junitparser does not look.
        cases = list(map(TestCase.fromelem, JUnitXml.fromstring(content)._elem.iter("testcase")))
    except (ParseError, SyntaxError, JUnitXmlError, ValueError, LookupError, RecursionError):
        return UNREADABLE
    return Report([Case(_name(case), _status(case), _message(case)) for case in cases])


def _name(case: TestCase) -> str:
    return "::".join(dict.fromkeys(filter(None, [case.classname, case.name])))


def _message(case: TestCase) -> str:
    faults = (each for each in case._elem if each.tag in ("failure", "error"))
    return next((each.get("message") or each.text or "" for each in faults), "")


def _status(case: TestCase) -> TestStatus:
    if case.is_failure or case.is_error:
        return "failed"
    # GoogleTest and CTest mark a disabled test in this way.
    return "skipped" if case.is_skipped or case._elem.get("status") in ("notrun", "disabled") else "passed"


def usual_places(paths: Collection[str], root: str) -> list[str]:
    """Globs for the JUnit XML that Maven and Gradle write by default, if the tree uses those tools."""
    used = (places for ends, places in _USUAL_PLACES.items() if any(path.endswith(ends) for path in paths))
    return [posixpath.join(root, place) for places in used for place in places]


def is_the_projects_own(path: str, root: str) -> bool:
    """False for the report of a nested build, such as the tests of a build plugin start."""
    return not _OF_A_NESTED_BUILD.search(path.removeprefix(root))


@dataclass(frozen=True)
class FileWatch:
    """Finds the files that a run wrote. A file that existed before counts only if the run rewrote it."""

    sandbox: Sandbox
    patterns: Sequence[str]
    earlier: dict[str, list[int]]

    @classmethod
    async def begin(cls, sandbox: Sandbox, patterns: Sequence[str]) -> "FileWatch":
        return cls(sandbox, patterns, await cls(sandbox, patterns, {})._stamps())

    async def written(self) -> dict[str, bytes]:
        """The contents by path. A file that is too large or unreadable has empty contents."""
        found = {}
        for path, stamp in sorted((await self._stamps()).items()):
            if stamp != self.earlier.get(path):
                try:
                    size = stamp[0] if stamp[0] <= MAX_REPORT_BYTES else 0
                    found[path] = await self.sandbox.ask("excerpt", path=path, offset=0, size=size)
                except Declined:
                    found[path] = b""
        return found

    async def _stamps(self) -> dict[str, list[int]]:
        return dict(json.loads(await self.sandbox.ask("stamps", patterns=self.patterns))) if self.patterns else {}


@dataclass(frozen=True)
class Naming:
    root: str
    """The repository's root, as a path in the sandbox."""
    working_folder: str
    group_folder: str
    """Where the group runs, relative to the working folder."""

    def of(self, reported: str) -> str:
        """Makes a path in a test's name relative to the working folder. Other names get the group's folder in front."""
        for place in (self.working_folder, self.root):
            if reported.startswith(f"{place}/"):
                return reported.removeprefix(f"{place}/")
        return self._prefix + reported

    def for_the_runner(self, name: str) -> str:
        """Undoes `of` and the numbering of duplicates, giving a name by which the runner can select the test."""
        return without_number(name).removeprefix(self._prefix)

    @property
    def _prefix(self) -> str:
        folder = posixpath.normpath(posixpath.join(self.working_folder, self.group_folder))
        inside = folder.removeprefix(f"{self.working_folder}/")
        return "" if inside == folder else f"{inside}/"


def added(results: Results, named: Iterable[Case]) -> dict[str, Case]:
    """Adds tests to `results`, numbering any name that is already there, and returns the new entries."""
    own = {}
    taken = Counter[str]()
    for case in named:
        while (free := numbered(case.name, taken[case.name] + 1)) in results:
            taken[case.name] += 1
        results[free], own[free] = case.status, case
    return own


def count(statuses: Iterable[TestStatus]) -> dict[TestStatus, int]:
    return {"passed": 0, "failed": 0, "skipped": 0, **Counter(statuses)}
