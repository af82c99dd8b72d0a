"""Converts any agent's ATIF trajectory to the guardian's steps, for `wakeline assess`.

ATIF does not say which calls failed or which files they changed. Both are inferred from what agents have in common,
and never from `extra`.
"""
