"""The user's choices, as a session records them. Decisions read them from the log, never from a file."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from wakeline.contracts.base import Message, Token
from wakeline.contracts.models import DEFAULT_CONTEXT_WINDOW, Effort, ModelTraits, Role, is_claude, provider_of

EditMode = Literal["tools", "whole"]
SandboxKind = Literal["local", "docker", "kubernetes", "none"]
Placement = Literal[SandboxKind, "remote"]
"""`remote` leaves the session to a `wakeline service workspace`, which has a sandbox of its own choosing."""
GateChoice = Literal["plan", "task", "flagged", "final"]
"""`flagged` is the task gate, for only those changes that delete files, touch CI, weaken the checks or are large."""
DEFAULT_GATES: tuple[GateChoice, ...] = ("plan", "flagged", "final")
MAX_REPEAT = 100
DEFAULT_PROFILE = "plan-and-act"
MAX_FILE_BYTES = 100_000
"""Of a config file."""
WipPhase = Literal["coding", "checking", "peer_review", "planner_review"]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Section(Message):
    """A table that people write by hand, so a key that is not known is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class OutsideCoder(Message):
    """What a session records of an outside agent."""

    model: str | None = None
    """None for one that reaches no model through the proxy."""


class Models(Section):
    default: str = Field(min_length=1)
    """Serves every role that is not named."""
    coders: tuple[str, ...] = ()
    """Models and outside agents. They alternate over tasks, and each model reviews another's work."""
    planner: str | None = None
    guardian: str | None = None
    memory: str | None = None
    agents: dict[str, OutsideCoder] = Field(default_factory=dict)
    """By name, those of `coders` that are outside agents."""
    reviewers: tuple[str, ...] = ()
    """The models whose place as coders `--coder` has taken. They still review."""

    def coder(self, turn: int) -> str:
        coders = self.coders or (self.default,)
        return coders[turn % len(coders)]

    def coder_after(self, coder: str) -> str:
        return self.coder(self.coders.index(coder) + 1 if coder in self.coders else 0)

    def coder_in_place_of(self, coder: str) -> str:
        """`coder`, or the model or the agent that gets its tasks after a resume or a fork has changed the coders."""
        return coder if coder in self.coders else self.coder(0)

    def reviewer_of(self, coder: str) -> str:
        """Always a model. Among outside agents it is another provider's if possible, or at least another model."""
        if not (self.agents or self.reviewers):
            return self.coder_after(coder)
        own = (self.agents[coder].model or "") if coder in self.agents else coder
        return min(self._for_code, key=lambda model: (provider_of(model) == provider_of(own), model == own))

    @property
    def plain_coders(self) -> list[str]:
        return [coder for coder in self.coders if coder not in self.agents]

    @property
    def _for_code(self) -> list[str]:
        """The models that may code or review, with the most fitting first."""
        if not (self.agents or self.reviewers):
            return list(self.coders or (self.default,))
        of_agents = (agent.model for agent in self.agents.values() if agent.model)
        return [*self.plain_coders, *self.reviewers, self.default, *of_agents]

    @property
    def in_use(self) -> list[str]:
        named = (self.default, self.planner, *self._for_code, self.guardian, self.memory)
        return list(dict.fromkeys(filter(None, named)))

    def for_planner(self) -> str:
        return self.planner or self.default

    def successor(self, model: str, role: str) -> str:
        """`model`, or the one that takes its place after a resume or a fork has changed the models.

        An outside agent stays itself, and never succeeds a model, whose conversation it could not take up.
        """
        if role == "planner":
            return self.for_planner()
        if role in ("guardian", "memory"):
            return (self.guardian if role == "guardian" else self.memory) or self.default
        return model if model in (*self._for_code, *self.agents) else self._for_code[0]


class Price(Section):
    """USD per million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    """Defaults to `input`."""
    cache_write: NonNegativeFloat | None = None
    """Defaults to `input`."""


CEILING_PRICE = Price(input=20, output=100, cache_read=2, cache_write=25)
"""What the limits take a model to cost when nobody has said. Few models cost as much."""


class Limits(Section):
    usd_per_session: Dollars = 100
    """In US dollars. `--budget` takes its place."""
    usd_per_task: Dollars = 25
    """In US dollars."""
    tokens_per_session: PositiveInt = 500_000_000
    """Tokens read and written, cached or not."""
    tokens_per_task: PositiveInt = 100_000_000
    """The same, for one task."""
    seconds_per_session: PositiveInt = 12 * 3600
    """Working time. Waiting for a person does not count."""
    seconds_per_task: PositiveInt = 4 * 3600
    """The same, for one task."""
    steps_per_session: PositiveInt = 10_000
    """Model calls by every role."""
    steps_per_task: PositiveInt = 200
    """Model calls by a task's coders and their subagents."""
    steps_per_review: PositiveInt = 40
    """Model calls for one plan or one review."""
    parallel_tasks: PositiveInt = 8
    """Tasks in progress at once."""
    wip: dict[WipPhase, PositiveInt] = Field(default_factory=dict)
    """The most tasks in `coding`, `checking`, `peer_review` or `planner_review`, as in `{ coding = 4 }`."""
    parallel_checks: PositiveInt = 4
    """Runs of the test command at once."""
    merge_batch: PositiveInt = 8
    """How many approved tasks the merge queue tests together."""
    reworks: NonNegativeInt = 3
    """How often the checks or a model's review may send a task back before it fails."""
    whole_attempts: PositiveInt = 6
    """Tries at a task in the `whole` edit mode."""
    replans: NonNegativeInt = 1
    """How often the planner may replace failed tasks."""
    discoveries: NonNegativeInt = 10
    """How many discoveries a session may start as tasks."""
    discovery_depth: NonNegativeInt = 2
    """1 lets planned tasks start discoveries, and 2 lets those start their own."""
    assess_seconds: PositiveFloat = 60
    """The least time between two of the guardian's assessments, unless a signal fires."""
    assess_steps: PositiveInt = 15
    """How many new steps such an assessment also waits for."""
    heartbeat_seconds: PositiveFloat = 30
    """The time between a coder's heartbeats."""
    command_seconds: PositiveInt = 120
    """The default timeout of an agent's command, and the time that a service has to get ready."""
    check_seconds: PositiveInt = 1800
    """The timeout of the set-up and of each group of checks, and the longest that an agent may ask for."""
    model_seconds: PositiveInt = 600
    """How long a model may write nothing before its reply is asked for again."""
    outage_seconds: NonNegativeInt = 300
    """How long a failing provider is retried before the session waits for `resume`."""
    retention_days: NonNegativeInt = 7
    """How long the cache keeps an unfinished session's folders, or an unused set-up."""
    memory_mb: int = Field(default=8192, ge=64)
    """For each sandbox. A remote workspace takes this and the next three from its own config."""
    disk_mb: int = Field(default=20480, ge=16)
    """What each sandbox may write."""
    processes: int = Field(default=4096, ge=32)
    """For each sandbox."""
    cpus: float = Field(default=4, ge=0.01, allow_inf_nan=False)
    """For each sandbox that is a container."""


class Containers(Section):
    """For the kinds `docker` and `kubernetes`."""

    default_image: str = Field(default="python:3.13", min_length=1)
    """Serves a repository that has no `image` and no Dockerfile."""
    registries: tuple[str, ...] = ()
    """The hosts from which a repository may have images pulled, besides the engine's default one."""
    namespace: str | None = None
    """Where pods go. By default, that of the current context."""


class MemorySettings(Section):
    preload_tokens: NonNegativeInt = Field(default=4000, le=20_000)
    """The most that memory adds to an agent's first message, up to a sixteenth of the model's window."""
    preload_seconds: PositiveFloat = 5
    """How long an agent waits for that."""
    reflect: bool = True
    """Whether a model draws insights from the tasks that had setbacks, in one call for the session."""
    learn_seconds: PositiveFloat = 60
    """How long a session waits for memory after its delivery."""


class Profile(Section):
    """How the agents are set up. None leaves a thing as it would be without a profile."""

    model: str | None = Field(default=None, min_length=1)
    """Serves every role."""
    prompt: str | None = Field(default=None, max_length=20_000)
    """Added to the instructions of the planner, the coders and the reviewers."""
    tools: tuple[str, ...] | None = None
    """The only tools that coders may use, besides `finish`."""
    edit_mode: EditMode | None = None
    solo: bool | None = None
    """One coder takes the whole goal. The checks run, but no model plans or reviews."""

    def allows(self, tool: str) -> bool:
        if self.solo and tool in ("Subagent", "report_discovery"):
            return False
        return self.tools is None or tool in (*self.tools, "finish")


class Settings(Message):
    models: Models
    model_from_flag: bool = False
    coder_flag: str | None = None
    """`--coder`, which holds for a resume, a fork and a follow-up too."""
    profile_name: str = DEFAULT_PROFILE
    profile: Profile = Field(default_factory=Profile)
    prices: dict[str, Price] = Field(default_factory=dict)
    context_windows: dict[str, PositiveInt] = Field(default_factory=dict)
    traits: dict[str, ModelTraits] = Field(default_factory=dict)
    """By model. Sessions that 0.1.0 recorded have none."""
    effort: dict[Role, Effort] = Field(default_factory=dict)
    """By role. It wins over a model's own."""
    limits: Limits = Field(default_factory=Limits)
    memory: MemorySettings | None = None
    """None when memory is off."""
    code_search_alone: bool = False
    """Memory is off, but agents have `search_code`."""
    budget_usd: Dollars | None = None
    """`--budget`, which takes the place of `limits.usd_per_session`."""
    edit_mode: EditMode = "tools"
    sandbox: Placement = "local"
    containers: Containers = Field(default_factory=Containers)
    label: Token | None = None
    """Which remote workspaces may take the session. None means those that have no label."""
    allowed_hosts: tuple[str, ...] = ()
    """What a sandbox may reach through the proxy. A person can allow more for one session, at a gate."""
    visible_files: tuple[str, ...] = ()
    """Patterns for the checkout's ignored files that a sandbox gets a copy of."""
    gates: tuple[GateChoice, ...] = DEFAULT_GATES
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)
    """How many times in a row the tests must pass."""
    auto_approve: bool = False
    """`--yes`: the plan, task and final gates pass by themselves."""
    attended: bool = False
    """Someone can answer a gate, so the session stays up and waits for them."""

    @property
    def agents(self) -> dict[str, OutsideCoder]:
        return self.models.agents

    def traits_of(self, model: str) -> ModelTraits:
        window = self.context_windows.get(model, DEFAULT_CONTEXT_WINDOW)
        return self.traits.get(model) or ModelTraits(context_window=window, marks_cache=is_claude(model))

    def has_memory_tool(self, tool: str) -> bool:
        return self.memory is not None or (self.code_search_alone and tool == "search_code")

    def outside_coder(self, coder: str) -> str | None:
        """The outside agent that codes what was assigned to `coder`, or None if a plain model does."""
        return name if (name := self.models.coder_in_place_of(coder)) in self.agents else None

    def chosen_effort(self, model: str, role: Role) -> Effort | None:
        """The effort that the user has set for the role, or else for the model."""
        return self.effort.get(role, self.traits_of(model).effort)

    # What follows from the edit mode and the profile. Ask one of these, and not which mode or profile it is.

    @property
    def coder_calls_tools(self) -> bool:
        """A coder explores, runs commands and reads their results. Otherwise it gives one reply, with whole files."""
        return self.edit_mode == "tools"

    @property
    def model_plans(self) -> bool:
        """A model writes the plan. Otherwise the goal is one task, and nothing is planned again after a failure."""
        return self.coder_calls_tools and not self.profile.solo

    @property
    def model_reviews(self) -> bool:
        return self.model_plans

    @property
    def can_be_steered(self) -> bool:
        """A coder works in steps, between which the guardian or a person can stop it, or edit its files."""
        return self.coder_calls_tools

    @property
    def restarts_each_try(self) -> bool:
        """Each try at a task has a new agent, which knows only the files and the output of the tests on them."""
        return not self.coder_calls_tools

    @property
    def must_fix_failing_tests(self) -> bool:
        """Tests that failed before a task fail its checks too, since nothing else shows that it was done."""
        return not self.coder_calls_tools

    @property
    def allowed_reworks(self) -> int:
        return self.limits.whole_attempts - 1 if self.restarts_each_try else self.limits.reworks


def ceiling_notice(who: str) -> str:
    price = f"${CEILING_PRICE.input:g} in and ${CEILING_PRICE.output:g} out per million tokens"
    return (
        f"{who} has no listed price. Unless the provider reports a cost, that shows as unknown, and the limits on "
        f"money count a ceiling of {price}. [prices] in your config.toml sets the real one."
    )
