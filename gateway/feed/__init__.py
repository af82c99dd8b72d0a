"""The WebSocket feed of stored events."""
