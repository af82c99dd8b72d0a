"""The variables in which litellm looks for a provider's key, whether or not that provider is in use."""

import re
from functools import cache

from wakeline.services.kit.models.table import read_table

_KEY = re.compile(r"(\w+?)_(API_KEY|API_TOKEN|APIKEY|AUTH_TOKEN|OAUTH_TOKEN|AD_TOKEN|KEY|TOKEN)")
_OTHER_PROVIDERS = "AZUREOPENAI GOOGLE HF HOSTEDVLLM HUGGINGFACE LITELLM LITELLMPROXY LMSTUDIO OR OPENAILIKE CLAUDECODE"
"""Those that the table of models lacks, or spells in another way."""
_OF_CLOUDS = re.compile(
    r"AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)|AZURE_CLIENT_SECRET|VERTEX(AI)?_CREDENTIALS"
)


def is_a_providers_key(name: str) -> bool:
    key = _KEY.fullmatch(name)
    return bool(_OF_CLOUDS.fullmatch(name) or (key and key[1].replace("_", "") in _providers()))


@cache
def _providers() -> frozenset[str]:
    listed = {str(facts.get("litellm_provider", "")).upper() for facts in read_table().values()}
    names = {name.replace("_", "") for name in listed} | {re.split(r"[_-]", name)[0] for name in listed}
    # GITHUB_TOKEN and the like serve far more than models.
    return frozenset(names.union(_OTHER_PROVIDERS.split()) - {"GITHUB", "AWS"})
