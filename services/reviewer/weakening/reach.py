"""What a test command runs by way of Makefile recipes, package.json scripts and shell scripts."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from wakeline.services.reviewer.weakening import runner_config

MAX_DEPTH = 6
_CHECKS = re.compile(r"(?i)test|spec(?![a-rt-z])|check|verify|smoke|e2e|(^|[/_-])ci[/._-]")
_DELEGATION = re.compile(r"\b(?:make|(?:npm|pnpm|yarn|bun)(?: run)?) [\w:.-]*(?:test|check|spec)[\w:.-]*")


@dataclass(frozen=True)
class Reach:
    command: str = ""
    lines: tuple[str, ...] = ()
    """The commands that it leads to."""
    sources: tuple[str, ...] = ()
    """The files that may name more of them, from the working folder."""

    @property
    def with_delegates(self) -> str:
        """The command, with the test targets and scripts that it hands over to."""
        return " && ".join([self.command, *_DELEGATION.findall("\n".join(self.lines))])

    def runs_directly(self, path: str) -> bool:
        return runner_config.is_script_of(self.command, path)

    def runs(self, path: str) -> bool:
        """A recipe also runs the product and its build, so there only a script that is named like a check counts."""
        reached = _CHECKS.search(path) and any(runner_config.is_script_of(line, path) for line in self.lines)
        return bool(reached) or self.runs_directly(path)


def follow(command: str, texts: Mapping[str, str]) -> Reach:
    """As far as `texts` lead. Read the result's `sources` and follow again, until there are no new ones."""
    lines: dict[str, None] = {}
    sources: dict[str, None] = {}
    latest = [command]
    for _ in range(MAX_DEPTH):
        found = []
        for line in latest:
            for path in _sources(line):
                sources[path] = None
                found += runner_config.commands_in(path, texts.get(path, ""), line)
        latest = [line for line in dict.fromkeys(found) if line not in lines]
        lines |= dict.fromkeys(latest)
    return Reach(command, tuple(lines), tuple(sources))


def _sources(line: str) -> list[str]:
    names = [name for name in runner_config.programs_of(line) if re.search(r"\.(ba)?sh$|/[\w-]+$", name)]
    if re.search(r"\bg?make\b", line):
        names += runner_config.MAKEFILES
    if re.search(r"\b(npm|pnpm|yarn|bun)\b", line):
        names.append("package.json")
    folders = ["", *re.findall(r"(?:\bcd|\s-C|--prefix)\s+([\w./-]+)", line)]
    return [posixpath.normpath(posixpath.join(folder, name)) for folder in folders for name in names]
