"""A tool call from start to result: use the tool, take a snapshot, and tell the agent what it should know."""

import os
import re
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from wakeline.contracts.agent import FileEdited, ToolCompleted, ToolUse
from wakeline.contracts.model import session as model
from wakeline.contracts.settings import Limits
from wakeline.contracts.tools.base import Tool
from wakeline.contracts.tools.submissions import Finish
from wakeline.contracts.tools.table import TOOLS
from wakeline.contracts.tools.workspace import Bash, Edit, Write
from wakeline.contracts.workspace import FileDiff, FileProblems
from wakeline.services.kit.text import clip, one_line
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.environments.setup_commands import NotReady
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.sandboxes.sandbox import Declined, SandboxLost
from wakeline.services.workspace.snapshots.byproducts import has_a_byproducts_name, is_scratch
from wakeline.services.workspace.snapshots.changes import IGNORED, describe
from wakeline.services.workspace.tools.results import ToolOutput
from wakeline.services.workspace.tools.shell import Shell
from wakeline.services.workspace.tools.shell_writes import Target, needs_a_scan, written_by
from wakeline.services.workspace.tools.toolbox import Toolbox
from wakeline.services.workspace.workspace import StepChanges, Workspace

MAX_EDIT_EVENTS = 50
MAX_DIFF_CHARS = 3950
"""With the note on what is left out, a diff stays within 4,000."""
MAX_DIFFS_BYTES = 300_000
MAX_NOTE_CHARS = 4000
INTERRUPTED = (
    "This command was interrupted: Wakeline stopped while it ran, and it was not run again. Its changes to files were "
    "rolled back, except to files that git ignores, and background jobs have ended. Run it again if you still need it."
)
SANDBOX_FAILED = "The sandbox failed during this call ({})."
ROLLED_BACK = " The files are back as they were before it."
CLOSED = "The workspace has been closed."
ASKED = "A person is being asked, and you will be told the answer."
CROSS_DEVICE = "Invalid cross-device link"
MOVE_INSTEAD = "[Some folders of this sandbox cannot be renamed in one step, as `git mv` tries to. Use `mv`.]"
NO_NETWORK = "Do without it: in this session, agents reach no host."
NOT_ASKED = (
    "Do without it. For a package that the task needs, run the package manager's install command in the foreground, "
    "with nothing after it: if it fails, a person is asked, once for each host."
)
_SERVED = sorted((name for name in TOOLS if TOOLS[name].served_by == "workspace"), key=lambda n: not TOOLS[n].read_only)


def objection(use: ToolUse, recorded: model.WorkspaceState) -> str | None:
    """Why a call cannot be tried at all."""
    allowed = [name for name in _SERVED if TOOLS[name].read_only or recorded.task_id is not None]
    if recorded.released:
        return CLOSED
    if use.tool not in allowed:
        return f"{use.tool} cannot be used here. This workspace has {', '.join(allowed)}."
    return fault_in_arguments(use)


def fault_in_arguments(use: ToolUse) -> str | None:
    try:
        TOOLS[use.tool].arguments.model_validate(use.input)
    except ValidationError as error:
        return "The arguments are not valid: " + "; ".join(f"{each['loc']}: {each['msg']}" for each in error.errors())
    return None


def with_current_root(use: ToolUse, former_roots: Collection[str], root: str) -> ToolUse:
    """After a repository has moved, an agent may still use its former path, so a file's path is rewritten."""
    for name in ("file_path", "path") if former_roots else ():
        path = PurePosixPath(str(use.input.get(name)))
        nearest = max(filter(path.is_relative_to, (root, *former_roots)), key=len, default=root)
        if nearest != root:
            return use.model_copy(update={"input": {**use.input, name: str(root / path.relative_to(nearest))}})
    return use


def notes_on_former_roots(use: ToolUse, former_roots: Collection[str], root: str) -> list[str]:
    """A command is never rewritten, since a path in it may be text that it writes."""
    command = str(use.input.get("command", ""))
    named = (each for each in sorted(former_roots) if re.search(rf"{re.escape(each)}(?![\w.-])", command))
    return [f"[The repository has moved from {former} to {root}.]" for former in named]


def notes_on_lock_files(edited: Sequence[str], setup: str | None, folder: str) -> list[str]:
    """The set-up is not run again here, since that would end the agent's jobs, and most such edits do not need it."""
    if not setup or not (locks := layers.lock_files(edited, setup, folder)):
        return []
    note = f"[{locks[0]} changed, so the checks will run the set-up again. To have its result here too, run: {setup}]"
    return [clip(note, MAX_NOTE_CHARS)]


def note_on_start(failure: NotReady) -> str:
    return f"[When this sandbox started, {failure}\n{failure.printed}]"


def note_on_network(reasons: Iterable[str], sequel: str) -> str:
    return f"[The network was refused: {clip(' '.join(reasons), MAX_NOTE_CHARS)} {sequel}]"


async def run_call(
    use: ToolUse,
    state: State,
    workspace: Workspace,
    clone: Clone,
    limits: Limits,
    environ: Mapping[str, str],
) -> tuple[ToolCompleted, StepChanges]:
    started, secrets = time.monotonic(), workspace.log.secrets
    recorded = state.session.workspaces[use.workspace_id or ""]
    is_throwaway = state.sandbox_of(use) != use.workspace_id
    places = Path(clone.repository.root), workspace.launch.root
    placeholders = workspace.placeholders(state.shown, secrets)
    shell = Shell.of(workspace, environ, limits, state, use)
    toolbox = Toolbox(workspace.log, workspace.sandbox, shell, secrets, *places, placeholders)
    before = unsettled = state.unsettled.get(recorded.task_id) or FileProblems()
    try:
        tool = TOOLS[use.tool].arguments.model_validate(use.input)
        notes = await shell.saved.provide(use)
        if TOOLS[use.tool].read_only or is_throwaway:
            answer, changes = await toolbox.use(tool), StepChanges()
        else:
            await workspace.omissions.start(before)
            answer, changes = await _change_files(tool, toolbox, workspace, state.session, recorded.task_id)
            unsettled = workspace.omissions.unsettled(secrets)
        answer = replace(answer, text="\n".join([answer.text, *notes, *shell.notes_on_paths(use, answer)]))
    except (SandboxLost, Declined) as error:
        await workspace.stop()
        text = SANDBOX_FAILED.format(error) + ("" if is_throwaway else ROLLED_BACK)
        answer, changes = ToolOutput(text, is_error=True), StepChanges()
    result = use.result(
        answer.text.encode(errors="replace").decode(),
        output_kind=answer.kind,
        is_error=answer.is_error,
        exit_code=answer.exit_code,
        images=answer.images,
        folder=answer.folder,
        tree=None if is_throwaway else changes.snapshot.tree if changes.snapshot else recorded.tree,
        snapshot=changes.snapshot,
        seconds=round(time.monotonic() - started, 3),
        left_out=changes.left_out if TOOLS[use.tool].is_final else (),
        unsettled=None if unsettled == before else unsettled,
    )
    return result, changes


async def _change_files(
    tool: Tool, toolbox: Toolbox, workspace: Workspace, session: model.Session, task_id: str | None
) -> tuple[ToolOutput, StepChanges]:
    omissions, is_an_edit = workspace.omissions, isinstance(tool, Write | Edit)
    written, wanted = _written_paths(tool, toolbox, workspace), wanted_of(session, task_id)
    for path, is_forced in written:
        if is_an_edit or is_forced or not has_a_byproducts_name(path):
            await omissions.watch(path, is_forced=is_forced, is_scratch=not is_forced and is_scratch(path, wanted))
    started = time.monotonic()
    answer = await toolbox.use(tool)
    command = tool.command if isinstance(tool, Bash) else ""
    scans = needs_a_scan(command, time.monotonic() - started, len(workspace.entries))
    if not answer.is_error:
        omissions.rewritten(each.path for each in written)
    elif written and not session.settings.coder_calls_tools:
        # In whole-file mode the model reads no results, so the failed write is recorded as a loss.
        omissions.refused(written[0].path, one_line(answer.text, 400))
    if (is_last := isinstance(tool, Finish)) or "git" in command:
        await workspace.check_submodules()
    changes = await workspace.snapshot(toolbox.secrets, toolbox.placeholders, is_last=is_last, full_scan=scans)
    is_lost = is_an_edit and changes.snapshot is None and any(each.reason != IGNORED for each in changes.left_out)
    return replace(answer, text=with_notes_on(changes, answer.text), is_error=answer.is_error or is_lost), changes


def wanted_of(session: model.Session, task_id: str | None) -> str:
    """The goal and the task, whose words say which files are part of the work."""
    if (task := session.tasks.get(task_id or "")) is None:
        return session.start.goal
    spec = task.spec
    return "\n".join([session.start.goal, spec.title, spec.description, *spec.acceptance, *spec.files])


def with_notes_on(changes: StepChanges, output: str) -> str:
    notes = [describe(changes.left_out), *(f"[{each.path} is now {each.fault}. Mend it.]" for each in changes.broken)]
    return "\n".join(filter(None, [output, clip("\n".join(filter(None, notes)), MAX_NOTE_CHARS)]))


def _written_paths(tool: Tool, toolbox: Toolbox, workspace: Workspace) -> list[Target]:
    """The files that the call names and writes, by their paths in the tree."""
    if isinstance(tool, Write | Edit):
        named = [Target(tool.file_path)]
    else:
        named = written_by(tool.command) if isinstance(tool, Bash) else []
    start = toolbox.shell.folder if isinstance(tool, Bash) else workspace.working_folder
    places = (os.path.relpath(start / toolbox.sandbox_path(each.path), toolbox.root) for each in named)
    found = (each._replace(path=path) for each, path in zip(named, places, strict=True))
    return [each for each in found if each.path.partition("/")[0] not in (".", "..")]


def edit_events(use: ToolUse, diffs: Sequence[tuple[FileDiff, str]]) -> list[FileEdited]:
    edits, room = [], MAX_DIFFS_BYTES
    for file, patch in diffs[:MAX_EDIT_EVENTS]:
        edit = FileEdited(
            agent_id=use.agent_id,
            task_id=use.task_id,
            call_id=use.call_id,
            diff=clip(patch, MAX_DIFF_CHARS),
            clipped=len(patch) > MAX_DIFF_CHARS,
            **file.model_dump(exclude={"binary"}),
        )
        room -= len(edit.model_dump_json().encode())
        edits.append(edit if room > 0 else edit.model_copy(update={"diff": "", "clipped": True}))
    return edits
