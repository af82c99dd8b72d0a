"""The kind of sandbox that a user has chosen, its limits, and the secrets that they pass into it."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from wakeline.contracts.base import digest_of
from wakeline.contracts.masks import MASK, TAGGED_MASKS
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import Containers, Limits, SandboxKind
from wakeline.event_store.secret_names import can_be_masked
from wakeline.event_store.secrets import Secrets, passwords_in

DEFAULT_KIND: SandboxKind = "local" if sys.platform == "linux" else "docker"


@dataclass(frozen=True, repr=False)
class PassedSecrets:
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variables that `pass_env` names."""
    literals: Mapping[str, str] = field(default_factory=dict)
    """The secrets written in the config, by the mask that replaces each in the recorded commands."""
    users_own: tuple[str, ...] = ()
    """The literals from the user's config and not the repository's, which no snapshot may contain."""
    fault: str | None = None
    """Why the secrets could not be read."""

    def mask_in(self, secrets: Secrets) -> None:
        secrets.hide({value: mask for mask, value in self.literals.items()})
        secrets.hide({value.strip(): MASK for name, value in self.variables.items() if can_be_masked(name, value)})
        values = [value.strip() for value in (*self.variables.values(), *self.users_own)]
        secrets.add([*values, *(password for value in values for password in passwords_in(value))])

    def unmasked(self, text: str) -> str:
        return TAGGED_MASKS.sub(lambda mask: self.literals.get(mask[0], mask[0]), text)

    def environ(self, recorded: Mapping[str, str]) -> dict[str, str]:
        return {**{name: self.unmasked(value) for name, value in recorded.items()}, **self.variables}

    def problem(self, commands: Commands) -> str | None:
        if self.fault:
            return self.fault
        for name, value in commands.model_dump(mode="json", exclude={"quarantine"}).items():
            if TAGGED_MASKS.search(self.unmasked(json.dumps(value))):
                return (
                    f"`{name}` holds a secret, which is not recorded, and the config on this machine does not have it; "
                    "put it in a variable, and name that in pass_env in this machine's config.toml"
                )
        return None

    @property
    def digest(self) -> str:
        """Goes into the cache key of whatever was made with these secrets."""
        return digest_of(json.dumps([dict(self.variables), dict(self.literals)], sort_keys=True).encode())


@dataclass(frozen=True)
class Confinement:
    kind: SandboxKind
    limits: Limits
    containers: Containers
    visible_files: tuple[str, ...] = ()
    secrets_for: Callable[[Repository, Callable[[str], bytes]], PassedSecrets] = lambda *_: PassedSecrets()
    """Reads the secrets, given the repository and a function that reads a file of its base. It blocks."""
