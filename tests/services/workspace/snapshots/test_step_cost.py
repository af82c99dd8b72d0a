"""What a step does is counted here, and timed by the benchmark `trees`."""

import math
import shutil
from collections import Counter

from tests.support.waiting import eventually
from wakeline.contracts.bases import own_name
from wakeline.contracts.store import Append, PutChunk
from wakeline.event_store.bases import find_names
from wakeline.services.kit.git import Git
from wakeline.services.workspace.sandboxes.sandbox import Sandbox
from wakeline.services.workspace.snapshots import byproducts
from wakeline.services.workspace.tools import shell_writes


def counting(monkeypatch, owner, method, counts, key):
    original = getattr(owner, method)

    def counted(*arguments, **options):
        counts[key(*arguments, **options)] += 1
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, counted)


async def test_a_step_starts_no_git_and_writes_once_and_only_the_last_one_scans_the_tree(bench, monkeypatch):
    monkeypatch.setattr(shell_writes, "SLOW_SECONDS", math.inf)
    await bench.start({"a/b/one": "1\n", "c/d/two": "2\n", ".gitignore": "out/\n"})
    await bench.bash("echo more >> a/b/one; mkdir out")
    await eventually(lambda: find_names(bench.log, map(own_name, bench.repository.roots)))
    gits, writes, scans = Counter(), Counter(), Counter()
    counting(monkeypatch, Git, "start", gits, lambda _, command, *rest, **options: command)
    counting(monkeypatch, bench.log, "ask", writes, type)
    counting(monkeypatch, Sandbox, "ask", scans, lambda *_, full_scan=False, **rest: full_scan)

    step = await bench.bash("echo more >> c/d/two; echo new > c/new")
    assert not gits and (writes[Append], writes[PutChunk]) == (2, 0) and not scans[True]
    # The kernel says nothing of this write, and no pattern recognises the command.
    assert (await bench.bash("link a/b/one out/other; echo hidden >> out/other")).tree == step.tree
    last = await bench.call("finish", summary="")
    assert scans[True] == 1

    await bench.stop()
    shutil.rmtree(bench.cache)
    await bench.resume()
    texts = await bench.texts(last.tree, "a/b/one", "c/d/two", "c/new")
    assert list(texts.values()) == ["1\nmore\nhidden\n", "2\nmore\n", "new\n"]


async def test_files_that_stay_left_out_are_screened_again_only_when_that_could_keep_them(bench, monkeypatch):
    await bench.start({"a": "1\n", ".gitignore": "#build\n"})
    await bench.bash("mkdir build; touch build/CMakeCache.txt build/b")
    screened = Counter()
    counting(monkeypatch, byproducts, "_in_build_folders", screened, lambda found, _: len(found))

    edited = await bench.bash("echo 2 >> a")
    assert screened == {1: 1} and await bench.texts(edited.tree, "a", "build/b") == {"a": "1\n2\n"}
    kept = await bench.bash("echo '!build' > .gitignore")
    assert await bench.texts(kept.tree, "build/b") == {"build/b": ""}
