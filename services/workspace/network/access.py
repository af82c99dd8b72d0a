"""A session's network access: its allow-list, the gates that extend it, and connecting a sandbox to the proxy."""

import asyncio
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.project_commands import Commands
from wakeline.services.kit.service import Context
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.environments.manifests.inference import is_manifest
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.git.listings import Entry
from wakeline.services.workspace.network import hosts
from wakeline.services.workspace.network.default_registries import (
    BY_MANIFEST,
    default_registries,
    hosts_behind,
    probe_urls,
)
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.network.proxy import Count, Proxy, uncounted
from wakeline.services.workspace.network.registries import Registries
from wakeline.services.workspace.sandboxes.protocols import Allowed, SandboxOptions
from wakeline.services.workspace.workspace import Workspace

POLL_SECONDS = 0.1
WRITING_SECONDS = 60
_SETTINGS = re.compile(
    r"(^|/)(\.npmrc|\.yarnrc(\.yml)?|bunfig\.toml|uv\.toml|pyproject\.toml|Pipfile|[^/]*requirements[^/]*\.txt"
    r"|\.cargo/config\.toml)$"
)
_NAMES_A_REGISTRY = re.compile(r"(?im)^.*(registry|index|find.links|goproxy|/simple\b).*$")
# Appends a setting unless the file has it, as a layer's home folder does. An existing XML file is left alone.
_APPEND_FUNCTION = """add() {
    [[ -e ~/$1 && ($1 == *.xml || $(<~/"$1")$'\\n' == *"$2"*) ]] && return
    mkdir -p "$(dirname ~/"$1")" && printf %s "$2" >>~/"$1"
}"""
_JAVA = re.compile(r"(^|/)(pom\.xml|[^/]*\.gradle(\.kts)?)$")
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
_ALWAYS_FETCHING = "uvx|npx|pnpx|bunx|pip-compile|pip-sync|mvnw?|gradlew?"
_START = r"(?:^|(?<=[\s;&|(/'\"]))"
_END = r"(?=$|[\s;&|)'\"])"
_LAST_WORD = r"[ \t]*(?:$|[\n;&|)>]|2>)"
_OPTIONS = r"(?: +[-+]\S+(?: +[^-\s;&|]\S*)?){0,8}"
_INSTALLS = re.compile(
    "|".join(
        [
            *(rf"{_START}(?:{tools}){_OPTIONS} +(?:{verbs}){_END}" for tools, verbs in _VERBS.items()),
            rf"{_START}(?:{_ALWAYS_FETCHING}){_END}",
            rf"{_START}(?:yarn|bundle){_LAST_WORD}",
        ]
    )
)


class HostPermissions:
    """The allow-list. A log may be imported, so an approval counts only if this home has a marker file for its gate."""

    def __init__(self, context: Context[State], folder: Path) -> None:
        self._context = context
        self._markers = folder
        self._asking = asyncio.Lock()
        self._count = context.state().hosts.count

    def mark_open_gates(self) -> None:
        """Marks the open gates and this claim's approvals, so they stay valid on a machine that takes over."""
        state = self._context.state()
        for gate in (*state.session.gates_of_kind("host"), *state.hosts.approved[state.earlier_approvals :]):
            self._mark(gate)

    def allowed(self, *, for_packages: bool = True) -> list[str]:
        state = self._context.state()
        gates = (gate for gate in state.hosts.approved if for_packages or not gate.for_packages)
        approved = (gate for gate in gates if self._marker_file(gate).exists())
        return [*state.session.settings.allowed_hosts, *(host for gate in approved for host in gate.hosts)]

    def allowed_to_agents(self) -> list[str]:
        return [] if self._is_future_hidden else self.allowed()

    @property
    def _is_future_hidden(self) -> bool:
        return self._context.state().session.start.repository.hidden_future

    def gate_for(
        self, task_id: str | None, refused: Iterable[Host], command: str, *, succeeded: bool = False
    ) -> GateOpened | None:
        """A new gate for the needed hosts that nobody has answered for yet, or None. The set-up has no `task_id`."""
        refused = refused if task_id is None else self._needed(refused, command, succeeded)
        has_setup = self._context.state().session.commands.setup
        return self._gate(task_id, refused, command, not has_setup and (task_id is None or installs(command, None)))

    def gate_for_page(self, task_id: str, refused: Iterable[Host], url: str) -> GateOpened | None:
        """The rule is that of a command which names its host. A host that the page redirects to counts as named."""
        is_unattended = self._context.state().session.settings.auto_approve
        return None if is_unattended else self._gate(task_id, refused, f"WebFetch {url}", for_packages=False)

    def _gate(
        self, task_id: str | None, refused: Iterable[Host], command: str, for_packages: bool
    ) -> GateOpened | None:
        state = self._context.state()
        if task_id and self._is_future_hidden:
            return None
        if not (new := hosts.still_to_ask(refused, self.allowed(), state.hosts.rejected)):
            return None
        self._count += 1
        gate = hosts.gate(self._count, task_id, new, command, for_packages=for_packages)
        self._mark(gate)
        return gate

    async def ask_for_setup(self, refused: Iterable[Host], command: str) -> None:
        """Opens a gate and waits for the answer. If nobody is there, the session stops, which cancels this call."""
        async with self._asking:
            await self._setup_answered()
            if gate := self.gate_for(None, refused, command):
                await self._context.record([gate])
                await self._setup_answered()

    def _needed(self, refused: Iterable[Host], command: str, succeeded: bool) -> list[Host]:
        """The hosts worth a gate. A gate stops a `--yes` run, so there only a failed install opens one."""
        state = self._context.state()
        if installs(command, state.session.commands.setup):
            return [] if succeeded else list(refused)
        return [] if state.session.settings.auto_approve else [host for host in refused if names(command, host)]

    async def _setup_answered(self) -> None:
        while self._context.state().session.awaits_network(None):
            await asyncio.sleep(POLL_SECONDS)

    def _mark(self, gate: GateOpened) -> None:
        self._markers.mkdir(parents=True, exist_ok=True)
        self._marker_file(gate).touch()

    def _marker_file(self, gate: GateOpened) -> Path:
        return self._markers / digest_of(" ".join([gate.gate_id, *gate.hosts]).encode())


@dataclass(frozen=True)
class NetworkAccess:
    clone: Clone
    registries: Registries
    allowed: Allowed
    allowed_beyond_packages: Allowed
    planned_setup: Callable[[], str | None] = lambda: None
    count_for: Callable[[str], Count] = lambda _: uncounted
    """Gives what counts a sandbox's connections, by its name."""
    count_for_image: Count = uncounted

    def checks_need_proxy(self, commands: Commands) -> bool:
        """Programs react to proxy variables, so approving a registry gives no proxy to checks that fetch nothing."""
        fetches = installs(f"{commands.test}\n{commands.lint}", None)
        return bool(self.allowed() if fetches else self.allowed_beyond_packages())

    async def connect(
        self, workspace: Workspace, commands: Commands, options: SandboxOptions, *, confined: bool
    ) -> None:
        """Gives the sandbox the registries' settings and the proxy. With no sandbox, the user's own files apply."""
        workspace.variables = self.registries.variables
        if not confined:
            return
        has_java = options.online and any(map(_JAVA.search, workspace.entries))
        await _write_home_files(workspace, self.registries.home_files(for_java_online=has_java))
        count = self.count_for(workspace.branch)
        if options.online and self.clone.repository.hidden_future and not (options.for_setup or options.for_checks):
            # Any registry or forge may have a later release.
            await workspace.connect(Proxy(list, count), ())
        elif options.online:
            named = await asyncio.to_thread(self._registries_named, workspace.entries, commands, options)
            proxy = Proxy(self.allowed, count, partial(self._registry_of, commands))
            await workspace.connect(proxy, hosts.loopback_hosts(self.allowed(), named))

    def _registries_named(self, entries: Mapping[str, Entry], commands: Commands, options: SandboxOptions) -> str:
        """The text that names package indexes. Other addresses are left out: the project may need their ports."""
        settings = [f"{name}={value}" for name, value in commands.env.items()]
        settings += self._texts(entries, _SETTINGS.search) if options.for_agent or options.for_setup else []
        lines = (found[0] for text in settings for found in _NAMES_A_REGISTRY.finditer(text))
        manifests = self._texts(entries, is_manifest) if options.adds else ()
        return "\n".join([self.registries.text, *lines, *manifests])

    def _registry_of(self, commands: Commands, host: Host) -> list[Host]:
        """All hosts of `host`'s registry, if the user's settings or the base name it. Blocking.

        No agent chose these names, so a DNS look-up leaks nothing. Only the user's own registries get a request.
        """
        is_a_name = not (host.address or host.is_local)
        defaults = default_registries(*self.registries.tools) if is_a_name else []
        if known := next((names for names in defaults if host.name in names), None):
            return [Host(name, host.port) for name in known]
        base = self.clone.entries(self.clone.repository.base_tree)
        if own := probe_urls(self.registries.of_cargo_and_maven, host) or self._default_probe_urls(base, host):
            return hosts_behind(own)
        texts = self._texts(base, lambda path: _SETTINGS.search(path) or is_manifest(path))
        setup = None if commands.setup == self.planned_setup() else commands.setup
        given = "\n".join([self.registries.text, setup or "", *commands.env.values(), *texts])
        return [host] if any(each.name == host.name for each in hosts.in_addresses(given)) else []

    def _default_probe_urls(self, paths: Collection[str], host: Host) -> list[str]:
        """The probe URLs of the tool that uses `host`. All are kept, as Gradle's plugins redirect to its libraries."""
        found = (ask(*self.registries.tools) for name, ask in BY_MANIFEST.items() if any(map(name.search, paths)))
        return next(
            (urls for urls in found if any(each.covers(host) for each in hosts.in_addresses(" ".join(urls)))), []
        )

    def _texts(self, entries: Mapping[str, Entry], is_wanted: Callable[[str], object]) -> Iterable[str]:
        blobs = {entry.id for path, entry in entries.items() if entry.mode.startswith("100") and is_wanted(path)}
        return [self.clone.read(blob).decode(errors="replace") for blob in blobs]


async def _write_home_files(workspace: Workspace, files: Mapping[str, str]) -> None:
    if files:
        script = "\n".join([_APPEND_FUNCTION, *(shlex.join(["add", path, text]) for path, text in files.items())])
        await workspace.sandbox.run("registries", script, workspace.environ({}), WRITING_SECONDS)


def installs(command: str, setup: str | None) -> bool:
    """Whether the command runs the project's set-up, or asks a package manager to fetch something."""
    runs_setup = setup and re.search(rf"{_START}{re.escape(setup.strip())}{_LAST_WORD}", command)
    return bool(runs_setup or _INSTALLS.search(command))


def names(command: str, host: Host) -> bool:
    return re.search(rf"(?<![\w.-]){re.escape(host.behind or host.name)}(?![\w-])", command.lower()) is not None
