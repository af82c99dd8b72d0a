"""What a session's agents get from memory: their preloads, and the three tools. Start at `session_memory`."""
