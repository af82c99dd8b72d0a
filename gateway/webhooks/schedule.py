"""When a message is tried, and when it is given up. No I/O."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus

from wakeline.contracts.webhooks import WebhookAbandoned, WebhookDelivered, WebhookEvent, WebhookFailed, WebhookTried

ANSWER_SECONDS = 15
TRY_SECONDS = ANSWER_SECONDS + 5
"""A try with no result after this long was made by a process that has died."""
BACKOFF_SECONDS = (2, 5, 15, 60, 300, 900)
"""The last one repeats."""
MAX_RETRY_AFTER_SECONDS = 3600
MAX_REJECTIONS = 4
MAX_AGE = timedelta(days=3)
"""A message that is not delivered in this time is no longer news."""
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)


@dataclass(frozen=True)
class Failure:
    error: str
    status: int | None = None
    retry_after: float = 0

    @property
    def is_rejection(self) -> bool:
        return self.status is not None and self.status < 500 and self.status not in _PASSING


def next_try(latest: WebhookEvent, recorded: datetime, *, skips_backoff: bool) -> datetime | None:
    """None is at once. The wait that the receiver asked for is never skipped."""
    match latest:
        case WebhookTried():
            return recorded + timedelta(seconds=TRY_SECONDS)
        case WebhookFailed():
            backoff = 0 if skips_backoff else BACKOFF_SECONDS[min(latest.failures, len(BACKOFF_SECONDS)) - 1]
            return recorded + timedelta(seconds=wait) if (wait := max(backoff, latest.retry_after)) else None
    return None


def attempt(latest: WebhookEvent, seq: int, age: timedelta) -> WebhookTried | WebhookAbandoned:
    """What to record for the message about the event at `seq`, before anything is sent."""
    if age > MAX_AGE:
        last = f"; its last try: {latest.error}" if isinstance(latest, WebhookFailed) else ""
        return WebhookAbandoned(position=seq, error=f"it was over {MAX_AGE.days} days old{last}")
    return WebhookTried(position=seq - 1, failures=latest.failures, rejections=latest.rejections)


def result(tried: WebhookTried, failure: Failure | None) -> WebhookEvent:
    if failure is None:
        return WebhookDelivered(position=tried.position + 1)
    rejections, is_gone = tried.rejections + failure.is_rejection, failure.status == HTTPStatus.GONE
    if is_gone or rejections >= MAX_REJECTIONS:
        return WebhookAbandoned(position=tried.position + 1, error=failure.error, is_gone=is_gone)
    return WebhookFailed(
        position=tried.position,
        failures=tried.failures + 1,
        rejections=rejections,
        error=failure.error,
        retry_after=min(failure.retry_after, MAX_RETRY_AFTER_SECONDS),
    )


def is_gone(latest: WebhookEvent) -> bool:
    return isinstance(latest, WebhookAbandoned) and latest.is_gone
