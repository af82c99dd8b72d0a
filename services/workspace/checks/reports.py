"""Reads the reports that a run of the test command has left, and gives each test a stable, unique name."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, TestCase
from pydantic import TypeAdapter

from wakeline.contracts.workspace import TestStatus
from wakeline.services.kit.suite_output import numbered, without_number
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox

MAX_REPORT_BYTES = 100_000_000

_USUAL_PLACES = {
    ("pom.xml",): ("**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"),
    (".gradle", ".gradle.kts"): ("**/build/test-results/*/TEST-*.xml",),
}
_OF_A_NESTED_BUILD = re.compile(r"(^|/)(target/.+/target/\w+-reports|build/(tmp|resources)/.+/test-results)/")


@dataclass(frozen=True)
class Report:
    tests: Sequence[tuple[str, TestStatus]]
    stopped: bool = False
    """The runner had more tests than these, or may have had."""
    unheard: bool = False
    """It only says that a runner with no report has failed, as one test of the runner's name."""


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
    return Report(
        [("::".join(dict.fromkeys(filter(None, [case.classname, case.name]))), _status(case)) for case in cases]
    )


def _status(case: TestCase) -> TestStatus:
    if case.is_failure or case.is_error:
        return "failed"
    # GoogleTest and CTest mark a disabled test in this way.
    return "skipped" if case.is_skipped or case._elem.get("status") in ("notrun", "disabled") else "passed"


def usual_places(paths: Collection[str], root: str) -> list[str]:
    """Where Maven and Gradle write JUnit XML unasked, if the tree uses them."""
    used = (places for ends, places in _USUAL_PLACES.items() if any(path.endswith(ends) for path in paths))
    return [posixpath.join(root, place) for places in used for place in places]


def is_the_projects_own(path: str, root: str) -> bool:
    """The tests of a build plugin run builds of their own."""
    return not _OF_A_NESTED_BUILD.search(path.removeprefix(root))


@dataclass(frozen=True)
class Watch:
    """Files that a run may write. One that was there before counts only if it is written again."""

    sandbox: Sandbox
    patterns: Sequence[str]
    earlier: dict[str, list[int]]

    @classmethod
    async def begin(cls, sandbox: Sandbox, patterns: Sequence[str]) -> "Watch":
        return cls(sandbox, patterns, await cls(sandbox, patterns, {})._stamps())

    async def written(self) -> dict[str, bytes]:
        """By path. What cannot be read whole is empty."""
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


Results = dict[str, TestStatus]


@dataclass(frozen=True)
class Naming:
    root: str
    """The repository's, in the sandbox."""
    working_folder: str
    group_folder: str
    """From the working folder."""

    def of(self, reported: str) -> str:
        """A file is named from the working folder. Any other name starts with its group's folder."""
        for place in (self.working_folder, self.root):
            if reported.startswith(f"{place}/"):
                return reported.removeprefix(f"{place}/")
        return self._prefix + reported

    def for_the_runner(self, name: str) -> str:
        """The end of the name that was reported."""
        return without_number(name).removeprefix(self._prefix)

    @property
    def _prefix(self) -> str:
        folder = posixpath.normpath(posixpath.join(self.working_folder, self.group_folder))
        return (
            folder.removeprefix(f"{self.working_folder}/") + "/" if folder.startswith(f"{self.working_folder}/") else ""
        )


def added(results: Results, named: Iterable[tuple[str, TestStatus]]) -> Results:
    """Adds these tests, and gives them by the names that they got. A name that is taken gets a number."""
    own: Results = {}
    taken = Counter[str]()
    for name, status in named:
        while (free := numbered(name, taken[name] + 1)) in results:
            taken[name] += 1
        results[free] = own[free] = status
    return own


def count(statuses: Iterable[TestStatus]) -> dict[TestStatus, int]:
    return {"passed": 0, "failed": 0, "skipped": 0, **Counter(statuses)}
