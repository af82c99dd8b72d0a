"""Chooses a session's models and outside agents, from `[models]`, `[agents]`, `--model` and `--coder`."""

from collections.abc import Mapping

from wakeline.contracts.base import Refused
from wakeline.contracts.models import provider_of
from wakeline.contracts.outside import OutsideAgent
from wakeline.contracts.settings import Models, OutsideCoder, Section

USUAL_MODELS = {
    "anthropic": "anthropic/claude-sonnet-5-5",
    "openai": "openai/gpt-6.2-sol",
    "gemini": "gemini/gemini-3.1-pro-preview",
}
"""For an agent that names no model, in a session that has none of its provider's."""


class ModelNames(Section):
    """The `[models]` table. Unlike `Models`, it may name no default."""

    default: str | None = None
    """The model for every role that is not named. If it is not set, the first coder serves."""
    coders: tuple[str, ...] = ()
    """Models or outside agents. They alternate over tasks, and review each other."""
    planner: str | None = None
    """Plans, and gives the last verdict on a task."""
    guardian: str | None = None
    """Assesses whether the coders are on course."""
    memory: str | None = None
    """Draws insights from finished tasks."""


def choose_crew(names: ModelNames, coder: str | None, known: Mapping[str, OutsideAgent]) -> Models:
    """`coder` is `--coder`."""
    for name in (names.default, names.planner, names.guardian, names.memory):
        if name in known:
            raise Refused("setup", f"{name} is an agent, which can only code: use --coder {name}, or models.coders")
    plain = [name for name in names.coders if name not in known]
    coders = (_checked(coder, known),) if coder else names.coders
    agents = {name: _coder(known[name], [*plain, names.default]) for name in coders if name in known}
    of_coders = (agents[name].model if name in agents else name for name in coders)
    if not (default := next(filter(None, (names.default, *plain, *of_coders)), None)):
        why = "no model is configured" + (f" to plan and to review the work of {coders[0]}" if coders else "")
        raise Refused("setup", f"{why}: pass --model, or run `wakeline init` and name one under [models]")
    reviewers = tuple(name for name in plain if name not in coders)
    return Models(**dict(names) | {"default": default, "coders": coders, "agents": agents, "reviewers": reviewers})


def continue_crew(recorded: Models, coder: str | None, known: Mapping[str, OutsideAgent]) -> Models:
    """The same models and coders, unless `--coder` names another. An agent is as today's config defines it."""
    if not (coder or recorded.agents):
        return recorded
    if not coder and (gone := [name for name in recorded.agents if name not in known]):
        remedy = "put it back, or name another coder with --coder"
        raise Refused("setup", f"this session's coder is [agents.{gone[0]}], which the config no longer has: {remedy}")
    coders = (*recorded.plain_coders, *recorded.reviewers) if coder else recorded.coders
    names = ModelNames(**recorded.model_dump(include=set(ModelNames.model_fields)) | {"coders": coders})
    return choose_crew(names, coder, known)


def _checked(coder: str, known: Mapping[str, OutsideAgent]) -> str:
    if coder not in known and not provider_of(coder):
        others = "[agents.NAME] in config.toml adds one, and a model is written as PROVIDER/NAME"
        raise Refused("invalid", f"there is no agent {coder!r}; there are {', '.join(known)}. {others}")
    return coder


def _coder(agent: OutsideAgent, models: list[str | None]) -> OutsideCoder:
    if agent.provider is None or agent.model:
        return OutsideCoder(model=agent.model)
    of_provider = (model for model in models if model and provider_of(model) == agent.provider)
    return OutsideCoder(model=next(of_provider, USUAL_MODELS[agent.provider]))
