"""A pytest plugin that reports each test. It adds no option, so the project's own reports and plugins still work."""

from __future__ import annotations

import os
from typing import Any

from .python import stop_watching
from .shared import ReportFile, chosen, remove_hook_variables

PASSED, FAILED, NOTHING_COLLECTED = 0, 1, 5
_WORST_LAST = ("", "passed", "skipped", "failed")


def attach(module: Any) -> None:
    get_config = module.get_config

    def get_config_with_plugin(*arguments: Any, **options: Any) -> Any:
        config = get_config(*arguments, **options)
        remove_hook_variables(os.environ)
        stop_watching()
        if not ReportFile.is_any_open:
            config.pluginmanager.register(_Plugin(), "wakeline")
        return config

    module.get_config = get_config_with_plugin


def _first(hook: Any) -> Any:
    """Does what `pytest.hookimpl(tryfirst=True)` does, which is unavailable while pytest is being imported."""
    hook.pytest_impl = {"tryfirst": True}
    return hook


def _message(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        first, newline, rest = str(crash.message).partition("\n")
        return f"{first} ({crash.path}:{crash.lineno}){newline}{rest}"
    lines = str(report.longrepr or "").splitlines()
    return "\n".join([line[1:].strip() for line in lines if line.startswith("E ")] or lines[-3:])


class _Plugin:
    def __init__(self) -> None:
        self._chosen = tuple("/" + name.partition("[")[0] for name in chosen())
        self._tests: list[list[str]] = []
        self._running: dict[tuple[str, object], list[str]] = {}
        self._was_interrupted = False
        self._report: ReportFile | None = None

    @_first
    def pytest_configure(self, config: Any) -> None:
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)
        # A run that stops at its first failure would say nothing of the tests after it.
        config.option.maxfail, config.option.continue_on_collection_errors = 0, True
        if self._chosen and hasattr(config.option, "dist"):
            # The workers of xdist do not load this plugin, so they could not choose.
            config.option.dist, config.option.tx = "no", []

    @_first
    def pytest_sessionstart(self, session: Any) -> None:
        if not session.config.option.collectonly and not ReportFile.is_any_open:
            self._report = ReportFile()

    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        if self._chosen:
            wanted = [f"/{self._name(item.nodeid)}".partition("[")[0].endswith(self._chosen) for item in items]
            config.hook.pytest_deselected(items=[item for item, is_wanted in zip(items, wanted) if not is_wanted])
            items[:] = [item for item, is_wanted in zip(items, wanted) if is_wanted]

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._tests.append([self._name(report.nodeid), report.outcome, _message(report)])

    def pytest_runtest_logreport(self, report: Any) -> None:
        key = (report.nodeid, getattr(report, "node", None))
        if key not in self._running:
            self._running[key] = [self._name(report.nodeid), ""]
            self._tests.append(self._running[key])
        test = self._running[key]
        is_a_subtest = hasattr(report, "context")
        if report.failed or (not is_a_subtest and (report.skipped or (report.passed and report.when == "call"))):
            test[1] = max(test[1], report.outcome, key=_WORST_LAST.index)
        if report.failed:
            test.append(_message(report))
        if report.when == "teardown":
            del self._running[key]

    def pytest_keyboard_interrupt(self) -> None:
        self._was_interrupted = True

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if self._report:
            stopped = (
                self._was_interrupted or session.shouldfail or exitstatus not in (PASSED, FAILED, NOTHING_COLLECTED)
            )
            self._report.close([test for test in self._tests if test[1]], bool(stopped))
        if self._chosen and exitstatus == NOTHING_COLLECTED:
            # The chosen tests may be those of a runner that the command starts next.
            session.exitstatus = PASSED

    def _name(self, node_id: str) -> str:
        path = node_id.partition("::")[0]
        return f"{self._root}/{node_id}" if path and os.path.exists(f"{self._root}/{path}") else node_id or "."
