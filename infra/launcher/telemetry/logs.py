"""A service's log: JSON Lines on stderr, for its supervisor to collect."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from wakeline.event_store.secrets import Secrets
from wakeline.launcher.home import logging_through

_session: ContextVar[str | None] = ContextVar("session", default=None)


@contextmanager
def logging_as_json(service: str, secrets: Secrets) -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(service, secrets))
    handler.addFilter(_is_relevant)
    logging.getLogger("wakeline").setLevel(logging.INFO)
    with logging_through(handler):
        yield


@contextmanager
def about_session(session_id: str) -> Iterator[None]:
    before = _session.set(session_id)
    try:
        yield
    finally:
        _session.reset(before)


def _is_relevant(record: logging.LogRecord) -> bool:
    """asyncio warns whenever a NATS server closes a TLS connection."""
    return not (record.name == "asyncio" and "eof_received()" in str(record.msg))


class _Json(logging.Formatter):
    def __init__(self, service: str, secrets: Secrets) -> None:
        super().__init__()
        self._service = service
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "session_id": _session.get(),
            "message": record.getMessage(),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        # Masked first, because JSON's escapes could disguise a secret.
        return json.dumps({name: self._secrets.mask(text) for name, text in fields.items() if text is not None})
