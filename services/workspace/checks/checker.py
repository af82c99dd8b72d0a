"""Runs the test and lint commands part by part, in a workspace that holds only the tree under check."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from secrets import token_hex
from typing import NamedTuple

from wakeline.contracts.check_results import LEADING_FAILURES, CommandResult, TestResults
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested
from wakeline.event_store.client import Log
from wakeline.services.kit.command_groups import groups, tolerated
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.git_cancellation import run_cancellable
from wakeline.services.kit.suite_output import without_passes
from wakeline.services.workspace.checks import messages, reports, runner_output
from wakeline.services.workspace.checks.parts import (
    LEAST_OUTPUT_CHARS,
    MAX_FAILING,
    MAX_OUTPUT_CHARS,
    Part,
    as_one,
    parts_by_group,
)
from wakeline.services.workspace.checks.suite_run import SuiteRun
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.sandboxes import output, progress
from wakeline.services.workspace.sandboxes.sandbox import Declined, JobStatus
from wakeline.services.workspace.workspace import Workspace

UNDERWAY_SECONDS = 3
MAX_PARSED_BYTES = 16_000_000
MAX_STORED_CHARS = 1_000_000
MAX_NAME_CHARS = 1000

_OF_A_CI_SERVICE = re.compile(
    r"(\.github/workflows|\.(forgejo|gitea)/workflows|\.circleci|\.buildkite|\.woodpecker)/.+\.ya?ml"
    r"|(\.gitlab-ci|\.travis|\.drone|\.woodpecker|\.?appveyor|bitbucket-pipelines)\.ya?ml|Jenkinsfile"
)
_READS_CI = r"""["']CI["']|[.$]CI\b|[{(] *CI\b|\b[iI][sn][-_]?[cC][iI]\b|ci-info"""
_RUNNERS_READ_CI = r"\.only\b|[sS]napshots?\w*!?\(|snaps\.Match"
"""With `CI` set, runners refuse a focused test and a snapshot that is not committed."""
_READS_HOOK_VARIABLES = (
    r"""PYTHONPATH|NODE_OPTIONS|RUBYOPT|["']PATH["']|[.${]PATH\b|sys\.(meta_)?path\b|sitecustomize"""
    r"""|\bprintenv\b|(^|[ (`])env *($|[|>)`])|\bcommand -v\b|\bwhich\(|[(`]which """
    r"|\b(os\.environ|process\.env|ENV)($|[ ,;:)}]|\.(items|keys|values|copy|to_h|each))|[eE]nviron\(\)|env::vars"
)
_NEVER_RUN = ("*.md", "*.rst", "*.txt", "*.lock", "*-lock.*", "*.min.js", ".github/workflows")


@dataclass(frozen=True)
class TreeCopy:
    """The tree that a checker's workspace holds, and a way to reset the workspace to it."""

    clone: Clone
    tree: str
    renew: Callable[[], Awaitable[None]]
    """Starts the workspace again, with nothing that an earlier run has left."""


@dataclass(frozen=True)
class _PartResult:
    result: CommandResult
    tests: Sequence[reports.Case] = ()
    had_idle_hooks: bool = False

    def updated(self, **fields: object) -> "_PartResult":
        return replace(self, result=self.result.model_copy(update=fields))


class _CommandRun(NamedTuple):
    result: CommandResult
    tests: TestResults
    suspects: set[Part]
    """The parts that failed and got no report from the hooks, so the hooks themselves may be the cause."""

    @property
    def failures(self) -> set[str]:
        parts = (part.title for part in self.result.each_part if not part.passed)
        return {*parts, *(name for name, status in self.tests.tests.items() if status == "failed")}


_Announce = Callable[[], Awaitable[None]]
_Attempt = Callable[[Collection[Part]], Awaitable[_CommandRun]]
"""Runs the whole command once, with the hooks turned off for the given parts."""
_Run = Callable[[Part, str, Sequence[str]], Awaitable[_PartResult]]
"""Runs one part, given a scratch folder for Wakeline's own files and shell commands to run before it."""


@dataclass(frozen=True)
class Checker:
    log: Log
    workspace: Workspace
    env: Mapping[str, str]
    seconds: int
    """The time limit for each part of a command."""
    test_report: str | None = None

    async def run(self, request: ChecksRequested, copy: TreeCopy, underway: _Announce) -> ChecksCompleted:
        unannounced = [underway]
        test = await self.test(request.test, copy, unannounced, request.only) if request.test else None
        if request.test and request.lint and set(map(tolerated, groups(request.lint))) & set(groups(request.test)):
            # The lint repeats a build that ran before the tests. One that failed there could pass on its leftovers.
            await copy.renew()
        # A planner must hear of tests that fail, but need not wait for a slow lint after tests that pass.
        lint = await self.lint(request.lint, unannounced if test and test.passed else None) if request.lint else None
        return ChecksCompleted(**request.subject, test=test, lint=lint, surroundings=tuple(self.workspace.launch.notes))

    async def test(
        self, command: str, copy: TreeCopy, unannounced: list[_Announce], only: Sequence[str] = ()
    ) -> CommandResult:
        attempt = partial(self._attempt, command, unannounced, only)
        search = partial(may_differ_in_ci, copy.clone, copy.tree, self.workspace.entries, command, self.env)
        searching = asyncio.create_task(run_cancellable(lambda: not only and search()))
        try:
            result, tests, _ = await self._with_or_without_hooks(command, copy, attempt)
            in_ci = await searching
        finally:
            searching.cancel()
        await self.workspace.sandbox.ask("stop_all")
        blob = await self.log.put(tests.model_dump_json(exclude_defaults=True).encode()) if tests.tests else None
        old_builds = await asyncio.to_thread(self.workspace.backend.old_builds)
        return result.model_copy(
            update={"results": blob, "old_builds": tuple(old_builds[:MAX_FAILING]), "may_differ_in_ci": in_ci}
        )

    async def lint(self, command: str, unannounced: list[_Announce] | None = None) -> CommandResult:
        async def run(part: Part, _: str, first: Sequence[str]) -> _PartResult:
            environ = self.workspace.environ(self.env)
            await self.workspace.sandbox.start("lint", part.command_line(*first), environ)
            status = await self._wait_for("lint", unannounced)
            return await self._with_whole_output("lint", status, _PartResult(self._result(part.group, status)))

        return (await self._in_parts(command, run))[0]

    async def command(self, command: str, seconds: float) -> CommandResult:
        """Runs it whole and with no hooks, as an agent's Bash would."""
        status = await self.workspace.sandbox.run("command", command, self.workspace.environ(self.env), seconds)
        return self._result(command, status)

    async def _with_or_without_hooks(self, command: str, copy: TreeCopy, attempt: _Attempt) -> _CommandRun:
        """Tests under an unknown runner see the hooks' variables. If those make them fail, they run without hooks."""

        async def again(without_hooks: Collection[Part]) -> _CommandRun:
            await copy.renew()
            return await attempt(without_hooks)

        parts = list(chain(*await parts_by_group(command, self.read))) if self.test_report else []
        if len(parts) == 1:
            bare = await attempt(parts)
            if bare.tests.tests or bare.result.cannot_run or bare.result.timed_out:
                return bare
            # The command wrote no `test_report` (it may come from `--test`), so the hooks have to name its tests.
            hooked = await again(())
            return hooked if hooked.result.passed == bare.result.passed else bare
        first = await attempt(())
        if not first.suspects or not await asyncio.to_thread(may_see_hooks, copy.clone, copy.tree, command):
            return first
        bare = await again(first.suspects)
        # A flaky suite also does better on a second run, but then it does not fail alike on a third.
        is_due_to_hooks = bare.failures < first.failures and (await again(())).failures == first.failures
        return bare if is_due_to_hooks else first

    async def _attempt(
        self, command: str, unannounced: list[_Announce], only: Sequence[str], without_hooks: Collection[Part]
    ) -> _CommandRun:
        suspects = set[Part]()

        async def run(part: Part, folder: str, first: Sequence[str]) -> _PartResult:
            is_hooked = part not in without_hooks
            suite = await SuiteRun.prepare(self.workspace, part, folder, self.test_report, only, is_hooked=is_hooked)
            environ = self.workspace.environ(self.env)
            await self.workspace.sandbox.start("test", suite.hooks.command(part, first), environ, MAX_PARSED_BYTES)
            status = await self._wait_for("test", unannounced)
            ran = await self._with_whole_output("test", status, await self._read_results(suite, status))
            if ran.had_idle_hooks and not (ran.result.passed or ran.result.cannot_run or ran.result.no_tests):
                suspects.add(part)
            return ran

        return _CommandRun(*await self._in_parts(command, run), suspects)

    async def _in_parts(self, command: str, run: _Run) -> tuple[CommandResult, TestResults]:
        found: list[CommandResult] = []
        tests: reports.Results = {}
        said: dict[str, str] = {}
        tidied = partial(messages.tidied, secrets=self.log.secrets, folder=self.workspace.working_folder)
        for parts in await parts_by_group(command, self.read):
            for ran in await self._of_group(parts, run):
                failed = [each for each in reports.added(tests, ran.tests).items() if each[1].status == "failed"]
                said |= {name: tidied(case.message) for name, case in failed[: messages.MAX_MESSAGES] if case.message}
                failing = tuple(name[:MAX_NAME_CHARS] for name, _ in failed[:MAX_FAILING])
                first = {name: said[name] for name in failing[:LEADING_FAILURES] if name in said}
                found.append(ran.updated(failing=failing, messages=first).result)
        return as_one(command, found), TestResults(tests=tests, messages=said)

    async def _of_group(self, parts: Sequence[Part], run: _Run) -> list[_PartResult]:
        found: list[_PartResult] = []
        for part in parts:
            folder = f"{self.workspace.launch.environ['TMPDIR']}/wakeline-{token_hex(4)}"
            progress.note_start(f"{part.group}: {part.step.text}" if part.step else part.group)
            shell, mark = f"{folder}/script-shell", f"{folder}/script-shell-ran"
            if part.step and part.can_run_apart:
                await self.workspace.sandbox.ask("write", part.step.shell(mark).encode(), path=shell)
                ran = await run(part, folder, [part.step.selecting_shell(shell)])
                if found or await self.read(mark) is not None:
                    found.append(ran.updated(command=part.step.text, within=part.group))
                    continue
            else:
                ran = await run(part := Part(part.group, part.group), folder, [])
            if ran.result.passed and part.command != part.group:
                ran = await run(Part(part.group, part.group), f"{folder}-whole", [])
            # The package manager did not take our shell, so it ran the script as it is written.
            later = () if ran.result.passed or ran.result.cannot_run else parts[1:]
            return [ran.updated(unreached=tuple(each.step.text for each in later if each.step))]
        return found

    async def _wait_for(self, job: str, unannounced: list[_Announce] | None) -> JobStatus:
        status = await self.workspace.sandbox.wait(job, min(UNDERWAY_SECONDS, self.seconds))
        if status.exit_code is not None:
            return status
        if unannounced:
            await unannounced.pop()()
        return await self.workspace.sandbox.wait(job, self.seconds - status.seconds, then_kill=True)

    async def _read_results(self, suite: SuiteRun, status: JobStatus) -> _PartResult:
        result = await asyncio.to_thread(self._result, suite.part.group, status)
        printed = output.text_of(status.output, self.log.secrets)
        whole = "" if status.output.omitted else printed
        report, had_idle_hooks = (None, False) if status.killed else await suite.report(whole)
        tests = []
        # A run that stops short and exits with 0 must not pass on the tests that it did reach.
        if report and report.tests and not (report.stopped and result.passed):
            tests = [case._replace(name=self.log.secrets.mask(case.name)) for case in report.tests]
            counts = reports.count(case.status for case in tests)
            result = result.model_copy(update={"counts": counts, "cannot_run": None})
        if result.counts and result.counts["failed"] and len(printed) > MAX_OUTPUT_CHARS:
            clipped = await asyncio.to_thread(clip_output, without_passes(printed), MAX_OUTPUT_CHARS)
            result = result.model_copy(update={"output": clipped})
        is_empty = bool(report and not report.tests and not report.stopped)
        found = {
            "stopped_early": bool(report and report.stopped),
            "no_tests": runner_output.found_no_tests(result, printed, has_an_empty_report=is_empty),
            "coverage": runner_output.read_coverage(printed),
        }
        return _PartResult(result.model_copy(update=found), tests, had_idle_hooks)

    async def _with_whole_output(self, job: str, status: JobStatus, ran: _PartResult) -> _PartResult:
        if ran.result.passed or len(status.output.head) <= LEAST_OUTPUT_CHARS:
            return ran
        kept = await self.workspace.sandbox.more_output(job, status.output)
        text = await asyncio.to_thread(output.shown, kept, self.log.secrets, MAX_STORED_CHARS)
        return ran.updated(whole_output=await self.log.put(text.encode()))

    async def read(self, path: str) -> bytes | None:
        try:
            return await self.workspace.sandbox.ask("read", path=path)
        except Declined:
            return None

    def _result(self, command: str, status: JobStatus) -> CommandResult:
        assert status.exit_code is not None
        self.workspace.require_room()
        printed = output.shown(status.output, self.log.secrets, MAX_OUTPUT_CHARS)
        return CommandResult(
            command=command,
            exit_code=status.exit_code,
            timed_out=status.killed,
            seconds=round(status.seconds, 3),
            output=printed,
            cannot_run=None if status.killed else runner_output.why_not_executed(status.exit_code, printed),
        )


def may_differ_in_ci(clone: Clone, tree: str, paths: Collection[str], command: str, env: Mapping[str, str]) -> bool:
    """Whether the project has CI, leaves `CI` unset here, and has code that may react to that variable. Blocking."""
    is_set = "CI" in env or all(re.search(r"\bCI=", group) for group in groups(command))
    if is_set or not any(map(_OF_A_CI_SERVICE.fullmatch, paths)):
        return False
    return _tree_matches(clone, tree, f"{_READS_CI}|{_RUNNERS_READ_CI}")


def may_see_hooks(clone: Clone, tree: str, command: str) -> bool:
    """Whether the command or the tree may read a variable that the hooks set. Blocking."""
    return bool(re.search(_READS_HOOK_VARIABLES, command)) or _tree_matches(clone, tree, _READS_HOOK_VARIABLES)


def _tree_matches(clone: Clone, tree: str, pattern: str) -> bool:
    left_out = (f":!{each}" for each in _NEVER_RUN)
    return clone.git.finds("-I", "-E", "-e", pattern, tree, "--", *left_out)
