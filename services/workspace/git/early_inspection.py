"""Lets a command have git inspect the checkout for its own session, while it is still importing the services."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from wakeline.contracts.repository import Repository
from wakeline.services.workspace.git.candidates import repository_of

_begun: dict[tuple[str, str | None, str | None, bool], Future[Repository]] = {}


@contextmanager
def inspecting_early(repo: str, base: str | None, check: str | None, *, uncommitted: bool) -> Iterator[None]:
    """The result goes to the first `inspected` in this block that asks the same, and to no later one."""
    key = (repo, base, check, uncommitted)
    with ThreadPoolExecutor(1) as thread:
        _begun[key] = thread.submit(repository_of, Path(repo), base, check, uncommitted=uncommitted)
        try:
            yield
        finally:
            _begun.pop(key, None)


def inspected(repo: str, base: str | None, check: str | None, *, uncommitted: bool) -> Repository:
    begun = _begun.pop((repo, base, check, uncommitted), None)
    return begun.result() if begun else repository_of(Path(repo), base, check, uncommitted=uncommitted)
