"""The calls that a session's planners have made."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import PlanRequested
from wakeline.contracts.findings import CallTexts, call_texts
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import Session


@dataclass(frozen=True, eq=False)
class Call:
    use: ToolUse
    result: ToolCompleted


@dataclass(frozen=True)
class Planning:
    """One round of planning."""

    round: int
    tree: str
    revision: int
    """`tree` and `Session.revision` say which files and which set-up its sandbox began with."""
    open_call: ToolUse | None = None
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class Findings:
    plannings: Mapping[str, Planning] = field(default_factory=dict)
    """By workspace, oldest first."""
    texts: CallTexts = field(default_factory=dict)

    def behind(self, round_: int) -> list[Planning]:
        """That round, after the earlier ones on the same files, since a planner builds on a plan that was rejected."""
        rounds = [each for each in self.plannings.values() if each.round <= round_]
        return [each for each in rounds if (each.tree, each.revision) == (rounds[-1].tree, rounds[-1].revision)]


def evolve_findings(findings: Findings, event: Event, session: Session) -> Findings:
    match event:
        case PlanRequested():
            planning = Planning(event.round, session.head, session.revision)
        case ToolUse() | ToolCompleted() if before := findings.plannings.get(event.workspace_id or ""):
            planning = _after(before, event)
        case _:
            return findings
    return Findings({**findings.plannings, event.workspace_id or "": planning}, {**findings.texts, **call_texts(event)})


def _after(planning: Planning, event: Event) -> Planning:
    match event:
        case ToolUse():
            return replace(planning, open_call=event)
        case ToolCompleted() if planning.open_call and not event.interrupted:
            return replace(planning, open_call=None, calls=(*planning.calls, Call(planning.open_call, event)))
    return planning
