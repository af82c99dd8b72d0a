import os
import shutil

from tests.services.workspace.git.sending import send
from tests.support.repositories import git, make_repository
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.snapshots.clone_setup import prepare_clone
from wakeline.services.workspace.snapshots.restoring import restore_tree
from wakeline.services.workspace.snapshots.storage import record_tree


def truncate(path):
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def zero(path):
    path.chmod(0o644)
    path.write_bytes(bytes(path.stat().st_size))


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def dangle(path):
    (path / "alternates").write_text("/nowhere/objects\n")


async def test_whatever_is_damaged_in_a_clone_is_made_again(log, tmp_path):
    repo = make_repository(tmp_path / "repo", {"a": "old"})
    Clone(tmp_path, inspect_repository(repo, None)).prepare()
    (first_pack,) = tmp_path.glob("clones/*/objects/pack/*.pack")
    repository = inspect_repository(make_repository(repo, {"a": "base"}), None)
    clone = Clone(tmp_path, repository)
    clone.prepare()
    snapshot, _ = await record_tree(log, clone, repository.base_tree, [File("src/b", "100644", b"work")])
    blob = clone.blob_id(b"work")
    places = [f"objects/pack/{first_pack.name}", "objects/pack/*.idx", f"objects/{blob[:2]}/{blob[2:]}"]
    cases = [(harm, place) for place in places for harm in (remove, truncate, zero)]
    cases += [(zero, "[Hc]*"), (zero, "refs/bases/*"), (remove, "refs"), (remove, "objects"), (dangle, "objects/info")]

    for harm, place in cases:
        for path in list(clone.path.glob(place)) or [next(clone.path.glob("objects/pack/*.pack"))]:
            harm(path)
        clone = Clone(tmp_path, repository)
        await prepare_clone(log, clone)
        await restore_tree(log, clone, {snapshot.tree: snapshot}, snapshot.tree)

        wanted = (f"{snapshot.tree}:src/b", f"{repository.base_commit}~:a", f"{repository.base_commit}:a")
        assert git(clone.path, "show", *wanted) == "workoldbase", (harm, place)
        git(clone.path, "fsck")


def test_a_pack_that_was_left_half_written_is_deleted_and_one_in_the_making_is_not(tmp_path):
    clone = Clone(tmp_path, inspect_repository(make_repository(tmp_path / "repo", {"a": ""}), None))
    clone.prepare()
    old, new = (clone.path / "objects/pack" / name for name in ("tmp_pack_old", "tmp_pack_new"))
    new.touch()
    old.touch()
    os.utime(old, (0, 0))

    clone.prepare()

    assert (old.exists(), new.exists()) == (False, True)


async def test_a_repository_that_was_sent_is_unpacked_again(log, tmp_path):
    sent = await send(log, make_repository(tmp_path / "repo", {"a": "base"}), tmp_path)
    for place in ("**/*.pack", "**/index", "**/HEAD"):
        for path in list(sent.path.parent.glob(place)):
            zero(path)
        await prepare_clone(log, clone := Clone(tmp_path, sent.repository))
        assert clone.read_path(clone.repository.base_tree, "a") == b"base" and clone.filters(["a"])


async def test_a_live_session_mends_a_clone_that_is_damaged_under_it(bench):
    await bench.start({"a": "base"})
    for path in list(bench.cache.glob("clones/*/objects/pack/*.pack")):
        zero(path)
    await bench.workspace("later", bench.base)
    assert "base" in (await bench.bash("cat a", "later")).output
