"""A repository's packages, and the commands that its CI and task files run, followed down to their programs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from wakeline.services.kit.paths import upwards
from wakeline.services.planner.detection import programs, shell
from wakeline.services.planner.detection.files import RepoFiles, is_within, may_be_package
from wakeline.services.planner.detection.programs import linter
from wakeline.services.planner.detection.sources import ci, just, make, package_scripts, python_tasks, wrappers
from wakeline.services.planner.detection.steps import TOO_INVOLVED, CallTree, CommandChoice, ShellStep, portable

MAX_PACKAGES_APART = 30
"""A script that reaches more packages than this is run whole."""
BY_NAMES = "the names of its test files"
NO_TESTS = "it has no test files"

_TEST_TASK = re.compile(
    r"(test:)?(py|tests?|unit|test[:_-]?unit|unit[_-]?tests?|pytest)|(backend|python)[_-]tests?|test[_-](backend|python)"
)
MAX_DEPTH = 16
MAX_CALLS = 5_000

_READERS = (
    *(source.started_by for source in (package_scripts, make, just)),
    python_tasks.started_by_tox,
    python_tasks.started_by_nox,
    python_tasks.started_by,
    wrappers.started_by_script,
    wrappers.started_by_wrapper,
)


@dataclass(frozen=True)
class RepoPackage:
    language: str
    folder: str
    tests: Sequence[CommandChoice] = ()
    """The commands of its suite. Empty if it has none, or if the suite of a package above it runs its tests."""
    usual_checks: Sequence[ShellStep] = ()
    """The linters that its config files imply. Each runs unless the project has its own command for that tool."""
    name: str = ""
    mentions: frozenset[str] = frozenset()
    """The names and the relative paths in its manifests, among which are its dependencies."""
    drawback: str = ""
    """If not empty, its suite is a last resort, and this says why."""


class Project:
    """The view of a repository from the folder `scope`. Only the packages at or below that folder count."""

    def __init__(self, files: RepoFiles, scope: str) -> None:
        self.files = files
        self.scope = scope
        self.passed_over: list[str] = []
        self._tasks: dict[tuple[str, re.Pattern[str]], list[CallTree]] = {}

    def folders_with(self, *names: str) -> list[str]:
        """The possible packages that have one of these files. A folder comes before those inside it."""
        return self.eligible(self.files.folders_with(*names))

    def eligible(self, folders: Iterable[str]) -> list[str]:
        return sorted(each for each in set(folders) if is_within(each, self.scope) and may_be_package(each, self.scope))

    def has(self, folder: str) -> bool:
        return bool(self.eligible([folder])) and (not folder or bool(self.files.under(folder)))

    @cached_property
    def ci(self) -> list[CallTree]:
        """The CI steps that need no secret. Those of jobs without services come first."""
        return [call for _, call in self._ci_by_job]

    def ci_before(self, call: CallTree) -> list[CallTree]:
        """The earlier steps of the same job."""
        place = next(place for place, each in enumerate(self.ci) if each is call)
        return [each for job, each in self._ci_by_job[:place] if job == self._ci_by_job[place][0]]

    def call_of(self, choice: CommandChoice) -> CallTree:
        start = ShellStep(choice.source, choice.folder)
        return CallTree(start, tuple(follow(self.files, step) for step in shell.read(choice.command, start)))

    @cached_property
    def _ci_by_job(self) -> list[tuple[tuple[str, str], CallTree]]:
        found = []
        steps = (*ci.github_steps(self.files), *ci.gitlab_steps(self.files))
        for each in sorted(steps, key=lambda each: each.step.has_services):
            call = follow(self.files, each.step)
            if not each.needs_secret:
                found.append((each.job, call))
            elif any(programs.runner_language(step) or linter(step) for step in call.programs):
                self.pass_over(each.step, "it is given a secret")
        return found

    def tasks(self, folder: str, names: re.Pattern[str]) -> list[CallTree]:
        """The folder's recipes, targets, environments and scripts that have such a name."""
        if (folder, names) not in self._tasks:
            starts = self._task_starts(folder)
            named = (words for words in starts if names.fullmatch(words[-1].rpartition("/")[2].removesuffix(".sh")))
            self._tasks[folder, names] = [follow(self.files, ShellStep("", folder, words)) for words in named]
        return self._tasks[folder, names]

    def ci_runs(self, language: str, folder: str) -> list[tuple[CallTree, ShellStep]]:
        """Each run of a test runner in the folder by CI, as the top-level CI step and the runner's own step."""
        return self._ci_runs.get((language, folder), [])

    def ci_variables(self, language: str, folder: str) -> dict[str, str]:
        return shared_variables(step.env for _, step in self.ci_runs(language, folder))

    def runs(self, language: str, folder: str) -> list[ShellStep]:
        """Each run of a test runner in the folder, by CI first and then by the project's test tasks."""
        own = (step for place in upwards(folder) for call in self.tasks(place, _TEST_TASK) for step in call.programs)
        declared = [step for step in own if step.folder == folder and programs.runner_language(step) == language]
        return [*(step for _, step in self.ci_runs(language, folder)), *declared]

    def pass_over(self, step: ShellStep, why: str) -> None:
        where = f" in {step.source}" if step.source else ""
        self.passed_over.append(f"Passed over `{' '.join(step.words[:4])}`{where}: {why}.")

    @cached_property
    def _ci_runs(self) -> dict[tuple[str, str], list[tuple[CallTree, ShellStep]]]:
        found = defaultdict(list)
        for call in self.ci:
            for step in call.programs:
                if language := programs.runner_language(step):
                    found[language, step.folder].append((call, step))
        return found

    def _task_starts(self, folder: str) -> Iterator[tuple[str, ...]]:
        files = self.files
        if found := python_tasks.tox_config(files, folder):
            yield from (("tox", "-e", name) for name in found.environments)
        yield from (("nox", "-s", name) for name in python_tasks.nox_sessions(files, folder))
        yield from python_tasks.scripts(files, folder)
        yield from (("just", name) for name in just.recipes(files, folder))
        yield from (("make", name) for name in make.targets(files, folder))
        for place in ("scripts", "script"):
            paths = (path.removeprefix(f"{folder}/") for path in files.under(f"{folder}/{place}".lstrip("/")))
            yield from ((path,) for path in paths if path.count("/") == 1)


def follow(files: RepoFiles, first: ShellStep) -> CallTree:
    """Expands a step through scripts, targets and wrappers, down to the programs that it starts."""
    numbers = count(1)

    def expand(step: ShellStep, callers: tuple[tuple[str, str], ...]) -> CallTree:
        number = next(numbers)
        if (step.folder, step.line) in callers:
            return CallTree(step, ())
        if len(callers) > MAX_DEPTH or number > MAX_CALLS:
            return CallTree(step.running([TOO_INVOLVED]))
        if not (started := next(filter(None, (read(files, step) for read in _READERS)), None)):
            return CallTree(step)
        name, steps = started
        return CallTree(step, tuple(expand(each, (*callers, (step.folder, step.line))) for each in steps), name)

    return expand(first, ())


def shared_variables(envs: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The portable variables that all these runs share. One that only some have selects a variant of the suite."""
    first, *others = [portable(env) for env in envs] or [{}]
    return {name: value for name, value in first.items() if all(env.get(name) == value for env in others)}


def simplest_run(folder: str, commands: Sequence[tuple[str, ShellStep]], otherwise: CommandChoice) -> CommandChoice:
    """Of the ways in which the project runs a suite, the first with the fewest options."""
    if not commands:
        return otherwise
    command, step = min(commands, key=lambda each: (each[1].conditional, len(each[0].split())))
    alike = (other.env for same, other in commands if same == command and other.source == step.source)
    return CommandChoice(folder, command, step.source, shared_variables(alike))


def mentioned_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[\w@./-]+", text))
