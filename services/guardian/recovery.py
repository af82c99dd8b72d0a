"""Whether an intervention worked, judged by the steps and the assessments that follow it."""

from dataclasses import dataclass
from datetime import datetime

from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import Cause, Result, SteeringIssued, SteeringResolved
from wakeline.services.guardian.trajectory import CheckedStep

GRACE_STEPS = 3
RECOVERY_STEPS = 10
"""An agent has recovered once this many steps have made progress, with no signal between them."""

ADVISORY: tuple[Cause, ...] = ("out_of_scope", "weakened_tests", "false_claim")
"""These may have a good reason, and the checks and reviews judge them. Each is said once, and never escalates."""


@dataclass(frozen=True)
class Recovery:
    steering: SteeringIssued
    issued_at: datetime
    is_read: bool = False
    steps: int = 0
    progress: int = 0
    progress_at: datetime | None = None
    result: Result | None = None

    @property
    def escalates(self) -> bool:
        """The guardian issued the intervention, and its failure counts toward a rollback."""
        return self.steering.cause not in (None, *ADVISORY)

    @property
    def has_had_time(self) -> bool:
        """The agent has had enough steps to act on it, so a further signal means that it failed."""
        return self.is_read and self.steps >= GRACE_STEPS

    def after_step(self, checked: CheckedStep, now: datetime) -> "Recovery":
        if self.result or not self.is_read:
            return self
        moved = replace(self, steps=self.steps + 1)
        if any(each.kind not in ADVISORY or each.kind == self.steering.cause for each in checked.signals):
            return (
                replace(moved, result="failed") if moved.has_had_time else replace(moved, progress=0, progress_at=None)
            )
        if checked.progressed:
            moved = replace(moved, progress=self.progress + 1, progress_at=self.progress_at or now)
        # An agent can make steady progress in the wrong direction, so what an assessment began, an assessment ends.
        has_recovered = moved.progress >= RECOVERY_STEPS and self.steering.cause != "assessment"
        return replace(moved, result="recovered") if has_recovered else moved

    def after_assessment(self, is_aligned: bool, now: datetime) -> "Recovery":
        if self.result or not self.has_had_time or self.steering.cause != "assessment":
            return self
        return replace(self, result="recovered" if is_aligned else "failed", progress_at=self.progress_at or now)

    def concluded(self, result: Result, now: datetime) -> "Recovery":
        if self.result:
            return self
        return replace(self, result=result if self.is_read else "unknown", progress_at=self.progress_at or now)

    def resolution(self) -> SteeringResolved:
        assert self.result, "it is recorded once it is known"
        recovered_at = self.progress_at if self.result == "recovered" else None
        return SteeringResolved(
            **self.steering.model_dump(include={"task_id", "steering_id", "kind", "level"}),
            result=self.result,
            steps=self.steps,
            recovery_seconds=round((recovered_at - self.issued_at).total_seconds(), 3) if recovered_at else None,
        )
