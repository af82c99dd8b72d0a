"""Signs that an agent is going wrong, read from its steps with no model call. Fold `observe` over the steps."""

from wakeline.contracts.guardian import SignalKind
from wakeline.services.guardian.signals.steps import Edit, Remit, Signal, Step
from wakeline.services.guardian.signals.trail import Trail, observe

__all__ = ["Edit", "Remit", "Signal", "SignalKind", "Step", "Trail", "observe"]
