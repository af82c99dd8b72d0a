"""How far each webhook's receiver has been told. Its events lie in the log under its own id, in place of a session's.

Each event holds all that the sender needs to go on, so only the latest is ever read. None holds the address.
"""

from wakeline.contracts.base import Event

ID_PREFIX = "webhook-"


class WebhookEvent(Event):
    STREAM = "deliveries"

    position: int
    """Nothing is owed for the events up to this `seq`."""
    failures: int = 0
    """How many tries at the next message have failed."""
    rejections: int = 0
    """How many of those the receiver answered with a status that waiting seldom mends."""


class WebhookCaughtUp(WebhookEvent, wire="WEBHOOK_CAUGHT_UP"):
    """The receiver is new, or the events since its last position call for no message."""


class WebhookTried(WebhookEvent, wire="WEBHOOK_TRIED"):
    """A process is about to send the next message. No other does, until this has a result or is overdue."""


class WebhookDelivered(WebhookEvent, wire="WEBHOOK_DELIVERED"):
    """The receiver took the message about the event at `position`."""


class WebhookFailed(WebhookEvent, wire="WEBHOOK_FAILED"):
    """A try failed, and there will be another."""

    error: str
    retry_after: float = 0
    """The seconds that the receiver asked to be left alone."""


class WebhookAbandoned(WebhookEvent, wire="WEBHOOK_ABANDONED"):
    """The message about the event at `position` is given up, so that the later ones can go."""

    error: str
    is_gone: bool = False
    """The receiver answered 410, and is sent nothing more."""
