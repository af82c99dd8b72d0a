"""Memories, playbooks and patterns. `fold` builds them from the log, and `store` keeps them current and searchable."""
