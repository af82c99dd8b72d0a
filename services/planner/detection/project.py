"""What a repository says that it runs, and the packages that it is made of."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from wakeline.services.kit.paths import upwards
from wakeline.services.planner.detection import programs, shell
from wakeline.services.planner.detection.files import Files, is_within, may_be_package
from wakeline.services.planner.detection.programs import linter
from wakeline.services.planner.detection.sources import ci, just, make, package_scripts, python_tasks, wrappers
from wakeline.services.planner.detection.steps import TOO_INVOLVED, Call, Choice, Step, portable

MAX_PACKAGES_APART = 30
"""A script that reaches more packages than this is run whole."""
BY_NAMES = "the names of its test files"
NO_TESTS = "it has no test files"

_TEST_TASK = re.compile(
    r"(test:)?(py|tests?|unit|test[:_-]?unit|unit[_-]?tests?|pytest)|(backend|python)[_-]tests?|test[_-](backend|python)"
)


@dataclass(frozen=True)
class Package:
    language: str
    folder: str
    tests: Sequence[Choice] = ()
    """Empty if it has none, or if the suite of a package above it runs them."""
    usual_checks: Sequence[Step] = ()
    """What its settings imply. They run unless the project names its own way to run that tool."""
    name: str = ""
    mentions: frozenset[str] = field(default_factory=frozenset)
    """The names and the relative paths in its manifests, among which are its dependencies."""
    drawback: str = ""
    """Why its tests run only if no others were found."""


class Project:
    """Only the packages at or below `scope` count."""

    def __init__(self, files: Files, scope: str) -> None:
        self.files = files
        self.scope = scope
        self.passed_over: list[str] = []
        self._tasks: dict[tuple[str, re.Pattern[str]], list[Call]] = {}

    def folders_with(self, *names: str) -> list[str]:
        """Each comes before those inside it."""
        return self.eligible(self.files.folders_with(*names))

    def eligible(self, folders: Iterable[str]) -> list[str]:
        return sorted(each for each in set(folders) if is_within(each, self.scope) and may_be_package(each, self.scope))

    def has(self, folder: str) -> bool:
        return bool(self.eligible([folder])) and (not folder or bool(self.files.under(folder)))

    @cached_property
    def ci(self) -> list[Call]:
        """The steps that need no secret. Those with no service beside them come first."""
        return [call for _, call in self._ci_by_job]

    def ci_before(self, call: Call) -> list[Call]:
        """The earlier steps of the same job."""
        place = next(place for place, each in enumerate(self.ci) if each is call)
        return [each for job, each in self._ci_by_job[:place] if job == self._ci_by_job[place][0]]

    def call_of(self, choice: Choice) -> Call:
        start = Step(choice.source, choice.folder)
        return Call(start, tuple(follow(self.files, step) for step in shell.read(choice.command, start)))

    @cached_property
    def _ci_by_job(self) -> list[tuple[tuple[str, str], Call]]:
        found = []
        steps = (*ci.github_steps(self.files), *ci.gitlab_steps(self.files))
        for each in sorted(steps, key=lambda each: each.step.has_services):
            call = follow(self.files, each.step)
            if not each.needs_secret:
                found.append((each.job, call))
            elif any(programs.runner_language(step) or linter(step) for step in call.programs):
                self.pass_over(each.step, "it is given a secret")
        return found

    def tasks(self, folder: str, names: re.Pattern[str]) -> list[Call]:
        """The folder's recipes, targets, environments and scripts that have such a name."""
        if (folder, names) not in self._tasks:
            named = (
                words
                for words in self._task_starts(folder)
                if names.fullmatch(words[-1].rpartition("/")[2].removesuffix(".sh"))
            )
            self._tasks[folder, names] = [follow(self.files, Step("", folder, words)) for words in named]
        return self._tasks[folder, names]

    def ci_runs(self, language: str, folder: str) -> list[tuple[Call, Step]]:
        """Each start of a test runner there, with the step of CI that leads to it."""
        return self._ci_runs.get((language, folder), [])

    def runs(self, language: str, folder: str) -> list[Step]:
        """Each start of a test runner there. Those of CI come first."""
        own = (step for place in upwards(folder) for call in self.tasks(place, _TEST_TASK) for step in call.programs)
        declared = [step for step in own if step.folder == folder and programs.runner_language(step) == language]
        return [*(step for _, step in self.ci_runs(language, folder)), *declared]

    def pass_over(self, step: Step, why: str) -> None:
        where = f" in {step.source}" if step.source else ""
        self.passed_over.append(f"Passed over `{' '.join(step.words[:4])}`{where}: {why}.")

    @cached_property
    def _ci_runs(self) -> dict[tuple[str, str], list[tuple[Call, Step]]]:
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


def shared_variables(envs: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Those that every run has. One that only some runs have makes a variant of the suite."""
    first, *others = [portable(env) for env in envs] or [{}]
    return {name: value for name, value in first.items() if all(env.get(name) == value for env in others)}


def plainest(folder: str, commands: Sequence[tuple[str, Step]], otherwise: Choice) -> Choice:
    """Of the ways in which the project runs a suite, the first with the fewest options."""
    if not commands:
        return otherwise
    command, step = min(commands, key=lambda each: (each[1].conditional, len(each[0].split())))
    alike = (other.env for same, other in commands if same == command and other.source == step.source)
    return Choice(folder, command, step.source, shared_variables(alike))


def mentioned_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[\w@./-]+", text))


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


def follow(files: Files, step: Step) -> Call:
    return _Follower(files).follow(step, ())


@dataclass
class _Follower:
    files: Files
    calls: int = 0

    def follow(self, step: Step, callers: tuple[tuple[str, str], ...]) -> Call:
        self.calls += 1
        if (step.folder, step.line) in callers:
            return Call(step, ())
        if len(callers) > MAX_DEPTH or self.calls > MAX_CALLS:
            return Call(step.running([TOO_INVOLVED]))
        if not (started := next(filter(None, (read(self.files, step) for read in _READERS)), None)):
            return Call(step)
        name, steps = started
        return Call(step, tuple(self.follow(each, (*callers, (step.folder, step.line))) for each in steps), name)
