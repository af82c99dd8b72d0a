"""What one session's sandboxes know of the network, and how each is connected to it."""

import asyncio
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from wakeline.contracts.settings import Commands
from wakeline.services.workspace.environments.manifests.inference import is_manifest
from wakeline.services.workspace.git.clone import Clone, Entry
from wakeline.services.workspace.network import hosts, permissions
from wakeline.services.workspace.network.default_registries import BY_MANIFEST, default_registries, named_by, samples
from wakeline.services.workspace.network.hosts import Host
from wakeline.services.workspace.network.proxy import Proxy
from wakeline.services.workspace.network.registries import Registries
from wakeline.services.workspace.sandboxes.protocols import Allowed, SandboxOptions
from wakeline.services.workspace.workspace import Workspace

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
        fetches = permissions.installs(f"{commands.test}\n{commands.lint}", None)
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
        await workspace.sandbox.start("registries", "\n".join([_ADDING, *steps]), workspace.environ({}))
        await workspace.sandbox.wait("registries", WRITING_SECONDS, then_kill=True)
