"""Shows an outside agent's installation in a local sandbox, read-only and at its own paths."""

from collections.abc import Sequence
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.services.workspace.local.bubblewrap import ROOT, Mount
from wakeline.services.workspace.local.mounts import Hidden
from wakeline.services.workspace.local.toolchains import is_under, user_home
from wakeline.services.workspace.outside.installation import AgentCommand, Installation, Word
from wakeline.services.workspace.sandboxes.protocols import PlacedAgent

_APART = Path("/run/wakeline/agent")
"""For what lies in the user's checkout, whose own path leads to the task's files."""
_TOOLCHAINS = (".pyenv", ".rbenv", ".nvm", ".rustup", ".cargo", ".volta", ".sdkman", ".asdf", ".tool-versions", ".rvm")


class LocalAgent:
    def __init__(self, command: AgentCommand, checkout: Path, *, confined: bool) -> None:
        if not (launcher := command.launcher()):
            raise Refused("setup", f"{command.words[0]} is not installed, or is not on PATH")
        self._installation = Installation(command, checkout)
        self._confined = confined
        if confined:
            self._installation.add_others()
        self._argv = [self._shown(word) for word in (*launcher, *command.arguments())]
        self._env = command.variables(self._shown)

    def placed(self, runtime: Path) -> PlacedAgent:
        """With no sandbox the usual home folder is the user's own, with their sign-ins in it."""
        installation, linked = self._installation, None if self._confined else _TOOLCHAINS
        home = user_home(installation.command.environ)
        folders = {path.parent for path in (*installation.paths, *installation.links)}
        own = sorted(str(folder.relative_to(home)) for folder in folders if home in folder.parents)
        return PlacedAgent(self._argv, self._env, runtime / "home", linked, own)

    def added_to(self, shown: Sequence[Mount], hidden: Hidden) -> tuple[list[Mount], Hidden]:
        """The sandbox's mounts and hidden files, with the agent's."""
        installation, mounts = self._installation, list(shown)
        wanted = set(installation.paths.values())
        for path, real in sorted(installation.paths.items()):
            if not _is_there(self._place(path), mounts, hidden):
                mounts.append(Mount(real, self._place(path)))
        for path, real in installation.links.items():
            if not _is_there(self._place(path), mounts, {}):
                mounts.append(Mount(self._place(real), self._place(path), "link"))
        return mounts, {path: text for path, text in hidden.items() if path not in wanted} | installation.hidden()

    def _shown(self, word: Word | str) -> str:
        if isinstance(word, str):
            return word
        if self._confined:
            self._installation.add(word.path)
        return f"{word.start}{self._place(word.path)}"

    def _place(self, path: Path) -> Path:
        installation = self._installation
        is_shown = path in installation.links or any(is_under(path, each) for each in installation.paths)
        return _APART / path.relative_to(ROOT) if is_shown and is_under(path, installation.checkout) else path


def _is_there(path: Path, mounts: Sequence[Mount], hidden: Hidden) -> bool:
    above = [mount for mount in mounts if is_under(path, mount.target)]
    nearest = max(reversed(above), key=lambda mount: len(mount.target.parts))
    is_the_machines = nearest.access == "link" or (nearest.access in ("read", "copy") and _mirrors(nearest))
    return is_the_machines and hidden.keys().isdisjoint(path.parents)


def _mirrors(mount: Mount) -> bool:
    return mount.source.resolve() == mount.target.resolve() or is_under(mount.target, _APART)
