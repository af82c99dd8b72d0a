import io
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.repositories import git, make_repository, rewrite_history
from wakeline.cli.actions.time_travel import unpack
from wakeline.contracts.base import Refused, Unavailable, digest_of
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.history import ReadFilesAtEvent
from wakeline.contracts.integrity import Purge, Verify
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.session import SessionEnded, SessionStarted
from wakeline.contracts.settings import Models, Settings
from wakeline.contracts.store import CHUNK_BYTES, PutChunk, chunks_of
from wakeline.event_store.bases import find_bases
from wakeline.event_store.downloads import download
from wakeline.gateway.exchange import bases as archived
from wakeline.launcher.hosting.hosted import serve_history
from wakeline.services.kit.git import GitFailed
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.uncommitted import pack_up
from wakeline.services.workspace.history import old_bases
from wakeline.services.workspace.history.recorded_trees import RecordedTrees
from wakeline.services.workspace.history.service import answer
from wakeline.services.workspace.snapshots import bases
from wakeline.services.workspace.snapshots.clone_setup import prepare_clone, refuse_to_run_with

LARGE = bytes(range(256)) * (CHUNK_BYTES // 100)


async def start(log, repository, name="s"):
    settings = Settings(models=Models(default="m"))
    started = SessionStarted(
        worker="w", epoch=1, settings=settings, goal="g", repository=repository, commands=Commands()
    )
    await log.append(name, "test", [started])
    return await log.history(name)


async def check_out(log, tmp_path, history):
    """Into `out`, by way of the archive. Gives the files that cannot be restored."""
    request = ReadFilesAtEvent(session_id=history[0].session_id, as_archive=True)
    async with serve_history(log, tmp_path / "cache"):
        archive = b"".join([part async for part in await download(log.bus, request)])
    files = unpack(io.BytesIO(archive), tmp_path / "out")
    trees = RecordedTrees(log, tmp_path / "cache", history)
    await trees.restore()
    _, gaps = trees.files_of(files.tree)
    assert [file.cause for file in files.missing] == [gap.cause for gap in gaps]
    return gaps


def files_in(folder):
    found = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode & 0o170100, path.read_bytes())
        for path in found
        if not path.is_dir()
    }


def blobs_in(store):
    with closing(sqlite3.connect(store / "events.sqlite")) as database:
        return {digest for (digest,) in database.execute("SELECT digest FROM blob_chunks")}


async def test_the_store_alone_gives_back_every_file_exactly(log, tmp_path):
    inner = make_repository(tmp_path / "inner", {"lib.c": "int x;\n"})
    repo = make_repository(tmp_path / "repo", {"old": "history"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", inner, "vendor/lib")
    (repo / "old").unlink()
    (repo / "link").symlink_to("empty")
    (repo / "run").touch(0o755)
    files = {"empty": "", "a b/\udcff\n": "\r\n", "large": LARGE, "key": log.secrets.values[0]}
    make_repository(repo, files)
    (repo / "uncommitted").write_text("new")
    repository, packs = pack_up(inspect_repository(repo, None), log.secrets, tmp_path, uncommitted=True, to_send=False)
    await log.put(packs[0])
    # An earlier try was killed in the middle of the large file.
    await log.ask(PutChunk(digest=digest_of(LARGE), index=0, chunk=next(chunks_of(LARGE))))

    assert await bases.store_bases(log, Clone(tmp_path / "cache", repository)) == []

    expected, history = files_in(repo), await start(log, repository)
    shutil.rmtree(repo)
    assert await check_out(log, tmp_path, history) == []
    assert files_in(tmp_path / "out") == expected
    assert digest_of(b"history") not in blobs_in(tmp_path / "store")


async def test_a_listing_has_empty_submodules_and_a_name_that_is_not_utf_8_must_be_unambiguous(log, tmp_path):
    repo = make_repository(tmp_path / "repo", dict.fromkeys(["a\udcff", "b\udcfe", "b\udcff"], "one"))
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{git(repo, 'rev-parse', 'HEAD').strip()},sub")
    git(repo, "commit", "-m", "Add a submodule")
    await start(log, inspect_repository(repo, None))

    def read(**query):
        return answer(log, tmp_path / "cache", ReadFilesAtEvent(session_id="s", **query))

    assert [file.size for file in (await read()).files if file.path == "sub"] == [0]
    assert (await read(path="a\ufffd")).read() == b"one"
    with pytest.raises(Refused, match="several names"):
        await read(path="b\ufffd")


async def test_a_base_with_no_files_is_checked_out_as_an_empty_folder(log, tmp_path):
    repo = make_repository(tmp_path / "repo", {"a": ""})
    git(repo, "rm", "a")
    git(repo, "commit", "-m", "Leave nothing")

    await check_out(log, tmp_path, await start(log, inspect_repository(repo, None)))

    assert list((tmp_path / "out").iterdir()) == []


async def test_a_second_base_stores_only_what_differs_and_verify_covers_both(log, tmp_path):
    repo = make_repository(tmp_path / "repo", {f"src/{number}": str(number) for number in range(400)})
    await bases.store_bases(log, Clone(tmp_path, inspect_repository(repo, None)))
    before = blobs_in(tmp_path / "store")
    later = inspect_repository(make_repository(repo, {"README": "new"}), None)

    await bases.store_bases(log, Clone(tmp_path, later))

    # The file, the root folder and the commit, their two pages, and the listing.
    assert len(blobs_in(tmp_path / "store") - before) == 6
    await start(log, later)
    assert (await log.ask(Verify())).fault is None
    with closing(sqlite3.connect(tmp_path / "store/events.sqlite")) as database, database:
        database.execute("DELETE FROM blob_chunks WHERE digest = ?", (digest_of(b"399"),))
    assert "is incomplete" in (await log.ask(Verify())).fault.problem


async def test_storing_that_is_cut_off_keeps_its_whole_pages_and_names_no_other(log, tmp_path, monkeypatch):
    monkeypatch.setattr(bases, "OBJECTS_PER_PAGE", 3)
    monkeypatch.setattr(bases, "READ_BYTES", 500)
    files = {f"{number}.txt": f"{number:50}" for number in range(30)}
    repository = inspect_repository(make_repository(tmp_path / "repo", files), None)
    read, paths = bases._read, []

    def failing_once(git, objects):
        if "5.txt" in (own := [each.path for each in objects]) and "cut" not in paths:
            paths.append("cut")
            raise GitFailed("cut off")
        paths.extend(own)
        return read(git, objects)

    monkeypatch.setattr(bases, "_read", failing_once)
    for _ in range(2):
        await bases.store_bases(log, Clone(tmp_path / "first", repository))
    assert "cut" in paths and paths.count("0.txt") == 1

    shutil.rmtree(tmp_path / "repo")
    await check_out(log, tmp_path, await start(log, repository))
    assert {path.name: path.read_text() for path in (tmp_path / "out").glob("*.txt")} == files


async def test_a_purge_costs_only_its_file_and_is_not_undone_by_a_later_session(log, tmp_path):
    repo = make_repository(tmp_path / "repo", {"key": "key = swordfish-1234", "a": "a"})
    first = inspect_repository(repo, None)
    await bases.store_bases(log, Clone(tmp_path, first))
    history = await start(log, first)
    await log.ask(Purge(secret="swordfish-1234", by="me", reason=""))
    await bases.store_bases(log, Clone(tmp_path, inspect_repository(make_repository(repo, {"b": "b"}), None)))
    clean = inspect_repository(make_repository(repo, {"key": "none"}), None)
    await bases.store_bases(log, Clone(tmp_path, clean))
    shutil.rmtree(repo)

    gaps = await check_out(log, tmp_path, history)

    assert [(tmp_path / "out" / name).read_text() for name in ("a", "key")] == ["a", "key = [purged]"]
    with pytest.raises(Refused, match="a secret was purged from key"):
        refuse_to_run_with(gaps)
    assert await prepare_clone(log, Clone(tmp_path / "another", clean)) == []
    gathered, notes = await archived.gather(log, [*history, *await start(log, clean, "later")], 10**6)
    assert list(gathered.listings) == [clean.base_commit] and "a secret was purged" in notes[0]
    assert gathered.blobs[dict(archived.files(gathered))["key"]] == b"none"


async def test_what_is_too_large_is_named_and_the_rest_is_kept(log, tmp_path, monkeypatch):
    monkeypatch.setattr(bases, "MAX_FILE_BYTES", 1000)
    repo = make_repository(tmp_path / "repo", {"video": LARGE, "a": "a"})
    repository = inspect_repository(repo, None)
    assert await bases.store_bases(log, Clone(tmp_path, repository)) == ["video"]
    history = await start(log, repository)
    rewrite_history(repo, message="The same files")
    assert await prepare_clone(log, Clone(tmp_path / "while it lasts", repository)) == []
    rewrite_history(repo, "video")

    (gap,) = await check_out(log, tmp_path, history)

    assert gap.cause == "video was too large to store" and list(files_in(tmp_path / "out")) == ["a"]
    gathered, notes = await archived.gather(log, history, room=500)
    assert not gathered.blobs and "too large to import" in notes[0]


async def test_a_host_goes_on_where_the_last_was_cut_off_and_reads_nothing_for_an_archive(log, tmp_path, monkeypatch):
    names = ("gone", "second", "third", "private")
    *own, private = (inspect_repository(make_repository(tmp_path / name, {name: name}), None) for name in names)
    for name, repository in zip(names, own, strict=False):
        (started,) = await start(log, repository, name)
    shutil.rmtree(tmp_path / "gone")
    await start(log, private, "refused")
    await log.append("refused", "test", [SessionEnded(outcome="refused", reasons=())])
    data = started.data | {"repository": private.model_dump(mode="json")}
    names_private = {"id": "e", "session_id": "i", "stream": f"i/{started.event.stream}", "data": data}
    imported = Envelope.model_validate(started.model_dump() | names_private)
    await log.import_sessions([imported])
    tried, store_base = [], old_bases.store_base

    async def cut_off_once(log, cache, repository):
        tried.append(repository)
        if len(tried) == 2:
            raise Unavailable("the host is stopping")
        await store_base(log, cache, repository)

    monkeypatch.setattr(old_bases, "store_base", cut_off_once)
    monkeypatch.setattr(old_bases, "SESSIONS_PER_PAGE", 1)
    for _ in range(3):
        await old_bases.catch_up(log, tmp_path)
    with pytest.raises(Refused, match="never stored"):
        await RecordedTrees(log, tmp_path / "cache", [imported], root=own[1].root).restore()

    assert tried == [own[0], own[1], own[1], own[2]]
    stored = await find_bases(log, (each.base_commit for each in (*own, private)))
    assert [base.root for base in stored] == [each.base_commit for each in own[1:]]


def test_a_base_over_its_limit_loses_its_largest_files():
    sizes = {str(number): 90_000_000 + number for number in range(13)}
    assert bases.over_the_limits(sizes | {"small": 1}) == {"12", "11"}
