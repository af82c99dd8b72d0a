"""Read-only access to the private NATS, for users' own consumers.

Permissions on subjects would not be enough. NATS checks neither the reply subject of a request nor the deliver subject
of a push consumer, so either could make the server itself publish on our subjects. Readers therefore have an account of
their own, from which only three requests lead into ours, and they cannot create consumers: `wakeline consumer` does.
"""

from typing import Any

from wakeline.contracts.envelope import JETSTREAM
from wakeline.launcher.hosting.address import NATS_USER, READER_USER, Address

API_PREFIX = "wakeline.jetstream"
"""Stands for `$JS.API` in the readers' account."""


def accounts(address: Address) -> dict[str, Any]:
    requests = (f"CONSUMER.INFO.{JETSTREAM}.*", f"CONSUMER.MSG.NEXT.{JETSTREAM}.*")
    acknowledgements = f"$JS.ACK.{JETSTREAM}.*.*.*.*.*.*"
    ways_in = {f"{API_PREFIX}.{request}": f"$JS.API.{request}" for request in requests}
    ways_in[acknowledgements] = acknowledgements
    reader = {
        "user": READER_USER,
        "password": address.reader_password,
        "permissions": {"publish": list(ways_in), "subscribe": ["_INBOX.>"]},
    }
    return {
        "WAKELINE": {
            "jetstream": "enabled",
            "users": [{"user": NATS_USER, "password": address.nats_password}],
            "exports": [{"service": ours, "response_type": "stream"} for ours in ways_in.values()],
        },
        "READERS": {
            "users": [reader],
            "imports": [
                {"service": {"account": "WAKELINE", "subject": ours}, "to": theirs} for theirs, ours in ways_in.items()
            ],
        },
    }
