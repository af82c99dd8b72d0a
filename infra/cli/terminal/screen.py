"""Prints results to stdout and progress to stderr, with control characters escaped."""

import json
import sys
from typing import Any

from rich.console import Console
from rich.text import Text

from wakeline.gateway.views.wording import plain

TONE_STYLES = {"minor": "dim", "good": "green", "warn": "yellow", "bad": "red"}
Line = tuple[str, str]
"""Words, and their style."""


def one_line(text: str, limit: int = 160) -> str:
    line = plain(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def styled(text: str, style: str = "") -> Text:
    return Text(plain(text), style)


def complain(problem: str) -> None:
    Screen().note(f"wakeline: {one_line(problem, 2000)}", "red")


class Screen:
    def __init__(self) -> None:
        self.out = _console(stderr=False)
        self.err = _console(stderr=True)

    def result(self, text: str, style: str = "") -> None:
        self.out.print(styled(text, style), soft_wrap=True)

    def note(self, text: str, style: str = "") -> None:
        self.err.print(styled(text, style), soft_wrap=True)

    def json(self, data: dict[str, Any]) -> None:
        print(json.dumps(data), flush=True)


def _console(*, stderr: bool) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 160
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)
