"""A tracked file stays tracked when it is moved, whatever git ignores."""

import pytest

from wakeline.contracts.trees import ListFiles
from wakeline.services.kit import paths
from wakeline.services.workspace.inside.moves import moved_in_the_index, places_after_moves

FILES = {f"{folder}/{name}": f"{folder} {name}\n" for folder in "abc" for name in ("code", "deep/x.log")}


@pytest.mark.parametrize("large_tree", [5, 100])
async def test_a_file_that_is_moved_to_an_ignored_path_stays_in_the_tree(bench, monkeypatch, large_tree):
    monkeypatch.setattr(paths, "LARGE_TREE", large_tree)
    await bench.start(FILES)
    await bench.bash("printf '*.log\\nout/\\n' > .gitignore; mkdir out; touch a/run.log b/run.log")
    await bench.bash("git add -f a/run.log; git mv a by-git; mv b by-hand")
    await bench.bash("git mv c/deep/x.log y.log; echo edited >> y.log; git mv c/code out/")
    step = await bench.bash("echo edited >> out/code; mv by-git/code out/put-aside")

    listed = await bench.log.bus.ask(ListFiles(session_id=bench.id, tree=step.tree))
    kept = {"by-git/deep/x.log", "by-hand/code", "by-hand/deep/x.log", "y.log", "out/code"}
    assert set(listed.paths) == {".gitignore", *kept}
    edited = {"y.log": "c deep/x.log\nedited\n", "out/code": "c code\nedited\n"}
    assert await bench.texts(step.tree, *edited) == edited


@pytest.mark.parametrize(
    ("gone", "moved"),
    [({}, set()), ({"old": "1"}, {"a/new"}), ({"b/new": "3"}, {"a/new"}), ({"rewritten": "3"}, {"a/new", "forced"})],
)
def test_the_index_shows_a_move_by_name_or_content_and_in_doubt_nothing_is_dropped(gone, moved):
    assert moved_in_the_index(gone, {"a/new": "1", "forced": "2"}) == moved


@pytest.mark.parametrize(
    ("arrived", "places"),
    [(["c/b/code"], {"c/b/.rc", "c/.rc"}), (["c/code"], {"c/.rc"}), (["code"], {".rc"}), (["c/other"], set())],
)
def test_a_file_is_looked_for_where_its_neighbours_went(arrived, places):
    assert set(places_after_moves(["a/b/code", "a/b/.rc", "a/.rc", "z/.rc"], arrived)) - set(arrived) == places
