"""Brings an outside agent into a container. What the image has is used, and the rest is copied from this machine."""

import io
import os
import tarfile
from collections.abc import Mapping
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.services.workspace.containers.engine import RUNTIME_DIR
from wakeline.services.workspace.containers.npm_packages import NeededPackages
from wakeline.services.workspace.local import distributions
from wakeline.services.workspace.outside.installation import AgentCommand, Installation, Word, virtualenv_of

PLACE = RUNTIME_DIR / "agent"
MAX_BYTES = 2 * 10**9
_READ_ONLY = 0o555


def wanted_programs(command: AgentCommand) -> list[str]:
    """Those that the image may have: the agent itself, and its interpreter."""
    first = next(iter(command.launcher()), command.words[0])
    return [command.words[0], *([first.path.name, str(first.path)] if isinstance(first, Word) else [first])]


class AgentCopy:
    """`programs` has the path of each of the `wanted_programs` that the image has. Its methods block."""

    def __init__(self, command: AgentCommand, checkout: Path, programs: Mapping[str, str], python: tuple[str, str]):
        self._installation = Installation(command, checkout)
        self._python, self._version = python
        self._virtualenv: Path | None = None
        if command.words[0] in programs:
            first, rest = programs[command.words[0]], []
        elif launcher := command.launcher():
            first, rest = self._program(launcher[0], programs, is_interpreter=len(launcher) > 1), launcher[1:]
        else:
            raise Refused("setup", f"neither the image nor this machine has {command.words[0]}; install it in either")
        self.argv = [first, *map(self._copied, [*rest, *command.arguments()])]
        self.env = command.variables(self._copied)
        self._installation.add_others()

    def _program(self, word: Word | str, programs: Mapping[str, str], *, is_interpreter: bool) -> str:
        if isinstance(word, str):
            return word
        if virtualenv := virtualenv_of(word.path):
            self._virtualenv = virtualenv
            self._installation.add_packages(virtualenv)
            return str(_inside(virtualenv / "bin/python"))
        if word.path.name.startswith("python"):
            return self._python
        # An interpreter that this machine's system has would need the system's libraries.
        name, path = word.path.name, str(word.path)
        if not (is_interpreter and name in programs) and (copied := self._copied(word)) != path:
            return copied
        if found := programs.get(name) or programs.get(path):
            return found
        why = f"{path} is part of this machine's system, which is not copied"
        raise Refused("setup", f"the image has no {name}, and {why}; use an image that has {name}")

    def _copied(self, word: Word | str) -> str:
        if isinstance(word, str):
            return word
        self._installation.add(word.path)
        real = word.path.resolve()
        is_copied = any(map(real.is_relative_to, self._installation.paths))
        return f"{word.start}{_inside(real) if is_copied else word.path}"

    def pack(self, archive: Path) -> None:
        """The archive's one top folder is `agent`."""
        paths, hidden, size = self._installation.paths, self._installation.hidden(), 0
        packages = NeededPackages(self._installation.named)

        def admitted(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            nonlocal size
            source = real / Path(member.name.removeprefix("agent")).relative_to(path)
            is_plain = member.isfile() or member.isdir() or member.issym() or member.islnk()
            if not is_plain or source in hidden or packages.leaves_out(source, real):
                return None
            if (size := size + member.size) > MAX_BYTES:
                raise Refused("setup", f"it takes over {MAX_BYTES // 10**9} GB, too much to copy; put it in the image")
            member.mode = _READ_ONLY if member.mode & 0o100 else 0o444
            return member

        with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
            for path, real in sorted(paths.items()):
                if hidden.get(real):
                    _add_text(tar, path, hidden[real])
                elif paths.keys().isdisjoint(path.parents):
                    tar.add(real, f"agent{path}", filter=admitted)
            if self._virtualenv:
                self._add_virtualenv(tar, self._virtualenv)

    def _add_virtualenv(self, tar: tarfile.TarFile, virtualenv: Path) -> None:
        """Its packages, on the image's Python."""
        _add_text(tar, virtualenv / "pyvenv.cfg", f"home = {Path(self._python).parent}\n")
        links = {"bin/python": self._python}
        for folder in (packages.parent for packages in distributions.site_packages(virtualenv)):
            if folder.name != f"python{self._version}":
                links[f"lib/python{self._version}"] = folder.name
        for name, target in links.items():
            member = tarfile.TarInfo(f"agent{virtualenv / name}")
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)


def _inside(path: Path) -> Path:
    return PLACE / path.relative_to("/")


def _add_text(tar: tarfile.TarFile, path: Path, text: str) -> None:
    member, content = tarfile.TarInfo(f"agent{path}"), os.fsencode(text)
    member.size, member.mode = len(content), 0o444
    tar.addfile(member, io.BytesIO(content))
