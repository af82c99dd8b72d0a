"""One workspace: its folder, the sandbox that runs on it, and the tree that it holds."""

import asyncio
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.store import Blob
from wakeline.contracts.workspace import BrokenFile, FileDiff, LeftOut, Snapshot
from wakeline.event_store.client import Log
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.folders import remove_folder, require_room, run_uncancelled
from wakeline.services.workspace.git import queries
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.lfs import LargeFile
from wakeline.services.workspace.git.line_endings import with_crlf
from wakeline.services.workspace.git.listings import DELETED, REGULAR, SUBMODULE, Entry
from wakeline.services.workspace.network import proxy
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.sandboxes.confinement import PassedSecrets
from wakeline.services.workspace.sandboxes.protocols import Backend, Contents, Launch, SandboxOptions
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox, SandboxLost
from wakeline.services.workspace.snapshots import changes
from wakeline.services.workspace.snapshots.changes import Change
from wakeline.services.workspace.snapshots.drafting import Drafter, StepDraft
from wakeline.services.workspace.snapshots.omissions import Omissions, moved_submodules
from wakeline.services.workspace.snapshots.placeholders import Placeholders
from wakeline.services.workspace.snapshots.storage import blobs_to_append
from wakeline.services.workspace.snapshots.unmasking import with_secrets_restored

BARE = SandboxOptions()


@dataclass(frozen=True)
class StepChanges:
    snapshot: Snapshot | None = None
    diffs: Sequence[tuple[FileDiff, str]] = ()
    left_out: tuple[LeftOut, ...] = ()
    broken: Sequence[BrokenFile] = ()
    blobs: Sequence[Blob] = ()
    """What the snapshot names and the store may lack. They must be appended with it."""


class Workspace:
    """Callers hold `lock` for every method except `stop`."""

    sandbox: Sandbox
    launch: Launch
    omissions: Omissions
    _drafter: Drafter

    def __init__(self, log: Log, clone: Clone, backend: Backend, branch: str, passed: PassedSecrets) -> None:
        self.lock = asyncio.Lock()
        self.branch = branch
        self.before: str | None = None
        """The tree that git is to show as the last commit but one, for a reviewer to compare with."""
        self.takes_snapshots = False
        self.entries: dict[str, Entry] = {}
        self.variables: Mapping[str, str] = {}
        """The user's variables that say where their package registries are."""
        self.log = log
        self._clone = clone
        self.passed = passed
        self.backend = backend
        self._proxy: proxy.Proxy | None = None
        self._tree: str | None = None
        self._submodules: list[str] = []
        self._with_crlf: dict[str, Entry] = {}
        self._large: dict[str, LargeFile] = {}

    @property
    def is_live(self) -> bool:
        return self._tree is not None and self.sandbox.alive

    @property
    def working_folder(self) -> Path:
        """Where commands start, as seen from inside."""
        return self.launch.root / self._clone.repository.folder

    def holds(self, tree: str) -> bool:
        return self._tree == tree and self.sandbox.alive

    async def reset(self, tree: str, sandbox_options: SandboxOptions = BARE) -> None:
        """Start a new sandbox on exactly this tree. Files that git ignores stay, unless they were in a container."""
        try:
            await self._reset(tree, sandbox_options)
        except (Declined, SandboxLost, OSError):
            # An agent can leave its folder beyond repair, for example by taking away permissions.
            await self.remove()
            await self._reset(tree, sandbox_options)

    async def _reset(self, tree: str, sandbox_options: SandboxOptions) -> None:
        await self.stop()
        self.launch = await self.backend.open(await run_uncancelled(lambda: self._contents(tree)), sandbox_options)
        self.sandbox = self.launch.sandbox
        self.sandbox.unmask = self.passed.unmasked
        files = {path: entry for path, entry in self.entries.items() if entry.mode != SUBMODULE}
        large = {path: Entry(files[path].mode, file.blob) for path, file in self._large.items()}
        await self.sandbox.ask("expect", entries=files | self._with_crlf | large)
        if not self.launch.is_fresh:
            await self.undo_changes()
        self.omissions = Omissions(self.sandbox, self.launch.root, self.entries)
        self._tree = tree

    async def watch(self) -> None:
        """Has the sandbox follow the changes to its files. Call it before any command runs."""
        if self.takes_snapshots:
            await self.sandbox.ask("watch", is_fresh=self.launch.is_fresh)

    async def undo_changes(self) -> None:
        changed = await self._changes(full_scan=True)
        # The tree's own .gitignore files must be back before they can say which other files are strays.
        await self._restore_files(change.path for change in changed if change.path in self.entries)
        await self._restore_files(change.path for change in await self._changes())

    async def roll_back(self) -> None:
        """Undoes what no snapshot holds. As in a new sandbox, a file that was left out then counts as lost."""
        await self.undo_changes()
        self.omissions = Omissions(self.sandbox, self.launch.root, self.entries)

    def _contents(self, tree: str) -> Contents:
        self.entries = self._clone.entries_with_submodules(tree)
        self._submodules = [path for path, entry in self.entries.items() if entry.mode == SUBMODULE]
        inside = tuple(f"{path}/" for path in self._submodules)
        own = {path: entry for path, entry in self.entries.items() if not path.startswith(inside)}
        self._drafter = Drafter(self._clone, self.backend, self.entries, self._submodules)
        converted = list(self._drafter.line_endings.checked_out(own))
        self._with_crlf = {file.path: self._entry(file) for file in converted}
        self._large = self.backend.git.large_files.checked_out(own)
        return Contents(tree, self.branch, self.entries, converted, self._large, self.before, self.takes_snapshots)

    async def connect(self, network: proxy.Proxy, loopback: Iterable[Host]) -> None:
        """Give the sandbox a proxy until it stops."""
        self._proxy = network
        await network.attach(self.sandbox, loopback)

    def take_refusals(self) -> dict[Host, str]:
        return self._proxy.take_refusals() if self._proxy else {}

    @property
    def tried_the_network(self) -> bool:
        return bool(self._proxy and self._proxy.was_used)

    def environ(self, extra: Mapping[str, str]) -> dict[str, str]:
        return {**self.launch.environ, **self.variables, **self.passed.environ(extra)}

    def placeholders(self, shown: Collection[str], secrets: Secrets) -> Placeholders:
        assert self._tree is not None
        return Placeholders(shown, secrets.mask, partial(queries.holds_text, self._clone, self._tree))

    async def snapshot(
        self,
        secrets: Secrets,
        placeholders: Placeholders,
        *,
        is_last: bool = False,
        full_scan: bool = False,
        takes: Callable[[str], bool] = lambda _: True,
    ) -> StepChanges:
        """Record what has changed. A file that is left out is named once, and again when the work is handed in."""
        parent = self._tree
        assert parent is not None
        require_room(self._clone.cache)
        found = [each for each in await self._changes(full_scan=full_scan or is_last) if takes(each.path)]
        kept, left_out = await self._drafter.screen(found, self.launch, secrets)
        files, unreadable = await self._read(kept)
        files = [await self._unmasked(file, secrets) if b"[secret" in file.content else file for file in files]
        drafting = partial(self._drafter.draft, parent, files, self.omissions, placeholders, secrets)
        draft = await asyncio.to_thread(drafting) if files else StepDraft()
        left_out |= {**dict.fromkeys(unreadable, changes.UNREADABLE), **draft.left_out}
        broken = self.omissions.note_faults(draft.faults, secrets)
        blobs = await blobs_to_append(self.log, draft.blobs)
        if draft.snapshot:
            on_disk = [file for file in files if file.path not in left_out]
            await self._advance(draft.snapshot.tree, on_disk, draft.stored)
            self.omissions.rewritten(file.path for file in on_disk)
        await self._restore_files(path for path, reason in left_out.items() if reason == changes.IN_SUBMODULE)
        told = await self.omissions.after_step(left_out, secrets, is_last=is_last)
        return StepChanges(draft.snapshot, draft.diffs, told, broken, blobs)

    async def unreported_edits(self) -> list[File]:
        """The tree's files whose change the kernel has not reported, so that no step has seen it."""
        reported = await self._changes()
        missed = set(await self._changes(full_scan=True)).difference(reported)
        return (await self._read(each for each in missed if each.path in self.entries and each.mode in REGULAR))[0]

    async def check_submodules(self) -> None:
        if self._submodules or ".gitmodules" in self.entries:
            self.omissions.moved_submodules = await moved_submodules(self.launch, self.entries)

    async def _unmasked(self, file: File, secrets: Secrets) -> File:
        """A command, such as a heredoc, writes masks as they are, so the file's secrets have to be put back."""
        previous = await asyncio.to_thread(self._drafter.previous, file.path) if file.mode in REGULAR else None
        if previous is None:
            return file
        content = await asyncio.to_thread(with_secrets_restored, file.content, previous, secrets)
        if content != file.content:
            await self.sandbox.ask("put", content, path=file.path, mode=file.mode)
        return File(file.path, file.mode, content)

    async def _read(self, changed: Iterable[Change]) -> tuple[list[File], list[str]]:
        """The files, and the paths that could not be read."""
        files, unreadable = [], []
        for path, mode, size in changed:
            try:
                content = b"" if mode == DELETED else await self.sandbox.ask("content", path=path, mode=mode, size=size)
                files.append(File(path, mode, content))
            except Declined as declined:
                if not declined.missing:
                    unreadable.append(path)
        return files, unreadable

    def require_room(self) -> None:
        """Called after a check or a set-up, whose result says nothing about the code if the disk was full."""
        require_room(self._clone.cache)
        if self.sandbox.lacked_room:
            raise Refused("storage", "the sandboxes' disk is too full for a check or a set-up; make room, then resume")

    async def _advance(self, tree: str, on_disk: Iterable[File], in_tree: Iterable[File]) -> None:
        entries = {file.path: self._entry(file) for file in on_disk}
        await self.sandbox.ask("expect", entries=entries)
        for file in in_tree:
            if file.mode == DELETED:
                self.entries.pop(file.path, None)
            else:
                self.entries[file.path] = self._entry(file)
        self._tree = tree

    def _entry(self, file: File) -> Entry:
        return Entry(file.mode, self._clone.blob_id(file.content))

    async def _changes(self, *, full_scan: bool = False) -> list[Change]:
        return [Change(*row) for row in json.loads(await self.sandbox.ask("changes", full_scan=full_scan))]

    async def _restore_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            entry = self.entries.get(path)
            if entry is None or entry.mode == SUBMODULE:
                await self.sandbox.ask("put", path=path, mode=DELETED)
            elif path in self._large:
                content = await asyncio.to_thread(self._large[path].source.read_bytes)
                await self.sandbox.ask("put", content, path=path, mode=entry.mode)
            else:
                content = await asyncio.to_thread(self._clone.read, entry.id)
                content = with_crlf(content) if path in self._with_crlf else content
                await self.sandbox.ask("put", content, path=path, mode=entry.mode)

    async def stop(self) -> None:
        self._tree = None
        if self._proxy:
            self._proxy.close()
            self._proxy = None
        if hasattr(self, "sandbox"):
            await self.sandbox.close()
            await self.backend.close()

    async def remove(self) -> None:
        await self.stop()
        await run_uncancelled(lambda: remove_folder(self.backend.path))
