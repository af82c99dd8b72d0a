"""Bash and Monitor: an agent's commands, and the folder that they run in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from wakeline.contracts.agent import ToolUse, exit_code_line
from wakeline.contracts.settings import Limits
from wakeline.contracts.tools.workspace import MONITOR_TAIL_BYTES, Bash, Monitor
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.failures import clip_output, failures_in, with_note
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.sandboxes.sandbox import Declined, JobStatus, Sandbox
from wakeline.services.workspace.tools.results import MAX_OUTPUT_CHARS, ToolOutput
from wakeline.services.workspace.tools.saved_outputs import SavedOutputs
from wakeline.services.workspace.tools.text_files import ToolError
from wakeline.services.workspace.workspace import Workspace

MAX_COMMAND_BYTES = 131_071
"""The most that Linux takes as one argument."""
EARLIER_FAILURES_CHARS = 6000
_FOREGROUND = "foreground"


@dataclass(frozen=True)
class Shell:
    sandbox: Sandbox
    environ: Mapping[str, str]
    secrets: Secrets
    limits: Limits
    jobs: int
    """How many background jobs were asked for, this call included."""
    root: Path
    start: Path
    """The working directory, where an agent's first command and every file tool's relative path start."""
    folder: Path
    """Where this agent's last command ended."""
    saved: SavedOutputs

    @classmethod
    def of(
        cls, workspace: Workspace, environ: Mapping[str, str], limits: Limits, state: State, use: ToolUse
    ) -> "Shell":
        root, start, folder = workspace.launch.root, workspace.working_folder, state.folders.get(use.agent_id)
        saved = SavedOutputs(workspace.sandbox, workspace.log, workspace.launch.environ["TMPDIR"], state.check_outputs)
        jobs, places = (
            state.jobs.get(state.sandbox_of(use), 0),
            (root, start, start if folder is None else root / folder),
        )
        return cls(workspace.sandbox, environ, workspace.log.secrets, limits, jobs, *places, saved)

    async def bash(self, tool: Bash) -> ToolOutput:
        if len(tool.command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise ToolError(
                f"A command can have at most {MAX_COMMAND_BYTES:,} bytes, so this one was not run. "
                "Put long text or a long script in a file with Write."
            )
        given = None if self._is_at_start else str(self.folder)
        seconds = min(tool.timeout or self.limits.command_seconds, self.limits.check_seconds)
        try:
            if tool.run_in_background:
                await self.sandbox.start(str(self.jobs), tool.command, self.environ, folder=given)
                return ToolOutput(f"Started background job with id {self.jobs}. Follow it with Monitor.")
            status = await self.sandbox.run(_FOREGROUND, tool.command, self.environ, seconds, folder=given, follow=True)
        except Declined:
            nearest = await self.sandbox.ask("nearest_folder", folder=str(self.folder))
            if (folder := Path(nearest.decode(errors="replace"))) == self.folder:
                raise
            text = f"The command was not run, since Bash's folder {self.folder} is gone. Bash is now in {folder}."
            return ToolOutput(text, is_error=True, folder=self._recorded(folder))
        return await self._result(status, seconds)

    async def _result(self, status: JobStatus, seconds: float) -> ToolOutput:
        whole = output.text_of(status.output, self.secrets).rstrip("\n")
        text = whole or "(no output)"
        if status.output.omitted or len(whole) > MAX_OUTPUT_CHARS:
            note = await self.saved.save(_FOREGROUND, token_hex(4), status.output)
            text = with_note(clip_output(whole, MAX_OUTPUT_CHARS - len(note) - 1), note)
        if status.killed:
            text += f"\n[Timed out after {seconds:g} s, and was stopped. Raise timeout, or use run_in_background.]"
        else:
            text += exit_code_line(status.exit_code)
        if (folder := Path(os.fsencode(status.folder or self.folder).decode(errors="replace"))) != self.folder:
            aside = "" if folder == self.start else f" The other tools' relative paths still start at {self.start}."
            text += f"\n[Bash is now in {folder}.{aside}]"
        elif status.exit_code and not self._is_at_start:
            text += f"\n[Bash is in {folder}.]"
        return ToolOutput(text, status.exit_code != 0, status.exit_code, folder=self._recorded(folder))

    async def monitor(self, tool: Monitor) -> ToolOutput:
        if tool.id not in map(str, range(1, self.jobs + 1)):
            raise ToolError(f"There is no job {tool.id[:50]!r}. Bash gives an id when run_in_background is set.")
        try:
            seconds = min(tool.wait_seconds, self.limits.check_seconds)
            status = await self.sandbox.wait(tool.id, seconds, pattern=tool.pattern)
        except Declined as declined:
            if declined.missing:
                raise ToolError(f"Job {tool.id} was lost when the sandbox restarted. Start it again.") from declined
            raise
        whole = output.text_of(status.output, self.secrets)
        tail = output.last_bytes(whole, min(tool.tail_bytes, MONITOR_TAIL_BYTES))
        lines = [f"status: {_status(status)}", f"elapsed: {status.seconds:.1f} s"]
        if tool.pattern:
            lines.append(f"pattern: {'matched' if status.matched else 'not matched'}")
        if tail != whole:
            lines.append(await self.saved.save(tool.id, f"job{tool.id}", status.output))
            # The line in which the tail starts is judged whole.
            earlier = whole[: len(whole) - len(tail) + len(tail.partition("\n")[0])]
            lines += [f"earlier failures:\n{found}"] if (found := failures_in(earlier, EARLIER_FAILURES_CHARS)) else []
        return ToolOutput("\n".join([*lines, f"output:\n{tail}" if tail else "output: none"]))

    def notes_on_paths(self, use: ToolUse, answer: ToolOutput) -> list[str]:
        """Says so if a file tool's call may have meant a path from Bash's folder."""
        path = str(use.input.get("file_path") or use.input.get("path") or "")
        is_in_doubt = use.tool in ("Write", "Edit") or answer.is_error or answer.kind == "no_match"
        is_a_file_tool = use.tool in ("Read", "Write", "Edit", "Glob", "Grep")
        if is_a_file_tool and is_in_doubt and not self._is_at_start and not path.startswith("/"):
            return [f"[The path was taken as {self.start / path[:500]}, and not from Bash's folder.]"]
        return []

    def _recorded(self, folder: Path) -> str:
        """A folder of the tree is named from the root, since the repository may move before a resume."""
        return "/".join(folder.relative_to(self.root).parts) if folder.is_relative_to(self.root) else str(folder)

    @property
    def _is_at_start(self) -> bool:
        return self.folder == self.start


def _status(status: JobStatus) -> str:
    if status.exit_code is None:
        return "running"
    if status.killed:
        return "killed"
    return f"{'failed' if status.exit_code else 'completed'} (exit code {status.exit_code})"
