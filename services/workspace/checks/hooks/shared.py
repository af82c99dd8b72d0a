"""What the hooks for pytest, unittest and the compiled runners share."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import MutableMapping

FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
MESSAGE_CHARS = 2000
_OURS = rf'(?:--require "|-r)?{re.escape(FOLDER)}/[\w./-]*"?'


def remove_hook_variables(environ: MutableMapping[str, str]) -> None:
    for name, value in list(environ.items()):
        if FOLDER in value:
            environ[name] = re.sub(f"{_OURS}[: ]|[: ]?{_OURS}", "", value)
            if not environ[name]:
                del environ[name]


def chosen() -> list[str]:
    with open(f"{FOLDER}/chosen.txt", encoding="utf-8", newline="") as file:
        return file.read().split("\0")[:-1]


class ReportFile:
    """One runner's report file. Until `close` is called, the file says that the runner stopped early."""

    is_any_open = False
    """While a report is open, a runner that a test starts in the same process gets no report of its own."""

    def __init__(self) -> None:
        self._path = f"{FOLDER}/reports/{time.time_ns()}-{os.getpid()}.json"
        # A test can replace any of these, and leave it so.
        self._open, self._dumps = open, json.dumps
        self.close([], stopped=True)
        ReportFile.is_any_open = True

    def close(self, tests: list[list[str]], stopped: bool) -> None:
        """Each test is its name, its status and, if it failed, its message."""
        ReportFile.is_any_open = False
        tests = [test[:2] + [message[:MESSAGE_CHARS] for message in test[2:3]] for test in tests]
        with self._open(self._path, "w", encoding="ascii") as file:
            file.write(self._dumps({"tests": tests, "stopped": stopped}))
