"""What a session and each of its tasks have used, and the limit that one of them has reached."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from wakeline.contracts.agent import ModelReplied
from wakeline.contracts.conductor import TaskAssigned, TaskCreated
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import SessionForked
from wakeline.contracts.settings import Settings

Measure = Literal["usd", "tokens", "steps", "seconds"]
Scope = str | None
"""A task's id, or None for the session."""

_PEOPLE = ("gateway", "worker", "person")
"""What these sources record is a person's doing. The time before it may have been a wait, so it is not counted."""


@dataclass(frozen=True)
class Use:
    usd: float = 0
    tokens: int = 0
    steps: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Excess:
    task_id: Scope
    measure: Measure
    used: float
    limit: float

    @property
    def reason(self) -> str:
        who, key = (self.task_id, "task") if self.task_id else ("The session", "session")
        if self.measure == "usd" and not self.task_id:
            return f"{who} has spent ${self.used:.4f} of its ${self.limit:g}. `resume --budget USD` sets a new total."
        used = f"spent ${self.used:.4f}" if self.measure == "usd" else f"used {self.used:,.0f} {self.measure}"
        return (
            f"{who} has {used}, and limits.{self.measure}_per_{key} is {self.limit:,g}. `resume` allows as much again."
        )


@dataclass(frozen=True)
class Meter:
    uses: Mapping[Scope, Use] = field(default_factory=dict)
    clocks: Mapping[Scope, datetime] = field(default_factory=dict)
    """The time of each scope's last event."""

    def of(self, scope: Scope) -> Use:
        return self.uses.get(scope, Use())

    def excess(self, settings: Settings, task_id: str | None, *, is_coder: bool = False) -> Excess | None:
        """A task's steps are its coders' calls, so that limit holds only them."""
        found = (each for scope in dict.fromkeys((None, task_id)) for each in self._excesses(settings, scope))
        return next((each for each in found if is_coder or not (each.task_id and each.measure == "steps")), None)

    def renewed(self, settings: Settings, task_id: str | None) -> "Meter":
        """Going on from a limit starts its count again. Only `--budget` gives the session more money."""
        uses = dict(self.uses)
        for scope in [task_id] if task_id else self.uses:
            for excess in self._excesses(settings, scope):
                if scope or excess.measure != "usd":
                    uses[scope] = replace(uses[scope], **{excess.measure: 0})
        return replace(self, uses=uses)

    def _excesses(self, settings: Settings, scope: Scope) -> list[Excess]:
        use, limits = self.of(scope), settings.limits
        session_usd = settings.budget_usd or limits.usd_per_session
        measured: tuple[tuple[Measure, float, float], ...] = (
            ("usd", use.usd, limits.usd_per_task if scope else session_usd),
            ("tokens", use.tokens, limits.tokens_per_task if scope else limits.tokens_per_session),
            ("steps", use.steps, limits.steps_per_task if scope else limits.steps_per_session),
            ("seconds", use.seconds, limits.seconds_per_task if scope else limits.seconds_per_session),
        )
        return [Excess(scope, measure, used, limit) for measure, used, limit in measured if used >= limit]


def evolve_meter(meter: Meter, envelope: Envelope) -> Meter:
    event = envelope.event
    if isinstance(event, SessionForked):
        return Meter()
    if envelope.source in _PEOPLE:
        return replace(meter, clocks={})
    uses, clocks = dict(meter.uses), dict(meter.clocks)
    for scope in dict.fromkeys((None, getattr(event, "task_id", None))):
        use = Use() if scope and isinstance(event, TaskCreated) else meter.of(scope)
        if scope in clocks and not (scope and isinstance(event, TaskAssigned)):
            use = replace(use, seconds=use.seconds + max((envelope.time - clocks[scope]).total_seconds(), 0))
        uses[scope] = _plus(use, event, scope) if isinstance(event, ModelReplied) else use
        clocks[scope] = envelope.time
    return Meter(uses, clocks)


def _plus(use: Use, reply: ModelReplied, scope: Scope) -> Use:
    return replace(
        use,
        usd=use.usd + (reply.cost_usd or 0),
        tokens=use.tokens + reply.usage.input_tokens + reply.usage.output_tokens,
        steps=use.steps + (scope is None or reply.role == "coder"),
    )
