"""Puts the hooks in the way of whichever runner a command starts. Only the languages of the tree get theirs."""

import json
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from wakeline.services.workspace.checks import choosing
from wakeline.services.workspace.checks.parts import Part

_HOOKS = Path(__file__).with_name("hooks")
_PACKAGE = "_wakeline_hooks"
_SITECUSTOMIZE = f"""import sys
if sys.version_info >= (3, 7):
    from {_PACKAGE}.python import start
    start()
"""
_COMPILED = {
    "go": (".go",),
    "cargo": (".rs",),
    "ctest": ("CMakeLists.txt",),
    "mvn": ("pom.xml",),
    "gradle": (".gradle", ".gradle.kts"),
}
_WRAPPER = re.compile(r"^((?:\w+=\S* +)*)((?:[\w./-]*/(?:mvnw|gradlew))(?: |$))")
_OWN_PYTHON_PATH = re.compile(r"^((?:\w+=\S* +)*?PYTHONPATH=)(?=\S)")


@dataclass(frozen=True)
class _Language:
    suffixes: tuple[str, ...]
    variable: str
    value: str
    separator: str
    programs: tuple[str, ...]
    """These get the variable again, since a script may have replaced it."""


_LANGUAGES = (
    _Language((".py",), "PYTHONPATH", "{}/python", ":", ("python", "python3", "pytest", "coverage", "uv", "poetry")),
    _Language(
        (".js", ".mjs", ".cjs", ".ts", "package.json"), "NODE_OPTIONS", '--require "{}/node.cjs"', " ", ("node",)
    ),
    _Language((".rb",), "RUBYOPT", "-r{}/ruby.rb", " ", ("ruby", "bundle", "rake", "rspec")),
)


@dataclass(frozen=True)
class Hooks:
    folder: str
    """Wakeline's own, in the sandbox."""
    python: str
    paths: Collection[str]
    """The tree's files, or none for a run without hooks."""

    @property
    def reports(self) -> str:
        return f"{self.folder}/reports/*.json"

    @cached_property
    def programs(self) -> list[str]:
        """Those that get a wrapper. With none, the command is given nothing."""
        compiled = (program for program, suffixes in _COMPILED.items() if self._has(suffixes))
        return [*compiled, *(program for each in self._languages for program in each.programs)]

    def command(self, part: Part, first: Sequence[str]) -> str:
        if not self.programs:
            return part.started(*first)

        def hooked(step: str) -> str:
            step = _WRAPPER.sub(lambda found: f"{found[1]}{self._launcher} {found[2]}", step)
            return _OWN_PYTHON_PATH.sub(lambda found: found[1] + shlex.quote(f"{self.folder}/python:"), step)

        return part.started(*first, f"source {shlex.quote(self.folder)}/start.sh", rewrite=hooked)

    def files(self, only: Sequence[str]) -> dict[str, bytes]:
        """To be written before the command starts. A runner that cannot choose among its tests runs them all."""
        if not self.programs:
            return {}
        texts = {
            "start.sh": self._start(),
            "program": self._program(),
            "python/sitecustomize.py": _SITECUSTOMIZE,
            "chosen.txt": "".join(f"{name}\0" for name in only),
            "options.json": json.dumps(choosing.options(only, f"{self.folder}/choice.gradle")),
            "choice.gradle": choosing.gradle_script(only),
            "reports/.keep": "",
            "bin/.keep": "",
        }
        named = _sources() | {name: text.encode(errors="replace") for name, text in texts.items()}
        return {f"{self.folder}/{name}": content for name, content in named.items()}

    @property
    def _languages(self) -> list[_Language]:
        # RUBYOPT has no way to quote a space.
        usable = [each for each in _LANGUAGES if each.variable != "RUBYOPT" or not re.search(r"\s", self.folder)]
        return [each for each in usable if self._has(each.suffixes)]

    def _has(self, suffixes: tuple[str, ...]) -> bool:
        return any(path.endswith(suffixes) for path in self.paths)

    @property
    def _launcher(self) -> str:
        code = f"import sys; sys.path.append({self.folder + '/python'!r}); from {_PACKAGE}.compiled import main; main()"
        return shlex.join([self.python, "-I", "-S", "-B", "-X", "utf8", "-c", code])

    def _exported(self, language: _Language) -> str:
        name, ours = language.variable, shlex.quote(language.value.format(self.folder))
        return f'[[ ${name} == *{ours}* ]] || export {name}={ours}"${{{name}:+{language.separator}${name}}}"'

    def _start(self) -> str:
        folder, languages = shlex.quote(self.folder), self._languages
        return f"""chmod +x {folder}/program
for _wakeline in {" ".join(self.programs)}; do
    ! type -P $_wakeline >/dev/null || ln -s ../program {folder}/bin/$_wakeline
done
export PATH={folder}/bin:$PATH
""" + "\n".join(map(self._exported, languages))

    def _program(self) -> str:
        """It leaves PATH, or a version manager that looks for the system's program would find it again for ever."""
        cases = "\n".join(f"    {'|'.join(each.programs)}) {self._exported(each)} ;;" for each in _LANGUAGES)
        return f"""#!/usr/bin/env bash
ours={shlex.quote(self.folder)}/bin:
PATH=${{PATH//"$ours"/}}
case ${{0##*/}} in
{cases}
    *) exec {self._launcher} "${{0##*/}}" "$@" ;;
esac
exec "${{0##*/}}" "$@"
"""


@cache
def _sources() -> dict[str, bytes]:
    places = {".py": f"python/{_PACKAGE}/", ".cjs": "", ".rb": ""}
    return {places[file.suffix] + file.name: file.read_bytes() for file in _HOOKS.iterdir() if file.suffix in places}
