"""The real agents, as tests/agents/setup.sh installs them, and the calls by which a script drives each."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.providers import Anthropic, Gemini, OpenAIResponses
from tests.support.scripted_model import Answer, call

CHECKOUT = Path(__file__).parents[2]
TOOLS = (CHECKOUT / ".tools").resolve()
RECIPES = (CHECKOUT / "examples/agents.toml").read_text()


@dataclass(frozen=True)
class RealAgent:
    name: str
    programs: str
    """The folder under .tools/agents that goes on PATH."""
    server: type
    shell: Callable[[str], Answer]
    ours: Callable[..., Answer]
    """Calls one of Wakeline's tools."""

    @property
    def path(self):
        folder = TOOLS / "agents" / self.programs
        assert folder.is_dir(), f"run: sh tests/agents/setup.sh {self.programs.partition('/')[0]}"
        return f"{folder}:{TOOLS / 'node22/bin'}"


def _in_javascript(tool, **arguments):
    """Codex's model has one tool, which runs a script that calls the others."""
    return Answer(calls=[("exec", f"text(await tools.{tool}({json.dumps(arguments)}))")])


def _prefixed(prefix, make=call):
    return lambda tool, **arguments: make(prefix + tool, **arguments)


CLAUDE = RealAgent(
    "claude",
    "built-in/node_modules/.bin",
    Anthropic,
    lambda command: call("Bash", command=command),
    _prefixed("mcp__wakeline__"),
)
CODEX = RealAgent(
    "codex",
    "built-in/node_modules/.bin",
    OpenAIResponses,
    lambda command: _in_javascript("exec_command", cmd=command, yield_time_ms=30_000),
    _prefixed("mcp__wakeline__", _in_javascript),
)
GEMINI = RealAgent(
    "gemini",
    "recipes/node_modules/.bin",
    Gemini,
    lambda command: call("run_shell_command", command=command),
    _prefixed("mcp_wakeline_"),
)
# Its package's install script, which is not run, would only pick this build.
OPENCODE = RealAgent(
    "opencode",
    "recipes/node_modules/opencode-linux-x64/bin",
    Anthropic,
    lambda command: call("bash", command=command, description="A step"),
    _prefixed("wakeline_"),
)
