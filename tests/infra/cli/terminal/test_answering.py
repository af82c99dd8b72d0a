"""What is typed at a terminal answers only the gate that the person saw."""

import asyncio
import os
import select
import sys
from io import StringIO

import pytest
from rich.console import Console

from tests.gateway.story import gate
from wakeline.cli.terminal import gates


@pytest.mark.parametrize(
    ("kind", "typed_before", "lines", "reply"),
    [
        ("final", b"", ["n", "  ", "n", "Less"], (False, "Less")),
        ("final", b"", ["g", "", "y"], (True, "")),
        ("final", b"", ["g", "y"], None),
        ("host", b"", ["n", ""], (False, "")),
        ("plan", b"y\n", ["n", "Less"], (False, "Less")),
        ("question", b"Keep it", [" short", "Tabs"], (True, "Tabs")),
    ],
)
async def test_a_prompt_takes_no_empty_reason_and_no_line_that_was_begun_before_it(
    monkeypatch, kind, typed_before, lines, reply
):
    keyboard, device = os.openpty()
    left = list(lines)

    class Person(StringIO):
        def write(self, text):
            if text.endswith((": ", "? ")):
                os.write(keyboard, f"{left.pop(0)}\n".encode())
            return len(text)

    with os.fdopen(device) as stdin, os.fdopen(keyboard):
        monkeypatch.setattr(sys, "stdin", stdin)
        if typed_before:
            os.write(keyboard, typed_before)
            select.select([keyboard], [], [], 30)  # Its echo shows that the terminal has it.
        async with asyncio.timeout(30):
            assert await gates.ask(Console(file=Person(), width=200), gate("g", kind)) == reply
    assert left == []
