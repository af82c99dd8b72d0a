"""Works out a model's `ModelTraits`. This blocks, because an Ollama server is asked about its own models."""

from wakeline.contracts.models import DEFAULT_CONTEXT_WINDOW, ModelTraits, is_claude
from wakeline.contracts.settings import Price, Settings
from wakeline.services.kit.models.apis import ollama
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.parameters import Parameters
from wakeline.services.kit.models.table import ModelListing

MAX_OUTPUT_TOKENS = 64_000
UNLISTED_OUTPUT_TOKENS = 32_000
"""For the APIs that need a limit, or whose own is too low to write a file."""
SMALL_WINDOW = 40_000
LOWEST_PRICE_STEP = 100_000
"""Below this, the compactions would cost more than the dearer tokens do."""


def with_traits(settings: Settings, parameters: Parameters) -> Settings:
    """The settings, with `traits` filled in for each model in use."""
    traits = {
        model: traits_of(
            ModelEndpoint.of(model, parameters), settings.context_windows.get(model), settings.prices.get(model)
        )
        for model in settings.models.in_use
    }
    return settings.model_copy(update={"traits": traits})


def traits_of(endpoint: ModelEndpoint, context_window: int | None = None, price: Price | None = None) -> ModelTraits:
    """What the user has set wins over what is known."""
    known = ollama.traits_of(endpoint) if endpoint.api == "ollama" else _listed(endpoint)
    parameters = endpoint.parameters
    chosen = {
        "context_window": context_window,
        "max_output_tokens": parameters.max_output_tokens,
        "effort": parameters.effort,
        "sees": parameters.images,
        "cache": parameters.cache,
        "has_own_address": parameters.base_url is not None,
        "is_priced": True if price else None,
    }
    return known.model_copy(update={name: value for name, value in chosen.items() if value is not None})


def _listed(endpoint: ModelEndpoint) -> ModelTraits:
    listing = endpoint.listing
    window = int(listing.facts.get("max_input_tokens") or DEFAULT_CONTEXT_WINDOW)
    # OpenAI's chat completions refuse tools together with reasoning.
    is_openais_chat = endpoint.api == "chat" and endpoint.provider in ("openai", "azure")
    is_unnamed_profile = "application-inference-profile" in endpoint.base_model
    return ModelTraits(
        context_window=min([window, *(step for step in listing.price_steps if step >= LOWEST_PRICE_STEP)]),
        max_output_tokens=_output_limit(endpoint, listing, window),
        reasons=listing.supports("reasoning") and not is_openais_chat,
        sees=listing.supports("vision"),
        marks_cache=is_claude(endpoint.base_model) or endpoint.api == "messages" or is_unnamed_profile,
        is_priced=listing.is_priced,
    )


def _output_limit(endpoint: ModelEndpoint, listing: ModelListing, window: int) -> int | None:
    """Many servers count the limit against the window, of which a compaction leaves a fifth free."""
    most = listing.facts.get("max_output_tokens")
    if endpoint.api == "messages" or endpoint.provider == "bedrock":
        return int(min(most, MAX_OUTPUT_TOKENS, window // 5) if most else UNLISTED_OUTPUT_TOKENS)
    is_a_guess = listing.key is None and endpoint.api == "chat"
    return int(min(most, MAX_OUTPUT_TOKENS, window // 5)) if most and window > SMALL_WINDOW and not is_a_guess else None
