"""All that is remembered. `fold` builds it from the log, and `store` keeps it current and searches it."""
