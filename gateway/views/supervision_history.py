"""What guardians have found in all sessions, read from their own few events and not from each session."""

import asyncio
from collections import defaultdict
from contextlib import suppress

from wakeline.contracts import guardian
from wakeline.contracts.base import UpgradeNeeded
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.health import MAX_POINTS
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log
from wakeline.gateway.views.supervision import SessionFindings

COUNTED = tuple(
    kind.WIRE
    for kind in (
        guardian.SignalRaised,
        guardian.SteeringIssued,
        guardian.SteeringAcknowledged,
        guardian.SteeringResolved,
    )
)


class SupervisionHistory:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._findings: defaultdict[str, SessionFindings] = defaultdict(SessionFindings)
        self._position = 0
        self._lock = asyncio.Lock()

    async def findings(self, until: int) -> dict[str, SessionFindings]:
        """By session: every signal and intervention, and as many of the latest assessments as a chart shows."""
        async with self._lock:
            span = ReadEvents(after=self._position, until=until, types=COUNTED)
            for envelope in [*[each async for each in self._log.scan(span)], *await self._assessments(until)]:
                with suppress(UpgradeNeeded):
                    self._findings[envelope.session_id].add(envelope)
            self._position = max(self._position, until)
        return dict(self._findings)

    async def _assessments(self, until: int) -> list[Envelope]:
        types, latest = (guardian.AlignmentAssessed.WIRE,), list[Envelope]()
        wanted = ReadEvents(after=self._position, until=until, types=types, newest_first=True, limit=MAX_POINTS)
        async for page in self._log.pages(wanted):
            latest += page.envelopes
            if len(latest) >= MAX_POINTS:
                break
        return latest[::-1]
