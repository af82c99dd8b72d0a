"""The files of this machine that an outside agent's command needs, without the credentials beside them. It blocks."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.local import dependencies, distributions, toolchains
from wakeline.services.workspace.local.credential_scan import CredentialScan
from wakeline.services.workspace.local.user_checkout import children, read_text
from wakeline.services.workspace.outside import scripts, sign_ins

MAX_PATHS = 500
_LIBRARIES = ("lib", "lib64", "libexec")
_OF_THE_MACHINE = ("/proc", "/sys", "/dev", "/run/user")
_OF_THE_SANDBOX = re.compile(r"PATH|HOME|TMPDIR|XDG_\w+")
"""Variables that name places in the sandbox, and not files that the agent needs."""
_ABSOLUTE = re.compile(r"(--[\w-]+=)?(~?/[^\0]*)")
_PATH_IN_SHELL = re.compile(r"""(?<![\w/$})])/[^\s"'`;|&<>()$]+""")
_SHELLS = ("sh", "bash", "dash", "zsh")


@dataclass(frozen=True)
class Word:
    """A word of a command that names a file or a folder of this machine, after `start`."""

    path: Path
    start: str = ""


@dataclass(frozen=True)
class AgentCommand:
    """An agent's command and what else it reads, as the user wrote them, with the user's own environment."""

    words: Sequence[str]
    reads: Sequence[str]
    env: Mapping[str, str]
    environ: Mapping[str, str]
    secrets: Secrets
    wakeline_home: Path

    def launcher(self) -> list[Word | str]:
        """The program, after the interpreter that its first line names. Empty if this machine lacks it."""
        if not (program := self._which(self._expanded(self.words[0]))):
            return []
        interpreter, *options = _interpreter(program) or [""]
        # A program from npm runs on the Node that installed it.
        beside = [each.parent / "bin" for each in program.resolve().parents if each.name == "lib"]
        if not (interpreter and (found := self._which(interpreter, *beside))):
            return [*filter(None, [interpreter]), *options, Word(program)]
        return [Word(found), *options, Word(program)]

    def arguments(self) -> list[Word | str]:
        return [self._word(each) or each for each in self.words[1:]]

    def variables(self, place: Callable[[Word | str], str]) -> dict[str, str]:
        """Its `env`, with each path in a value, or in a list such as PYTHONPATH, as `place` gives it."""
        return {
            name: value
            if _OF_THE_SANDBOX.fullmatch(name)
            else os.pathsep.join(place(self._word(each) or each) for each in value.split(os.pathsep))
            for name, value in self.env.items()
        }

    def read_paths(self) -> list[Path]:
        if missing := [each for each in self.reads if self._word(each) is None]:
            raise Refused("setup", f"`reads` names {missing[0]}, which is not the full path of anything readable")
        return [word.path for word in map(self._word, self.reads) if word]

    def _word(self, text: str) -> Word | None:
        if (found := _ABSOLUTE.fullmatch(text)) and os.access(path := self._expanded(found[2]), os.R_OK):
            return Word(Path(os.path.normpath(path)), found[1] or "")
        return None

    def _expanded(self, path: str) -> str:
        return str(toolchains.user_home(self.environ) / path[2:]) if path.startswith("~/") else path

    def _which(self, name: str, *first: Path) -> Path | None:
        found = shutil.which(name, path=os.pathsep.join(map(str, [*first, *toolchains.search_path(self.environ)])))
        return Path(os.path.normpath(found)) if found else None


@dataclass
class Installation:
    """Collects what a sandbox has to show. The system's own folders are left to the sandbox."""

    command: AgentCommand
    checkout: Path
    paths: dict[Path, Path] = field(default_factory=dict)
    """The files and folders to show, each with its real path."""
    links: dict[Path, Path] = field(default_factory=dict)
    named: set[Path] = field(default_factory=set)
    """The real paths that were asked for. `paths` may also hold other packages beside them."""
    _masked: dict[Path, str] = field(default_factory=dict)
    _seen: set[Path] = field(default_factory=set)

    def add(self, path: Path) -> None:
        """Shows a file or a folder at the path by which it is named, with all that it loads."""
        if path in self._seen or not os.access(path, os.R_OK):
            return
        self._seen.add(path)
        self.named.add(real := path.resolve())
        if real != path and not _is_the_systems(path):
            self.links[path] = real
        if virtualenv := virtualenv_of(path):
            self._add_virtualenv(virtualenv)
        if packages := _node_modules_of(real):
            # A global package holds all that it depends on.
            inside = real.relative_to(packages).parts
            name = inside[: 2 if inside and inside[0].startswith("@") else 1]
            self._show(packages.joinpath(*name) if packages.parent.name == "lib" else packages)
        elif real.is_dir():
            if not real.is_relative_to(self.checkout):
                self._show(real)
        elif real.is_file() and self._show(real):
            self._add_what_it_loads(real)

    def add_others(self) -> None:
        """Shows what `reads` names, and the programs that a shell's command line does."""
        for path in self.command.read_paths():
            if self._is_private(path.resolve()):
                raise Refused("setup", f"`reads` names {path}, which may hold a credential; name only what it needs")
            self.add(path)
        program, *arguments = self.command.words
        for path in _programs_named_in(" ".join(arguments)) if Path(program).name in _SHELLS else ():
            self.add(path)

    def add_packages(self, virtualenv: Path) -> None:
        """Shows a virtualenv's packages, also those that are installed as links to their sources."""
        self._show(virtualenv / "lib")
        for packages in distributions.site_packages(virtualenv):
            lines = [line for file in packages.glob("*.pth") for line in read_text(file).splitlines()]
            for folder in (Path(line) for line in lines if line.startswith("/")):
                for package in filter(scripts.is_package, children(folder)):
                    if not package.is_relative_to(self.checkout):
                        self._show(package)

    def hidden(self) -> dict[Path, str]:
        """By real path, the text that replaces each file among `paths` that may hold a credential."""
        if len(self.paths) > MAX_PATHS:
            raise Refused("setup", f"its command needs over {MAX_PATHS} files; name their folder in `reads`")
        scan = CredentialScan([])
        for real in self.paths.values():
            if packages := _node_modules_of(real):
                scan.of_dependencies(packages)
            elif real.name in _LIBRARIES and dependencies.is_virtualenv(real.parent):
                scan.of_packages_in(real)
            elif real.name in _LIBRARIES:
                scan.of_toolchain(real)
            elif real.is_dir():
                scan.of_sources(real, but=self.checkout)
        installed_in = {folder for real in self.paths.values() for folder in real.parents}
        return self._masked | scan.hidden | dict.fromkeys(self._private - installed_in, "")

    @cached_property
    def _private(self) -> set[Path]:
        own = self.command.wakeline_home.resolve()
        return {*sign_ins.places(self.command.environ), own, own / "config.toml", own / "store", own / "cache"}

    def _is_private(self, real: Path) -> bool:
        if real in self._private or any(map(real.is_relative_to, _OF_THE_MACHINE)):
            return True
        home = toolchains.user_home(self.command.environ)
        return toolchains.is_too_wide(real, home) or CredentialScan.is_a_credential(real)

    def _show(self, path: Path) -> bool:
        if _is_the_systems(real := path.resolve()) or not os.access(real, os.R_OK) or self._is_private(real):
            return False
        self.paths[path] = real
        return True

    def _add_virtualenv(self, virtualenv: Path) -> None:
        self.add_packages(virtualenv)
        for name in ("pyvenv.cfg", "lib64"):
            self._show(virtualenv / name)
        # Python looks for its standard library from this folder, which may be named through a link.
        for programs in re.findall(r"(?m)^\s*home *= *(/.*/bin) *$", read_text(virtualenv / "pyvenv.cfg")):
            self._show(Path(programs).parent / "lib")

    def _add_what_it_loads(self, file: Path) -> None:
        home = toolchains.user_home(self.command.environ).resolve()
        if not scripts.is_script(file):
            if file.parent.name == "bin" and file.parent.parent != home and toolchains.is_program(file):
                for name in _LIBRARIES:
                    self._show(file.parent.parent / name)
            return
        for path in scripts.loaded_by(file):
            if path.is_dir():
                self.named.add(path.resolve())
                self._show(path)
            elif path not in self._seen and not self._is_private(path.resolve()):
                if (masked := self.command.secrets.mask(text := read_text(path))) != text:
                    self._masked[path.resolve()] = masked
                self.add(path)
        interpreter = next(iter(_interpreter(file)), "")
        if Path(interpreter).name in _SHELLS or file.suffix == ".sh":
            for path in _programs_named_in(read_text(file)):
                self.add(path)


def virtualenv_of(program: Path) -> Path | None:
    is_python = program.name.startswith("python") and program.parent.name == "bin"
    return program.parent.parent if is_python and dependencies.is_virtualenv(program.parent.parent) else None


def _node_modules_of(path: Path) -> Path | None:
    return Path(*path.parts[: path.parts.index("node_modules") + 1]) if "node_modules" in path.parts else None


def _is_the_systems(path: Path) -> bool:
    """People also install agents among the system's folders, where a container would lack them."""
    is_added = "node_modules" in path.parts or (path.is_relative_to("/usr/local") and path.name not in _LIBRARIES)
    return not is_added and any(toolchains.is_under(path, folder) for folder in toolchains.SYSTEM)


def _interpreter(program: Path) -> list[str]:
    """The words of a script's first line, without `env`."""
    with suppress(OSError, ValueError), program.open("rb") as file:
        if (line := file.readline(1000)).startswith(b"#!"):
            words = shlex.split(os.fsdecode(line[2:]))
            if words and Path(words[0]).name == "env":
                words = [word for word in words[1:] if word != "-S"]
            return [] if words and ("=" in words[0] or words[0].startswith("-")) else words
    return []


def _programs_named_in(shell_text: str) -> list[Path]:
    paths: Iterator[Path] = (Path(os.path.normpath(each)) for each in _PATH_IN_SHELL.findall(shell_text))
    readable = (path for path in paths if os.access(path, os.R_OK) and not toolchains.sets_variables(path.name))
    return [path for path in readable if toolchains.is_program(path) or scripts.is_script(path)]
