"""The settings that a session runs with, from the request's options, the user's config and the session's record."""

from typing import Any

from pydantic import Field, PositiveInt

from wakeline.contracts.base import Refused, Token
from wakeline.contracts.model.session import Session
from wakeline.contracts.models import Effort, Role
from wakeline.contracts.outside import AgentName, OutsideAgent
from wakeline.contracts.session import ProfileChanged
from wakeline.contracts.settings import (
    DEFAULT_GATES,
    DEFAULT_PROFILE,
    MAX_REPEAT,
    Containers,
    EditMode,
    GateChoice,
    Limits,
    MemorySettings,
    Models,
    Placement,
    Price,
    Profile,
    Section,
    Settings,
)
from wakeline.contracts.tools.table import tool_spec, tools_for
from wakeline.contracts.worker import ChangeProfile, RunOptions, StartRequest
from wakeline.services.conductor.opening.crew import ModelNames, choose_crew, continue_crew
from wakeline.services.kit.models.parameters import ModelParameters

DOCUMENTING = """\
The documentation is part of each change. A change is user-facing when it alters what users type, call, configure or \
see. Such a change also updates the pages that describe it, and adds an entry to the changelog in that file's own \
style; if there is no changelog, it starts CHANGELOG.md. A plan names these files in the task that makes the change, \
and a review asks for rework when they are missing or untrue. A change that is not user-facing leaves them alone."""

BUILT_IN_PROFILES = {
    DEFAULT_PROFILE: Profile(),
    "coding": Profile(solo=True),
    "documenter": Profile(prompt=DOCUMENTING),
}


class MemoryDefaults(MemorySettings):
    enabled: bool = True
    """Whether sessions read and write memory."""

    def for_a_session(self) -> MemorySettings | None:
        return MemorySettings(**self.model_dump(include=set(MemorySettings.model_fields))) if self.enabled else None


class Defaults(Section):
    """The keys of `config.toml` that decide a session's settings."""

    models: ModelNames = Field(default_factory=ModelNames)
    agents: dict[AgentName, OutsideAgent] = Field(default_factory=dict)
    """By name, outside agents that can code, besides `claude` and `codex`."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """By model, US dollars per million tokens: `input`, `output`, `cache_read` and `cache_write`. The last two default
    to `input`."""
    context_windows: dict[str, PositiveInt] = Field(default_factory=dict)
    """By model, the size of its context in tokens."""
    parameters: dict[str, ModelParameters] = Field(default_factory=dict)
    """By model, its effort, output limit, address, key and headers."""
    effort: dict[Role, Effort] = Field(default_factory=dict)
    """How hard the model thinks for `planner`, `coder`, `reviewer`, `guardian` or `memory`."""
    limits: Limits = Field(default_factory=Limits)
    memory: MemoryDefaults = Field(default_factory=MemoryDefaults)
    profile: str = DEFAULT_PROFILE
    """The profile of a session that names none."""
    profiles: dict[str, Profile] = Field(default_factory=dict)
    """By name, your own profiles. Each has `model`, `prompt`, `tools`, `edit_mode` and `solo`."""
    edit_mode: EditMode = "tools"
    """`whole` asks for whole files, for small models that cannot drive tools."""
    sandbox: Placement = "local"
    """`local`, `docker` (the default on macOS), `kubernetes` or `remote`. Only the flag can choose `none`."""
    containers: Containers = Field(default_factory=Containers)
    label: Token | None = None
    """Which remote workspaces may take a session. For a workspace service, it is its own label."""
    gates: tuple[GateChoice, ...] = DEFAULT_GATES
    """Where a session waits for a person."""
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)
    """How many times in a row the tests must pass."""
    allowed_hosts: tuple[str, ...] = ()
    """The hosts that a sandbox may reach."""
    visible_files: tuple[str, ...] = ()
    """Files that git ignores and agents may see, such as `.env.test`."""

    def chosen_models(self, flag: str | None, coder: str | None = None) -> Models:
        return choose_crew(ModelNames(default=flag) if flag else self.models, coder, self.agents)

    def profile_named(self, name: str) -> Profile:
        """A table with a built-in profile's name changes only the keys that it sets."""
        if name not in (known := BUILT_IN_PROFILES | self.profiles):
            raise Refused("invalid", f"there is no profile {name!r}; there are {', '.join(known)}")
        own = self.profiles[name].model_dump(exclude_none=True) if name in self.profiles else {}
        profile = BUILT_IN_PROFILES.get(name, Profile()).model_copy(update=own)
        if unknown := [tool for tool in profile.tools or () if "coder" not in tool_spec(tool).offered_to]:
            offered = ", ".join(tools_for("coder"))
            raise Refused("setup", f"profile {name}: coders have no tool {unknown[0]!r}, only {offered}")
        return profile


def for_start(start: StartRequest, defaults: Defaults, *, is_check: bool, clustered: bool) -> Settings:
    common = _never_inherited(start, defaults, None, clustered) | {"repeat": start.repeat or defaults.repeat}
    if start.hidden_future:
        common = _with_future_hidden(common, with_memory=start.with_memory)
    if is_check:
        return _without_models(common)
    profile_name = start.profile or defaults.profile
    profile = defaults.profile_named(profile_name)
    return Settings(
        models=defaults.chosen_models(start.model or profile.model, start.coder),
        profile_name=profile_name,
        profile=profile,
        model_from_flag=start.model is not None,
        coder_flag=start.coder,
        budget_usd=start.budget_usd,
        edit_mode=start.edit_mode or profile.edit_mode or defaults.edit_mode,
        gates=defaults.gates if start.gates is None else start.gates,
        **common,
    )


def for_continuation(
    options: RunOptions, defaults: Defaults, session: Session, *, is_planned: bool, clustered: bool
) -> Settings:
    """A resumed or forked session keeps its models and edit mode, and takes today's limits, prices and sandbox.

    The record may come from someone else's archive, so it cannot turn the sandbox off.
    """
    recorded, repository = session.settings, session.start.repository
    profile = defaults.profile_named(options.profile) if options.profile else recorded.profile
    edit_mode = options.edit_mode or (options.profile and profile.edit_mode) or recorded.edit_mode
    if is_planned and edit_mode != recorded.edit_mode:
        raise Refused("invalid", f"the plan was made for the {recorded.edit_mode} edit mode, so that cannot change now")
    common = _never_inherited(options, defaults, recorded, clustered) | {"repeat": options.repeat or recorded.repeat}
    if common["sandbox"] == "remote" and repository.pack is None:
        why = "this session's repository was not sent, so no remote workspace can take it; pass --sandbox local"
        raise not_sent() if clustered else Refused("setup", why)
    if repository.hidden_future:
        common = _with_future_hidden(common, with_memory=recorded.memory is not None)
    if repository.candidate:
        return _without_models(common)
    return Settings(
        models=_continued_models(options, profile, session, defaults),
        profile_name=options.profile or recorded.profile_name,
        profile=profile,
        model_from_flag=recorded.model_from_flag or options.model is not None,
        coder_flag=options.coder or recorded.coder_flag,
        budget_usd=options.budget_usd or recorded.budget_usd,
        edit_mode=edit_mode,
        gates=recorded.gates if options.gates is None else options.gates,
        **common,
    )


def change_profile(request: ChangeProfile, defaults: Defaults, recorded: Settings) -> ProfileChanged:
    profile = defaults.profile_named(request.profile)
    if profile.edit_mode not in (None, recorded.edit_mode):
        raise Refused("conflict", f"a running session cannot leave the {recorded.edit_mode} edit mode")
    models = recorded.models
    if _changes_models(profile, recorded):
        models = defaults.chosen_models(profile.model, recorded.coder_flag)
    if models.agents != recorded.agents:
        raise Refused("conflict", "a running session cannot change its outside agents; use `resume --profile`")
    return ProfileChanged(name=request.profile, profile=profile, models=models, by=request.by)


def check_profile(settings: Settings) -> None:
    if not settings.coder_calls_tools and not settings.profile.allows("Write"):
        raise Refused("setup", f"the whole edit mode needs Write, which the profile {settings.profile_name} leaves out")
    for name in settings.agents:
        if not settings.coder_calls_tools:
            raise Refused("setup", f"the agent {name} edits with its own tools, so it cannot use the whole edit mode")
        if settings.profile.tools is not None:
            why = f"the profile {settings.profile_name} limits a coder's tools"
            raise Refused("setup", f"{why}, and the agent {name} has its own, which Wakeline cannot take away")


def not_sent() -> Refused:
    return Refused("invalid", "a cluster sees no checkout, so a repository must be sent to it, as `wakeline run` does")


def _without_models(common: dict[str, Any]) -> Settings:
    """`wakeline check` calls no model, so none need be configured."""
    return Settings(models=Models(default="none"), **common | {"memory": None, "code_search_alone": False})


def _with_future_hidden(common: dict[str, Any], *, with_memory: bool) -> dict[str, Any]:
    """The code index has only the session's own trees, so it stays when the rest of memory goes."""
    return common if with_memory else common | {"memory": None, "code_search_alone": common["memory"] is not None}


def _never_inherited(
    options: RunOptions, defaults: Defaults, recorded: Settings | None, clustered: bool
) -> dict[str, Any]:
    """The settings that are decided again by each command, from today's config."""
    sandbox, label = _placement(options, defaults, recorded, clustered)
    return {
        "sandbox": sandbox,
        "label": label,
        "prices": defaults.prices,
        "context_windows": defaults.context_windows,
        "effort": defaults.effort,
        "limits": defaults.limits,
        "memory": defaults.memory.for_a_session(),
        "containers": defaults.containers,
        "allowed_hosts": defaults.allowed_hosts,
        "visible_files": defaults.visible_files,
        "auto_approve": options.auto_approve,
        "attended": options.attended,
    }


def _placement(
    options: RunOptions, defaults: Defaults, recorded: Settings | None, clustered: bool
) -> tuple[Placement, str | None]:
    """The sandbox and the label. A remote session stays remote: its commands were never meant for this machine."""
    if options.sandbox and options.sandbox != "remote":
        if clustered:
            raise Refused("invalid", "a cluster's workspaces choose their own sandbox; leave out --sandbox")
        if options.label:
            raise Refused("invalid", f"--label is for --sandbox remote, and not for --sandbox {options.sandbox}")
        return options.sandbox, None
    if recorded and recorded.sandbox == "remote":
        return "remote", options.label or recorded.label
    if clustered or options.sandbox or options.label or defaults.sandbox == "remote":
        return "remote", options.label or defaults.label
    return defaults.sandbox, None


def _continued_models(options: RunOptions, profile: Profile, session: Session, defaults: Defaults) -> Models:
    recorded, model_failed = session.settings, session.suspension and session.suspension.cause == "model"
    coder = options.coder or recorded.coder_flag
    # Someone whose config named a model that does not work expects fixing the config to help.
    from_config = model_failed and not recorded.model_from_flag and (defaults.models.default or defaults.models.coders)
    if options.model or (from_config and not profile.model):
        return defaults.chosen_models(options.model, coder)
    if options.profile and _changes_models(profile, recorded):
        return defaults.chosen_models(profile.model, coder)
    return continue_crew(recorded.models, coder, defaults.agents)


def _changes_models(profile: Profile, recorded: Settings) -> bool:
    """A model that the previous profile chose is dropped with that profile."""
    return bool(profile.model or (recorded.profile.model and not recorded.model_from_flag))
