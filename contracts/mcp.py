"""The MCP servers that a user has configured. No session records them, so a record can never start a command."""

import re
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from wakeline.contracts.settings import Section

_PRIVATE = re.compile(r"https://|http://(127\.0\.0\.1|\[::1]|localhost)(:\d+)?(/|$)")

ServerName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9-]{0,15}$")]
ToolName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_./-]{1,128}$")]
Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class McpServer(Section):
    command: tuple[str, ...] = ()
    """A program and its arguments, for stdio."""
    url: str | None = Field(default=None, pattern=r"^https?://[^/@\s]+(/\S*)?$")
    """An address for streamable HTTP, in place of `command`."""
    tools: tuple[ToolName, ...] = ()
    """The tools that coders get, by exact name. No other is offered."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """Plain variables for the command."""
    secret_env: tuple[Variable, ...] = ()
    """The variables that the command is handed. Their values are masked in all that it says."""
    token_env: Variable | None = None
    """The variable that holds the bearer token for `url`. There is no OAuth."""
    start_seconds: float = Field(default=30, gt=0, le=600)
    """The time to connect, and again to list the tools."""
    call_seconds: float = Field(default=120, gt=0, le=3600)
    """The time for one call."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.token_env if self.command else (self.env or self.secret_env):
            raise ValueError("env and secret_env go with command, and token_env goes with url")
        if self.token_env and not _PRIVATE.match(self.url or ""):
            raise ValueError("url must start with https://, since a token is sent there")
        return self

    @property
    def secret_variables(self) -> tuple[str, ...]:
        return (self.token_env,) if self.token_env else self.secret_env
