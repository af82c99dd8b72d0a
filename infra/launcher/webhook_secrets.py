"""The webhooks' secrets, for commands such as `message` that record a person's words and load no config."""

import json
import os
from contextlib import suppress

from wakeline.contracts.base import Refused
from wakeline.launcher import toml_files
from wakeline.launcher.home import Home


def webhook_secrets(home: Home) -> list[str]:
    """A fault in the config is left for the commands that load it to name."""
    with suppress(Refused, ValueError, TypeError, RecursionError):
        variable = os.environ.get("WAKELINE_WEBHOOKS")
        if tables := json.loads(variable) if variable else toml_files.load(home.config).get("webhooks"):
            from wakeline.gateway.webhooks.settings import Webhook

            return [secret for table in tables for secret in Webhook.model_validate(table).secrets]
    return []
