"""Makes or deletes a user's durable consumer on the private NATS."""

import re

import nats.errors
from nats.js.api import AckPolicy, ConsumerConfig
from nats.js.errors import NotFoundError

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import JETSTREAM
from wakeline.launcher.hosting.address import ReaderAccess

REDELIVERY_SECONDS = 5


async def consumer(name: str, *, delete: bool) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise Refused("invalid", "a consumer's name is 1 to 64 letters, digits, `-` or `_`")
    # One event at a time keeps them in order through redeliveries, so the last `seq` is enough to skip a repeat.
    config = ConsumerConfig(
        durable_name=name, ack_policy=AckPolicy.EXPLICIT, ack_wait=REDELIVERY_SECONDS, max_ack_pending=1
    )
    async with connect() as connection, connection.log() as log:
        address = connection.address
        if address is None or address.external_nats:
            raise Refused("setup", "WAKELINE_NATS_URL names a server of your own: make users and consumers there")
        try:
            if delete:
                await log.bus.jetstream.delete_consumer(JETSTREAM, name)
                Screen().result(f"Deleted the consumer {name}.")
                return
            await log.bus.jetstream.add_consumer(JETSTREAM, config)
        except nats.errors.Error as error:
            missing = delete and isinstance(error, NotFoundError)
            raise Refused("setup", f"there is no consumer {name}" if missing else f"NATS refused: {error}") from error
        access = ReaderAccess(port=address.nats_port, password=address.reader_password)
        access.write(connection.home)
    Screen().result(f"export WAKELINE_CONSUMER={name} WAKELINE_CONSUMER_URL={access.url}")
