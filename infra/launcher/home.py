"""The home folder: `config.toml`, the `store/` that is the record, and a `cache/` that can be deleted at any time."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import platformdirs

from wakeline.contracts.base import Refused
from wakeline.event_store.secrets import Secrets

LOG_BYTES = 5_000_000


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.store = path / "store"
        self.edits = path / "edits"
        """Files that people are editing by hand. Until an edit is recorded, this is its only copy."""
        self.forgetting = path / "forgetting"
        """Exists from just before `forget` changes the log until it has deleted this home's copies."""
        self.cache = path / "cache"
        self.host = self.cache / "host"
        self.logs = self.cache / "logs"
        self.checkpoints = self.cache / "checkpoints"
        """A separate service keeps none, since an erasure does not reach its cache."""
        self.memory_cache = self.cache / "memory"

    @classmethod
    def from_environment(cls) -> "Home":
        named = os.environ.get("WAKELINE_HOME") or platformdirs.user_data_dir("wakeline")
        return cls(Path(named).expanduser().resolve())

    def prepare(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
            for folder in (self.store, self.cache, self.logs):
                folder.mkdir(exist_ok=True, mode=0o700)
            self.path.chmod(0o700)
        except OSError as error:
            raise Refused("setup", f"cannot use {self.path} as the home folder: {error.strerror}") from error

    @contextmanager
    def logging_to(self, name: str, secrets: Secrets) -> Iterator[None]:
        """Send this process's logs and warnings to a file, and so keep them off the terminal."""
        self.prepare()
        handler = _LogFile(self.logs / f"{name}.log", maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8")
        handler.setFormatter(_MaskingFormatter(secrets))
        with logging_through(handler):
            yield


@contextmanager
def logging_through(handler: logging.Handler) -> Iterator[None]:
    logging.getLogger().addHandler(handler)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.getLogger().removeHandler(handler)
        handler.close()


class _LogFile(RotatingFileHandler):
    """A full disk must reach the user as one clear line, and not as logging's own tracebacks."""

    def handleError(self, record: logging.LogRecord) -> None:
        pass

    def close(self) -> None:
        with suppress(OSError):
            super().close()


class _MaskingFormatter(logging.Formatter):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__("%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return self._secrets.mask(super().format(record))


def given_token() -> str | None:
    token = os.environ.get("WAKELINE_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise Refused("setup", "WAKELINE_TOKEN may hold only printable ASCII")
    return token or None
