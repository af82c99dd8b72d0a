"""tox and nox filter the environment of their commands, so this puts the hooks' `PYTHONPATH` back into it."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any

from .shared import FOLDER

_LIBRARY = f"{FOLDER}/python"


def attach(_: object) -> None:
    start = subprocess.Popen.__init__

    def start_with_hook(self: Any, *arguments: Any, **options: Any) -> None:
        environ = options.get("env")
        is_before_the_tests = _LIBRARY in os.environ.get("PYTHONPATH", "")
        if is_before_the_tests and environ and _LIBRARY not in environ.get("PYTHONPATH", ""):
            options["env"] = {**environ, "PYTHONPATH": ":".join(filter(None, [_LIBRARY, environ.get("PYTHONPATH")]))}
        start(self, *arguments, **options)

    if "_pytest" not in sys.modules:
        subprocess.Popen.__init__ = start_with_hook  # type: ignore[method-assign]
