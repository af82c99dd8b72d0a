"""Starts a session through `wakeline up`, approves each of its gates, and prints the outcome.

python examples/drive.py "GOAL" /path/to/repository
"""

import asyncio
import os
import sys
from contextlib import aclosing

from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.gateway import Answer, NewSession
from wakeline.contracts.session import SessionEnded, SessionSuspended
from wakeline.gateway.client import Client


async def main(goal: str, repo: str) -> None:
    async with Client.connect(os.environ["WAKELINE_URL"], os.environ["WAKELINE_TOKEN"]) as client:
        session = await client.start(NewSession(goal=goal, repo=repo))
        async with aclosing(client.follow(session_id=session.session_id, after=session.seq)) as feed:
            async for envelope in feed:
                match event := envelope.event:
                    case GateOpened(kind="question"):
                        await client.answer(
                            session.session_id, event.gate_id, Answer(approved=True, comment="You decide.")
                        )
                    case GateOpened():
                        await client.answer(session.session_id, event.gate_id, Answer(approved=True, by="drive.py"))
                    case SessionSuspended():
                        sys.exit(f"{session.session_id} is waiting: {event.reason}")
                    case SessionEnded():
                        print(session.session_id, event.outcome, event.branch)
                        return


asyncio.run(main(*sys.argv[1:]))
