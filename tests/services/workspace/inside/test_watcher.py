"""The kernel's events and a full scan must find the same changes."""

import errno
import hashlib
import mmap
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.repositories import git
from wakeline.services.workspace.inside import files, watcher
from wakeline.services.workspace.inside.ignore_rules import IgnoreRules
from wakeline.services.workspace.inside.inotify import Inotify
from wakeline.services.workspace.inside.tree_files import DELETED, LINK, TreeFiles

TRACKED = {"a": b"a", "d/a": b"da", "d/d/a": b"dda", "out/a": b"ignored, but tracked", ".gitignore": b"out/\n*.log\n"}
RULES = [b"", b"out/\n*.log\n", b"*\n", b"*\n!*/\n!a\n", b"/d\n", b"d/*\n!d/d\n", b"!*.log\n:*\n"]


class GitRuns:
    """Stands in for `Jobs`, which would take over this process's signals and children."""

    def __init__(self):
        self.commands = []

    def start(self, argv, environ, output, stderr, stdio):
        self.commands.append(argv[5])
        done = subprocess.run(argv, env=environ, stdin=stdio[0] or subprocess.DEVNULL, capture_output=True, check=False)
        output.add(done.stdout)
        return SimpleNamespace(exit_code=done.returncode, output=output)

    def wait(self, *_):
        pass

    kill = wait


class Folder:
    def __init__(self, root, git_folder):
        self.root, self.git_folder, self.runs, self.recorded = root, git_folder, GitRuns(), {}
        self.processes = []
        for path, content in TRACKED.items():
            files.write(str(root / path), content)
        self.watched = self._tree_files(self.runs)
        self.record((path, "100644", 0) for path in TRACKED)
        self.watched.watch(is_fresh=True)
        self.runs.commands.clear()

    def _tree_files(self, runs):
        rules = IgnoreRules(runs, str(self.root), self.git_folder)
        return TreeFiles(rules, lambda: self.processes, str(self.root), "sha1", 10**6)

    def changes(self):
        scanning = self._tree_files(GitRuns())
        scanning.expect(self.watched.expected)
        found = self.watched.changes()
        assert found == scanning.changes()
        return found

    def changed_paths(self):
        return [path for path, _, _ in self.changes()]

    def record(self, changes):
        for path, mode, _ in changes:
            content = b"" if mode == DELETED else self.watched.content(path, mode, 0)
            self.recorded[path] = mode, content
            self.watched.expect({path: [mode, hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()]})

    def roll_back(self, changes):
        for path, _, _ in changes:
            self.watched.put(path, *self.recorded.get(path, (DELETED, b"")))


@pytest.fixture(scope="module")
def git_folder(tmp_path_factory):
    git(place := tmp_path_factory.mktemp("listing"), "init", "--quiet", "--template=")
    return str(place / ".git")


@contextmanager
def new_folder(git_folder):
    with tempfile.TemporaryDirectory() as place:
        folder = Folder(Path(place).resolve() / "root", git_folder)
        try:
            yield folder
        finally:
            if inotify := folder.watched._watcher._inotify:
                inotify.close()


@pytest.fixture
def folder(git_folder):
    with new_folder(git_folder) as folder:
        yield folder


def append(path, _):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_fifo():
        with path.open("ab") as file:
            file.write(b"more")


def write_through_a_map(path, _):
    if path.is_file():
        with path.open("r+b") as file, suppress(ValueError), mmap.mmap(file.fileno(), 0) as mapped:
            mapped[0] ^= 1


def copy_and_keep_times(path, other):
    if path.is_dir() and not Path(os.path.realpath(other)).is_relative_to(path.resolve()):
        shutil.copytree(path, other, symlinks=True)


def set_rules(rules):
    return lambda path, _: (path.parent / ".gitignore").write_bytes(rules)


def make_repository_at(path, _):
    for name in ("objects", "refs"):
        (path / ".git" / name).mkdir(parents=True)
    (path / ".git/HEAD").write_text("ref: refs/heads/main\n")


OPERATIONS = {
    "append": append,
    "map": write_through_a_map,
    "remove": lambda path, _: files.remove(str(path)),
    "rename": Path.rename,
    "copy": copy_and_keep_times,
    "mkdir": lambda path, _: path.mkdir(parents=True),
    "chmod": lambda path, _: path.chmod(path.stat().st_mode ^ (0o001 if path.is_dir() else 0o100)),
    "truncate": lambda path, _: os.truncate(path, 1),
    "symlink": Path.symlink_to,
    "fifo": lambda path, _: os.mkfifo(path),
    "nest": make_repository_at,
}
paths = st.lists(st.sampled_from(["a", "d", "d", "out", "x.log", ":(b) \n"]), min_size=1, max_size=3).map("/".join)
kinds = st.sampled_from([*OPERATIONS, "append", "append", "rename", "remove", "mkdir"]) | st.sampled_from(RULES)
steps = st.tuples(st.lists(st.tuples(kinds, paths, paths), max_size=4), st.sampled_from(["keep", "leave", "undo"]))


@settings(max_examples=int(os.environ.get("WATCHER_EXAMPLES", "40")), deadline=None)
@given(st.lists(steps, min_size=2, max_size=6))
@example([([("rename", "d", "x.log")], "leave"), ([("append", "x.log/a", "a"), ("rename", "x.log", "d")], "keep")])
@example([([("remove", "out", "a")], "undo"), ([("append", "out/a", "a"), ("append", "out/d/a", "a")], "keep")])
@example(
    [([("append", "out/d/a", "a")], "keep"), ([("rename", "out/d", "d/x")], "keep"), ([("map", "d/x/a", "a")], "")]
)
@example([([("remove", "d", "a"), ("symlink", "d", "out"), ("append", "d/d/a", "a")], "leave"), ([], "undo")])
@example([([("nest", "d", "a")], "keep"), ([("append", "d/x.log", "a")], "keep")])
@example([([("append", "out/d/a", "a"), (b"", "a", "a")], "keep"), ([("append", "out/d/d", "a")], "keep")])
def test_the_events_find_what_a_full_scan_finds(git_folder, steps):
    with new_folder(git_folder) as folder:
        for operations, then in steps:
            for kind, path, other in operations:
                with suppress(OSError):
                    (OPERATIONS.get(kind) or set_rules(kind))(folder.root / path, folder.root / other)
            found = folder.changes()
            if then == "keep":
                folder.record(found)
            elif then == "undo":
                folder.roll_back(found)
        folder.changes()


def test_a_step_looks_only_at_what_was_touched(folder, monkeypatch):
    looked_at, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path, **options: looked_at.append(Path(path)) or lstat(path, **options))
    append(folder.root / "d/a", None)
    assert folder.watched.changes() == [("d/a", "100644", 6)] and folder.runs.commands == []
    assert {path for path in looked_at if path.is_file()} == {folder.root / "d/a"}

    for path in ("new", "new.log", "out/new"):
        append(folder.root / path, None)
    (folder.root / "link").symlink_to("d")
    assert folder.changes() == [("d/a", "100644", 6), ("link", LINK, 1), ("new", "100644", 4)]
    assert folder.runs.commands == ["check-ignore"]

    looked_at.clear()
    assert len(folder.watched.changes()) == 3 and looked_at == [folder.root / ".git/index"]


@pytest.mark.parametrize("name", ["b", "b.log", "new/b", "new/b.log"])
def test_a_write_under_a_files_other_name_is_found(folder, name):
    (link := folder.root / name).parent.mkdir(exist_ok=True)
    link.hardlink_to(folder.root / "a")
    for _ in range(2):
        append(link, None)
        assert "a" in folder.changed_paths()
        folder.record(folder.changes())


def test_a_full_scan_finds_a_link_that_the_kernel_is_silent_on_and_it_is_followed_from_then_on(folder):
    (link := folder.root.parent / "outside").hardlink_to(folder.root / "a")
    append(link, None)
    assert folder.watched.changes() == []
    folder.record(found := folder.watched.changes(full_scan=True))
    assert found == [("a", "100644", 5)] and folder.changes() == []
    append(link, None)
    assert folder.changed_paths() == ["a"]


def test_a_write_through_a_map_is_found_when_it_is_closed_although_no_time_has_changed(folder, monkeypatch):
    monkeypatch.setattr("wakeline.services.workspace.inside.tree_files._stamp", lambda _: (1,))
    folder.watched.changes(full_scan=True)
    write_through_a_map(folder.root / "a", None)
    assert folder.changed_paths() == ["a"]


@pytest.mark.parametrize("name", ["a", "new \n é"])
def test_a_write_through_a_map_that_stays_open_is_found_with_no_event_and_no_new_time(folder, monkeypatch, name):
    monkeypatch.setattr("wakeline.services.workspace.inside.tree_files._stamp", lambda _: (1,))
    folder.processes.append(os.getpid())
    append(folder.root / name, None)
    with (folder.root / name).open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        folder.record(folder.changes())
        mapped[0] += 1
        folder.record(found := folder.changes())
        assert [path for path, _, _ in found] == [name] and folder.changes() == []
        mapped[0] += 1
    list(folder.watched._watcher._inotify.events())  # An overlay does not report that the map is closed.
    assert folder.changed_paths() == [name]


def test_a_full_queue_of_events_loses_no_change(folder):
    with (folder.root / "x.log").open("wb", 0) as one, (folder.root / "y.log").open("wb", 0) as other:
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2):
            one.write(b".")
            other.write(b".")
    append(folder.root / "new/a", None)
    assert folder.changed_paths() == ["new/a"] and "ls-files" in folder.runs.commands
    folder.runs.commands.clear()
    append(folder.root / "a", None)
    assert folder.changed_paths() == ["a", "new/a"] and folder.runs.commands == []


@pytest.mark.parametrize("lacking", ["__init__", "watch", "its share"])
def test_without_watches_every_step_is_a_full_scan_and_none_is_held(git_folder, monkeypatch, lacking):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "no room")

    if lacking == "its share":
        monkeypatch.setattr(watcher, "_watch_limit", lambda: 4 * watcher.SHARES)
    else:
        monkeypatch.setattr(Inotify, lacking, refuse)
    with new_folder(git_folder) as folder:
        for count in (1, 2):
            append(folder.root / f"new/{count}", None)
            assert len(folder.changes()) == count == folder.runs.commands.count("ls-files")
        assert folder.watched._watcher._inotify is None
