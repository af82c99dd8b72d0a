"""The test and lint commands, run in a workspace that holds nothing but the tree."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from secrets import token_hex

from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested, CommandResult, TestResults
from wakeline.event_store.client import Log
from wakeline.services.kit.text import clip, without_passes
from wakeline.services.workspace.checks import results, runners
from wakeline.services.workspace.checks.coverage import read_coverage
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.sandboxes.sandbox import Declined, JobStatus
from wakeline.services.workspace.workspace import Workspace

UNDERWAY_SECONDS = 3
MAX_OUTPUT_CHARS = 12_000
MAX_PARSED_BYTES = 16_000_000
MAX_FAILING = 50
MAX_NAME_CHARS = 1000


async def run_checks(
    checker: "Checker", request: ChecksRequested, underway: Callable[[], Awaitable[None]]
) -> ChecksCompleted:
    test = await checker.test(request.test, underway, request.only) if request.test else None
    lint = await checker.lint(request.lint) if request.lint else None
    return ChecksCompleted(**request.subject, test=test, lint=lint)


@dataclass(frozen=True)
class Checker:
    log: Log
    workspace: Workspace
    env: Mapping[str, str]
    seconds: int

    async def test(
        self, command: str, underway: Callable[[], Awaitable[None]], only: Sequence[str] = ()
    ) -> CommandResult:
        sandbox, folder = self.workspace.sandbox, f"{self.workspace.launch.environ['TMPDIR']}/wakeline-{token_hex(4)}"
        invocation = runners.invocation(command, self.workspace.environ(self.env), folder, only)
        for path, content in invocation.files.items():
            await sandbox.ask("write", content, path=path)
        await sandbox.start("test", invocation.command, invocation.environ, MAX_PARSED_BYTES)
        status = await sandbox.wait("test", min(UNDERWAY_SECONDS, self.seconds))
        if status.exit_code is None:
            await underway()
            status = await sandbox.wait("test", self.seconds - status.seconds, then_kill=True)
        result = self._result(command, status)
        await sandbox.ask("stop_all")
        printed = output.plain(status.output.head + status.output.tail, self.log.secrets)
        if not status.killed and not status.output.omitted:
            junit, reports = await self._read(runners.pytest_report(folder)), list[bytes]()
            while (report := await self._read(runners.node_report(folder, len(reports)))) is not None:
                reports.append(report)
            if tests := await asyncio.to_thread(results.read_results, printed, junit, self.workspace.entries, reports):
                result = await self._with_tests(result, tests)
        if result.failing and len(printed) > MAX_OUTPUT_CHARS:
            result = result.model_copy(update={"output": clip(without_passes(printed), MAX_OUTPUT_CHARS)})
        found = {"no_tests": results.found_no_tests(result, printed), "coverage": read_coverage(printed)}
        old_builds = await asyncio.to_thread(self.workspace.site.old_builds)
        return result.model_copy(update=found | {"old_builds": tuple(old_builds[:MAX_FAILING])})

    async def _read(self, path: str) -> bytes | None:
        try:
            return await self.workspace.sandbox.ask("read", path=path)
        except Declined:
            return None

    async def lint(self, command: str) -> CommandResult:
        await self.workspace.sandbox.start("lint", command, self.workspace.environ(self.env))
        return self._result(command, await self.workspace.sandbox.wait("lint", self.seconds, then_kill=True))

    def _result(self, command: str, status: JobStatus) -> CommandResult:
        assert status.exit_code is not None
        self.workspace.require_room()
        printed = output.shown(status.output, output.line_by_line(self.log.secrets), MAX_OUTPUT_CHARS)
        return CommandResult(
            command=command,
            exit_code=status.exit_code,
            timed_out=status.killed,
            seconds=round(status.seconds, 3),
            output=printed,
            cannot_run=None if status.killed else results.why_not_executed(status.exit_code, printed),
        )

    async def _with_tests(self, result: CommandResult, tests: results.Results) -> CommandResult:
        tests = self.log.secrets.mask_data(tests)
        failing = [name[:MAX_NAME_CHARS] for name, status in tests.items() if status == "failed"]
        return result.model_copy(
            update={
                "results": await self.log.put(TestResults(tests=tests).model_dump_json().encode()),
                "counts": results.count(tests),
                "failing": tuple(failing[:MAX_FAILING]),
                "cannot_run": None,
            }
        )
