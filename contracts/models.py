"""What is known about a model, and what a user may set for one."""

from typing import Literal

from pydantic import PositiveInt

from wakeline.contracts.base import Message

Role = Literal["planner", "coder", "reviewer", "guardian", "memory"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
CacheLife = Literal["short", "long"]
DEFAULT_CONTEXT_WINDOW = 128_000


class ModelTraits(Message):
    """Settled from litellm's table and the config when a session is claimed, so that a replay needs neither."""

    context_window: PositiveInt = DEFAULT_CONTEXT_WINDOW
    """It ends where the provider's price per token goes up, if that comes first."""
    max_output_tokens: PositiveInt | None = None
    """None leaves it to the server."""
    reasons: bool = False
    """Each role's default effort is asked of it."""
    effort: Effort | None = None
    """The user's choice, which takes the place of those defaults."""
    sees: bool = False
    marks_cache: bool = False
    """It caches only what a request marks."""
    cache: CacheLife | None = None
    """The user's choice. None goes by how long the session's commands take."""
    has_own_address: bool = False
    """The config gives it a `base_url`, so a process whose config does not must not call it."""
    is_priced: bool = True
    """Otherwise its calls count against the limits at the ceiling price, unless the provider reports their cost."""


def is_claude(model: str) -> bool:
    return "claude" in model.lower() or model.startswith("anthropic/")


def provider_of(model: str) -> str:
    """As far as its name says: empty for a name with no prefix."""
    return model.partition("/")[0] if "/" in model else ""
