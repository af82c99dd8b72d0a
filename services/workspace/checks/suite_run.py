"""One run of one part of the test command: installs the hooks for the tree's languages, and collects the reports."""

import asyncio
import json
import posixpath
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from wakeline.services.workspace.checks import reports, runner_output
from wakeline.services.workspace.checks.parts import Part
from wakeline.services.workspace.checks.reports import FileWatch, Naming, Report
from wakeline.services.workspace.workspace import Workspace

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
_GO_TEST = re.compile(r"\S+::((?:Test|Example|Fuzz)\w*)(/\S*)?")
_JAVA_TEST = re.compile(r"(?P<outer>[\w.]+)(?P<inner>\$[\w$]+)?::(?:(?P<method>[a-z_]\w*)(?:\(\))?|.*)", re.DOTALL)


@dataclass(frozen=True)
class _Language:
    suffixes: tuple[str, ...]
    variable: str
    value: str
    separator: str
    programs: tuple[str, ...]
    """Programs whose wrapper sets `variable` again, since a script may have overwritten it."""


_LANGUAGES = (
    _Language((".py",), "PYTHONPATH", "{}/python", ":", ("python", "python3", "pytest", "coverage", "uv", "poetry")),
    _Language(
        (".js", ".mjs", ".cjs", ".ts", "package.json"), "NODE_OPTIONS", '--require "{}/node.cjs"', " ", ("node",)
    ),
    _Language((".rb",), "RUBYOPT", "-r{}/ruby.rb", " ", ("ruby", "bundle", "rake", "rspec")),
)


@dataclass(frozen=True)
class RunnerHooks:
    folder: str
    """The scratch folder in the sandbox that holds the hooks."""
    python: str
    paths: Collection[str]
    """The tree's files, or none for a run without hooks."""

    @property
    def reports(self) -> str:
        return f"{self.folder}/reports/*.json"

    @cached_property
    def programs(self) -> list[str]:
        """The programs that get a wrapper on PATH. If there are none, the command runs unchanged."""
        compiled = (program for program, suffixes in _COMPILED.items() if self._has(suffixes))
        return [*compiled, *(program for each in self._languages for program in each.programs)]

    def command(self, part: Part, first: Sequence[str]) -> str:
        if not self.programs:
            return part.command_line(*first)

        def hooked(step: str) -> str:
            step = _WRAPPER.sub(lambda found: f"{found[1]}{self._launcher} {found[2]}", step)
            return _OWN_PYTHON_PATH.sub(lambda found: found[1] + shlex.quote(f"{self.folder}/python:"), step)

        return part.command_line(*first, f"source {shlex.quote(self.folder)}/start.sh", rewrite=hooked)

    def files(self, only: Sequence[str]) -> dict[str, bytes]:
        """The files to write first, by path. `only` selects tests; a runner that cannot select runs them all."""
        if not self.programs:
            return {}
        texts = {
            "start.sh": self._start(),
            "program": self._program(),
            "python/sitecustomize.py": _SITECUSTOMIZE,
            "chosen.txt": "".join(f"{name}\0" for name in only),
            "options.json": json.dumps(options(only, f"{self.folder}/choice.gradle")),
            "choice.gradle": gradle_script(only),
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
        """The wrapper script. It removes its folder from PATH, or a version manager's shim would call it for ever."""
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


@dataclass(frozen=True)
class SuiteRun:
    part: Part
    hooks: RunnerHooks
    _paths: Collection[str]
    _naming: Naming
    _named: FileWatch
    """The files that the `test_report` setting names."""
    _usual: FileWatch
    _hooked: FileWatch

    @classmethod
    async def prepare(
        cls,
        workspace: Workspace,
        part: Part,
        folder: str,
        test_report: str | None,
        only: Sequence[str],
        *,
        is_hooked: bool,
    ) -> "SuiteRun":
        sandbox, root, here = workspace.sandbox, str(workspace.launch.root), str(workspace.working_folder)
        hooks = RunnerHooks(folder, workspace.launch.python, workspace.entries if is_hooked else ())
        naming = Naming(root, here, part.folder)
        # The names in a project's own report need not be those by which its runner chooses.
        for path, content in hooks.files([] if test_report else list(map(naming.for_the_runner, only))).items():
            await sandbox.ask("write", content, path=path)
        named = [posixpath.join(here, start, test_report) for start in {"", part.folder}] if test_report else []
        usual = reports.usual_places(workspace.entries, root)
        watches = [await FileWatch.begin(sandbox, patterns) for patterns in (named, usual, [hooks.reports])]
        return cls(part, hooks, workspace.entries, naming, *watches)

    async def report(self, output: str) -> tuple[Report | None, bool]:
        """The merged report of every runner that ran, if any, and whether hooks were installed but went unused."""
        junit = await self._named.written()
        is_named = bool(junit)
        hooked, output = ({}, "") if junit else (await self._hooked.written(), output)
        if not junit:
            usual = await self._usual.written()
            junit = {path: usual[path] for path in usual if reports.is_the_projects_own(path, self._naming.root)}

        def read() -> Report | None:
            found = [*map(reports.from_hook, hooked.values()), *map(reports.from_junit, junit.values())]
            found += runner_output.from_output(output, self._paths)
            if all(each.exit_code_only for each in found):
                return None
            tests = [case._replace(name=self._naming.of(case.name)) for each in found for case in each.tests]
            return Report(tests, stopped=any(each.stopped for each in found))

        report = await asyncio.to_thread(read)
        return report, bool(self.hooks.programs) and (is_named or report is None)


@cache
def _sources() -> dict[str, bytes]:
    places = {".py": f"python/{_PACKAGE}/", ".cjs": "", ".rb": ""}
    return {places[file.suffix] + file.name: file.read_bytes() for file in _HOOKS.iterdir() if file.suffix in places}


def options(only: Sequence[str], gradle_script: str) -> dict[str, list[str]]:
    """The arguments that select the tests in `only`, by the name of the program."""
    if not only:
        return {name: [] for name in _COMPILED}
    go = dict.fromkeys(found[1] for found in map(_GO_TEST.fullmatch, only) if found)
    java = ",".join(name for pair in _java(only) for name in _for_surefire(*pair))
    return {
        "go": [f"-run=^({'|'.join(go)})$"] if go else [],
        "cargo": list(dict.fromkeys(filter(None, map(_for_cargo, only)))),
        "ctest": ["-R", "^({})$".format("|".join(re.sub(r"([][^$.*+?|()\\])", r"\\\1", name) for name in only))],
        "mvn": [f"-Dtest={java}", "-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false"] if java else [],
        "gradle": ["--init-script", gradle_script] if java else [],
    }


def gradle_script(only: Sequence[str]) -> str:
    """An init script that selects tests. `--tests` must follow each test task, and fails where nothing matches."""
    patterns = [f"{name}.{method}" if method else f"{name}*" for name, method in _java(only)]
    lines = ["filter.failOnNoMatchingTests = false", *(f"filter.includeTestsMatching('{each}')" for each in patterns)]
    return "\n".join(["allprojects { tasks.withType(Test) {", *lines, "} }"])


def _for_cargo(name: str) -> str:
    """The filter that selects a test. A doctest is named `FILE - ITEM`, or by its file alone."""
    return next(iter(name.removesuffix(" -").rpartition(" - ")[2].split()), "").lstrip("-")


def _java(only: Sequence[str]) -> list[tuple[str, str | None]]:
    """(class, method) pairs. The method is None for a test that is parameterised, renamed or in a nested class."""
    found = list(map(_JAVA_TEST.fullmatch, only))
    pairs = dict.fromkeys((each["outer"], None if each["inner"] else each["method"]) for each in found if each)
    return list(pairs) if all(found) else []


def _for_surefire(name: str, method: str | None) -> list[str]:
    return [f"{name}#{method}"] if method else [name, f"{name}$*"]
