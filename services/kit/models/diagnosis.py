"""What `doctor` says of each configured model, from litellm's table and, with `--models`, from one call to it."""

import asyncio
from collections.abc import Collection
from datetime import UTC, date, datetime

from wakeline.contracts.agent import ModelFailed, ModelReplied, ModelRequested
from wakeline.contracts.base import digest_of
from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.models import ModelTraits
from wakeline.contracts.settings import Limits, Settings, ceiling_notice
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.agents.loop import parameters_for
from wakeline.services.kit.models.apis import ollama
from wakeline.services.kit.models.client import ModelClient, Prompt
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.parameters import Parameters
from wakeline.services.kit.models.traits import with_traits

PROBE_SECONDS = 120
PROBE_TOKENS = 4000
"""For a model that has no limit. Any other is asked with its own, which a server may refuse."""
_REPORT = {
    "name": "report",
    "description": "Report that you are ready.",
    "parameters": {"type": "object", "properties": {"ready": {"type": "boolean"}}, "required": ["ready"]},
}
_PROBE = Prompt(
    system="You are checking that tool calls work.",
    messages=[{"role": "user", "content": "Call the tool `report` with ready set to true."}],
    tools=[{"type": "function", "function": _REPORT}],
)


async def diagnose_models(
    chosen: Settings, parameters: Parameters, of_profiles: Collection[str | None], secrets: Secrets, *, calling: bool
) -> list[Diagnosis]:
    """`of_profiles` are the models that the config's profiles name."""
    limits = Limits(model_seconds=min(chosen.limits.model_seconds, PROBE_SECONDS), outage_seconds=0)
    settings = await asyncio.to_thread(with_traits, chosen.model_copy(update={"limits": limits}), parameters)
    client = ModelClient("doctor", parameters)

    async def examine(model: str) -> list[Diagnosis]:
        endpoint = ModelEndpoint.of(model, parameters)
        if problem := await asyncio.to_thread(endpoint.problem):
            return [Diagnosis(f"model {model}", problem)]
        if endpoint.api == "ollama" and (error := (await asyncio.to_thread(ollama.show, endpoint)).get("error")):
            return [Diagnosis(f"model {model}", secrets.mask(str(error)))]
        listed = from_the_table(endpoint, settings.traits[model], datetime.now(UTC).date())
        return [listed, await _call(client, model, settings, secrets)] if calling else [listed]

    found = await asyncio.gather(*map(examine, settings.models.in_use))
    unused = _unused_tables(parameters, {*settings.models.in_use, *of_profiles})
    return [*(diagnosis for each in found for diagnosis in each), *unused]


def from_the_table(endpoint: ModelEndpoint, traits: ModelTraits, today: date) -> Diagnosis:
    """These are only warnings, because a gateway may serve a model under any name."""
    subject, listing, notes = f"model {endpoint.model}", endpoint.listing, []
    if day := listing.retires_on:
        notes.append(f"It was retired on {day}: choose a current one." if day <= today else f"It retires on {day}.")
    if listing.key is None and endpoint.api != "ollama":
        notes.append(
            f"It is not listed in litellm's table, so check its name. Its context is taken to hold "
            f"{traits.context_window:,} tokens, which [context_windows] sets."
        )
    if not traits.is_priced:
        notes.append(ceiling_notice("It"))
    return Diagnosis(subject, advice=" ".join(notes))


def _unused_tables(parameters: Parameters, used: Collection[str | None]) -> list[Diagnosis]:
    """A misspelt name would otherwise leave a model on its defaults, and at its provider's address."""
    advice = "No configured model has this name, so it serves only a run with that --model."
    return [Diagnosis(f'[parameters."{model}"]', advice=advice) for model in parameters if model not in used]


async def _call(client: ModelClient, model: str, settings: Settings, secrets: Secrets) -> Diagnosis:
    parameters, nothing = parameters_for(model, "guardian", settings), digest_of(b"")
    parameters.setdefault("max_tokens", PROBE_TOKENS)
    request = ModelRequested(
        agent_id="doctor",
        task_id=None,
        step=1,
        role="coder",
        model=model,
        system=nothing,
        tools=nothing,
        messages=nothing,
        parameters=parameters,
    )
    subject, result = f"a call to {model}", (await client.complete(request, _PROBE, settings)).result
    if isinstance(result, ModelFailed):
        return Diagnosis(subject, secrets.mask(result.error))
    if any(call.name == _REPORT["name"] for call in result.tool_calls):
        return Diagnosis(f"{subject} ({_measured(result)})")
    if not settings.coder_calls_tools:
        return Diagnosis(f"{subject} ({_measured(result)}; no tool call, which the whole edit mode does not need)")
    advice = 'A model that cannot call tools needs `edit_mode = "whole"`.'
    return Diagnosis(subject, "it answered without calling the tool", secrets.mask(result.text), advice)


def _measured(reply: ModelReplied) -> str:
    cost = "cost unknown" if reply.cost_usd is None else f"${reply.cost_usd:.4f}"
    return f"{reply.seconds:.1f} s, {cost}" + (f", without {' or '.join(reply.declined)}" if reply.declined else "")
