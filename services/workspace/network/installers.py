"""Whether an agent's command needs the host that it was refused, or only tried it, as tests and telemetry do."""

import re

from wakeline.services.workspace.network.hosts import Host

_VERBS = {
    r"pip[\d.]*|pipx": "install|download|wheel|index|lock|run",
    r"uv": "add|sync|lock|pip|tool|python|build|run(?= .*--with)",
    r"poetry|pdm|pipenv|pixi|conda|mamba|micromamba": "add|install|lock|sync|update|create",
    r"npm|pnpm|yarn|bun|deno": "add|install|i|ci|update|up|upgrade|view|info|create|init|dlx|fetch",
    r"cargo": "add|fetch|update|install|build|check|generate-lockfile|vendor|search|info",
    r"go": "get|mod|install|build",
    r"gem|bundle|composer": "add|install|update|require|lock",
    r"dotnet|mix|rustup|corepack": r"add|restore|deps\.get|install|prepare|use|toolchain|component|target",
}
_WHATEVER_FOLLOWS = "uvx|npx|pnpx|bunx|pip-compile|pip-sync|mvnw?|gradlew?"
_START = r"(?:^|(?<=[\s;&|(/'\"]))"
_END = r"(?=$|[\s;&|)'\"])"
_LAST_WORD = r"[ \t]*(?:$|[\n;&|)>]|2>)"
_OPTIONS = r"(?: +[-+]\S+(?: +[^-\s;&|]\S*)?){0,8}"
_INSTALLS = re.compile(
    "|".join(
        [
            *(rf"{_START}(?:{tools}){_OPTIONS} +(?:{verbs}){_END}" for tools, verbs in _VERBS.items()),
            rf"{_START}(?:{_WHATEVER_FOLLOWS}){_END}",
            rf"{_START}(?:yarn|bundle){_LAST_WORD}",
        ]
    )
)


def installs(command: str, setup: str | None) -> bool:
    """It runs the project's set-up, or asks a package manager to fetch something."""
    runs_setup = setup and re.search(rf"{_START}{re.escape(setup.strip())}{_LAST_WORD}", command)
    return bool(runs_setup or _INSTALLS.search(command))


def names(command: str, host: Host) -> bool:
    return re.search(rf"(?<![\w.-]){re.escape(host.behind or host.name)}(?![\w-])", command.lower()) is not None
