"""Gets a session's clone ready: from the user's repository where that has the base, and else from the store."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from wakeline.contracts.base import Refused
from wakeline.contracts.repository import Repository
from wakeline.event_store.bases import Base, find_base
from wakeline.event_store.client import Log
from wakeline.services.kit.text import one_line
from wakeline.services.workspace.git import uploaded_repository
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.snapshots.bases import restore_base


@dataclass(frozen=True)
class Gap:
    """A file of a base that neither the user's repository nor the store can give."""

    path: str
    stand_in: str | None
    """The id of the file's blob after a purge changed it. None for a file that was too large to store."""
    is_current: bool
    """The file is in the session's current base, not in one that `sync` has moved away from."""

    @property
    def cause(self) -> str:
        name = one_line(self.path, 300) or "the base commit"
        return f"a secret was purged from {name}" if self.stand_in else f"{name} was too large to store"


def refuse_to_run_with(gaps: Iterable[Gap]) -> None:
    if causes := [gap.cause for gap in gaps if gap.is_current]:
        lost = f"your repository no longer has the session's base, and {'; '.join(causes[:5])}"
        raise Refused("conflict", f"{lost}. So nothing can run on it, but `checkout`, `diff` and `sync` work")


async def prepare_clone(log: Log, clone: Clone, *, thoroughly: bool = False) -> list[Gap]:
    """Returns the files that cannot be had. `thoroughly` checks every cached object, not only the recent ones."""
    own, is_intact = clone.repository, uploaded_repository.is_intact
    if own.pack and not await asyncio.to_thread(is_intact, clone, thoroughly=thoroughly):
        await asyncio.to_thread(uploaded_repository.unpack, clone, await log.get(own.pack))
    digests = [base.included.pack for base in clone.bases if base.included and not base.pack]
    digests += [base.candidate.pack for base in clone.bases if base.candidate and base.candidate.pack]
    packs = {digest: await _unpurged_pack(log, digest) for digest in digests}
    lacking = await asyncio.to_thread(clone.prepare, packs, thoroughly=thoroughly)
    current = own.base_commit if own.pack else own.users_commit
    restored: dict[str, list[Gap]] = {}
    # A base's submodules are known only once it is there.
    while base := await _first_stored(log, {root: path for root, path in lacking.items() if root not in restored}):
        found = dict.fromkeys(base.listing.too_large) | await restore_base(log, clone, base.listing)
        is_current = base.root == current or (bool(base.folder) and current in restored)
        restored[base.root] = [Gap(base.folder + path, blob, is_current) for path, blob in found.items()]
        lacking = await asyncio.to_thread(clone.prepare, packs)
    if current in lacking and current not in restored:
        raise base_is_lost(own, clone.copy_error)
    return [gap for root in lacking for gap in restored.get(root, ())]


def base_is_lost(repository: Repository, copy_error: str | None = None) -> Refused:
    commit = (repository.users_commit or "")[:12]
    where = f"cannot be read from {repository.root} ({copy_error})" if copy_error else f"is not in {repository.root}"
    remedy = "name a clone that has it with --repo"
    return Refused("setup", f"the session's base commit {commit} {where}, and its files were never stored; {remedy}")


async def _first_stored(log: Log, folders: dict[str, str]) -> Base | None:
    for root, folder in folders.items():
        if base := await find_base(log, root, folder):
            return base
    return None


async def _unpurged_pack(log: Log, digest: str) -> bytes:
    if await log.is_purged(digest):
        raise Refused("conflict", "a secret was purged from the changes that this session started from")
    return await log.get(digest)
