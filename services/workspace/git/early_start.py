"""Sets git to work for a command's own session, while the command is still importing the services."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.repository import Repository
from wakeline.services.kit import background
from wakeline.services.kit.git import GitFailed
from wakeline.services.kit.git_cancellation import Cancellation, run_cancellable
from wakeline.services.workspace.git.candidates import repository_of
from wakeline.services.workspace.git.clone import Clone

_begun: dict[tuple[str, str | None, str | None, bool], Future[Repository]] = {}


@asynccontextmanager
async def starting_early(
    cache: Path | None, repo: str, base: str | None, check: str | None, *, uncommitted: bool
) -> AsyncIterator[Callable[[], None]]:
    """Inspects the checkout, and then copies its history into the clone in `cache`. Gives a way to end the copy.

    The inspection goes to the first `inspected` in this block that asks the same, and to no later one.
    `cache` is None for a session that works on another machine.
    """
    key, cancellation = (repo, base, check, uncommitted), Cancellation()
    with ThreadPoolExecutor(1) as thread:
        inspection = _begun[key] = thread.submit(repository_of, Path(repo), base, check, uncommitted=uncommitted)
        copying = None
        if cache:
            copying = asyncio.create_task(run_cancellable(partial(_copy_history, cache, inspection), cancellation))
        try:
            yield cancellation.cancel
        finally:
            _begun.pop(key, None)
            await background.stop(copying)


def _copy_history(cache: Path, inspection: Future[Repository]) -> None:
    """The session does this again, and finds it done or reports the failure."""
    with suppress(Refused, GitFailed, OSError):
        clone = Clone(cache.resolve(), inspection.result())
        try:
            clone.prepare()
        finally:
            clone.close()


def inspected(repo: str, base: str | None, check: str | None, *, uncommitted: bool) -> Repository:
    begun = _begun.pop((repo, base, check, uncommitted), None)
    return begun.result() if begun else repository_of(Path(repo), base, check, uncommitted=uncommitted)
