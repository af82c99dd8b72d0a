"""Completes the config's `[agents]` with the built-in ones, and with the variables that lead each to the proxy."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, cast

from wakeline.contracts.outside import OutsideAgent

PROVIDERS_VARIABLES = {
    "anthropic": {"ANTHROPIC_BASE_URL": "{model_url}", "ANTHROPIC_API_KEY": "{key}"},
    "openai": {"OPENAI_BASE_URL": "{model_url}/v1", "OPENAI_API_BASE": "{model_url}/v1", "OPENAI_API_KEY": "{key}"},
    "gemini": {"GOOGLE_GEMINI_BASE_URL": "{model_url}", "GEMINI_API_KEY": "{key}"},
}


def with_built_in(tables: Any) -> Any:
    """A table with a built-in agent's name changes only the keys that it sets."""
    return _merged(_built_in(), tables)


def ready_to_start(agent: OutsideAgent) -> OutsideAgent:
    """With its provider's usual variables, and with `~/` as the user's home folder and not its own."""
    usual = PROVIDERS_VARIABLES[agent.provider] if agent.provider else {}
    paths = {"command": _expanded(agent.command), "reads": _expanded(agent.reads)}
    return agent.model_copy(update={**paths, "env": usual | agent.env})


def _expanded(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(str(Path(word).expanduser()) if word.startswith("~/") else word for word in words)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


@cache
def _built_in() -> dict[str, Any]:
    tables = tomllib.loads(Path(__file__).with_name("built_in.toml").read_text(encoding="utf-8"))
    return cast(dict[str, Any], tables["agents"])
