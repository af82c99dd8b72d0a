"""Stores and restores the files that hold an outside agent's conversation. They are its own data, and not trusted."""

import asyncio
import json
import zlib
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from errno import EFBIG
from typing import NamedTuple

from wakeline.contracts.base import Event, Refused, digest_of
from wakeline.contracts.outside import ConversationFile, ConversationStored
from wakeline.event_store.client import Log
from wakeline.services.workspace.outside.versions import FileMask, difference
from wakeline.services.workspace.sandboxes.defaults import is_within
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox
from wakeline.services.workspace.snapshots.deltas import Patched
from wakeline.services.workspace.snapshots.storage import store_blobs

MAX_FILES = 200
MAX_BYTES = 50 * 10**6
"""Of all the files together."""
MAX_ADDED_BYTES = 4 * MAX_BYTES
"""What one process may add to the store, however often it rewrites its files."""
MAX_PATH_CHARS = 500
MAX_NAMED = 5


class Version(NamedTuple):
    content: bytes
    is_database: bool


Files = dict[str, Version]


def is_plain_path(path: str) -> bool:
    return len(path) <= MAX_PATH_CHARS and path.isprintable() and {"", ".", ".."}.isdisjoint(path.split("/"))


async def stored_files(log: Log, stores: Sequence[ConversationStored]) -> Files:
    """Empty if anything is amiss, as after a purge, since a part of a conversation would mislead its agent."""
    changes: dict[str, list[ConversationFile]] = {}
    for stored in stores:
        changes = {path: each for path, each in changes.items() if path not in stored.removed}
        for file in stored.files:
            changes[file.path] = [*changes.get(file.path, ()), file] if file.borrowed else [file]
    if len(changes) > MAX_FILES or not all(map(is_plain_path, changes)):
        return {}
    files, room = Files(), MAX_BYTES
    for path, versions in changes.items():
        patched = Patched()
        try:
            for file in versions:
                patched.apply(await log.get(file.content), file.borrowed)
        except Refused:
            return {}
        content = bytes(patched)
        if (room := room - len(content)) < 0 or zlib.crc32(content) != versions[-1].checksum:
            return {}
        files[path] = Version(content, versions[-1].is_database)
    return files


class Conversation:
    """One process's. `given` are the files in `home` that Wakeline writes, and that are never stored."""

    def __init__(self, log: Log, sandbox: Sandbox, home: str, patterns: Sequence[str], given: Collection[str]) -> None:
        self._log = log
        self._sandbox = sandbox
        self._home = home
        self._patterns = patterns
        self._given = given
        self._builds_on: str | None = None
        self._files = Files()
        self._stamps: Mapping[str, list[int]] = {}
        self._masks: dict[str, FileMask] = {}
        self._too_large: set[str] = set()
        self._added = 0

    async def restore(self, agent_id: str, stores: Sequence[ConversationStored]) -> bool:
        """Call it while the home folder is still empty, so that no path can lead through a link."""
        files = await stored_files(self._log, stores)
        try:
            for path, version in files.items():
                if self._may_be_stored(path):
                    do = "load_database" if version.is_database else "create"
                    await self._sandbox.ask(do, version.content, path=f"{self._home}/{path}")
        except Declined:
            await self._sandbox.ask("empty_folder", path=self._home)
            return False
        self._files, self._builds_on = files, agent_id if files else None
        return bool(files)

    async def store(
        self, agent_id: str, task_id: str | None, record: Callable[[Sequence[Event]], Awaitable[None]]
    ) -> None:
        """Calls `record` once, with the event for what is new, or with none."""
        listed = json.loads(await self._sandbox.ask("conversation", home=self._home, patterns=self._patterns))
        stamps = {path: stamp for path, stamp in listed.items() if self._may_be_stored(path)}
        files, too_large = await self._current(stamps)
        changed = {path: version for path, version in files.items() if version != self._files.get(path)}
        described = [await asyncio.to_thread(self._describe, *each) for each in changed.items()]
        await store_blobs(self._log, [blob for _, blob in described])
        event = ConversationStored(
            agent_id=agent_id,
            task_id=task_id,
            builds_on=self._builds_on,
            files=tuple(file for file, _ in described),
            removed=tuple(sorted(self._files.keys() - files.keys())),
            too_large=tuple(sorted(too_large - self._too_large)[:MAX_NAMED]),
        )
        is_new = event.files or event.removed or event.too_large or self._builds_on not in (None, agent_id)
        await record([event] if is_new else [])
        self._added += sum(len(blob) for _, blob in described)
        self._files, self._stamps, self._too_large = files, stamps, too_large
        self._masks = {path: mask for path, mask in self._masks.items() if path in files}
        self._builds_on = agent_id if is_new else self._builds_on

    def _may_be_stored(self, path: str) -> bool:
        is_in_the_way = any(is_within(path, [each]) or is_within(each, [path]) for each in self._given)
        return is_plain_path(path) and not is_in_the_way and self._log.secrets.mask(path) == path

    async def _current(self, stamps: dict[str, list[int]]) -> tuple[Files, set[str]]:
        """The files as they are to be stored, and those that there is no room for. The newest come first."""
        files, too_large = Files(), set[str]()
        room = MAX_BYTES if self._added < MAX_ADDED_BYTES else 0
        for number, path in enumerate(sorted(stamps, key=lambda each: -stamps[each][1])):
            version, is_same = self._files.get(path), stamps[path] == self._stamps.get(path)
            if number >= MAX_FILES or stamps[path][0] > room or (is_same and path in self._too_large):
                too_large.add(path)
                continue
            try:
                version = version if is_same else await self._read(path, room) or version
            except Declined as declined:
                if declined.errno == EFBIG:
                    too_large.add(path)
                    continue
                stamps[path] = []  # So it is read again next time.
            if version and len(version.content) > room:
                too_large.add(path)
            elif version:
                files[path], room = version, room - len(version.content)
        return files, too_large

    async def _read(self, path: str, room: int) -> Version | None:
        sent = await self._sandbox.ask("conversation_file", path=f"{self._home}/{path}", max_bytes=room)
        is_database, content = sent[:1] == b"\1", sent[1:]
        mask = self._masks.setdefault(path, FileMask("" if is_database else path, self._log.secrets))
        masked = await asyncio.to_thread(mask.masked, content)
        return None if masked is None else Version(masked, is_database)

    def _describe(self, path: str, version: Version) -> tuple[ConversationFile, bytes]:
        delta = difference(version.content, self._files[path].content if path in self._files else b"")
        file = ConversationFile(
            path=path,
            content=digest_of(delta.own),
            borrowed=delta.borrowed,
            checksum=zlib.crc32(version.content),
            is_database=version.is_database,
        )
        return file, delta.own
