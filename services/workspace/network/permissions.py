"""A session's allow-list: the user's own, and what a person approved at its gates."""

import asyncio
import re
from collections.abc import Iterable
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.contracts.conductor import GateOpened
from wakeline.services.kit.service import Context
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.network import hosts
from wakeline.services.workspace.network.hosts import Host

POLL_SECONDS = 0.1


class Permissions:
    """A log may be someone else's archive, so an approval counts only for a gate that this home saw open."""

    def __init__(self, context: Context[State], folder: Path) -> None:
        self._context = context
        self._witnessed = folder
        self._asking = asyncio.Lock()
        self._count = context.state().hosts.count

    def witness_open_gates(self) -> None:
        """A claim that is live was made here, so what was approved under it holds on whichever machine takes over."""
        state = self._context.state()
        for gate in (*state.session.gates_of_kind("host"), *state.hosts.approved[state.earlier_approvals :]):
            self._witness(gate)

    def allowed(self, *, for_packages: bool = True) -> list[str]:
        state = self._context.state()
        gates = (gate for gate in state.hosts.approved if for_packages or not gate.for_packages)
        approved = (gate for gate in gates if self._mark(gate).exists())
        return [*state.session.settings.allowed_hosts, *(host for gate in approved for host in gate.hosts)]

    def gate_for(
        self, task_id: str | None, refused: Iterable[Host], command: str, *, succeeded: bool = False
    ) -> GateOpened | None:
        """None if no host is needed that has not had its answer. With no task, the command is the set-up."""
        refused = refused if task_id is None else self._needed(refused, command, succeeded)
        state = self._context.state()
        if not (new := hosts.still_to_ask(refused, self.allowed(), state.hosts.rejected)):
            return None
        self._count += 1
        for_packages = not state.session.commands.setup and (task_id is None or installs(command, None))
        gate = hosts.gate(self._count, task_id, new, command, for_packages=for_packages)
        self._witness(gate)
        return gate

    async def ask_for_setup(self, refused: Iterable[Host], command: str) -> None:
        """Returns once a person has answered. A session that nobody attends stops meanwhile, and this with it."""
        async with self._asking:
            await self._setup_answered()
            if gate := self.gate_for(None, refused, command):
                await self._context.record([gate])
                await self._setup_answered()

    def _needed(self, refused: Iterable[Host], command: str, succeeded: bool) -> list[Host]:
        """A gate stops a run that has `--yes`, so there it opens only for packages that could not be had."""
        state = self._context.state()
        if installs(command, state.session.commands.setup):
            return [] if succeeded else list(refused)
        return [] if state.session.settings.auto_approve else [host for host in refused if names(command, host)]

    async def _setup_answered(self) -> None:
        while self._context.state().session.awaits_network(None):
            await asyncio.sleep(POLL_SECONDS)

    def _witness(self, gate: GateOpened) -> None:
        self._witnessed.mkdir(parents=True, exist_ok=True)
        self._mark(gate).touch()

    def _mark(self, gate: GateOpened) -> Path:
        return self._witnessed / digest_of(" ".join([gate.gate_id, *gate.hosts]).encode())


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
