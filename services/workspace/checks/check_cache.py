"""Checks that passed, kept for later sessions. A failure is never kept, since its cause may have gone."""

import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from wakeline.contracts.base import Message, digest_of
from wakeline.contracts.workspace import Analysis, ChecksCompleted, ChecksRequested, CommandResult
from wakeline.event_store.client import Log
from wakeline.services.workspace.folders import DAY_SECONDS


class _Pass(Message):
    test: CommandResult | None
    lint: CommandResult | None
    results: str | None
    """The blob that `test` names, which the store may have lost."""
    analysis: Analysis | None = None
    remarks: str | None = None
    """Likewise, the blob that `analysis` names."""
    surroundings: tuple[str, ...] = ()


class CheckCache:
    """Each holds for a day, because a test can depend on the date."""

    def __init__(self, log: Log, folder: Path) -> None:
        self._log = log
        self._folder = folder

    @staticmethod
    def key(request: ChecksRequested, environment: str) -> str:
        """The same for every run of a request."""
        asked = request.model_dump(mode="json", exclude={"check_id", "run", "mix"})
        return digest_of(json.dumps([version("wakeline"), asked, environment], sort_keys=True).encode())

    def drop_if_older(self, key: str, last_edit: Callable[[], float]) -> None:
        """Blocks. `last_edit` is slow, so it is called only if there is a pass."""
        with suppress(OSError):
            status = (self._folder / key).stat()
            if status.st_size and status.st_mtime <= last_edit():
                (self._folder / key).unlink()

    async def find(self, key: str, request: ChecksRequested) -> ChecksCompleted | None:
        try:
            if request.run > 1 or _is_old(self._folder / key):
                return None
            kept = _Pass.model_validate_json((self._folder / key).read_bytes())
        except (OSError, ValueError):
            return None
        if kept.test and kept.results and await self._log.put_text(kept.results) != kept.test.results:
            return None
        if kept.analysis and kept.remarks and await self._log.put_text(kept.remarks) != kept.analysis.remarks:
            return None
        found = ChecksCompleted(**request.subject, test=kept.test, lint=kept.lint, analysis=kept.analysis, cached=True)
        return found.model_copy(update={"surroundings": kept.surroundings})

    async def note(self, key: str, checks: ChecksCompleted) -> None:
        """Checks that both passed and failed are flaky, so a failure also bars a later pass from being kept."""
        self._folder.mkdir(parents=True, exist_ok=True)
        place = self._folder / key
        analysis = checks.analysis
        passed = all(result.passed for result in (checks.test, checks.lint) if result)
        if not passed or (analysis and not analysis.is_conclusive):
            place.write_bytes(b"")
        elif not place.exists() or _is_old(place):
            results = await self._log.get_text(checks.test.results) if checks.test and checks.test.results else None
            remarks = await self._log.get_text(analysis.remarks) if analysis and analysis.remarks else None
            kept = _Pass(
                test=checks.test,
                lint=checks.lint,
                results=results,
                analysis=analysis,
                remarks=remarks,
                surroundings=checks.surroundings,
            )
            draft = self._folder / uuid.uuid4().hex
            draft.write_text(kept.model_dump_json(), "utf-8")
            draft.replace(place)

    def prune(self) -> None:
        for place in self._folder.glob("*"):
            with suppress(OSError):
                if _is_old(place):
                    place.unlink()


def _is_old(place: Path) -> bool:
    return time.time() - place.stat().st_mtime > DAY_SECONDS
