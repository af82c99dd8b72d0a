"""Writes that the kernel gives no event for are recorded by the step in which they happen."""

import pytest

from wakeline.services.kit import paths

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


@pytest.mark.parametrize(("sandbox", "large_tree"), [("local", 1), ("local", 100), ("none", 100)])
async def test_writes_through_an_open_map_or_a_hidden_link_need_no_finish(bench, monkeypatch, sandbox, large_tree):
    monkeypatch.setattr(paths, "LARGE_TREE", large_tree)
    await bench.start(FILES, sandbox=sandbox)
    await bench.bash("mkdir out; mkfifo out/ask out/done; python3 mapper.py >/dev/null 2>&1 &")
    for letter in "abc":
        step = await bench.bash(f"printf {letter} > out/ask; cat out/done")
        assert await bench.texts(step.tree, "d/mapped") == {"d/mapped": letter}

    step = await bench.bash("link d/linked out/other; printf 1 >> out/other; rm out/other")
    assert await bench.texts(step.tree, "d/linked") == {"d/linked": "01"}
