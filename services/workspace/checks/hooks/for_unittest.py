"""unittest has no report, so the results are taken from its text runner, which Django's runner uses too."""

from __future__ import annotations

import functools
import os
import re
from typing import Any

from .python import stop_watching
from .shared import ReportFile, chosen, remove_hook_variables


def attach(unittest: Any) -> None:
    for name in ("discover", "loadTestsFromName", "loadTestsFromModule"):
        setattr(unittest.TestLoader, name, _without_hook_variables(getattr(unittest.TestLoader, name)))
    run = unittest.TextTestRunner.run

    @functools.wraps(run)
    def run_and_report(runner: Any, test: Any) -> Any:
        if ReportFile.is_any_open:
            return run(runner, test)
        remove_hook_variables(os.environ)
        stop_watching()
        report, started, wanted = ReportFile(), _Started(runner), set(chosen())
        if wanted:
            _keep_only(wanted, test)
        try:
            result = run(runner, test)
        finally:
            ReportFile.is_any_open = False
            del runner._makeResult
        report.close(started.with_statuses(result), result.shouldStop)
        if wanted:
            # From Python 3.12 a run of no tests fails, and the chosen ones may be in the command's next run.
            result.testsRun = result.testsRun or 1
        return result

    unittest.TextTestRunner.run = run_and_report


def _without_hook_variables(load: Any) -> Any:
    @functools.wraps(load)
    def clean_load(*arguments: Any, **options: Any) -> Any:
        remove_hook_variables(os.environ)
        return load(*arguments, **options)

    return clean_load


def _keep_only(wanted: set[str], suite: Any) -> bool:
    """Prunes the suite, and says if a test is left. A module that failed to import stays, as it may hold one."""
    inside = getattr(suite, "subsuites", getattr(suite, "_tests", None))
    if not isinstance(inside, list):
        return not hasattr(suite, "id") or suite.id() in wanted or "_FailedTest" in suite.id()
    # Django cannot start its workers with no suite at all.
    inside[:] = [each for each in inside if _keep_only(wanted, each) or hasattr(suite, "subsuites")]
    return bool(inside)


def _message(traceback: str) -> str:
    """What follows the last frame, with that frame's place."""
    frames = list(re.finditer(r'(?m)^  File "(.+)", line (\d+).*\n(?:    .*\n)*', traceback))
    if not frames:
        return traceback
    first, _, rest = traceback[frames[-1].end() :].partition("\n")
    return f"{first} ({frames[-1][1]}:{frames[-1][2]})\n{rest}"


class _Started:
    """Records tests by name as they start. It holds no reference to a test, and two tests may share a name."""

    def __init__(self, runner: Any) -> None:
        self._tests: list[list[str]] = []
        self._by_object: dict[int, list[str]] = {}
        make = runner._makeResult
        runner._makeResult = lambda: self._watched(make())

    def _watched(self, result: Any) -> Any:
        start = result.startTest

        def start_and_note(test: Any) -> None:
            self._add(test)
            start(test)

        result.startTest = start_and_note
        return result

    def _add(self, test: Any) -> list[str]:
        # What fails outside a test is called `setUpClass (module.Class)`.
        method, _, place = test.id().partition(" (")
        name = f"{place[:-1]}.{method}" if method.startswith(("setUp", "tearDown")) and place else test.id()
        self._by_object[id(test)] = [name, "passed", test.id()]
        self._tests.append(self._by_object[id(test)])
        return self._tests[-1]

    def with_statuses(self, result: Any) -> list[list[str]]:
        skipped = [test for test, _ in (*result.skipped, *result.expectedFailures) if not hasattr(test, "test_case")]
        failed = [test for test, _ in (*result.failures, *result.errors)] + result.unexpectedSuccesses
        for status, tests in (("skipped", skipped), ("failed", failed)):
            for test in (getattr(each, "test_case", each) for each in tests):
                self._entry(test)[1] = status
        for test, traceback in (*result.failures, *result.errors):
            self._entry(getattr(test, "test_case", test)).append(_message(str(traceback)))
        return [test[:2] + test[3:4] for test in self._tests]

    def _entry(self, test: Any) -> list[str]:
        """Finds a test's record by identity, or else by name: Django's workers send back copies of their tests."""
        known = self._by_object.get(id(test))
        if known and known[2] == test.id():
            return known
        return next((each for each in self._tests if each[2] == test.id()), None) or self._add(test)
