"""One run of one part of the test command: what is set up for it, and what it reports."""

import asyncio
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from wakeline.services.workspace.checks import reports, runner_output
from wakeline.services.workspace.checks.parts import Part
from wakeline.services.workspace.checks.reports import Naming, Report, Watch
from wakeline.services.workspace.checks.runners import Hooks
from wakeline.services.workspace.workspace import Workspace


@dataclass(frozen=True)
class SuiteRun:
    part: Part
    _hooks: Hooks
    _paths: Collection[str]
    _naming: Naming
    _named: Watch
    """For `test_report`."""
    _usual: Watch
    _hooked: Watch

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
        hooks = Hooks(folder, workspace.launch.python, workspace.entries if is_hooked else ())
        naming = Naming(root, here, part.folder)
        # The names in a project's own report need not be those by which its runner chooses.
        for path, content in hooks.files([] if test_report else list(map(naming.for_the_runner, only))).items():
            await sandbox.ask("write", content, path=path)
        named = [posixpath.join(here, start, test_report) for start in {"", part.folder}] if test_report else []
        usual = reports.usual_places(workspace.entries, root)
        watches = [await Watch.begin(sandbox, patterns) for patterns in (named, usual, [hooks.reports])]
        return cls(part, hooks, workspace.entries, naming, *watches)

    def command(self, first: Sequence[str]) -> str:
        return self._hooks.command(self.part, first)

    async def report(self, output: str) -> tuple[Report | None, bool]:
        """Of every runner that the part started, as one, or None. With whether it was given hooks to no purpose."""
        junit = await self._named.written()
        is_named = bool(junit)
        hooked, output = ({}, "") if junit else (await self._hooked.written(), output)
        if not junit:
            usual = await self._usual.written()
            junit = {path: usual[path] for path in usual if reports.is_the_projects_own(path, self._naming.root)}

        def read() -> Report | None:
            found = [*map(reports.from_hook, hooked.values()), *map(reports.from_junit, junit.values())]
            found += runner_output.from_output(output, self._paths)
            if all(each.unheard for each in found):
                return None
            tests = [(self._naming.of(name), status) for each in found for name, status in each.tests]
            return Report(tests, stopped=any(each.stopped for each in found))

        report = await asyncio.to_thread(read)
        return report, bool(self._hooks.programs) and (is_named or report is None)
