"""The log as SQL: a disposable DuckDB projection of the store, and read-only queries on it.

Hears `RunQuery`, `ReadResult` and `RebuildViews`. Says nothing to the log.
"""
