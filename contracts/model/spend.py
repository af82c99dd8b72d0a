"""What a session and its tasks have spent (`Spend`), and what counts against their limits (`Meter`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from wakeline.contracts.agent import Charge, ModelFailed, ModelReplied, charge_of
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import TaskAssigned, TaskCreated
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.frozen import replace
from wakeline.contracts.gateway import Spend
from wakeline.contracts.session import Claim, ProfileChanged, SeatTaken, SessionForked, SessionSuspended
from wakeline.contracts.settings import Settings

Measure = Literal["usd", "tokens", "steps", "seconds"]
Scope = str | None
"""A task's id, or None for the session."""

PEOPLE = ("gateway", "worker", "person")
"""What these sources record is a person's doing. The time before it may have been a wait, so it is not counted."""
NO_SPEND = Spend()
_RESTARTS_CLOCKS = (Claim, ProfileChanged, SeatTaken)


def add_charge(spend: Spend, event: Event) -> Spend:
    if (charge := charge_of(event)) is None:
        return spend
    known = round(spend.known_cost_usd + (charge.cost_usd or 0), 12)
    read, cached = (
        spend.input_tokens + charge.usage.input_tokens,
        spend.cache_read_tokens + charge.usage.cache_read_tokens,
    )
    return Spend(
        model_calls=spend.model_calls + 1,
        input_tokens=read,
        output_tokens=spend.output_tokens + charge.usage.output_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=spend.cache_write_tokens + charge.usage.cache_write_tokens,
        cached_share=min(cached / read, 1) if read else None,
        cost_usd=None if spend.cost_usd is None or charge.cost_usd is None else known,
        known_cost_usd=known,
        assumed_cost_usd=round(spend.assumed_cost_usd + charge.assumed_usd, 12),
    )


def add_to_role(by_role: Mapping[str, Spend], event: ModelReplied | ModelFailed) -> Mapping[str, Spend]:
    if charge_of(event) is None:
        return by_role
    role = event.role or "unknown"
    return {**by_role, role: add_charge(by_role.get(role, NO_SPEND), event)}


def budget_usd(settings: Settings) -> float:
    return settings.budget_usd or settings.limits.usd_per_session


class Counts(NamedTuple):
    """What a session or a task has used since it began, or since a person let it go on from a limit."""

    usd: float = 0
    assumed_usd: float = 0
    """The part of `usd` that stands in for costs that are not known."""
    tokens: int = 0
    steps: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class LimitReached:
    task_id: Scope
    measure: Measure
    used: float
    limit: float
    is_assumed: bool = False

    @property
    def reason(self) -> str:
        who, key = (self.task_id, "task") if self.task_id else ("The session", "session")
        spent = f"spent {'an assumed ' if self.is_assumed else ''}${self.used:.4f}"
        if self.measure == "usd" and not self.task_id:
            return f"{who} has {spent} of its ${self.limit:g}. `resume --budget USD` sets a new total."
        used = spent if self.measure == "usd" else f"used {self.used:,.0f} {self.measure}"
        return (
            f"{who} has {used}, and limits.{self.measure}_per_{key} is {self.limit:,g}. `resume` allows as much again."
        )


@dataclass(frozen=True)
class Meter:
    uses: Mapping[Scope, Counts] = field(default_factory=dict)
    clocks: Mapping[Scope, datetime] = field(default_factory=dict)
    """The time of each scope's last event."""

    def of(self, scope: Scope) -> Counts:
        return self.uses.get(scope) or Counts()

    def excess(self, settings: Settings, task_id: str | None, *, is_coder: bool = False) -> LimitReached | None:
        """The first limit that the session or the task has reached. A task's limit on steps applies only to coders."""
        found = (each for scope in dict.fromkeys((None, task_id)) for each in self._excesses(settings, scope))
        return next((each for each in found if is_coder or not (each.task_id and each.measure == "steps")), None)

    def after(self, more: Sequence[Counts], task_id: str | None) -> "Meter":
        """As it would be if the task used that much more."""
        uses = {scope: Counts._make(map(sum, zip(self.of(scope), *more, strict=True))) for scope in (None, task_id)}
        return replace(self, uses={**self.uses, **uses})

    def renewed(self, settings: Settings, task_id: str | None) -> "Meter":
        """Resets each count that has reached its limit, except the session's money, which only `--budget` raises."""
        uses = dict(self.uses)
        for scope in [task_id] if task_id else self.uses:
            for excess in self._excesses(settings, scope):
                if scope or excess.measure != "usd":
                    uses[scope] = uses[scope]._replace(**{excess.measure: 0})
        return replace(self, uses=uses)

    def _excesses(self, settings: Settings, scope: Scope) -> list[LimitReached]:
        use, limits = self.of(scope), settings.limits
        measured: tuple[tuple[Measure, float, float], ...] = (
            ("usd", use.usd, limits.usd_per_task if scope else budget_usd(settings)),
            ("tokens", use.tokens, limits.tokens_per_task if scope else limits.tokens_per_session),
            ("steps", use.steps, limits.steps_per_task if scope else limits.steps_per_session),
            ("seconds", use.seconds, limits.seconds_per_task if scope else limits.seconds_per_session),
        )
        return [
            LimitReached(scope, measure, used, limit, use.assumed_usd > 0)
            for measure, used, limit in measured
            if used >= limit
        ]


def evolve_meter(meter: Meter, envelope: Envelope) -> Meter:
    event = envelope.event
    if isinstance(event, SessionForked):
        return Meter()
    is_stopped_from_outside = isinstance(event, SessionSuspended) and envelope.causation_id is None
    if envelope.source in PEOPLE or is_stopped_from_outside or isinstance(event, _RESTARTS_CLOCKS):
        return replace(meter, clocks={})
    uses, clocks, charge = dict(meter.uses), dict(meter.clocks), charge_of(event)
    for scope in dict.fromkeys((None, getattr(event, "task_id", None))):
        use = Counts() if scope and isinstance(event, TaskCreated) else meter.of(scope)
        is_timed = scope in clocks and not (scope and isinstance(event, TaskAssigned))
        seconds = max((envelope.time - clocks[scope]).total_seconds(), 0) if is_timed else 0
        is_step = isinstance(event, ModelReplied) and (scope is None or event.role == "coder")
        uses[scope], clocks[scope] = _plus(use, charge, is_step, seconds), envelope.time
    return Meter(uses, clocks)


def _plus(use: Counts, charge: Charge | None, steps: int, seconds: float) -> Counts:
    if charge is None:
        return Counts(use.usd, use.assumed_usd, use.tokens, use.steps, use.seconds + seconds)
    return Counts(
        usd=use.usd + (charge.cost_usd or 0) + charge.assumed_usd,
        assumed_usd=use.assumed_usd + charge.assumed_usd,
        tokens=use.tokens + charge.usage.input_tokens + charge.usage.output_tokens,
        steps=use.steps + steps,
        seconds=use.seconds + seconds,
    )
