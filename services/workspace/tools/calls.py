"""A tool call from start to result: use the tool, take a snapshot, and say what changed."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from wakeline.contracts.agent import FileEdited, ToolCompleted, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.settings import Limits
from wakeline.contracts.tools import READ_ONLY_TOOLS, TOOLS, WORKSPACE_TOOLS, Edit, Write
from wakeline.contracts.workspace import FileDiff
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import clip
from wakeline.services.workspace.decisions import Recorded
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.git.clone import Clone
from wakeline.services.workspace.sandboxes.sandbox import Declined, SandboxLost
from wakeline.services.workspace.snapshots.changes import describe
from wakeline.services.workspace.tools.toolbox import Answer, Toolbox
from wakeline.services.workspace.workspace import Taken, Workspace

MAX_EDIT_EVENTS = 50
MAX_DIFF_CHARS = 4000
MAX_DIFFS_BYTES = 300_000
MAX_NOTE_CHARS = 4000
INTERRUPTED = (
    "This command was interrupted: Wakeline stopped while it ran, and it was not run again. Its changes to files were "
    "rolled back, except to files that git ignores, and background jobs have ended. Run it again if you still need it."
)
NOT_ASKED = (
    "Do without it. For a package that the task needs, run the package manager's install command in the foreground, "
    "with nothing after it: if it fails, a person is asked, once for each host."
)


def objection(use: ToolUse, recorded: Recorded) -> str | None:
    """Why a call cannot be tried at all."""
    allowed = READ_ONLY_TOOLS if recorded.task_id is None else WORKSPACE_TOOLS
    if recorded.released:
        return "The workspace has been closed."
    if use.tool not in allowed:
        return f"{use.tool} cannot be used here. This workspace has {', '.join(allowed)}."
    try:
        TOOLS[use.tool].model_validate(use.input)
    except ValidationError as error:
        return "The arguments are not valid: " + "; ".join(f"{each['loc']}: {each['msg']}" for each in error.errors())
    return None


def with_notes(events: list[Event], notes: Sequence[str]) -> list[Event]:
    """Add to what a call's result tells the agent."""
    result, *edits = events
    assert isinstance(result, ToolCompleted)
    return [result.model_copy(update={"output": "\n".join([result.output, *notes])}), *edits]


def mentioning_setup(events: list[Event], setup: str | None, folder: str) -> list[Event]:
    """Running the set-up again here would end the agent's jobs, and most edits of a manifest need none."""
    edited = [event.path for event in events if isinstance(event, FileEdited)]
    if not setup or not (locks := layers.lock_files(edited, setup, folder)):
        return events
    note = f"[{locks[0]} changed, so the checks will run the set-up again. To have its result here too, run: {setup}]"
    return with_notes(events, [clip(note, MAX_NOTE_CHARS)])


def refusal(reasons: Iterable[str], *, asked: bool) -> str:
    sequel = "A person is being asked, and you will be told the answer." if asked else NOT_ASKED
    return f"[The network was refused: {clip(' '.join(reasons), MAX_NOTE_CHARS)} {sequel}]"


def completed(use: ToolUse, answer: Answer, tree: str) -> ToolCompleted:
    return ToolCompleted(
        agent_id=use.agent_id,
        task_id=use.task_id,
        call_id=use.call_id,
        tool=use.tool,
        output=answer.text.encode(errors="replace").decode(),
        is_error=answer.is_error,
        exit_code=answer.exit_code,
        workspace_id=use.workspace_id,
        tree=tree,
        images=answer.images,
    )


async def run_call(
    use: ToolUse,
    recorded: Recorded,
    workspace: Workspace,
    clone: Clone,
    secrets: Secrets,
    limits: Limits,
    env: Mapping[str, str],
) -> list[Event]:
    started = time.monotonic()
    checkout, root = Path(clone.repository.root), workspace.launch.root
    toolbox = Toolbox(
        workspace.log, workspace.sandbox, workspace.environ(env), secrets, limits, checkout, root, recorded.jobs
    )
    try:
        tool = TOOLS[use.tool].model_validate(use.input)
        answer, taken = await toolbox.use(tool), Taken()
        if use.tool not in READ_ONLY_TOOLS:
            taken = await workspace.snapshot(secrets, is_last=use.tool == "finish")
            if taken.left_out:
                is_error = answer.is_error or (use.tool in ("Write", "Edit") and taken.snapshot is None)
                note = clip(describe(taken.left_out), MAX_NOTE_CHARS)
                answer = replace(answer, text=f"{answer.text}\n{note}", is_error=is_error)
            if not answer.is_error and (warning := await toolbox.warning(tool)):
                answer = replace(answer, text=f"{answer.text}\n{warning}")
                if isinstance(tool, Write | Edit):
                    workspace.written_in_vain.add(toolbox.place(tool.file_path))
    except (SandboxLost, Declined) as error:
        await workspace.stop()
        words = f"The sandbox failed during this call ({error}). The files are back as they were before it."
        answer, taken = Answer(words, is_error=True), Taken()
    result = completed(use, answer, taken.snapshot.tree if taken.snapshot else recorded.tree)
    seconds = round(time.monotonic() - started, 3)
    left_out = taken.left_out if use.tool == "finish" else ()
    update = {"snapshot": taken.snapshot, "seconds": seconds, "left_out": left_out}
    return [result.model_copy(update=update), *_edits(use, taken.diffs)]


def _edits(use: ToolUse, diffs: Sequence[tuple[FileDiff, str]]) -> list[FileEdited]:
    edits, room = [], MAX_DIFFS_BYTES
    for file, patch in diffs[:MAX_EDIT_EVENTS]:
        edit = FileEdited(
            agent_id=use.agent_id,
            task_id=use.task_id,
            call_id=use.call_id,
            diff=clip(patch, MAX_DIFF_CHARS - 50),
            **file.model_dump(exclude={"binary"}),
        )
        room -= len(edit.model_dump_json().encode())
        edits.append(edit if room > 0 else edit.model_copy(update={"diff": ""}))
    return edits
