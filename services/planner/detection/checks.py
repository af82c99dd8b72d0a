"""Chooses the lint: the project's linters, formatters and type checkers, each as a group of its own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from wakeline.services.kit.command_groups import has_separators
from wakeline.services.planner.detection import linters, programs
from wakeline.services.planner.detection.calls import follow
from wakeline.services.planner.detection.files import parent, upwards
from wakeline.services.planner.detection.project import MAX_PACKAGES_APART, Package, Project
from wakeline.services.planner.detection.sources import package_scripts, pre_commit
from wakeline.services.planner.detection.steps import Call, Choice, Step
from wakeline.services.planner.detection.variables import for_a_linter

_KIND = (
    r"(lint(ing|ers?)?|format(ting)?|fmt|prettier|eslint|style|typ(es?|ing)|tsc|typescript|mypy|pyright|flake8|ruff"
    r"|pep8|vet|clippy)"
)
_NOT_FIXING = r"(?!.*(fix|write|watch|staged|commit|update|build|gen))"
_IS_A_CHECK = re.compile(
    rf"{_NOT_FIXING}(lint|lint[:_-].+|type[:_-]?check(:.+)?|(check|test)[:_-]?{_KIND}|{_KIND}[:_-]?check)"
)
"""A script with such a name counts, whatever program it runs."""
_MAY_HOLD_CHECKS = re.compile(rf"{_IS_A_CHECK.pattern}|{_NOT_FIXING}(check|check[:_-].+|test|{_KIND})")
_RUN_ONCE = ("cargo clippy", "cargo fmt", "golangci-lint", "go vet", "rubocop")
"""Further runs of these only try other features or platforms."""
_STOPS_AT_A_PACKAGE = ("tsc", "mypy", "pyright", "tsd", "golangci-lint", "go vet", "gofmt")


class Check(NamedTuple):
    choice: Choice
    runs: frozenset[tuple[str, str]]
    """Each folder and tool."""
    steps: frozenset[tuple[str, str]]
    """Each folder and command, as the project wrote them."""
    is_rewritten: bool = False
    """The project's own form of it fixes files."""


def choose(project: Project, packages: Sequence[Package], *, runs_their_tests: bool) -> list[Choice]:
    """For each tool in a folder, the first source that runs it decides how. What a suite runs is not run again."""
    suites = [project.call_of(each) for package in packages for each in package.tests] if runs_their_tests else []
    calls = (call for suite in suites for call in suite.inner or ())
    in_tests = {(step.folder, step.line) for call in calls for step in _judged(project, call)}
    folders = sorted({project.scope, *(package.folder for package in packages)})
    hook_runs, beside_hooks = pre_commit.choose(project, folders)
    written = [[check for call in calls for check in _in(project, call)] for calls in _sources(project, folders)]
    written.append([check for call in beside_hooks for check in _in(project, call)])
    sources = [
        *([check for check in source if not check.is_rewritten] for source in written),
        *([check] for source in written for check in source if check.is_rewritten),
        *([_of_program(project, step)] for package in packages for step in package.usual_checks),
    ]
    chosen: dict[tuple[str, str], Choice] = {}
    taken: set[tuple[str, str]] = set()
    for source in filter(None, sources):
        earlier = set(taken)
        for choice, runs, steps, _ in source:
            if project.has(choice.folder) and not all(_is_run(*run, earlier, taken) for run in runs):
                if steps <= in_tests:
                    project.passed_over.append(f"Passed over the lint `{choice.command}`: the test script runs it.")
                else:
                    chosen.setdefault((choice.folder, choice.command), choice)
                taken |= runs
    # Hooks may rewrite files, so they go last.
    return [*chosen.values(), *hook_runs]


def _judged(project: Project, call: Call) -> Iterator[Step]:
    """The steps of a package script, which run apart. One that fixes files checks nothing there."""
    step = call.step
    if call.inner is None and not (step.conditional or linters.changes_files(step)):
        yield step
    elif call.name and step.program in package_scripts.MANAGERS and _is_a_chain(project, call):
        yield from (inner for each in call.inner or () for inner in _judged(project, each))


def _is_a_chain(project: Project, script: Call) -> bool:
    """After `;` or `&`, a step's failure is lost."""
    folders = {parent(each.step.source) for each in script.inner or ()}
    names = (f"pre{script.name}", script.name, f"post{script.name}")
    texts = (package_scripts.scripts(project.files, folder).get(name, "") for folder in folders for name in names)
    return not any(map(has_separators, texts))


def _sources(project: Project, folders: Sequence[str]) -> Iterator[list[Call]]:
    files = project.files
    yield project.ci
    for folder in folders:
        names = filter(_MAY_HOLD_CHECKS.fullmatch, package_scripts.scripts(files, folder))
        scripts = [follow(files, package_scripts.start(files, folder, name)) for name in names]
        yield [call for call in scripts if _IS_A_CHECK.fullmatch(call.name)]
        yield from ([call] for call in (*scripts, *project.tasks(folder, _MAY_HOLD_CHECKS)))


def _is_run(folder: str, tool: str, earlier: set[tuple[str, str]], taken: set[tuple[str, str]]) -> bool:
    reads_below = linters.is_known(tool) and tool not in _STOPS_AT_A_PACKAGE
    runs = taken if tool in _RUN_ONCE else earlier
    return any((place, tool) in runs for place in (upwards(folder) if reads_below else [folder]))


def _in(project: Project, call: Call) -> Iterator[Check]:
    step = call.step
    if step.conditional and not linters.is_judged_by_output(step):
        return
    if call.inner is None:
        if linters.checking_form(step):
            yield _of_program(project, step)
    elif _is_best_whole(call) and _may_run_whole(project, call):
        runs = frozenset((each.folder, linters.linter(each) or each.line) for each in programs.working(call))
        choice = Choice(step.folder, " ".join(step.words), call.inner[0].step.source, for_a_linter(step.env))
        yield Check(choice, runs, frozenset((each.folder, each.line) for each in programs.working(call)))
    else:
        for inner in call.inner:
            yield from _in(project, inner)


def _is_best_whole(call: Call) -> bool:
    """A script that is one check runs by its name. So does one that has more to it than the checks that we know."""
    working = programs.working(call)
    if not (call.name and call.step.is_plain) or any(map(programs.runner_language, working)):
        return False
    if all(step.conditional for step in working):
        return False
    own = [each for each in call.inner or () if not any(part.name for part in each.walk())]
    direct = [step for each in own for step in programs.working(each)]
    if (
        len(working) == 1
        and direct
        and call.step.program in package_scripts.MANAGERS
        and linters.only_checks(direct[0])
    ):
        return True
    is_wide = len({step.folder for step in working}) > MAX_PACKAGES_APART or package_scripts.is_orchestrated(call)
    has_more = any(not (linters.linter(step) and step.is_plain) for step in direct)
    return (has_more or is_wide) and bool(_IS_A_CHECK.fullmatch(call.name))


def _may_run_whole(project: Project, call: Call) -> bool:
    working = programs.working(call)
    fixing = [step for step in working if linters.changes_files(step)]
    why = programs.objection(call) or ("it fixes files" if fixing else None)
    if why and not any(map(linters.checking_form, working)):
        project.pass_over(replace(call.step, source=working[0].source), why)
    return not why


def _of_program(project: Project, step: Step) -> Check:
    files, command = project.files, linters.checking_form(step) or " ".join(step.words)
    runs = frozenset([(step.folder, linters.linter(step) or command)])
    # Bundler and Yarn's Plug'n'Play put nothing on PATH.
    if step.program in ("rubocop", "standardrb") and files.nearest(step.folder, "Gemfile"):
        command = f"bundle exec {command}"
    elif step.source.endswith("package.json") and package_scripts.is_plug_and_play(files, step.folder):
        command = f"yarn exec {command}"
    choice = Choice(step.folder, command, step.source, for_a_linter(step.env))
    return Check(choice, runs, frozenset([(step.folder, step.line)]), linters.changes_files(step))
