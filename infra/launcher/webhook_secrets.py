"""The webhooks' secrets, for commands such as `message` that record a person's words and load no config."""

import json
import os
import tomllib
from contextlib import suppress

from wakeline.contracts.settings import MAX_FILE_BYTES
from wakeline.launcher.home import Home


def webhook_secrets(home: Home) -> list[str]:
    """A fault in the config is left for the commands that load it to name."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        if tables := _tables(home):
            from wakeline.gateway.webhooks.settings import Webhook

            return [secret for table in tables for secret in Webhook.model_validate(table).secrets]
    return []


def _tables(home: Home) -> list[object]:
    if variable := os.environ.get("WAKELINE_WEBHOOKS"):
        return list(json.loads(variable))
    if not home.config.is_file() or home.config.stat().st_size > MAX_FILE_BYTES:
        return []
    return list(tomllib.loads(home.config.read_text(encoding="utf-8-sig")).get("webhooks", ()))
