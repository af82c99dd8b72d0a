"""News of slow work in a sandbox. No decision depends on it."""

from wakeline.contracts.base import Event


class CommandUnderway(Event, wire="COMMAND_UNDERWAY"):
    """A command of a check or a set-up is slow. It runs until the next one for the same work, or that work's result."""

    STREAM = "progress/{event.work_id}"

    work_id: str
    """The id of the check, or of the workspace that is being prepared."""
    command: str
    seconds: float
    """How long it has run so far."""
