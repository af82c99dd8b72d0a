"""Chooses the lint: the project's linters, formatters, type checkers and pre-commit hooks, each as its own group."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from wakeline.services.kit.command_groups import has_separators
from wakeline.services.kit.manifests import table
from wakeline.services.kit.paths import parent, upwards
from wakeline.services.planner.detection import programs, shell
from wakeline.services.planner.detection.files import RepoFiles, items, string, strings
from wakeline.services.planner.detection.project import MAX_PACKAGES_APART, Project, RepoPackage, follow
from wakeline.services.planner.detection.sources import package_scripts
from wakeline.services.planner.detection.steps import CallTree, CommandChoice, ShellStep, for_a_linter

_KIND = (
    r"(lint(ing|ers?)?|format(ting)?|fmt|prettier|eslint|style|typ(es?|ing)|tsc|typescript|mypy|pyright|flake8|ruff"
    r"|pep8|vet|clippy)"
)
_NOT_FIXING = r"(?!.*(fix|write|watch|staged|commit|update|build|gen))"
_IS_A_CHECK = re.compile(
    rf"{_NOT_FIXING}(lint|lint[:_-].+|type[:_-]?check(:.+)?|(check|test)[:_-]?{_KIND}|{_KIND}[:_-]?check)"
)
"""A script with such a name counts as lint, whatever program it runs."""
_MAY_HOLD_CHECKS = re.compile(rf"{_IS_A_CHECK.pattern}|{_NOT_FIXING}(check|check[:_-].+|test|{_KIND})")
_RUN_ONCE = ("cargo clippy", "cargo fmt", "golangci-lint", "go vet", "rubocop")
"""Only the first run of these tools is kept, since further runs only try other features or platforms."""
_STOPS_AT_A_PACKAGE = ("tsc", "mypy", "pyright", "tsd", "golangci-lint", "go vet", "gofmt")
PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
_NO_CHECK_OF_A_TREE = re.compile(
    r"no-commit-to-branch|.*-docker|(uv|poetry|pdm)-(lock|export|sync|install).*|pip-(compile|audit)|.*safety.*|lychee.*"
    r"|.*link-?check.*|go-mod-(tidy|vendor).*|.*auto-?update.*|pre-commit-update|.*trufflehog|ggshield.*"
)


class _LintCheck(NamedTuple):
    choice: CommandChoice
    runs: frozenset[tuple[str, str]]
    """The (folder, tool) pairs that the check runs."""
    steps: frozenset[tuple[str, str]]
    """The (folder, command) pairs that the check runs, as the project wrote them."""
    is_rewritten: bool = False
    """The project runs this tool to fix files, so the command was rewritten to only check them."""


def choose(project: Project, packages: Sequence[RepoPackage], *, runs_their_tests: bool) -> list[CommandChoice]:
    """For each tool in a folder, the first source that runs it decides how. What a suite runs is not run again."""
    suites = [project.call_of(each) for package in packages for each in package.tests] if runs_their_tests else []
    calls = (call for suite in suites for call in suite.inner or ())
    in_tests = {(step.folder, step.line) for call in calls for step in _deciding_steps(project, call)}
    folders = sorted({project.scope, *(package.folder for package in packages)})
    hook_runs, beside_hooks = _pre_commit_runs(project, folders)
    written = [[check for call in calls for check in _checks_in(project, call)] for calls in _sources(project, folders)]
    written.append([check for call in beside_hooks for check in _checks_in(project, call)])
    sources = [
        *([check for check in source if not check.is_rewritten] for source in written),
        *([check] for source in written for check in source if check.is_rewritten),
        *([_of_program(project, step)] for package in packages for step in package.usual_checks),
    ]
    chosen: dict[tuple[str, str], CommandChoice] = {}
    taken: set[tuple[str, str]] = set()
    for source in filter(None, sources):
        earlier = set(taken)
        for choice, runs, steps, _ in source:
            if project.has(choice.folder) and not all(_is_covered(*run, earlier, taken) for run in runs):
                if steps <= in_tests:
                    project.passed_over.append(f"Passed over the lint `{choice.command}`: the test script runs it.")
                else:
                    chosen.setdefault((choice.folder, choice.command), choice)
                taken |= runs
    # Hooks may rewrite files, so they go last.
    return [*chosen.values(), *hook_runs]


def _deciding_steps(project: Project, call: CallTree) -> Iterator[ShellStep]:
    """The steps of a test script whose failure fails the tests. A step that fixes files does not count."""
    step = call.step
    if call.inner is None and not (step.conditional or programs.changes_files(step)):
        yield step
    elif call.name and step.program in package_scripts.MANAGERS and _is_a_chain(project, call):
        yield from (inner for each in call.inner or () for inner in _deciding_steps(project, each))


def _is_a_chain(project: Project, script: CallTree) -> bool:
    """Whether only `&&` joins the script's steps. After `;` or `&`, a step's failure is lost."""
    folders = {parent(each.step.source) for each in script.inner or ()}
    names = (f"pre{script.name}", script.name, f"post{script.name}")
    texts = (package_scripts.scripts(project.files, folder).get(name, "") for folder in folders for name in names)
    return not any(map(has_separators, texts))


def _sources(project: Project, folders: Sequence[str]) -> Iterator[list[CallTree]]:
    files = project.files
    yield project.ci
    for folder in folders:
        names = filter(_MAY_HOLD_CHECKS.fullmatch, package_scripts.scripts(files, folder))
        scripts = [follow(files, package_scripts.start(files, folder, name)) for name in names]
        yield [call for call in scripts if _IS_A_CHECK.fullmatch(call.name)]
        yield from ([call] for call in (*scripts, *project.tasks(folder, _MAY_HOLD_CHECKS)))


def _is_covered(folder: str, tool: str, earlier: set[tuple[str, str]], taken: set[tuple[str, str]]) -> bool:
    reads_below = programs.is_linter(tool) and tool not in _STOPS_AT_A_PACKAGE
    runs = taken if tool in _RUN_ONCE else earlier
    return any((place, tool) in runs for place in (upwards(folder) if reads_below else [folder]))


def _checks_in(project: Project, call: CallTree) -> Iterator[_LintCheck]:
    step = call.step
    if step.conditional and not programs.is_judged_by_output(step):
        return
    if call.inner is None:
        if programs.checking_form(step):
            yield _of_program(project, step)
    elif _is_best_whole(call) and _may_run_whole(project, call):
        runs = frozenset((each.folder, programs.linter(each) or each.line) for each in programs.working(call))
        choice = CommandChoice(step.folder, " ".join(step.words), call.inner[0].step.source, for_a_linter(step.env))
        yield _LintCheck(choice, runs, frozenset((each.folder, each.line) for each in programs.working(call)))
    else:
        for inner in call.inner:
            yield from _checks_in(project, inner)


def _is_best_whole(call: CallTree) -> bool:
    """Whether to run a script by its name: it is a single check, or does more than the linters that we know."""
    working = programs.working(call)
    if not (call.name and call.step.is_plain) or any(map(programs.runner_language, working)):
        return False
    if all(step.conditional for step in working):
        return False
    own = [each for each in call.inner or () if not any(part.name for part in each.walk())]
    direct = [step for each in own for step in programs.working(each)]
    is_one_script = len(working) == 1 and call.step.program in package_scripts.MANAGERS
    if is_one_script and direct and programs.only_checks(direct[0]):
        return True
    is_wide = len({step.folder for step in working}) > MAX_PACKAGES_APART or package_scripts.is_orchestrated(call)
    has_more = any(not (programs.linter(step) and step.is_plain) for step in direct)
    return (has_more or is_wide) and bool(_IS_A_CHECK.fullmatch(call.name))


def _may_run_whole(project: Project, call: CallTree) -> bool:
    working = programs.working(call)
    fixing = [step for step in working if programs.changes_files(step)]
    why = programs.objection(call) or ("it fixes files" if fixing else None)
    if why and not any(map(programs.checking_form, working)):
        project.pass_over(replace(call.step, source=working[0].source), why)
    return not why


def _of_program(project: Project, step: ShellStep) -> _LintCheck:
    files, command = project.files, programs.checking_form(step) or " ".join(step.words)
    runs = frozenset([(step.folder, programs.linter(step) or command)])
    # Bundler and Yarn's Plug'n'Play put nothing on PATH.
    if step.program in ("rubocop", "standardrb") and files.nearest(step.folder, "Gemfile"):
        command = f"bundle exec {command}"
    elif step.source.endswith("package.json") and package_scripts.is_plug_and_play(files, step.folder):
        command = f"yarn exec {command}"
    choice = CommandChoice(step.folder, command, step.source, for_a_linter(step.env))
    return _LintCheck(choice, runs, frozenset([(step.folder, step.line)]), programs.changes_files(step))


@dataclass(frozen=True)
class _Hook:
    id: str
    is_usable: bool
    steps: list[ShellStep]
    """The hook's commands, if the config itself gives its `entry`."""
    takes_files: bool


def _hooks(files: RepoFiles, folder: str) -> Iterator[_Hook]:
    """The hooks in the folder's pre-commit config that run at the commit stage."""
    config, start = files.data(folder, PRE_COMMIT_CONFIG), ShellStep(posixpath.join(folder, PRE_COMMIT_CONFIG), folder)
    for hook in (table(hook) for repo in items(config.get("repos")) for hook in items(table(repo).get("hooks"))):
        name, language = string(hook.get("id")), string(hook.get("language"))
        stages = strings(hook.get("stages") or config.get("default_stages")) or ["commit"]
        if re.fullmatch(r"[^,]+", name) and not {"commit", "pre-commit"}.isdisjoint(stages):
            is_usable = not (_NO_CHECK_OF_A_TREE.fullmatch(name) or language.startswith("docker"))
            entry = "" if language in ("fail", "pygrep") else string(hook.get("entry"))
            steps = shell.read(" ".join([entry, *strings(hook.get("args"))]), start) if entry else []
            yield _Hook(name, is_usable, steps, takes_files=hook.get("pass_filenames") != "false")


def _pre_commit_runs(project: Project, folders: Sequence[str]) -> tuple[list[CommandChoice], list[CallTree]]:
    """The commands that run pre-commit, and the skipped hooks' own commands, which may hold a usable check."""
    files = project.files
    program = "prek" if any(step.program == "prek" for call in project.ci for step in call.programs) else "pre-commit"
    choices, beside = [], []
    for folder in folders:
        found, source = list(_hooks(files, folder)), posixpath.join(folder, PRE_COMMIT_CONFIG)
        skipped = [hook for hook in found if not _is_offline_check(project, hook)]
        for hook in skipped:
            beside += [follow(files, step.running([*step.words, *["."] * hook.takes_files])) for step in hook.steps]
        if names := list(dict.fromkeys(hook.id for hook in skipped)):
            why = "they test, install, need the network or judge no file"
            project.passed_over.append(f"Passed over the hooks {', '.join(names)} in {source}: {why}.")
        if len(skipped) < len(found):
            skip = f"SKIP={shlex.quote(','.join(names))} " if names else ""
            # pre-commit works from the repository's root, wherever it is started.
            config = f" --config {PRE_COMMIT_CONFIG}" if folder else ""
            choices.append(CommandChoice(folder, f"{skip}{program} run --all-files{config}", source))
    return choices, beside


def _is_offline_check(project: Project, hook: _Hook) -> bool:
    calls = [follow(project.files, step) for step in hook.steps]
    tests = any(programs.runner_language(step) for call in calls for step in call.programs)
    return hook.is_usable and not (tests or any(map(programs.objection, calls)))
