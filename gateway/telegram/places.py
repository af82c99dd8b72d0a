"""Where a message was written, and what it replies to. No I/O."""

from typing import Any, NamedTuple


class Place(NamedTuple):
    chat: int
    topic: int | None = None
    """None for General, and in a chat that has no topics."""


def place_of(message: dict[str, Any]) -> Place:
    """A reply outside a topic has a `message_thread_id` too, but Telegram refuses a message that is sent to it."""
    topic = message.get("message_thread_id") if message.get("is_topic_message") else None
    return Place(message.get("chat", {}).get("id", 0), topic)


def replied_to(message: dict[str, Any]) -> int | None:
    """In a topic, a message that is no reply comes as a reply to the topic's creation."""
    earlier = message.get("reply_to_message", {})
    return None if "forum_topic_created" in earlier else earlier.get("message_id")


def is_about_a_topic(message: dict[str, Any]) -> bool:
    """Telegram writes these itself, in the name of whoever creates, renames, closes or hides one."""
    return any("forum_topic_" in field for field in message)
