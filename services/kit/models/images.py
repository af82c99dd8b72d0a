"""Puts a conversation's images into a request, or a note in place of each that cannot go."""

import base64
from collections.abc import Awaitable, Callable, Sequence

from wakeline.services.kit.agents.conversation import ChatMessage

MAX_IMAGES = 20
"""Bedrock takes no more in one request."""
MAX_BASE64_CHARS = 16_000_000
"""Gemini and Bedrock take 20 MB for a whole request."""
CANNOT_SEE = "[The image {name} is left out, because you cannot see images.]"
NO_ROOM = "[The image {name} is left out to make room. Read it again if you need it.]"


async def with_images(
    messages: Sequence[ChatMessage], sees: bool, read: Callable[[str], Awaitable[bytes]]
) -> list[ChatMessage]:
    """Those that came with the goal have room first, and then the newest."""
    result = list(messages)
    places = [place for place, message in enumerate(messages) if "images" in message]
    count = chars = 0
    for place in sorted(places, key=lambda place: (messages[place]["role"] == "tool", -place)):
        shown, notes = [], []
        for image in messages[place]["images"]:
            data = base64.b64encode(await read(image["digest"])).decode() if sees and count < MAX_IMAGES else ""
            if data and chars + len(data) <= MAX_BASE64_CHARS:
                shown.append(image | {"data": data})
                count, chars = count + 1, chars + len(data)
            else:
                notes.append((NO_ROOM if sees else CANNOT_SEE).format(name=image["name"]))
        result[place] = messages[place] | {"content": "\n".join([messages[place]["content"], *notes]), "images": shown}
    return result
