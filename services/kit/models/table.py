"""litellm's table of models. It is read from its file, because importing litellm takes seconds."""

import importlib.util
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json

_FILE = "model_prices_and_context_window_backup.json"
_PRICE_STEP = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")
_KEY = re.compile(r"(\w+?)_(API_KEY|API_TOKEN|APIKEY|AUTH_TOKEN|OAUTH_TOKEN|AD_TOKEN|KEY|TOKEN)")
_OTHER_PROVIDERS = "AZUREOPENAI GOOGLE HF HOSTEDVLLM HUGGINGFACE LITELLM LITELLMPROXY LMSTUDIO OR OPENAILIKE CLAUDECODE"
"""Those that the table of models lacks, or spells in another way."""
_OF_CLOUDS = re.compile(
    r"AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)|AZURE_CLIENT_SECRET|VERTEX(AI)?_CREDENTIALS"
)


@dataclass(frozen=True)
class ModelListing:
    key: str | None
    """Its name in the table. None for a model that is not listed, whose facts are only those of its family."""
    provider: str
    facts: Mapping[str, Any]

    def supports(self, feature: str) -> bool:
        return bool(self.facts.get(f"supports_{feature}"))

    @property
    def is_priced(self) -> bool:
        """The table has 0 for some models whose price it does not know."""
        return any(each.get("input_cost_per_token") for each in (self.facts, *self.facts.get("tiered_pricing", ())))

    @property
    def price_steps(self) -> list[int]:
        """The sizes of a prompt above which each token costs more."""
        named = [int(found[1]) * 1000 for fact in self.facts if (found := _PRICE_STEP.fullmatch(fact))]
        tiers = [int(tier["range"][0]) for tier in self.facts.get("tiered_pricing", ())[1:] if "range" in tier]
        return named + tiers

    @property
    def retires_on(self) -> date | None:
        day = self.facts.get("deprecation_date")
        return date.fromisoformat(day) if day else None


@cache
def look_up(model: str) -> ModelListing:
    table = read_table()
    family: dict[str, Any] = {}
    for rule in table["fallback_generalizations"]["rules"]:
        if re.search(rule["pattern"], model, re.IGNORECASE):
            family |= rule["model_info"]
    prefix, _, name = model.partition("/")
    for key in _keys(model):
        listed_under = table.get(key, {}).get("litellm_provider", "")
        if listed_under and (key == model or listed_under.startswith(prefix) or key.startswith(f"{prefix}/")):
            provider = prefix if name else listed_under.partition("-")[0].removesuffix("_converse")
            return ModelListing(key, provider, family | table[key])
    return ModelListing(None, prefix if name else family.get("litellm_provider", ""), family)


def _keys(model: str) -> Iterator[str]:
    """The table lists a model with its provider or without, and never with a route, an account or a fine-tune's id."""
    yield model
    provider, _, name = model.partition("/")
    name = name.rpartition("/")[2] if provider == "bedrock" else name.removeprefix("responses/")
    yield f"{provider}/{name}"
    yield ":".join(name.split(":")[:2]) if name.startswith("ft:") else name
    if provider == "bedrock":
        yield name.partition(".")[2]


@cache
def read_table() -> Mapping[str, Any]:
    package = importlib.util.find_spec("litellm")
    assert package and package.origin, "litellm is a dependency"
    table: dict[str, Any] = from_json(Path(package.origin).with_name(_FILE).read_bytes())
    return table


def is_a_providers_key(name: str) -> bool:
    """Whether litellm looks for a key in this variable, for any provider, in use or not."""
    key = _KEY.fullmatch(name)
    return bool(_OF_CLOUDS.fullmatch(name) or (key and key[1].replace("_", "") in _providers()))


@cache
def _providers() -> frozenset[str]:
    listed = {str(facts.get("litellm_provider", "")).upper() for facts in read_table().values()}
    names = {name.replace("_", "") for name in listed} | {re.split(r"[_-]", name)[0] for name in listed}
    # GITHUB_TOKEN and the like serve far more than models.
    return frozenset(names.union(_OTHER_PROVIDERS.split()) - {"GITHUB", "AWS"})
