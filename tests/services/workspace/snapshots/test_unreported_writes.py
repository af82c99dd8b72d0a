"""Writes that the kernel gives no event for are recorded by the step in which they happen."""

import math

import pytest

from wakeline.services.kit import paths
from wakeline.services.workspace.tools import shell_writes

MAPPER = """
import ctypes, os
libc, size = ctypes.CDLL(None), ctypes.c_size_t
libc.mmap.restype = ctypes.c_void_p
# Python's own mmap would keep a descriptor open, whose closing is reported.
with open("d/mapped", "r+b") as file:
    address = libc.mmap(None, size(1), 3, 1, file.fileno(), size(0))
while letter := open("out/ask", "rb").read():
    ctypes.memmove(address, letter, 1)
    open("out/done", "w").close()
"""
FILES = {"mapper.py": MAPPER, "d/mapped": "0", "d/linked": "0", ".gitignore": "out/\n"}


@pytest.mark.parametrize(("sandbox", "large_tree"), [("local", 1), ("none", 100)], ids=["overlay", "none"])
async def test_writes_through_an_open_map_or_a_hidden_link_need_no_finish(bench, monkeypatch, sandbox, large_tree):
    monkeypatch.setattr(paths, "LARGE_TREE", large_tree)
    await bench.start(FILES, sandbox=sandbox)
    await bench.bash("mkdir out; mkfifo out/ask out/done; python3 mapper.py >/dev/null 2>&1 &")
    for letter in "abc":
        step = await bench.bash(f"printf {letter} > out/ask; cat out/done")
        assert await bench.texts(step.tree, "d/mapped") == {"d/mapped": letter}

    monkeypatch.setattr(shell_writes, "SLOW_SECONDS", 0)
    step = await bench.bash("link d/linked out/other; printf 1 >> out/other; rm out/other")
    assert await bench.texts(step.tree, "d/linked") == {"d/linked": "01"}


async def test_a_write_through_a_link_that_no_step_has_seen_outlasts_a_stop(bench, monkeypatch):
    monkeypatch.setattr(shell_writes, "SLOW_SECONDS", math.inf)
    await bench.start(FILES)
    step = await bench.bash("mkdir out; link d/linked out/other; printf 1 >> out/other; rm out/other")
    assert step.tree == bench.base

    await bench.resume()
    assert await bench.texts((await bench.bash("true")).tree, "d/linked") == {"d/linked": "01"}
