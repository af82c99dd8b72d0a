"""What one session's sandboxes know of the network, and how each is connected to it."""

import asyncio
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.settings import Commands
from wakeline.services.kit.service import Context
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.environments.manifests.inference import is_manifest
from wakeline.services.workspace.git.clone import Clone, Entry
from wakeline.services.workspace.network import hosts
from wakeline.services.workspace.network.default_registries import BY_MANIFEST, default_registries, named_by, samples
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.network.proxy import Proxy
from wakeline.services.workspace.network.registries import Registries
from wakeline.services.workspace.sandboxes.protocols import Allowed, SandboxOptions
from wakeline.services.workspace.workspace import Workspace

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


WRITING_SECONDS = 60
_SETTINGS = re.compile(
    r"(^|/)(\.npmrc|\.yarnrc(\.yml)?|bunfig\.toml|uv\.toml|pyproject\.toml|Pipfile|[^/]*requirements[^/]*\.txt"
    r"|\.cargo/config\.toml)$"
)
_NAMES_A_REGISTRY = re.compile(r"(?im)^.*(registry|index|find.links|goproxy|/simple\b).*$")
# A layer's home folder has the text already. XML cannot be added to.
_ADDING = """add() {
    [[ -e ~/$1 && ($1 == *.xml || $(<~/"$1")$'\\n' == *"$2"*) ]] && return
    mkdir -p "$(dirname ~/"$1")" && printf %s "$2" >>~/"$1"
}"""
_JAVA = re.compile(r"(^|/)(pom\.xml|[^/]*\.gradle(\.kts)?)$")


@dataclass(frozen=True)
class Access:
    clone: Clone
    registries: Registries
    allowed: Allowed
    allowed_beyond_packages: Allowed
    planned_setup: Callable[[], str | None] = lambda: None

    def do_checks_need_it(self, commands: Commands) -> bool:
        """Programs react to a proxy's variables, so checks get none merely because a package was installed."""
        fetches = installs(f"{commands.test}\n{commands.lint}", None)
        return bool(self.allowed() if fetches else self.allowed_beyond_packages())

    async def connect(
        self, workspace: Workspace, commands: Commands, sandbox_options: SandboxOptions, *, confined: bool
    ) -> None:
        """With no sandbox, the home folder is the user's own, and has their settings already."""
        workspace.variables = self.registries.variables
        if not confined:
            return
        has_java = sandbox_options.online and any(map(_JAVA.search, workspace.entries))
        await _furnish_home(workspace, self.registries.home_files(for_java_online=has_java))
        if sandbox_options.online:
            named = await asyncio.to_thread(self._registries_named, workspace.entries, commands, sandbox_options)
            way_out = Proxy(self.allowed, partial(self._registry_of, commands))
            await workspace.connect(way_out, hosts.loopback_hosts(self.allowed(), named))

    def _registries_named(
        self, entries: Mapping[str, Entry], commands: Commands, sandbox_options: SandboxOptions
    ) -> str:
        """Any other address of a manifest may be that of the project's own server, whose port has to stay free."""
        settings = [f"{name}={value}" for name, value in commands.env.items()]
        settings += (
            self._texts(entries, _SETTINGS.search) if sandbox_options.for_agent or sandbox_options.for_setup else []
        )
        lines = (found[0] for text in settings for found in _NAMES_A_REGISTRY.finditer(text))
        return "\n".join(
            [self.registries.text, *lines, *(self._texts(entries, is_manifest) if sandbox_options.adds else ())]
        )

    def _registry_of(self, commands: Commands, host: Host) -> list[Host]:
        """Blocks. No agent chose these names, so a look-up carries nothing out. Only the user's are sent a request."""
        is_a_name = not (host.address or host.is_local)
        defaults = default_registries(*self.registries.tools) if is_a_name else []
        if known := next((names for names in defaults if host.name in names), None):
            return [Host(name, host.port) for name in known]
        base = self.clone.entries(self.clone.repository.base_tree)
        if own := samples(self.registries.of_cargo_and_maven, host) or self._default_samples(base, host):
            return named_by(own)
        texts = self._texts(base, lambda path: _SETTINGS.search(path) or is_manifest(path))
        setup = None if commands.setup == self.planned_setup() else commands.setup
        given = "\n".join([self.registries.text, setup or "", *commands.env.values(), *texts])
        return [host] if any(each.name == host.name for each in hosts.in_addresses(given)) else []

    def _default_samples(self, paths: Collection[str], host: Host) -> list[str]:
        """All of a tool's, since Gradle's repository of plugins sends on to its repository of libraries."""
        found = (ask(*self.registries.tools) for name, ask in BY_MANIFEST.items() if any(map(name.search, paths)))
        return next(
            (urls for urls in found if any(each.covers(host) for each in hosts.in_addresses(" ".join(urls)))), []
        )

    def _texts(self, entries: Mapping[str, Entry], is_wanted: Callable[[str], object]) -> Iterable[str]:
        blobs = {entry.id for path, entry in entries.items() if entry.mode.startswith("100") and is_wanted(path)}
        return [self.clone.read(blob).decode(errors="replace") for blob in blobs]


async def _furnish_home(workspace: Workspace, files: Mapping[str, str]) -> None:
    if files:
        steps = [shlex.join(["add", path, text]) for path, text in files.items()]
        await workspace.sandbox.run("registries", "\n".join([_ADDING, *steps]), workspace.environ({}), WRITING_SECONDS)
