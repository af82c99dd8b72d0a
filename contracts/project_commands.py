"""The commands that set up and check a project, which are all that its `wakeline.toml` may hold."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from wakeline.contracts.base import Token
from wakeline.contracts.settings import Section

REPOSITORY_FILE = "wakeline.toml"


class SandboxService(Section):
    """A program that the tests need, such as a database. Each sandbox gets one of its own."""

    start: str = Field(min_length=1)
    """Stays in the foreground."""
    ready: str | None = None
    """Succeeds once it takes connections."""
    env: dict[str, str] = Field(default_factory=dict)
    """For every command in the sandbox."""


class Analyser(Section):
    """An extra check, such as a type checker or a security scanner."""

    command: str = Field(pattern=r"\S")
    format: Literal["sarif", "exit-code"] = "exit-code"
    """With `sarif`, the command prints a SARIF 2.1.0 log to stdout."""
    advisory: bool = False
    """Its findings inform the reviewer, and fail no task."""


class RepositoryFile(NamedTuple):
    """A repository's `wakeline.toml`, unparsed."""

    name: str
    text: str


class Commands(Section):
    """What runs in the sandbox to check a tree. This is all that a repository's `wakeline.toml` may set."""

    test: str | None = None
    """The test command. It is detected if it is not set, and an empty one means that there is none."""
    lint: str | None = None
    """The lint command, by the same rules."""
    env: dict[str, str] = Field(default_factory=dict)
    """Variables for every command in the sandbox."""
    setup: str | None = None
    """The command that installs the dependencies. Its result is kept until its inputs change."""
    image: str | None = Field(default=None, min_length=1)
    """For a container: an image's name, or the path of a Dockerfile, which starts with `./`."""
    services: dict[str, SandboxService] = Field(default_factory=dict)
    """By name, programs that the tests need, such as a database. Each has `start`, `ready` and `env`."""
    test_fast: dict[str, str] = Field(default_factory=dict)
    """By a pattern of paths, a quicker test command for a task that changes only such files."""
    test_report: str | None = Field(default=None, pattern=r"^[^/~]")
    """A path or a glob, from the working folder, of the JUnit XML that the test command writes."""
    test_paths: tuple[Annotated[str, Field(pattern=r"^!?[^!]")], ...] = ()
    """Patterns for files that belong with the tests, or with a leading `!` for files that are code."""
    quarantine: tuple[str, ...] = ()
    """Tests or test files whose failures fail no task."""
    analysers: dict[Token, Analyser] = Field(default_factory=dict)
    """By name, extra checks, such as a type checker. Each has `command`, `format` and `advisory`."""
