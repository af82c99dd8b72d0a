"""A workspace's tree on disk: all its files, or only how it differs from the shared checkout. Most methods block."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from wakeline.services.kit.paths import is_large
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.local.bubblewrap import Mount
from wakeline.services.workspace.local.shared_checkout import SharedCheckout, WatchedCopy
from wakeline.services.workspace.local.user_checkout import write_text
from wakeline.services.workspace.sandboxes.protocols import Contents, SandboxOptions
from wakeline.services.workspace.sandboxes.sandbox import Declined, Sandbox

_RECORD = "below"
_MAX_NAMES_TRIED = 10_000


class TreeFolder:
    def __init__(self, workspace: Path, clone: Clone, shared: SharedCheckout) -> None:
        self.files = workspace / "files"
        self.index = workspace / "index"
        """A git index with the files' times, without which `git diff-index` would call every one of them changed."""
        self._workspace = workspace
        self._clone = clone
        self._shared = shared
        self._below: WatchedCopy | None = None
        self._record = workspace / _RECORD
        """Names the tree that the files lie over, if any. Once it is gone, so may any of the files be."""

    def open(self, contents: Contents, options: SandboxOptions) -> None:
        """Raises `OSError` if the files were made to lie over something else, or are being deleted."""
        shared, session = self._shared, self._workspace.parent
        may_lie_over = shared.is_usable and not options.for_setup  # A set-up needs a whole copy to survey.
        if not self.files.exists():
            is_worth_it = may_lie_over and is_large(contents.entries)
            is_laid_over = is_worth_it and shared.is_newer_than_builds(shared.open(session).folder)
            self._begin(shared.tree if is_laid_over else "")
        self._record = next(self._workspace.glob(f"{_RECORD}*"), self._record)
        below = self._record.read_text("ascii", "replace")
        if below and not (may_lie_over and below == shared.tree):
            raise OSError("the workspace's files were made for another base")
        self._below = shared.open(session) if below else None

    def _begin(self, below: str) -> None:
        """Renames the record until it is listed before the files, so that `rm -r` and its like delete it first."""
        for earlier in self._workspace.glob(f"{_RECORD}*"):
            earlier.unlink()
        write_text(record := self._workspace / _RECORD, below)
        self.files.mkdir()
        for number in range(_MAX_NAMES_TRIED):
            names = os.listdir(self._workspace)  # noqa: PTH208 - Only this is known to keep the order.
            if next((name for name in names if name in (record.name, self.files.name)), None) != self.files.name:
                return
            record = record.rename(self._workspace / f"{_RECORD}-{number}")

    def fill(self, contents: Contents, mounted: Iterable[str]) -> None:
        own = contents.entries
        self.index.unlink(missing_ok=True)
        if self._below:
            shutil.copyfile(self._below.folder / "index", self.index)
            rewritten = {*contents.large, *(file.path for file in contents.converted)}
            own = self._shared.lay_out(own, self.files, mounted) | {path: own[path] for path in rewritten}
        if own or not self._below:
            self._clone.check_out(own, self.files, self.index)
        for file in contents.converted:
            (self.files / file.path).write_bytes(file.content)
        for path, large in contents.large.items():
            shutil.copyfile(large.source, self.files / path)

    def mount(self, root: Path) -> Mount:
        if self._below is None:
            return Mount(self.files, root, "write")
        (work := self._workspace / "passing/tree").mkdir()
        return Mount(self._below.folder / "files", root, "copy", keep=(self.files, work))

    async def attach(self, sandbox: Sandbox) -> None:
        """Makes the sandbox as good as one with a whole copy. If that fails, the next one has a whole copy."""
        below, record = self._below, self._record
        sandbox.has_its_files = lambda: record.exists() and (below is None or below.is_intact())
        if below:
            try:
                await sandbox.ask("allow_folder_renames")
            except Declined:
                self._shared.give_up()
                await sandbox.close()
                raise
