"""The system calls that a sandbox's runner has to hear of: hard links, and on an overlay, renames."""

from _thread import allocate_lock
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from wakeline.services.workspace.inside import system_calls
from wakeline.services.workspace.inside.system_calls import Hearer


class Interception:
    """A process can have only one, and it covers only the commands that start later."""

    def __init__(self, more: dict[str, Hearer]) -> None:
        self._hearing = allocate_lock()
        self._has_linked = False
        self.works = False
        hearers = {"link": self._note_link, "linkat": self._note_link, **more}
        with suppress(OSError):
            system_calls.hear({name: partial(self._hear, hearer) for name, hearer in hearers.items()})
            self.works = True

    def may_have_linked(self) -> bool:
        """Whether a hard link may have been made since the last call. This also waits for a folder's remaking."""
        with self._hearing:
            has_linked, self._has_linked = self._has_linked, False
        return has_linked or not self.works

    def _hear(self, hearer: Hearer, thread: int, arguments: Sequence[int]) -> None:
        with self._hearing:
            hearer(thread, arguments)

    def _note_link(self, _: int, __: Sequence[int]) -> None:
        self._has_linked = True
