"""The conductor's state: the shared model of the session, and how far planning, checking and closing have come."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wakeline.contracts import conductor
from wakeline.contracts.agent import ModelFailed
from wakeline.contracts.base import Event
from wakeline.contracts.coordination import CoherenceMeasured
from wakeline.contracts.gateway import Discovery
from wakeline.contracts.memory import LearningAwaited
from wakeline.contracts.model.session import UNOPENED, Session
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.planner import Correction, PlanAbandoned, PlanSubmitted, QuestionAnswered
from wakeline.contracts.reviewer import FinalJudged
from wakeline.contracts.session import FollowUpRequested
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested, ChecksUnderway
from wakeline.services.conductor.coordination.overlaps import Overlaps
from wakeline.services.conductor.tracked_task import TrackedTask
from wakeline.services.kit.text import one_line


@dataclass(frozen=True)
class Round:
    """One request for a plan, and how far it has come."""

    request: conductor.PlanRequested
    plan: PlanSubmitted | PlanAbandoned | None = None
    shown: bool = False
    answer: conductor.GateAnswered | None = None
    adopted: bool = False
    closed: bool = False
    """The planner's workspace has been released."""
    showings: int = 0
    """How many gates have shown the plan."""
    saw_base: bool = False
    """The base's result was in when the plan was last shown."""
    correction: Correction | None = None
    """What the plan proposes for the commands, until they are corrected."""

    @classmethod
    def unplanned(cls, created: conductor.TaskCreated) -> "Round":
        """A direct follow-up stands for a plan of its one task."""
        request = conductor.PlanRequested(round=created.round, reason="follow_up", workspace_id="")
        return cls(request, PlanSubmitted(round=created.round, tasks=(created.spec,)), adopted=True, closed=True)


@dataclass(frozen=True)
class Final:
    """The last check of the merged work: the whole suite, and then the final gate."""

    request: conductor.FinalJudgementRequested
    judged: FinalJudged | None = None
    shown: bool = False
    answer: conductor.GateAnswered | None = None


@dataclass(frozen=True)
class Board:
    session: Session = UNOPENED
    rounds: tuple[Round, ...] = ()
    tasks: Mapping[str, TrackedTask] = field(default_factory=dict)
    assignments: int = 0
    finals_shown: int = 0
    waivers_asked: int = 0
    baseline: ChecksRequested | ChecksUnderway | ChecksCompleted | None = None
    """The run of the commands on the base, as far as it has come."""
    base_has_run: bool = False
    """Some test command of this session has run tests on the base."""
    final: Final | None = None
    rejection: str = ""
    """Why a person turned the result down, until a plan is asked for. It outlives corrected commands and a `sync`."""
    changed_tests: Mapping[str, str] = field(default_factory=dict)
    """The changed tests that a person has accepted, each with who did. An empty name stands for unnamed tests."""
    flaky: tuple[str, ...] = ()
    overlaps: Overlaps = field(default_factory=Overlaps)
    coherence: CoherenceMeasured | None = None
    """The score as it is now. `session.coherence` is the last one that was recorded."""
    messages_read: int = 0
    """How many messages for the whole session came while an agent was still to read them."""
    has_spent: bool = False
    planned_early: bool = False
    """Planning began before the base's test command was known to start, and it has not started since."""
    model_failure: ModelFailed | None = None
    follow_up: FollowUpRequested | None = None
    """A follow-up that has neither a task nor a request for a plan yet."""
    answer: QuestionAnswered | None = None
    closing: LearningAwaited | None = None
    """The ending, while the session waits for memory."""
    has_learnt: bool = False

    @property
    def has_changes(self) -> bool:
        """There is something to deliver."""
        session = self.session
        return session.head != (session.extends.commits[-1].tree if session.extends else session.base)

    @property
    def verdict(self) -> FinalJudged | None:
        """The final judgement of the merged work as it is now. One from 0.1.0 has no evidence, and does not count."""
        judged = self.final.judged if self.final else None
        is_current = judged and (judged.before, judged.after) == (self.session.base, self.session.head)
        return judged if judged and is_current and judged.judgement.evidence else None

    def in_phase(self, phase: conductor.Phase) -> list[TrackedTask]:
        return [task for task in self.tasks.values() if task.phase == phase]

    def unmerged_dependencies(self, task: TrackedTask) -> list[TrackedTask]:
        """A started task can have such dependencies if it inherited its parent's files, or after a `sync`."""
        return [self.tasks[name] for name in task.spec.depends_on if self.tasks[name].phase not in ("done", "merging")]

    def proposals(self) -> list[Discovery]:
        """The discoveries that are proposed or accepted, and are not tasks yet."""
        found = self.session.discoveries.items()
        return [each for key, each in found if each.status in ("proposed", "accepted") and key not in self.tasks]

    def withdrawals(self, *kinds: conductor.GateKind) -> list[Event]:
        """The events that withdraw the open gates of these kinds, or all open gates if no kind is given."""
        gates = self.session.gates_of_kind(*kinds) if kinds else self.session.gates.values()
        return [conductor.GateWithdrawn(gate_id=gate.gate_id) for gate in gates]

    def entries(self) -> tuple[conductor.BoardEntry, ...]:
        return tuple(
            conductor.BoardEntry(
                task_id=task.id,
                title=task.spec.title,
                phase=task.phase,
                note=one_line(task.note, 300) if task.phase in SETTLED else "",
            )
            for task in self.tasks.values()
        )
