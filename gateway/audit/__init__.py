"""The log as SQL: a disposable DuckDB projection of the store, and read-only queries on it.

`service` answers `RunQuery` and `RebuildViews`, and records no event. DuckDB runs in a helper process,
through the functions in `engine`.
"""
