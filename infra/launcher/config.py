"""The user's `config.toml`, the repository's `wakeline.toml` and the `WAKELINE_*` variables, read into one value."""

import difflib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeGuard, TypeVar, cast, get_args, get_origin

from pydantic import BaseModel, Field, StringConstraints, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from wakeline.contracts.base import Refused
from wakeline.contracts.batches import QueueDefaults
from wakeline.contracts.github import GitHubSettings
from wakeline.contracts.mcp import McpServer, ServerName
from wakeline.contracts.outside import AgentName, OutsideAgent
from wakeline.contracts.project_commands import REPOSITORY_FILE, Commands, RepositoryFile
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import MAX_FILE_BYTES, Placement, SandboxKind, Section
from wakeline.contracts.validation import explain, not_utf8
from wakeline.gateway.telegram.settings import Telegram
from wakeline.gateway.webhooks.settings import Webhooks
from wakeline.launcher import toml_files
from wakeline.launcher.agents.definitions import ready_to_start, with_built_in
from wakeline.launcher.home import Home
from wakeline.services.conductor.opening.crew import ModelNames
from wakeline.services.conductor.opening.settings import Defaults, MemoryDefaults
from wakeline.services.workspace.git.candidates import file_at_base
from wakeline.services.workspace.git.checkout import is_as_delivered
from wakeline.services.workspace.network.hosts import allow_list_problem
from wakeline.services.workspace.sandboxes import config_secrets
from wakeline.services.workspace.sandboxes.confinement import DEFAULT_KIND, Confinement

_MOVE_IT_UP = "move it above the first [table]"

Table = TypeVar("Table", bound=Section)
HostAndPort = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9.-]+(:[0-9]{1,5})?$", to_lower=True)]


class MemoryConfig(MemoryDefaults):
    embedder: str = Field(default="local", pattern=r"^(local|none|litellm/.+)$")
    """What gives search its vectors: `local`, `litellm/MODEL` or `none`. `up` reads it once, at its start."""
    qdrant_url: str | None = Field(default=None, pattern=r"^https?://.")
    """A Qdrant server, in place of its local mode. `up` reads it once too."""


class Config(Defaults, Commands):
    memory: MemoryConfig = Field(default_factory=MemoryConfig)
    agents: dict[AgentName, OutsideAgent] = Field(default_factory=dict, validate_default=True)
    sandbox: Placement = DEFAULT_KIND
    pass_env: tuple[config_secrets.VariableName, ...] = ()
    """The names of your own variables that a sandbox gets too. Their values are masked."""
    repository_hosts: tuple[HostAndPort, ...] = ()
    """The hosts from which a server may download a repository."""
    otel_enabled: bool = False
    """Whether a trace of each task is exported."""
    mcp: dict[ServerName, McpServer] = Field(default_factory=dict)
    """By name, MCP servers whose tools the coders get."""
    github: GitHubSettings = Field(default_factory=GitHubSettings)
    queue: QueueDefaults = Field(default_factory=QueueDefaults)
    telegram: Telegram = Field(default_factory=Telegram)
    webhooks: Webhooks = ()
    """Who is told when a session needs you or ends. Each has `url`, `secret` and `events`."""

    @field_validator("agents", mode="before")
    @classmethod
    def _has_the_built_in(cls, tables: Any) -> Any:
        return with_built_in(tables)

    @field_validator("sandbox")
    @classmethod
    def _is_not_off(cls, kind: Placement) -> Placement:
        if kind == "none":
            raise ValueError("only the flag `--sandbox none` turns the sandbox off, for one session at a time")
        return kind

    @field_validator("allowed_hosts")
    @classmethod
    def _are_hosts(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        if problem := allow_list_problem(entries):
            raise ValueError(problem.removeprefix("allowed_hosts: "))
        return entries

    def outside_agents(self) -> dict[str, OutsideAgent]:
        return {name: ready_to_start(agent) for name, agent in self.agents.items()}

    def commands(self, test_flag: str | None) -> Commands:
        """The commands with their secrets masked. `--test` replaces both `test` and `test_fast`."""
        commands, _ = self.without_secrets()
        if test_flag is None:
            return commands
        config_secrets.check_test_flag(test_flag)
        return commands.model_copy(update={"test": test_flag, "test_fast": {}})

    def without_secrets(self) -> tuple[Commands, dict[str, str]]:
        given = Commands(**{name: getattr(self, name) for name in Commands.model_fields})
        return config_secrets.without_secrets(given, os.environ)

    def confinement(self, flag: SandboxKind | None = None) -> Confinement:
        """The sandbox for commands on this machine. With `sandbox = "remote"`, it is of the default kind."""
        own = DEFAULT_KIND if self.sandbox == "remote" else self.sandbox
        return Confinement(flag or own, self.limits, self.containers, self.visible_files)


class _WithVariables(BaseSettings, Config):
    model_config = SettingsConfigDict(env_prefix="WAKELINE_", env_nested_delimiter="__", env_ignore_empty=True)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # It searches all the variables once for each field, and a session loads the config ten times.
        source = cast(EnvSettingsSource, env_settings)
        source.env_vars = {name: value for name, value in source.env_vars.items() if name.startswith("wakeline_")}
        return source, init_settings


def load_config(home: Home, repository: Repository | RepositoryFile | None = None) -> Config:
    """Variables win over the repository's file, which wins over the user's."""
    file = read_repository_file(repository) if isinstance(repository, Repository) else repository
    return _with_variables(_from_files(home, file))


def load_config_and_commands(home: Home, file: RepositoryFile) -> tuple[Config, Commands]:
    """The config, and the commands as the two files alone give them, without the `WAKELINE_*` variables."""
    files = _from_files(home, file)
    return _with_variables(files), Config(**files).commands(None)


def _with_variables(files: dict[str, Any]) -> Config:
    try:
        config = _WithVariables(**files)
    except ValidationError as error:
        raise Refused("setup", f"a WAKELINE_* variable: {_explain(Config, error)}") from error
    except SettingsError as error:
        raise Refused("setup", f"a WAKELINE_* variable for a list or a table must be JSON: {error}") from error
    only = os.environ.get("WAKELINE_MODEL")
    return config.model_copy(update={"models": ModelNames(default=only)}) if only else config


def _from_files(home: Home, file: RepositoryFile | None) -> dict[str, Any]:
    of_user = _validate(Config, toml_files.load(home.config), str(home.config))
    of_repository = _repository_commands(file) if file else Commands()
    files = of_user.model_dump() | of_repository.model_dump(exclude_unset=True)
    files["env"] = of_user.env | of_repository.env
    files["analysers"] = of_user.model_dump()["analysers"] | of_repository.model_dump()["analysers"]
    return files


def read_repository_file(repository: Repository) -> RepositoryFile:
    # With the future hidden, a check is of the user's own past, which may be older than their file.
    if repository.candidate and not repository.hidden_future:
        return file_on_base(repository)
    root = Path(repository.root)
    nearest = root / repository.folder / REPOSITORY_FILE
    path = nearest if nearest.exists() else root / REPOSITORY_FILE
    if path.exists() and not path.resolve().is_relative_to(root.resolve()):
        raise Refused("setup", f"{path} is a link that leads out of the repository")
    return RepositoryFile(str(path), toml_files.read_text(path))


def read_users_file(repository: Repository) -> RepositoryFile | None:
    """The checkout's `wakeline.toml`, or None if a delivered commit, and so an agent, last wrote or deleted it."""
    file = read_repository_file(repository)
    return None if is_as_delivered(repository, file) else file


def file_on_base(repository: Repository) -> RepositoryFile:
    """The file as the base commit has it. A branch that `wakeline check` tests cannot then change how that is done."""
    name, content = file_at_base(repository, REPOSITORY_FILE)
    if len(content) > MAX_FILE_BYTES:
        raise Refused("setup", f"{name} must be a file of at most {MAX_FILE_BYTES:,} bytes")
    try:
        return RepositoryFile(name, content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise Refused("setup", f"{name} is {not_utf8(error)}") from error


def _repository_commands(file: RepositoryFile) -> Commands:
    table = toml_files.parse(file.text, file.name)
    if reserved := [key for key in table if key in Config.model_fields and key not in Commands.model_fields]:
        allowed = ", ".join(Commands.model_fields)
        raise Refused(
            "setup", f"{file.name}: a repository may set only {allowed}; {reserved[0]!r} belongs in your config.toml"
        )
    return _validate(Commands, table, file.name)


def _validate(kind: type[Table], table: dict[str, Any], source: str) -> Table:
    try:
        read = kind.model_validate(table)
    except ValidationError as error:
        raise Refused("setup", f"{source}: {_explain(kind, error)}") from error
    # These tables take any key, so they would swallow a setting that was added at the end of the file.
    for name in ("env", "test_fast"):
        if strays := [key for key in table.get(name, ()) if key in kind.model_fields]:
            raise Refused("setup", f"{source}: {strays[0]!r} is under [{name}]; {_MOVE_IT_UP}")
    return read


def _explain(kind: type[BaseModel], error: ValidationError) -> str:
    # A misspelt key also makes the right one missing, and the misspelling is the one to name.
    unknown = next((found["loc"] for found in error.errors() if found["type"] == "extra_forbidden"), None)
    if unknown is None:
        return explain(error)
    if len(unknown) > 1 and unknown[-1] in kind.model_fields:
        return f"{unknown[-1]!r} is under [{'.'.join(map(str, unknown[:-1]))}]; {_MOVE_IT_UP}"
    keys = list(_model_of_table(kind, unknown[:-1]).model_fields)
    close = difflib.get_close_matches(str(unknown[-1]), keys, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(keys)}"
    return f"unknown key {'.'.join(map(str, unknown))!r}; {hint}"


def _model_of_table(kind: type[BaseModel], path: Sequence[str | int]) -> type[BaseModel]:
    """The model of the table at that path, where each is a `[name]`, a `[name.KEY]` or a `[[name]]`."""
    if not path or (field := kind.model_fields.get(str(path[0]))) is None:
        return kind
    inner = [field.annotation, *get_args(field.annotation)]
    table = next((each for each in inner if not get_origin(each) and _is_model(each)), kind)
    return _model_of_table(table, path[2:] if get_origin(field.annotation) in (dict, tuple) else path[1:])


def _is_model(annotation: Any) -> TypeGuard[type[BaseModel]]:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)
