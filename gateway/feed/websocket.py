"""The WebSocket that carries the hub's frames to one client."""

import asyncio
import logging
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.gateway import FEED_PROTOCOL, LOG_ID_HEADER, TOO_SLOW, Dropped, FeedQuery
from wakeline.gateway.feed.hub import Hub

logger = logging.getLogger(__name__)

TRY_AGAIN_LATER = 1013


async def serve_feed(hub: Hub, query: FeedQuery, log_id: str, socket: WebSocket) -> None:
    protocol = FEED_PROTOCOL if FEED_PROTOCOL in socket.scope["subprotocols"] else None
    await socket.accept(protocol, [(LOG_ID_HEADER.encode(), log_id.encode())])
    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(_send(hub, query, socket))
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
        sending.cancel()


async def _send(hub: Hub, query: FeedQuery, socket: WebSocket) -> None:
    try:
        position = await hub.serve(query, socket.send_text)
        await socket.close(TOO_SLOW, Dropped(after=position).model_dump_json())
    except* WebSocketDisconnect:
        pass
    except* (Unavailable, Refused) as lost:
        logger.warning("the feed lost the store: %s", lost.exceptions[0])
        with suppress(WebSocketDisconnect):
            await socket.close(TRY_AGAIN_LATER, "the store cannot be read")
