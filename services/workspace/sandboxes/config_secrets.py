"""Takes the secrets out of the commands before they are recorded, and gathers what `pass_env` names."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from wakeline.contracts.base import Refused
from wakeline.contracts.masks import MASKS, tagged_mask
from wakeline.contracts.project_commands import Commands
from wakeline.event_store.secret_names import is_a_dummy, is_distinctive, is_secret
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.models.table import is_a_providers_key

_OUR_OWN = ("WAKELINE_TOKEN", "WAKELINE_NATS_URL", "WAKELINE_STORE_URL", "WAKELINE_WEBHOOKS")


def _names_a_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or Secrets().mask(name) != name:
        raise ValueError("give only the name of a variable, and not its value")
    if name in ("PATH", "HOME", "TMPDIR"):
        raise ValueError(f"a sandbox has a {name} of its own")
    return name


VariableName = Annotated[str, AfterValidator(_names_a_variable)]


def without_secrets(commands: Commands, environ: Mapping[str, str]) -> tuple[Commands, dict[str, str]]:
    """The commands with masks, and the value behind each mask."""
    secrets, literals = Secrets.from_environment(environ), dict[str, str]()

    def masked(data: Any, place: tuple[str, ...]) -> Any:
        if isinstance(data, dict):
            return {key: masked(value, (*place, key)) for key, value in data.items()}
        if not isinstance(data, str):
            return data
        is_named = place[-2:-1] == ("env",) and is_secret(place[-1], data) and not MASKS.search(data)
        spans = [(0, len(data))] if is_named else [(found.start, found.end) for found in secrets.find(data)]
        for start, end in reversed(spans):
            tagged = tagged_mask(f"{'.'.join(place)}@{start}")
            literals[tagged], data = data[start:end], data[:start] + tagged + data[end:]
        return data

    return Commands(**masked(commands.model_dump(), ())), literals


def literals_in(text: str) -> dict[str, str]:
    """The value behind each mask of an uploaded file, which is masked as plain text. Ambiguous masks are left out."""
    pairs = {(found.mask, text[found.start : found.end]) for found in Secrets().find(text)}
    values_under = Counter(mask for mask, _ in pairs)
    return {mask: value for mask, value in pairs if values_under[mask] == 1}


def check_test_flag(command: str) -> None:
    if MASKS.search(Secrets.from_environment(os.environ).mask(command)):
        raise Refused(
            "invalid",
            "--test holds a password or a token, which cannot be recorded; put it in a variable, name that in "
            "pass_env in your config.toml, and write $NAME in the command",
        )


def passed_variables(names: Collection[str], environ: Mapping[str, str]) -> dict[str, str]:
    if unset := [name for name in names if name not in environ]:
        raise Refused("setup", f"{unset[0]} is not set, and pass_env names it: export {unset[0]}=...")
    return {name: environ[name] for name in names}


def refuse_keys(
    names: Collection[str], literals: Collection[str], key_names: Collection[str], environ: Mapping[str, str]
) -> None:
    """Refuses to hand a sandbox a provider's key or Wakeline's own. The models' settings name `key_names`."""
    if not names and not literals:
        return
    keys = [name for name in {*environ, *names} if name in (*key_names, *_OUR_OWN) or is_a_providers_key(name)]
    why = "no sandbox gets the key of a model's provider, or Wakeline's own"
    for key in sorted(keys, key=lambda key: key not in names):
        value = environ.get(key, "").strip()
        if key in names:
            raise Refused("setup", f"pass_env names {key}, but {why}; take it out")
        if not is_distinctive(value) or is_a_dummy(value):
            continue
        if holders := [name for name in names if value in environ.get(name, "")]:
            raise Refused(
                "setup", f"pass_env names {holders[0]}, which holds the value of {key}, but {why}; take it out"
            )
        if any(value in literal for literal in literals):
            raise Refused("setup", f"`env` or a command in the config holds the value of {key}, but {why}; take it out")
