"""What the conductor knows: the plan, the tasks, the gates, and the merged work so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wakeline.contracts.agent import ModelFailed, ModelRequested, ToolUse
from wakeline.contracts.conductor import (
    BoardEntry,
    DeliveryRequested,
    FinalJudgementRequested,
    GateAnswered,
    GateOpened,
    PlannedCommit,
    PlanRequested,
)
from wakeline.contracts.coordination import CoherenceMeasured, DiscoveryMade
from wakeline.contracts.memory import LearningAwaited
from wakeline.contracts.planner import Correction, PlanAbandoned, PlanSubmitted, QuestionAnswered
from wakeline.contracts.reviewer import FinalJudged
from wakeline.contracts.session import FollowUpRequested
from wakeline.contracts.workspace import (
    BranchDelivered,
    ChecksCompleted,
    ChecksRequested,
    ChecksUnderway,
)
from wakeline.services.conductor.coordination.overlaps import Overlaps
from wakeline.services.conductor.state.task import Task
from wakeline.services.kit.session import UNOPENED, Session
from wakeline.services.kit.text import one_line


@dataclass(frozen=True)
class Round:
    """One request for a plan, and how far it has come."""

    request: PlanRequested
    plan: PlanSubmitted | PlanAbandoned | None = None
    shown: bool = False
    answer: GateAnswered | None = None
    adopted: bool = False
    closed: bool = False
    showings: int = 0
    saw_base: bool = False
    """The base's result was in when the plan was last shown."""
    correction: Correction | None = None
    """What the plan proposes for the commands, until they are corrected."""


@dataclass(frozen=True)
class Final:
    """The last look at the merged work: the whole suite, and then a person's."""

    request: FinalJudgementRequested
    judged: FinalJudged | None = None
    shown: bool = False
    answer: GateAnswered | None = None


@dataclass(frozen=True)
class Branch:
    """What has been delivered, here or by an ancestor, as a follow-up needs it."""

    name: str
    commits: tuple[PlannedCommit, ...]
    tips: tuple[str, ...]
    """Of each delivery to it."""


@dataclass(frozen=True)
class Board:
    session: Session = UNOPENED
    rounds: tuple[Round, ...] = ()
    tasks: Mapping[str, Task] = field(default_factory=dict)
    assignments: int = 0
    gates: Mapping[str, GateOpened] = field(default_factory=dict)
    """Those that are open."""
    finals_shown: int = 0
    baseline: ChecksRequested | ChecksUnderway | ChecksCompleted | None = None
    base_has_run: bool = False
    """Some test command of this session has run tests on the base."""
    final: Final | None = None
    rejection: str = ""
    """Why a person turned the result down, until a plan is asked for. It outlives corrected commands and a `sync`."""
    changed_tests: Mapping[str, str] = field(default_factory=dict)
    """The old tests that a person has let go, each with who did. An empty name stands for those that have none."""
    flaky: tuple[str, ...] = ()
    preparing: frozenset[str] = frozenset()
    """The workspaces that are not ready. Their set-up may be waiting at a gate."""
    commits: tuple[PlannedCommit, ...] = ()
    open_steps: Mapping[str, ModelRequested | ToolUse] = field(default_factory=dict)
    """By agent, the calls that have no result."""
    discoveries: Mapping[str, DiscoveryMade] = field(default_factory=dict)
    accepted: frozenset[str] = frozenset()
    """The proposed discoveries that a person wants."""
    overlaps: Overlaps = field(default_factory=Overlaps)
    coherence: CoherenceMeasured | None = None
    published: CoherenceMeasured | None = None
    messages_read: int = 0
    """How many messages for the whole session came while an agent was still to read them."""
    has_spent: bool = False
    model_failure: ModelFailed | None = None
    delivery: DeliveryRequested | BranchDelivered | None = None
    dated: tuple[PlannedCommit, ...] = ()
    """The commits of the last request for a delivery, with their times."""
    delivered: Branch | None = None
    extends: Branch | None = None
    """The branch that this session adds to, if it is a follow-up."""
    follow_up: FollowUpRequested | None = None
    """Until a plan is asked for."""
    answer: QuestionAnswered | None = None
    closing: LearningAwaited | None = None
    has_learnt: bool = False
    ended: bool = False

    @property
    def base(self) -> str:
        return self.session.start.repository.base_tree

    @property
    def head(self) -> str:
        if candidate := self.session.start.repository.candidate:
            return candidate.tree
        return self.commits[-1].tree if self.commits else self.base

    @property
    def has_news(self) -> bool:
        """There is something to deliver."""
        return self.head != (self.extends.commits[-1].tree if self.extends else self.base)

    @property
    def mid_step(self) -> bool:
        """An agent whose task has moved on is abandoned, and its step never ends."""
        steps = self.open_steps.values()
        begun = (step for step in steps if not (isinstance(step, ToolUse) and step.workspace_id in self.preparing))
        return any(step.task_id is None or self.tasks[step.task_id].employs(step.agent_id) for step in begun)

    @property
    def verdict(self) -> FinalJudged | None:
        """On the merged work as it is now. One that 0.1.0 gave rests on no experiment, and does not count."""
        judged = self.final.judged if self.final else None
        is_current = judged and (judged.before, judged.after) == (self.base, self.head)
        return judged if judged and is_current and judged.judgement.evidence else None

    def unmerged_dependencies(self, task: Task) -> list[Task]:
        """A task that has started has some if it inherited its parent's files, and after a `sync`."""
        return [self.tasks[name] for name in task.spec.depends_on if self.tasks[name].phase not in ("done", "merging")]

    def proposals(self) -> list[DiscoveryMade]:
        return [
            made for key, made in self.discoveries.items() if made.disposition == "proposed" and key not in self.tasks
        ]

    def gates_of(self, task_id: str) -> list[GateOpened]:
        return [gate for gate in self.gates.values() if gate.task_id == task_id]

    def entries(self) -> tuple[BoardEntry, ...]:
        return tuple(
            BoardEntry(task_id=task.id, title=task.spec.title, phase=task.phase, note=one_line(task.note, 300))
            for task in self.tasks.values()
        )
