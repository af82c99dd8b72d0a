"""Any agent's ATIF trajectory as the guardian's steps.

ATIF does not say which calls failed or which files they changed. Both are inferred from what agents have in common,
and never from `extra`.
"""
