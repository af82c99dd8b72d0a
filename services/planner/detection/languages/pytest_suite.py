"""The pytest command of a package, with the project's own arguments."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from wakeline.services.planner.detection.files import RepoFiles, is_within, resolve, strings
from wakeline.services.planner.detection.project import BY_NAMES, Project, shared_variables
from wakeline.services.planner.detection.steps import CommandChoice, ShellStep, is_unknown

PYTEST = "python3 -m pytest"
"""`python3` is the one name that Debian, a virtual environment and conda all have."""
PROGRAMS = ("pytest", "py.test")

_SETTINGS = (
    ("pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool", "pytest", "ini_options"),
    ("pyproject.toml", "tool", "pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
)
_NOT_COLLECTED = re.compile(r"(^|/)tests?\.py$")
_KEPT_FLAG = re.compile(r"--(doctest-(modules|ignore-import-errors)|strict(-markers|-config)?|runxfail)")
_KEPT_OPTION = re.compile(
    r"-[mkWco]|--(ignore|ignore-glob|deselect|doctest-glob|import-mode|rootdir|override-ini|ds|asyncio-mode)"
)
_DROPPED_OPTION = re.compile(
    r"-[npr]|--(cov|cov-(report|config|fail-under|context)|junit-?xml|basetemp|durations|maxfail|tb|color|dist|timeout"
    r"|numprocesses|reruns|html|log-\S+|splits|group)"
)
_NOT_THE_SUITE = re.compile(r" --(codspeed|benchmark-only|collect-only|co|version|help|snapshot-update|lf)\b")


@dataclass(frozen=True)
class Arguments:
    options: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """The test paths, as written in the command."""
    places: tuple[str, ...] = ()
    """The same paths, from the repository's root."""

    def reach(self, path: str) -> bool:
        return not self.places or any(is_within(path, place) or fnmatchcase(path, place) for place in self.places)


def choose(
    project: Project, folder: str, own: Sequence[str], inner: Mapping[str, Sequence[str]], *, is_wanted: bool
) -> tuple[CommandChoice | None, list[str]]:
    """The package's pytest command, and the inner packages whose tests it covers. It ignores the other inner ones."""
    files = project.files
    if not inner and (moved := _from_its_tests(project, folder, own)):
        return moved, []
    written, arguments = _as_the_project_runs_it(
        project, folder, own or [path for each in inner.values() for path in each]
    )
    settings, source = _settings(files, folder)
    reach = arguments if arguments.paths else Arguments(places=_test_paths(settings, folder))
    reached = [other for other, paths in inner.items() if any(map(reach.reach, paths))]
    is_narrowed = bool(reach.places) and folder not in reach.places
    takes_in_others = bool(written or source or own)
    apart = [other for other in reached if not is_narrowed and (not takes_in_others or _stands_alone(project, other))]
    reached = [other for other in reached if not any(is_within(other, each) for each in apart)]
    is_collected = reach.places or "python_files" in settings or not all(map(_NOT_COLLECTED.search, own))
    by_name = [] if is_collected else [name for name in ("test.py", "tests.py") if files.first(folder, name)]
    if not (written or reached or by_name or (own and is_collected) or (is_wanted and not inner)):
        return None, []
    ignored = [shlex.quote(f"--ignore={posixpath.relpath(f'/{other}', f'/{folder}')}") for other in apart]
    command = " ".join([PYTEST, *arguments.options, *ignored, *arguments.paths, *by_name])
    return replace(written or CommandChoice(folder, "", source or BY_NAMES), command=command), reached


def finds_others(files: RepoFiles, choice: CommandChoice) -> bool:
    """Whether the command may collect tests from files that are not named like tests."""
    settings = _settings(files, choice.folder)[0]
    text = " ".join([choice.command, *strings(settings.get("addopts"))])
    return "python_files" in settings or "doctest" in text or not choice.command.endswith(PYTEST)


def _as_the_project_runs_it(
    project: Project, folder: str, tests: Sequence[str]
) -> tuple[CommandChoice | None, Arguments]:
    """The project's own run that covers the most tests (CI's first), merged with like runs of other paths."""
    files, of_ci = project.files, [step for _, step in project.ci_runs("python", folder)]
    steps = [step for step in project.runs("python", folder) if step.program in PROGRAMS]
    runs = [(found, step) for step in steps if (found := _arguments_of(files, step))]
    reached = {found: set(filter(found.reach, tests)) for found, _ in runs}

    def reaches_most(found: Arguments) -> bool:
        return len(reached[found]) * 2 >= len(tests)

    def rank(run: tuple[Arguments, ShellStep]) -> tuple[bool, int, bool]:
        return run[1] in of_ci and reaches_most(run[0]), len(reached[run[0]]), not run[1].conditional

    runs = [run for run in runs if reaches_most(run[0]) or (reached[run[0]] and any(map(files.under, run[0].places)))]
    if not runs:
        return None, Arguments()
    if any(step in of_ci and not step.has_services for _, step in runs):
        runs = [run for run in runs if not run[1].has_services]
    best, first = max(runs, key=rank)
    beside = [(found, step) for found, step in runs if step.source == first.source]
    env, seen = shared_variables(step.env for found, step in beside if found == best), reached[best]
    for found, _ in beside:
        if seen and found.options == best.options and seen.isdisjoint(reached[found]):
            best = Arguments(best.options, best.paths + found.paths, best.places + found.places)
            seen = seen | reached[found]
    return CommandChoice(folder, "", first.source, env), best


def _from_its_tests(project: Project, folder: str, tests: Sequence[str]) -> CommandChoice | None:
    """For a project that runs pytest only from the folder of its tests, as with tox's `changedir`."""
    if any(step.program in PROGRAMS for step in project.runs("python", folder)):
        return None
    for place in (posixpath.join(folder, name) for name in ("tests", "test")):
        if tests and all(is_within(path, place) for path in tests):
            written, arguments = _as_the_project_runs_it(project, place, tests)
            if written:
                # From the package's own folder, its code could be imported without being installed.
                env = {"PYTHONPATH": "..", **written.env}
                return replace(written, command=" ".join([PYTEST, *arguments.options, *arguments.paths]), env=env)
    return None


def _stands_alone(project: Project, folder: str) -> bool:
    has_its_own = project.files.first(folder, "uv.lock", "poetry.lock", "pdm.lock", "Pipfile", "manage.py")
    return bool(has_its_own or _settings(project.files, folder)[1] or project.runs("python", folder))


def _settings(files: RepoFiles, folder: str) -> tuple[dict[str, object], str]:
    for name, *keys in _SETTINGS:
        if keys[-1] in files.data(folder, name, *keys[:-1]):
            return files.data(folder, name, *keys), posixpath.join(folder, name)
    return {}, ""


def _test_paths(settings: Mapping[str, object], folder: str) -> tuple[str, ...]:
    places = (resolve(folder, path) or "" for each in strings(settings.get("testpaths")) for path in each.split())
    return tuple(f"{place}*" if "*" in place else place for place in places)


def _arguments_of(files: RepoFiles, step: ShellStep) -> Arguments | None:
    """The arguments worth keeping from a run of pytest. None for a run of only a few selected tests."""
    if _NOT_THE_SUITE.search(step.line):
        return None
    kept: list[str] = []
    paths: dict[str, str] = {}
    pending = list(zip(step.words[1:], step.argv[1:], strict=True))
    while pending:
        word, plain = pending.pop(0)
        name, has_value, value = _split(plain)
        if _KEPT_OPTION.fullmatch(name) or (name == "-p" and _is_own(files, step, value or "".join(_next(pending)))):
            given = [word] if has_value else [word, *(each for each, _ in pending[:1])]
            value = value if has_value or not pending else pending.pop(0)[1]
            if name in ("-m", "-k") and value and not is_unknown(given[-1]) and not re.match(r"\(?not\b", value):
                return None
            kept += [] if any(map(is_unknown, given)) else given
        elif _KEPT_FLAG.fullmatch(plain):
            kept.append(word)
        elif _DROPPED_OPTION.fullmatch(plain) and not "".join(_next(pending)).startswith("-"):
            del pending[:1]
        elif "::" in plain:
            return None
        elif not plain.startswith("-") and (place := _existing(files, step.folder, plain)) is not None:
            paths[word] = place
    return Arguments(tuple(kept), tuple(paths), tuple(paths.values()))


def _is_own(files: RepoFiles, step: ShellStep, plugin: str) -> bool:
    """Whether `-p PLUGIN` works with nothing extra installed: the plugin is disabled, built in or the project's."""
    paths = (f"{start}{plugin.replace('.', '/')}{end}" for start in ("", "src/") for end in (".py", "/__init__.py"))
    return plugin.startswith("no:") or plugin == "pytester" or bool(files.first(step.folder, *paths))


def _split(word: str) -> tuple[str, bool, str]:
    if re.match(r"-\w.", word):
        return word[:2], True, word[2:]
    name, sign, value = word.partition("=")
    return name, bool(sign), value


def _next(pending: Sequence[tuple[str, str]]) -> list[str]:
    return [plain for _, plain in pending[:1]]


def _existing(files: RepoFiles, folder: str, word: str) -> str | None:
    if is_unknown(word) or (place := resolve(folder, word)) is None:
        return None
    is_there = files.first("", place) or files.under(place)
    is_a_glob = "*" in word and not is_there and any(fnmatchcase(path, place) for path in files.under(folder))
    return place if is_there or is_a_glob else None
