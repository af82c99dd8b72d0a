"""Tracks, from step to step, which of a coder's changes are left out of its tree, and which files it has broken."""

import asyncio
import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from errno import EFBIG, EINVAL, EISDIR
from pathlib import Path

from wakeline.contracts.workspace import BrokenFile, FileProblems, LeftOut
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.git.clone import File
from wakeline.services.workspace.git.listings import SUBMODULE, Entry
from wakeline.services.workspace.sandboxes.defaults import is_within
from wakeline.services.workspace.sandboxes.protocols import Launch
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox
from wakeline.services.workspace.snapshots import changes, syntax
from wakeline.services.workspace.snapshots.byproducts import has_a_byproducts_name

MAX_WATCHED = 200
MAX_LISTED = 20
_MISSING, _SPECIAL, _FOLDER, _UNKNOWN = "missing", "special", "folder", "unknown"
_SUBMODULE_JOB = "pointers"
_SUBMODULE_SECONDS = 60
# `diff-files` sees a repository that was made in a submodule's folder, and has a commit of its own.
_LIST_SUBMODULES = rf"""cd "$ROOT" && set -o pipefail && {{
    git ls-files --stage -z && git diff-files -z --ignore-submodules=dirty --diff-filter=M | sed -z 'N; s/\x00/\t/'
}} | {{ grep -zE '^:?{SUBMODULE} ' || true; }}"""
_ROW = re.compile(rf"(:?){SUBMODULE} (\w+) [^\t]*\t([^\0]+)\0")


@dataclass
class _Watched:
    """A path that the coder has written by hand, and that has not reached the tree."""

    before: str
    """The state of the path before the coder wrote it."""
    is_scratch: bool = False
    """The file is an experiment, so it is no loss if git ignores it."""
    is_ignored: bool = False


class Omissions:
    """The state for one sandbox. `start` loads what the log has, since a new sandbox holds only the kept files."""

    def __init__(self, sandbox: Sandbox, root: Path, tracked: Mapping[str, object]) -> None:
        self._sandbox = sandbox
        self._root = root
        self._tracked = tracked
        self._watched: dict[str, _Watched] = {}
        self._present: dict[str, str] = {}
        """The reason for each left-out file that is still in the sandbox."""
        self._gone: dict[str, str] = {}
        """The reason for each change that was undone, refused, or lost with an earlier sandbox."""
        self.moved_submodules: list[str] = []
        self._unnamed: list[LeftOut] = []
        self._broken: dict[str, str] = {}
        self._is_started = False

    async def start(self, recorded: FileProblems) -> None:
        if self._is_started:
            return
        self._is_started = True
        for file in recorded.broken:
            # The files may have been rolled back since.
            with suppress(Declined):
                content = await self._sandbox.ask("read", path=str(self._root / file.path))
                if await asyncio.to_thread(syntax.fault, file.path, content, lambda: None):
                    self._broken[file.path] = file.fault
        for group in recorded.lost:
            if group.count > len(group.paths):
                self._unnamed.append(group)
                continue
            for path in group.paths:
                if group.reason == changes.IGNORED and await self._state_of(path) != _MISSING:
                    self._watched[path] = _Watched(_UNKNOWN)
                else:
                    self._gone[path] = group.reason

    async def watch(self, path: str, *, is_forced: bool, is_scratch: bool) -> None:
        """Note that the coder is about to write this path by hand or, with `is_forced`, to `git add -f` it."""
        if is_forced or path in self._tracked:
            self._watched[path] = _Watched(_UNKNOWN)
        elif path not in self._watched and len(self._watched) < MAX_WATCHED:
            self._watched[path] = _Watched(await self._state_of(path), is_scratch)

    def wrote(self, path: str, *, is_scratch: bool) -> None:
        """Like `watch`, for a path that an outside agent has already written."""
        if path in self._watched or len(self._watched) < MAX_WATCHED:
            self._watched[path] = _Watched(_UNKNOWN, is_scratch and path not in self._tracked)
        self.rewritten([path])

    def rewritten(self, paths: Iterable[str]) -> None:
        """The coder has written or deleted these, so what was lost of them before no longer matters."""
        for path in paths:
            if self._gone.get(path) not in (changes.IN_SUBMODULE, changes.POINTER_MOVED):
                self._gone.pop(path, None)

    def refused(self, path: str, reason: str) -> None:
        self._gone[path] = reason

    def syntax_fault(self, file: File, read_previous: Callable[[], bytes | None]) -> str | None:
        """Only a tracked file, or one that the coder wrote by hand, is parsed. Blocks."""
        if file.path in self._broken:
            return syntax.fault(file.path, file.content, lambda: None)
        is_checked = file.path in self._tracked or file.path in self._watched
        return syntax.fault(file.path, file.content, read_previous) if is_checked else None

    def note_faults(self, faults: Mapping[str, str | None], secrets: Secrets) -> list[BrokenFile]:
        """Returns the faults to tell the agent of. A new file may be a test's fixture, so its fault is told once."""
        old = {path: fault for path, fault in faults.items() if path in self._tracked}
        self._broken = {path: fault for path, fault in {**self._broken, **old}.items() if fault}
        return _broken_files(faults, secrets)

    async def after_step(self, left_out: Mapping[str, str], secrets: Secrets, *, is_last: bool) -> tuple[LeftOut, ...]:
        """The left-out files that the agent has not been told of yet, or all of them after its last step."""
        now = {
            **await self._ignored(left_out),
            **dict.fromkeys(self.moved_submodules, changes.POINTER_MOVED),
            **left_out,
        }
        news = {path: reason for path, reason in now.items() if is_last or self._present.get(path) != reason}
        put_back = {path: reason for path, reason in now.items() if reason == changes.IN_SUBMODULE}
        self._gone |= {path: reason for path, reason in put_back.items() if self._is_loss(path, reason)}
        self._present = {path: reason for path, reason in now.items() if path not in put_back}
        return (
            self._all_groups(self._gone | news, secrets) if is_last else changes.grouped(news, self._is_loss, secrets)
        )

    def unsettled(self, secrets: Secrets) -> FileProblems:
        lost = {path: reason for path, reason in (self._gone | self._present).items() if self._is_loss(path, reason)}
        return FileProblems(lost=self._all_groups(lost, secrets), broken=tuple(_broken_files(self._broken, secrets)))

    def _all_groups(self, left_out: Mapping[str, str], secrets: Secrets) -> tuple[LeftOut, ...]:
        return (*changes.grouped(left_out, self._is_loss, secrets), *self._unnamed)

    def _is_loss(self, path: str, reason: str) -> bool:
        """False for a by-product, without which the work is complete."""
        if path in self._gone or path in self._tracked:
            return True
        if path in self._watched:
            return not (reason == changes.IGNORED and self._watched[path].is_scratch)
        return reason not in (changes.BUILT, changes.GENERATED) and not has_a_byproducts_name(path)

    async def _ignored(self, left_out: Mapping[str, str]) -> dict[str, str]:
        """The watched paths that git ignores. A path that is back as it was is no longer watched."""
        found = {}
        for path, watched in list(self._watched.items()):
            if any(is_within(each, [path]) for each in left_out):
                continue
            state = _MISSING if path in self._tracked else await self._state_of(path)
            if state == _FOLDER and watched.before != _UNKNOWN and has_a_byproducts_name(f"{path}/"):
                state = _MISSING
            if state not in (_MISSING, watched.before) and (watched.is_ignored or await self._git_ignores(path)):
                watched.is_ignored = True
                found[path] = changes.SPECIAL if state == _SPECIAL else changes.IGNORED
            else:
                del self._watched[path]
        return found

    async def _git_ignores(self, path: str) -> bool:
        try:
            return bool(await self._sandbox.ask("ignored", path=str(self._root / path)))
        except Declined:
            return False

    async def _state_of(self, path: str) -> str:
        full = self._root / path
        try:
            return hashlib.sha256(await self._sandbox.ask("read", path=str(full))).hexdigest()
        except Declined as declined:
            if declined.errno == EISDIR:
                return _MISSING if any(each.startswith(f"{path}/") for each in self._tracked) else _FOLDER
            return _SPECIAL if declined.errno == EINVAL else "large" if declined.errno == EFBIG else _MISSING


def _broken_files(faults: Mapping[str, str | None], secrets: Secrets) -> list[BrokenFile]:
    found = [(path, fault) for path, fault in faults.items() if fault][:MAX_LISTED]
    return [BrokenFile(path=path, fault=one_line(secrets.mask(fault), 400)) for path, fault in found]


async def moved_submodules(launch: Launch, entries: Mapping[str, Entry]) -> list[str]:
    """The submodules that the agent has added, removed or moved to another commit."""
    submodules = {path: entry.id for path, entry in entries.items() if entry.mode == SUBMODULE}
    await launch.sandbox.start(
        _SUBMODULE_JOB, _LIST_SUBMODULES, {**launch.environ, "ROOT": str(launch.root)}, head_bytes=1 << 20
    )
    status = await launch.sandbox.wait(_SUBMODULE_JOB, _SUBMODULE_SECONDS, then_kill=True)
    if status.exit_code != 0:
        return []  # The agent has deleted its git folder, and with it any change to a submodule's commit.
    expected = {path: id for path, id in submodules.items() if not is_within(posixpath.dirname(path), submodules)}
    found = {path: "" if differs else id for differs, id, path in _ROW.findall(os.fsdecode(status.output.head))}
    return sorted({path for path, _ in expected.items() ^ found.items()})
