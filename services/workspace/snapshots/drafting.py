"""Makes a step's next tree from the files that changed, with its diff and the reason for each file that is left out."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from wakeline.contracts.workspace import FileDiff, Snapshot
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.git import queries
from wakeline.services.workspace.git.clone import Clone, File
from wakeline.services.workspace.git.line_endings import LineEndings
from wakeline.services.workspace.git.listings import DELETED, REGULAR, Entry
from wakeline.services.workspace.sandboxes.protocols import Backend, Launch
from wakeline.services.workspace.snapshots import changes
from wakeline.services.workspace.snapshots.byproducts import Byproducts
from wakeline.services.workspace.snapshots.changes import Change
from wakeline.services.workspace.snapshots.omissions import Omissions
from wakeline.services.workspace.snapshots.placeholders import Placeholders
from wakeline.services.workspace.snapshots.storage import draft_tree


@dataclass(frozen=True)
class StepDraft:
    snapshot: Snapshot | None = None
    blobs: Sequence[bytes] = ()
    stored: Sequence[File] = ()
    """The changed files as the tree has them."""
    diffs: Sequence[tuple[FileDiff, str]] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    faults: Mapping[str, str | None] = field(default_factory=dict)


class Drafter:
    """For one sandbox. Its workspace keeps `entries` up to date."""

    def __init__(self, clone: Clone, backend: Backend, entries: Mapping[str, Entry], submodules: Sequence[str]) -> None:
        self._clone = clone
        self._backend = backend
        self._entries = entries
        self._submodules = submodules
        self._filters: dict[str, str] = {}
        self._byproducts = Byproducts(clone)
        self._refused: tuple[list[Change], dict[str, str]] = [], {}
        """The last step's changes other than edits, with the reasons, if all were left out. There can be thousands."""
        self.line_endings = LineEndings(clone)

    async def screen(
        self, found: list[Change], launch: Launch, secrets: Secrets
    ) -> tuple[list[Change], dict[str, str]]:
        """Going by names and sizes: the changes to keep, and for each other path the reason why not."""
        others = [change for change in found if not self._is_an_edit(change)]
        if others == self._refused[0]:
            kept, left_out = await self._screen(list(filter(self._is_an_edit, found)), launch, secrets)
            return kept, self._refused[1] | left_out
        kept, left_out = await self._screen(found, launch, secrets)
        reasons = {change.path: left_out[change.path] for change in others if change.path in left_out}
        self._refused = (others, reasons) if len(reasons) == len(others) else ([], {})
        return kept, left_out

    def _is_an_edit(self, change: Change) -> bool:
        """Such a change has no bearing on whether another is kept."""
        entry = self._entries.get(change.path)
        return entry is not None and entry.mode == change.mode and change.path != ".gitignore"

    async def _screen(
        self, found: list[Change], launch: Launch, secrets: Secrets
    ) -> tuple[list[Change], dict[str, str]]:
        built = await self._byproducts.among(found, self._entries, launch)
        work = [change for change in found if change.path not in built]
        kept, left_out = changes.screen(work, self._entries, self._submodules, secrets, self._sizes)
        left_out |= dict.fromkeys(sorted(built), changes.BUILT)
        if unknown := [change.path for change in kept if change.path not in self._filters]:
            self._filters |= await asyncio.to_thread(self._clone.filters, unknown)
        written = [change.path for change in kept if change.mode != DELETED]
        left_out |= {path: changes.ENCRYPTED for path in written if changes.encrypts(self._filters[path])}
        new = [path for path in written if path not in self._entries]
        left_out |= dict.fromkeys(filter(self._backend.is_generated, new), changes.GENERATED)
        return [change for change in kept if change.path not in left_out], left_out

    def _sizes(self, blobs: Sequence[str]) -> list[int]:
        """The blobs' sizes in the working tree, so that a Git LFS file is recognised when it has been moved."""
        large = self._backend.git.large_files.sizes
        return [large.get(blob, size) for blob, size in zip(blobs, self._clone.sizes(blobs), strict=True)]

    def draft(
        self, parent: str, files: Sequence[File], omissions: Omissions, placeholders: Placeholders, secrets: Secrets
    ) -> StepDraft:
        """All the rest that blocks, so that a step goes to a thread only once. `screen` must have kept these files."""
        in_lfs = (file for file in files if self._filters[file.path] == "lfs")
        left_out = {file.path: changes.IN_LFS for file in in_lfs if changes.breaks_a_pointer(file.content)}
        copied, faults = self._check_contents(files, omissions, placeholders)
        left_out |= copied
        kept = [file for file in files if file.path not in left_out]
        stored = self.line_endings.stored(self._entries, self._backend.git.large_files.stored(kept, self._filters))
        made = draft_tree(self._clone, parent, stored, secrets)
        left_out |= dict.fromkeys(made.with_secrets, changes.HOLDS_SECRET)
        return StepDraft(
            snapshot=made.snapshot,
            blobs=made.blobs,
            stored=[file for file in stored if file.path not in left_out],
            diffs=queries.diff(self._clone, parent, made.snapshot.tree, secrets, is_judged=False)
            if made.snapshot
            else (),
            left_out=left_out,
            faults={path: fault for path, fault in faults.items() if path not in left_out},
        )

    def _check_contents(
        self, files: Iterable[File], omissions: Omissions, placeholders: Placeholders
    ) -> tuple[dict[str, str], dict[str, str | None]]:
        """The files to leave out because they hold a placeholder, and each other file's syntax fault, if any."""
        left_out, faults = {}, dict[str, str | None]()
        for file in files:
            if file.mode not in REGULAR:
                faults[file.path] = None
            elif mark := placeholders.find_new(file.content, partial(self.previous, file.path)):
                left_out[file.path] = changes.HOLDS_PLACEHOLDER.format(mark)
            else:
                faults[file.path] = omissions.syntax_fault(file, partial(self.previous, file.path))
        return left_out, faults

    def previous(self, path: str) -> bytes | None:
        entry = self._entries.get(path)
        return self._clone.read(entry.id) if entry and entry.mode in REGULAR else None
