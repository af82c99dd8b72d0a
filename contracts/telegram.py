"""Where the Telegram bot speaks of a session."""

from wakeline.contracts.base import Event


class TelegramTopicChosen(Event, wire="TELEGRAM_TOPIC_CHOSEN"):
    """The session was started or resumed in a topic of this chat, so its notices go there. A fork inherits this."""

    STREAM = "telegram"

    chat: int
    topic: int | None
    """None for General."""
