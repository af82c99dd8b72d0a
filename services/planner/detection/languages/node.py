"""Node: a package's own test script, run once and without watching."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from wakeline.services.kit.manifests import table
from wakeline.services.kit.paths import is_test
from wakeline.services.planner.detection import programs
from wakeline.services.planner.detection.files import RepoFiles, is_within, resolve, string, strings
from wakeline.services.planner.detection.programs import linter
from wakeline.services.planner.detection.project import (
    MAX_PACKAGES_APART,
    NO_TESTS,
    Project,
    RepoPackage,
    follow,
    shared_variables,
)
from wakeline.services.planner.detection.sources import package_scripts
from wakeline.services.planner.detection.steps import CallTree, CommandChoice, ShellStep, portable

_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:once", "test:unit", "test:spec", "tests", "unit", "spec")
_ANOTHER_SUITE = re.compile(r"test[:-](unit|integration|functional|spec|api|cli|server|client|node|components?)")
_WATCH_FLAG = re.compile(r"\s--watch(All)?(=true)?(?=\s|$)|(?<=vitest)\s(watch|dev|-w)\b|(?<=mocha)\s-w\b")
_WATCHES_UNLESS = {
    re.compile(r"vitest(?!.* (run|--run|--no-watch|--watch=false)\b)"): "--run",
    re.compile(r"(react-scripts|craco|react-app-rewired) test(?!.* --watchAll=false)"): "--watchAll=false",
    re.compile(r"ng test(?!.* (--no-watch|--watch[= ]false))"): "--watch=false",
}
_DEPENDENCIES = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")


def packages(project: Project) -> Iterator[RepoPackage]:
    files = project.files
    covered: set[str] = set()
    for folder in project.folders_with("package.json"):
        call = None if folder in covered else _test_script(project, folder)
        calls = [call, *_other_suites(project, call)] if call else []
        tests = [choice for each in calls for choice in _suite(project, each)]
        if call and tests:
            covered |= _covered(files, call)
        elif call:
            covered |= package_scripts.left_out(files, call)
        manifest = files.data(folder, "package.json")
        needed = {name: version for key in _DEPENDENCIES for name, version in table(manifest, key).items()}
        yield RepoPackage(
            "node",
            folder,
            tests=tests,
            name=string(manifest.get("name")),
            mentions=frozenset([*needed, *(each.partition(":")[2] for each in strings(list(needed.values())))]),
            drawback=_drawback(files, call) if call else "",
        )


def _drawback(files: RepoFiles, call: CallTree) -> str:
    runners = [step for step in call.programs if programs.runner_language(step)]
    if all(map(linter, programs.working(call))):
        return "it runs only checks"
    if runners and all(map(programs.drives_a_browser, runners)):
        return "it needs a browser"
    # These fail when they find nothing.
    need_tests = runners and all(step.program in ("jest", "vitest", "mocha", "react-scripts") for step in runners)
    paths = (path.removeprefix(f"{call.step.folder}/") for path in files.under(call.step.folder))
    is_empty = need_tests and "--passWithNoTests" not in runners[0].argv and not any(map(is_test, paths))
    return NO_TESTS if is_empty else ""


def _test_script(project: Project, folder: str) -> CallTree | None:
    files = project.files
    scripts = package_scripts.scripts(files, folder)
    inner = (each for top, step in project.ci_runs("node", folder) for each in top.walk() if step in each.programs)
    of_ci = (each.name for each in inner if each.step.folder == folder)
    names = [name for name in dict.fromkeys([*_TEST_SCRIPTS, *of_ci]) if name in scripts]
    calls = [follow(files, package_scripts.start(files, folder, name)) for name in names]
    calls = [call for call in calls if programs.working(call)]
    with_tests = [call for call in calls if not all(map(linter, programs.working(call)))]
    return next((call for call in with_tests if not _is_told_to_watch(call)), next(iter(with_tests or calls), None))


def _other_suites(project: Project, main: CallTree) -> list[CallTree]:
    """Other test scripts that CI runs as well, such as `test:integration`, unless they repeat its tests."""
    files, folder = project.files, main.step.folder
    tops = [top for top, _ in project.ci_runs("node", folder) if not (top.step.conditional or top.step.has_services)]
    if main.name not in {each.name for top in tops for each in top.walk()}:
        return []
    found, seen = [], _selections(main)
    for name in dict.fromkeys(top.name for top in tops if top.name in package_scripts.scripts(files, folder)):
        call = follow(files, package_scripts.start(files, folder, name))
        if _ANOTHER_SUITE.fullmatch(name) and seen.isdisjoint(own := _selections(call)) and not _drawback(files, call):
            found.append(call)
            seen |= own
    return found


def _selections(call: CallTree) -> set[tuple[str, ...]]:
    """Each runner that the call starts, with those of its arguments that could select tests."""
    runners = (step for step in call.programs if programs.runner_language(step))
    return {
        (step.program, *(word for word in step.argv[1:] if not re.fullmatch(r"-[^=]*|run", word))) for step in runners
    }


def _suite(project: Project, call: CallTree) -> list[CommandChoice]:
    folder = call.step.folder
    if _only_delegates(project, call):
        return []
    of_ci = project.ci_runs("node", folder)
    through_it = [top for top, _ in of_ci if any(each.name == call.name for each in top.walk())]
    env = shared_variables(top.step.env for top in through_it or [top for top, _ in of_ci])
    why = programs.objection(call)
    if why or _is_told_to_watch(call):
        project.pass_over(call.step, why or "it watches for changes")
        runners = (step for step in call.programs if programs.runner_language(step) == "node" and step.is_plain)
        return [
            CommandChoice(step.folder, _runner_command(step), step.source, env | portable(step.env)) for step in runners
        ]
    return [_without_watching(call, env)]


def _without_watching(call: CallTree, env: dict[str, str]) -> CommandChoice:
    """Stops watch mode with an option. `CI` has other effects, so it is set only if no option reaches the runner."""
    words = list(call.step.words)
    watching = [(step, option) for step in call.programs if (option := _stops_watching(step))]
    last = (call.inner or [call])[-1]
    takes_arguments = not any(each.name for each in last.walk()) and last.programs[-1:]
    if len(watching) == 1 and takes_arguments == [watching[0][0]]:
        words += [*(["--"] if words[0] == "npm" and "--" not in words else []), watching[0][1]]
    elif watching:
        env = env | {"CI": "true"}
    return CommandChoice(call.step.folder, " ".join(words), call.step.source, env)


def _runner_command(step: ShellStep) -> str:
    command = _WATCH_FLAG.sub("", " ".join([step.program, *step.words[1:]]))
    return " ".join(filter(None, [command, _stops_watching(step.running(command.split()))]))


def _only_delegates(project: Project, call: CallTree) -> bool:
    """Whether the script only starts other packages' suites, which are then run one by one instead."""
    steps = programs.working(call)
    if all(programs.runner_language(step) not in (None, "node") for step in steps):
        return True
    folders = {step.folder for step in steps}
    are_packages = call.step.folder not in folders and len(project.eligible(folders)) > 0
    return are_packages and not package_scripts.is_orchestrated(call) and len(folders) <= MAX_PACKAGES_APART


def _covered(files: RepoFiles, call: CallTree) -> set[str]:
    folder = call.step.folder
    members = package_scripts.members(files, folder)
    covered = {step.folder for step in call.programs}
    if package_scripts.is_orchestrated(call):
        return covered | set(members)
    for step in call.programs:
        if step.folder == folder and programs.runner_language(step) == "node" and not programs.drives_a_browser(step):
            named = [resolve(folder, re.split(r"[^/]*[*{]", word)[0]) or "" for word in _paths_given(files, step)]
            covered |= {
                member
                for member in members
                if not named or any(is_within(member, place) or is_within(place, member) for place in named)
            }
    return covered


def _paths_given(files: RepoFiles, step: ShellStep) -> list[str]:
    plain = [
        word for before, word in pairwise(step.argv) if not re.fullmatch(r"-[cr]|--(config|require|import)", before)
    ]
    given = [
        word
        for word in plain
        if "*" in word or files.under(posixpath.join(step.folder, word.removeprefix("./").rstrip("/")))
    ]
    return given or (["test"] if step.program == "mocha" else [])


def _is_told_to_watch(call: CallTree) -> bool:
    return any(_WATCH_FLAG.search(step.line) for step in call.programs)


def _stops_watching(step: ShellStep) -> str | None:
    options = (option for pattern, option in _WATCHES_UNLESS.items() if pattern.match(step.line))
    return None if step.env.get("CI") else next(options, None)
