"""A Telegram bot. It is one more client of the gateway, so no session ever waits for it."""
