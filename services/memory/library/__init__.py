"""All that is remembered. `fold` builds it from the log, and `keeper` keeps it current and searches it."""
