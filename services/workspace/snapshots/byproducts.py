"""Recognises build and test output that the repository does not ignore, so that it stays out of the work."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from wakeline.services.kit.paths import is_test_data
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import DELETED, Entry
from wakeline.services.workspace.sandboxes.defaults import MAX_FILE_BYTES, is_within
from wakeline.services.workspace.sandboxes.protocols import Launch
from wakeline.services.workspace.sandboxes.sandbox import Declined
from wakeline.services.workspace.snapshots.changes import Change

_MARKER = re.compile(
    r"(?P<built>.+)/(CMakeCache\.txt|config\.status|CACHEDIR\.TAG|pyvenv\.cfg|meson-info/meson-info\.json"
    r"|maven-status/.+\.lst)"
    r"|(?P<report>(.+/)?(coverage|htmlcov))/"
    r"(lcov\.info|coverage-final\.json|(?<=htmlcov/)status\.json|tmp/coverage-[\d-]+\.json)"
)
_PROJECT = re.compile(r"(.+/)(CMakeLists\.txt|configure(\.ac)?)")
_OBJECT = re.compile(r"\.(o|a|so(\.\d+)*|class|gcno|gcda)$")
_USUAL_NAME = re.compile(
    r"(^|/)(_?build|dist|out|output|obj|target|coverage|htmlcov|_site|logs?|te?mp|test-results|[\w.-]*cache_*"
    r"|\.(next|nuxt|turbo|gradle|svelte-kit|nyc_output))/"
    r"|\.(log|te?mp|out|bak|orig|rej|swp|pid|prof|pprof|dmp|hprof|cache|tsbuildinfo|py[co]|[od]|class)$"
    r"|(^|/)(core(\.\d+)?|\.coverage[^/]*|coverage\.\w+|junit\.xml)$"
)
# Not `cache/`, `logs/` or `.env.example`, which a broad pattern often ignores by mistake.
_SCRATCH = re.compile(
    r"(^|/)[._]?(te?mp|scratch\w*|playground|repro)(/|$|[._-][^/]*$)|\.(te?mp|bak|orig|db|sqlite3?)$"
    r"|(^|/)\.env(rc|\.(?!example|sample|template|dist)[^/]+)?$"
)
# ELF, a static library, a Java class, and gcov's two files.
_COMPILED = (b"\x7fELF", b"!<arch>\n", b"\xca\xfe\xba\xbe", b"oncg", b"adcg")


class Byproducts:
    """Finds the build output among one workspace's changes."""

    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._compiled: set[Change] = set()
        """Such files show as changed at every step, so each is judged only once."""

    async def among(self, found: Sequence[Change], tracked: Mapping[str, Entry], launch: Launch) -> set[str]:
        new = [change for change in found if change.path not in tracked]
        paths = _in_build_folders(found, tracked)
        suspects = [change for change in new if change.path not in paths and _may_be_compiled(change)]
        ids = {}
        for change in (each for each in suspects if each not in self._compiled):
            with suppress(Declined):
                content = await launch.sandbox.ask("content", path=change.path, mode=change.mode, size=change.size)
                if content.startswith(_COMPILED):
                    ids[change] = self._clone.blob_id(content)
        # A compiled file with a tracked file's content has only been moved.
        known = {entry.id for entry in tracked.values()} if ids else ()
        self._compiled |= {change for change, id in ids.items() if id not in known}
        paths |= {change.path for change in suspects if change in self._compiled}
        unignored = await _unignored(launch) if paths else []
        return {path for path in paths if not is_within(path, unignored)}


@lru_cache(maxsize=2**16)
def has_a_byproducts_name(path: str) -> bool:
    """A name is too little evidence to leave a file out. It only says whether a left-out file is a loss."""
    return bool(_USUAL_NAME.search(path)) and not is_test_data(path)


def is_scratch(path: str, wanted: str) -> bool:
    """Whether the name suggests a local experiment, and `wanted`, the text of the task, does not mention the file."""
    is_named = re.search(rf"(?<![\w.]){re.escape(posixpath.basename(path))}(?!\.?\w)", wanted)
    return bool(_SCRATCH.search(path)) and not is_test_data(path) and not is_named


def _in_build_folders(found: Sequence[Change], tracked: Collection[str]) -> set[str]:
    """The changes in folders with a build tool's marker file, unless they hold tracked files or a new project."""
    moved = {posixpath.basename(change.path) for change in found if change.mode == DELETED}
    marks = (_MARKER.fullmatch(change.path) for change in found if posixpath.basename(change.path) not in moved)
    marked = {f"{mark['built'] or mark['report']}/" for mark in marks if mark}
    marked -= {project[1] for change in found if (project := _PROJECT.fullmatch(change.path))}
    folders = tuple(folder for folder in marked if not any(path.startswith(folder) for path in tracked))
    return {change.path for change in found if change.path.startswith(folders)}


def _may_be_compiled(change: Change) -> bool:
    looks_so = change.mode == "100755" or bool(_OBJECT.search(change.path))
    return looks_so and change.size <= MAX_FILE_BYTES and not is_test_data(change.path)


async def _unignored(launch: Launch) -> list[str]:
    try:
        ignored = await launch.sandbox.ask("read", path=str(launch.root / ".gitignore"))
    except Declined:
        return []
    lines = ignored.decode(errors="replace").splitlines()
    return [re.sub(r"\\(.)", r"\1", line[1:].strip("/ ")) for line in lines if line.startswith("!")]
