"""Settles what a session will run with, and refuses a set-up that cannot work, before anything is spent.

These functions block: they run git, try the sandbox, and import the model library.
"""

from dataclasses import dataclass
from typing import Any

from wakeline.contracts.base import Refused
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import ProfileChanged
from wakeline.contracts.settings import Commands, Models, Placement, Profile, RepositoryFile, Settings
from wakeline.contracts.worker import ChangeProfile, RunOptions, StartRequest
from wakeline.launcher import profiles
from wakeline.launcher.config import Config, load_config, load_config_and_commands, read_repository_file
from wakeline.launcher.home import Home
from wakeline.launcher.wiring import secrets_of
from wakeline.services.kit.models.endpoint import Endpoint
from wakeline.services.kit.models.litellm_import import import_litellm_meanwhile
from wakeline.services.kit.models.traits import with_traits
from wakeline.services.workspace.git.candidates import repository_of
from wakeline.services.workspace.git.checkout import delivery_problem, git_problem
from wakeline.services.workspace.sandboxes.choosing import sandbox_problem
from wakeline.services.workspace.sandboxes.confinement import Confinement


@dataclass(frozen=True)
class Opening:
    goal: str
    repository: Repository
    commands: Commands
    configured: Commands
    settings: Settings


def prepare_opening(home: Home, order: StartRequest, *, clustered: bool = False) -> Opening:
    """A cluster's conductor has no checkout, keys or sandbox, so it checks none of them."""
    if order.sent:
        repository, file = order.sent.repository, RepositoryFile("wakeline.toml", order.sent.config)
    elif clustered:
        raise not_sent()
    else:
        _require(git_problem())
        repository = repository_of(order)
        _require(None if order.intent == "research" or order.check else delivery_problem(repository))
        file = read_repository_file(repository)
    config, configured = load_config_and_commands(home, file)
    sandbox, label = _place(order, config, None, clustered=clustered)
    if sandbox != "remote":
        secrets_of(config)
    if candidate := repository.candidate:
        goal, settings = (
            f"Check {candidate.name} against {repository.base_name}",
            _for_a_check(config, order, sandbox, label, order.repeat or config.repeat),
        )
        return Opening(goal, repository, config.commands(order.test), configured, settings)
    profile_name = order.profile or config.profile
    profile = profiles.find(profile_name, config.profiles)
    settings = Settings(
        models=config.chosen_models(order.model or profile.model),
        profile_name=profile_name,
        profile=profile,
        model_from_flag=order.model is not None,
        budget_usd=order.budget_usd,
        edit_mode=order.edit_mode or profile.edit_mode or config.edit_mode,
        sandbox=sandbox,
        label=label,
        gates=config.gates if order.gates is None else order.gates,
        repeat=order.repeat or config.repeat,
        **_never_inherited(config, order),
    )
    _check(settings, config, clustered=clustered)
    return Opening(
        order.goal, repository, config.commands(order.test), configured, with_traits(settings, config.parameters)
    )


def prepare_resumption(
    home: Home,
    repository: Repository,
    recorded: Settings,
    choices: RunOptions,
    *,
    planned: bool,
    model_failed: bool,
    winding_up: bool,
    clustered: bool,
) -> Settings:
    """A resumed or forked session keeps its models and edit mode, and takes today's limits, prices and sandbox.

    The record may come from someone else's archive, so it cannot turn the sandbox off.
    """
    config = load_config(home)
    profile = profiles.find(choices.profile, config.profiles) if choices.profile else recorded.profile
    edit_mode = choices.edit_mode or (choices.profile and profile.edit_mode) or recorded.edit_mode
    if planned and edit_mode != recorded.edit_mode:
        raise Refused("invalid", f"the plan was made for the {recorded.edit_mode} edit mode, so that cannot change now")
    sandbox, label = _place(choices, config, recorded, clustered=clustered)
    _check_repository(repository, sandbox, clustered=clustered)
    if repository.candidate:
        return _for_a_check(config, choices, sandbox, label, choices.repeat or recorded.repeat)
    settings = Settings(
        models=_resumed_models(choices, profile, recorded, config, model_failed=model_failed),
        profile_name=choices.profile or recorded.profile_name,
        profile=profile,
        model_from_flag=recorded.model_from_flag or choices.model is not None,
        budget_usd=choices.budget_usd or recorded.budget_usd,
        edit_mode=edit_mode,
        sandbox=sandbox,
        label=label,
        gates=recorded.gates if choices.gates is None else choices.gates,
        repeat=choices.repeat or recorded.repeat,
        **_never_inherited(config, choices),
    )
    if winding_up:
        return settings
    _check(settings, config, clustered=clustered)
    return with_traits(settings, config.parameters)


def prepare_swap(home: Home, recorded: Settings, request: ChangeProfile, *, clustered: bool) -> ProfileChanged:
    config = load_config(home)
    profile = profiles.find(request.profile, config.profiles)
    if profile.edit_mode not in (None, recorded.edit_mode):
        raise Refused("conflict", f"a running session cannot leave the {recorded.edit_mode} edit mode")
    models = _models_under(profile, recorded, config)
    changed = ProfileChanged(name=request.profile, profile=profile, models=models, by=request.by)
    settings = changed.applied_to(recorded)
    _check(settings, config, clustered=clustered)
    return changed.model_copy(update={"traits": with_traits(settings, config.parameters).traits})


def _for_a_check(config: Config, choices: RunOptions, sandbox: Placement, label: str | None, repeat: int) -> Settings:
    """No model is called, so none need be configured."""
    given = _never_inherited(config, choices) | {"memory": None}
    settings = Settings(models=Models(default="none"), sandbox=sandbox, label=label, repeat=repeat, **given)
    _check_sandbox(settings)
    return settings


def _never_inherited(config: Config, choices: RunOptions) -> dict[str, Any]:
    """The settings that always come from today's config and this command."""
    return {
        "prices": config.prices,
        "context_windows": config.context_windows,
        "effort": config.effort,
        "limits": config.limits,
        "memory": config.memory.for_a_session(),
        "containers": config.containers,
        "allowed_hosts": config.allowed_hosts,
        "visible_files": config.visible_files,
        "auto_approve": choices.auto_approve,
        "attended": choices.attended,
    }


def _check_repository(repository: Repository, sandbox: Placement, *, clustered: bool) -> None:
    if sandbox == "remote" and repository.pack is None:
        why = "this session's repository was not sent, so no remote workspace can take it; pass --sandbox local"
        raise not_sent() if clustered else Refused("setup", why)
    if sandbox != "remote":
        _require(git_problem())


def _resumed_models(
    choices: RunOptions, profile: Profile, recorded: Settings, config: Config, *, model_failed: bool
) -> Models:
    # Someone whose config named a model that does not work expects mending the config to help.
    from_config = model_failed and not recorded.model_from_flag and bool(config.models.default or config.models.coders)
    if choices.model or (from_config and not profile.model):
        return config.chosen_models(choices.model)
    return _models_under(profile, recorded, config) if choices.profile else recorded.models


def _models_under(profile: Profile, recorded: Settings, config: Config) -> Models:
    """The model that an earlier profile chose goes with that profile."""
    was_a_profiles = recorded.profile.model and not recorded.model_from_flag
    return config.chosen_models(profile.model) if profile.model or was_a_profiles else recorded.models


def not_sent() -> Refused:
    return Refused("invalid", "a cluster sees no checkout, so a repository must be sent to it, as `wakeline run` does")


def _place(
    choices: RunOptions, config: Config, recorded: Settings | None, *, clustered: bool
) -> tuple[Placement, str | None]:
    """A session that was remote stays so, since its commands were never meant for this machine."""
    if choices.sandbox and choices.sandbox != "remote":
        if clustered:
            raise Refused("invalid", "a cluster's workspaces choose their own sandbox; leave out --sandbox")
        if choices.label:
            raise Refused("invalid", f"--label is for --sandbox remote, and not for --sandbox {choices.sandbox}")
        return choices.sandbox, None
    if recorded and recorded.sandbox == "remote":
        return "remote", choices.label or recorded.label
    if clustered or choices.sandbox or choices.label or config.sandbox == "remote":
        return "remote", choices.label or config.label
    return config.sandbox, None


def _check(settings: Settings, config: Config, *, clustered: bool) -> None:
    if not settings.coder_calls_tools and not settings.profile.allows("Write"):
        raise Refused("setup", f"the whole edit mode needs Write, which the profile {settings.profile_name} leaves out")
    _check_sandbox(settings)
    endpoints = [] if clustered else [Endpoint.of(model, config.parameters) for model in settings.models.in_use]
    for endpoint in endpoints:
        _require(endpoint.problem())
    if any(endpoint.api != "ollama" for endpoint in endpoints):
        import_litellm_meanwhile()


def _check_sandbox(settings: Settings) -> None:
    if settings.sandbox != "remote":
        _require(git_problem() or sandbox_problem(Confinement(settings.sandbox, settings.limits, settings.containers)))


def _require(problem: str | None) -> None:
    if problem:
        raise Refused("setup", problem)
