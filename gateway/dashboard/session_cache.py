"""What was folded from the sessions that were last looked at, so that each is read only from where it was left."""

from collections import OrderedDict
from typing import Generic, TypeVar

from wakeline.contracts.integrity import SecretPurged
from wakeline.contracts.store import ReadEvents
from wakeline.event_store.client import Log

Fold = TypeVar("Fold")


class Kept(Generic[Fold]):
    def __init__(self, log: Log, sessions: int) -> None:
        self._log = log
        self._room = sessions
        self._folds: OrderedDict[str, Fold] = OrderedDict()
        self._checked = 0

    async def take(self, session_id: str) -> Fold | None:
        """A purge drops them all, since any may hold the secret."""
        purges = await self._log.page(ReadEvents(after=self._checked, types=(SecretPurged.WIRE,), limit=1))
        self._checked = purges.head
        if purges.envelopes:
            self._folds.clear()
        return self._folds.pop(session_id, None)

    def put(self, session_id: str, fold: Fold) -> None:
        self._folds[session_id] = fold
        if len(self._folds) > self._room:
            self._folds.popitem(last=False)
