"""Bash and Monitor: an agent's commands, the folder that they run in, and the files that hold their long output."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex

from wakeline.contracts.agent import ToolUse, exit_code_line
from wakeline.contracts.settings import Limits
from wakeline.contracts.tools import MONITOR_TAIL_BYTES, Bash, Monitor
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.failures import SAVED, clip_output, failures_in, with_note
from wakeline.services.workspace.inside.capture import SAVED_END_BYTES
from wakeline.services.workspace.sandboxes import output
from wakeline.services.workspace.sandboxes.activation import FOLDER_FILE_VARIABLE
from wakeline.services.workspace.sandboxes.sandbox import Declined, JobStatus, Sandbox
from wakeline.services.workspace.tools.results import MAX_OUTPUT_CHARS, ToolOutput
from wakeline.services.workspace.tools.text_files import ToolError
from wakeline.services.workspace.workspace import Workspace

MAX_COMMAND_BYTES = 131_071
"""The most that Linux takes as one argument."""
EARLIER_FAILURES_CHARS = 6000
_FOREGROUND = "foreground"
_SAVED_NAME = re.compile(r"/wakeline-output/((?:[0-9a-f]{8}|job\d+)\.log)")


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
    scratch: str

    @classmethod
    def of(
        cls, workspace: Workspace, environ: Mapping[str, str], limits: Limits, jobs: int, folder: str | None
    ) -> "Shell":
        """`folder` is as `ToolCompleted` has it, or None before the agent's first command."""
        root, start = workspace.launch.root, workspace.working_folder
        places = root, start, start if folder is None else root / folder, workspace.launch.environ["TMPDIR"]
        return cls(workspace.sandbox, environ, workspace.log.secrets, limits, jobs, *places)

    async def bash(self, tool: Bash) -> ToolOutput:
        if len(tool.command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise ToolError(
                f"A command can have at most {MAX_COMMAND_BYTES:,} bytes, so this one was not run. "
                "Put long text or a long script in a file with Write."
            )
        job = str(self.jobs) if tool.run_in_background else _FOREGROUND
        environ = {**self.environ, **({} if tool.run_in_background else {FOLDER_FILE_VARIABLE: self._folder_file})}
        try:
            await self.sandbox.start(job, tool.command, environ, folder=None if self._is_at_start else str(self.folder))
        except Declined:
            if (folder := await self._folder_now()) == self.folder:
                raise
            text = f"The command was not run, since Bash's folder {self.folder} is gone. Bash is now in {folder}."
            return ToolOutput(text, is_error=True, folder=self._recorded(folder))
        if tool.run_in_background:
            return ToolOutput(f"Started background job with id {self.jobs}. Follow it with Monitor.")
        return await self._result(min(tool.timeout or self.limits.command_seconds, self.limits.check_seconds))

    async def _result(self, seconds: float) -> ToolOutput:
        status = await self.sandbox.wait(_FOREGROUND, seconds, then_kill=True)
        whole = output.text_of(status.output, self.secrets).rstrip("\n")
        text = whole or "(no output)"
        if status.output.omitted or len(whole) > MAX_OUTPUT_CHARS:
            note = await self._save(_FOREGROUND, token_hex(4), status)
            text = with_note(clip_output(whole, MAX_OUTPUT_CHARS - len(note) - 1), note)
        if status.killed:
            text += f"\n[Timed out after {seconds:g} s, and was stopped. Raise timeout, or use run_in_background.]"
        else:
            text += exit_code_line(status.exit_code)
        if (folder := await self._folder_now()) != self.folder:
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
            lines.append(await self._save(tool.id, f"job{tool.id}", status))
            # The line in which the tail starts is judged whole.
            earlier = whole[: len(whole) - len(tail) + len(tail.partition("\n")[0])]
            lines += [f"earlier failures:\n{found}"] if (found := failures_in(earlier, EARLIER_FAILURES_CHARS)) else []
        return ToolOutput("\n".join([*lines, f"output:\n{tail}" if tail else "output: none"]))

    async def with_notes(self, use: ToolUse, answer: ToolOutput) -> ToolOutput:
        """Says so if a call names a saved output that is gone, or may have meant a path from Bash's folder."""
        notes = []
        path = str(use.input.get("file_path") or use.input.get("path") or "")
        for name in sorted(set(_SAVED_NAME.findall(f"{path} {use.input.get('command', '')}")))[:3]:
            if not json.loads(await self.sandbox.ask("stamps", patterns=[saved := f"{self._outputs}/{name}"])):
                why = "saved outputs go when the sandbox restarts, and the oldest go when there are many"
                notes.append(f"[{saved} is gone: {why}. Run its command again.]")
        is_in_doubt = use.tool in ("Write", "Edit") or answer.is_error or answer.kind == "no_match"
        is_a_file_tool = use.tool in ("Read", "Write", "Edit", "Glob", "Grep")
        if is_a_file_tool and is_in_doubt and not self._is_at_start and not path.startswith("/"):
            notes.append(f"[The path was taken as {self.start / path[:500]}, and not from Bash's folder.]")
        return replace(answer, text="\n".join([answer.text, *notes]))

    async def _save(self, job: str, name: str, status: JobStatus) -> str:
        path = f"{self._outputs}/{name}.log"
        try:
            await self.sandbox.ask("save_output", job=job, path=path)
        except Declined as declined:
            return f"[The rest of this output could not be saved: {declined}.]"
        is_whole = len(status.output.head) + status.output.omitted + len(status.output.tail) <= 2 * SAVED_END_BYTES
        held = "all of it" if is_whole else f"{SAVED_END_BYTES >> 20} MB of each end, and the failures between"
        return f"{SAVED}{path} ({held}).]"

    async def _folder_now(self) -> Path:
        found = await self.sandbox.ask("last_folder", record=self._folder_file, otherwise=str(self.folder))
        return Path(found.decode(errors="replace"))

    def _recorded(self, folder: Path) -> str:
        """A folder of the tree is named from the root, since the repository may move before a resume."""
        return "/".join(folder.relative_to(self.root).parts) if folder.is_relative_to(self.root) else str(folder)

    @property
    def _is_at_start(self) -> bool:
        return self.folder == self.start

    @property
    def _folder_file(self) -> str:
        return f"{self.scratch}/.wakeline-folder"

    @property
    def _outputs(self) -> str:
        return f"{self.scratch}/wakeline-output"


def _status(status: JobStatus) -> str:
    if status.exit_code is None:
        return "running"
    if status.killed:
        return "killed"
    return f"{'failed' if status.exit_code else 'completed'} (exit code {status.exit_code})"
