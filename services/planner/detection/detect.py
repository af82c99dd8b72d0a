"""Joins the packages' suites and the lint into a session's commands, with a sentence on why each was chosen."""

import posixpath
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from wakeline.contracts.project_commands import Commands
from wakeline.services.kit.command_groups import tolerated
from wakeline.services.kit.paths import LANGUAGES, upwards
from wakeline.services.planner.detection import builds, lint
from wakeline.services.planner.detection.files import RepoFiles, is_within, resolve
from wakeline.services.planner.detection.languages import build_systems, go, jvm, node, python, ruby, rust
from wakeline.services.planner.detection.project import Project, RepoPackage
from wakeline.services.planner.detection.steps import CommandChoice, assignments

MAX_FAST_CHARS = 20_000
MAX_REASONS = 20
"""The limit applies separately to the reasons for tests, for lint and for what was passed over."""

_MINOR_SHARE = 0.2
_SOURCE_OF = {
    "python": "Python",
    "node": "JavaScript",
    "go": "Go",
    "rust": "Rust",
    "ruby": "Ruby",
    "maven": "Java",
    "gradle": "Java",
}
_LANGUAGE_OF = LANGUAGES | {".kt": "Java", ".scala": "Java", ".vue": "JavaScript", ".svelte": "JavaScript"}


@dataclass(frozen=True)
class Detected:
    stacks: tuple[str, ...]
    """The languages and build systems found. The language with the most files comes first."""
    commands: Commands
    reasons: tuple[str, ...]


def detect(given: Commands, folder: str, paths: Iterable[str], texts: Mapping[str, str]) -> Detected:
    """Fills in what `given` leaves open, for a session that works in `folder`. Paths start at the repository's root."""
    files, is_found = RepoFiles(paths, texts), given.test is None
    project = Project(files, folder)
    packages = _packages(project)
    lints = lint.choose(project, packages, runs_their_tests=is_found)
    if folder and not any(package.tests for package in packages):
        project = Project(files, "")
        packages = _packages_above(folder, _packages(project))
        above = lint.choose(project, packages, runs_their_tests=is_found)
        lints = lints or [each for each in above if is_within(folder, each.folder)]
    if is_found:
        packages, lints = _with_builds(project, packages, lints, finds_lint=given.lint is None)
    writer = _Writer(folder, given.env)
    tests = [choice for package in packages for choice in package.tests]
    fast = given.test_fast or (_fast(packages, writer) if given.test is None else {})
    test = writer.command(tests) if given.test is None else given.test.strip()
    lint_command = writer.command(lints) if given.lint is None else given.lint.strip()
    reasons = writer.reasons("Tests", tests, given.test)
    if fast and not given.test_fast:
        reasons.append("A change runs the suites that it can affect, and the final tree runs all.")
    reasons += writer.reasons("Lint", lints, given.lint)
    if None in (given.test, given.lint):
        reasons += _at_most([*files.problems.values(), *project.passed_over])
    commands = given.model_copy(update={"test": test or None, "lint": lint_command or None, "test_fast": fast})
    stacks = tuple(dict.fromkeys(package.language for package in packages if package.language))
    return Detected(stacks, commands, tuple(reasons))


def _packages(project: Project) -> list[RepoPackage]:
    """All packages, where only those whose suites should run keep their `tests`.

    A language's own runner beats a build system, unless the language is minor, like a C project's helper scripts.
    """
    sizes = _sizes(project.files.under(project.scope))
    found = [package for language in (python, node, go, rust, jvm, ruby) for package in language.packages(project)]
    found.sort(key=lambda package: -sizes[_SOURCE_OF[package.language]])
    least = max(sizes.values(), default=0) * _MINOR_SHARE
    major = {language for language, source in _SOURCE_OF.items() if sizes[source] >= least}
    systems = build_systems.packages(project)
    is_served = any(package.tests and package.language in major for package in found)
    build = None if is_served else next((each for each in systems if each.tests), None)

    def drawback(package: RepoPackage) -> str:
        is_helper = package.language == "python" and not python.is_declared(project.files, package.folder)
        is_minor = package.language not in major and not project.ci_runs(package.language, package.folder)
        is_aside = is_minor and (build or (is_helper and package.folder == project.scope))
        return "few of the project's files are in its language" if is_aside else package.drawback

    if build or any(package.tests and not drawback(package) for package in found):
        for place, package in enumerate(found):
            if package.tests and (why := drawback(package)):
                project.passed_over.append(f"Passed over `{package.tests[0].command}`{_in(package.folder)}: {why}.")
                found[place] = replace(package, tests=())
    return [*found, *(each if each is build else replace(each, tests=()) for each in systems)]


def _with_builds(
    project: Project, packages: Sequence[RepoPackage], lints: Sequence[CommandChoice], *, finds_lint: bool
) -> tuple[list[RepoPackage], list[CommandChoice]]:
    """Puts CI's builds before the suites and the lint. One may need CI's own tools, so it fails only the lint."""

    def before_tests(build: CommandChoice) -> CommandChoice:
        return replace(build, command=tolerated(build.command)) if finds_lint else build

    needed = [(package, builds.needed_by(project, package)) for package in packages]
    prepared = [replace(package, tests=[*map(before_tests, its), *package.tests]) for package, its in needed]
    return prepared, [*(each for _, its in needed for each in its), *lints]


def _sizes(paths: Iterable[str]) -> Counter[str]:
    """How many files each language has."""
    sizes = Counter(_LANGUAGE_OF.get(path[path.rfind(".") :], "shell") for path in paths)
    del sizes["shell"]
    return sizes


def _packages_above(folder: str, packages: Sequence[RepoPackage]) -> list[RepoPackage]:
    """For a folder with no suite of its own, the nearest packages above it that have one."""
    tested = {package.folder for package in packages if package.tests}
    nearest = next((place for place in upwards(folder) if place in tested), "")
    return [package for package in packages if package.folder == nearest or nearest not in tested]


def _fast(packages: Sequence[RepoPackage], writer: "_Writer") -> dict[str, str]:
    """The `test_fast` table: for each package's files, the suites that they can affect. Other files run all suites."""
    tested = [package for package in packages if package.tests]
    if len(tested) < 2:
        return {}
    commands = {}
    for folder, reached in sorted(affected(packages).items()):
        suites = [package for package in tested if package.folder in reached]
        if 0 < len(suites) < len(tested) and is_within(folder, writer.folder) and folder != writer.folder:
            commands[folder] = writer.command([choice for package in suites for choice in package.tests])
    fast, room = {}, MAX_FAST_CHARS
    for folder, command in sorted(commands.items(), key=lambda each: len(each[1])):
        if (room := room - len(command)) >= 0:
            fast[re.sub(r"[*?[]", r"[\g<0>]", writer.relative(folder)) + "/**"] = command
    return dict(sorted(fast.items()))


@dataclass(frozen=True)
class _Writer:
    folder: str
    env: Mapping[str, str]
    """The user's own variables, which override the detected ones."""

    def command(self, choices: Sequence[CommandChoice]) -> str:
        groups = list(dict.fromkeys(map(self._group, choices)))
        if len(groups) == 1 and choices[0].folder == self.folder:
            return groups[0]
        return " && ".join(f"({group})" for group in groups)

    def reasons(self, subject: str, choices: Sequence[CommandChoice], given: str | None) -> list[str]:
        if given is not None:
            shown = f"`{given.strip()}`" if given.strip() else "none"
            return [f"{subject}: {shown}, as you set it."]
        sentences = [
            f"{subject}{_in(self.relative(each.folder))}: `{self._line(each)}`, from {each.source}." for each in choices
        ]
        return _at_most(sentences) or [f"{subject}: no command was found."]

    def relative(self, folder: str) -> str:
        return "" if folder == self.folder else posixpath.relpath(f"/{folder}", f"/{self.folder}")

    def _line(self, choice: CommandChoice) -> str:
        return " ".join([*assignments(choice.env, self.env), choice.command])

    def _group(self, choice: CommandChoice) -> str:
        place = self.relative(choice.folder)
        place = f"./{place}" if place.startswith("-") else place
        return f"cd {shlex.quote(place)} && {self._line(choice)}" if place else self._line(choice)


def _in(folder: str) -> str:
    return f" in {folder}/" if folder else ""


def _at_most(sentences: Sequence[str]) -> list[str]:
    unique = list(dict.fromkeys(sentences))
    return unique[:MAX_REASONS] + [f"And {len(unique) - MAX_REASONS} more."] * (len(unique) > MAX_REASONS)


def affected(packages: Sequence[RepoPackage]) -> dict[str, set[str]]:
    """By a package's folder: the folders of the packages that a change anywhere inside it can break."""
    folders = {package.folder for package in packages}
    by_name = defaultdict(list)
    for package in packages:
        by_name[package.language, package.name].append(package.folder)
    users: dict[str, set[str]] = {folder: set() for folder in folders}
    inside: dict[str, set[str]] = {folder: set() for folder in folders}
    for package in packages:
        for word in filter(None, package.mentions):
            path = resolve(package.folder, word) if word.startswith("../") else None
            named = [path] if path and path in folders else by_name.get((package.language, word), [])
            for folder in named:
                users[folder].add(package.folder)
        for place in folders.intersection(upwards(package.folder)):
            inside[place].add(package.folder)
            # A package can read, and its suite may cover, whatever lies inside it.
            users[package.folder].add(place)
    return {folder: _reached(inside[folder], users) for folder in folders}


def _reached(start: set[str], users: dict[str, set[str]]) -> set[str]:
    found, new = set(start), start
    while new:
        new = set().union(*(users[folder] for folder in new)) - found
        found |= new
    return found
