"""What the guardian sees in an agent's steps."""

from typing import Literal

SignalKind = Literal[
    "cycle",
    "retry",
    "same_error",
    "undo",
    "no_progress",
    "out_of_scope",
    "broken_constraint",
    "weakened_tests",
    "false_claim",
]
