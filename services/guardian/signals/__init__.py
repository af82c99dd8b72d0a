"""Signs that an agent is going wrong, read from its steps with no model call. Fold `observe` over the steps."""

from wakeline.contracts.guardian import SignalKind
from wakeline.services.guardian.signals.history import StepHistory, observe
from wakeline.services.guardian.signals.steps import Assignment, FileEdit, Signal, ToolStep

__all__ = ["Assignment", "FileEdit", "Signal", "SignalKind", "StepHistory", "ToolStep", "observe"]
