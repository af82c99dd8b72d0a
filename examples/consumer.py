"""A durable consumer that appends each finished task to a file. docs/api.md explains it.

eval "$(wakeline consumer changelog)"
python examples/consumer.py finished.jsonl
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from faststream import AckPolicy, FastStream
from faststream.nats import JStream, NatsBroker, NatsMessage, PullSub

from wakeline.contracts.conductor import TaskCompleted
from wakeline.contracts.envelope import JETSTREAM, Envelope

output = Path(sys.argv[1])
output.touch()
handled = {json.loads(line)["id"] for line in output.read_text().splitlines()}

broker = NatsBroker(
    os.environ["WAKELINE_CONSUMER_URL"], js_options={"prefix": "wakeline.jetstream"}, max_reconnect_attempts=-1
)


@broker.subscriber(
    "wakeline.events.>",
    stream=JStream(JETSTREAM, declare=False),
    durable=os.environ["WAKELINE_CONSUMER"],
    pull_sub=PullSub(timeout=1),
    ack_policy=AckPolicy.MANUAL,
    no_reply=True,
)
async def record(envelope: Envelope, message: NatsMessage) -> None:
    # Delivery is at least once, and a restore of the store reuses numbers, so only an id says what has been done.
    if envelope.id not in handled and isinstance(event := envelope.event, TaskCompleted):
        line = {"id": envelope.id, "seq": envelope.seq, "session": envelope.session_id, "task": event.task_id}
        with output.open("a") as file:
            print(json.dumps(line), file=file)
        handled.add(envelope.id)
    await message.ack()  # Not reached after an error, so the event comes again.


asyncio.run(FastStream(broker).run())
