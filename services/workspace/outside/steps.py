"""Takes the snapshot after a call that an outside agent ran itself."""

import os

from wakeline.contracts.agent import FileEdited, ToolCompleted, ToolUse
from wakeline.contracts.workspace import FileProblems
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.snapshots.byproducts import is_scratch
from wakeline.services.workspace.tools import calls
from wakeline.services.workspace.workspace import Workspace


async def take_in(
    use: ToolUse, result: ToolCompleted, workspace: Workspace, state: State
) -> tuple[ToolCompleted, list[FileEdited]]:
    """The result with its snapshot, and an event for each file that changed."""
    secrets, omissions = workspace.log.secrets, workspace.omissions
    recorded = state.session.workspaces[use.workspace_id or ""]
    before = state.unsettled.get(recorded.task_id) or FileProblems()
    await omissions.start(before)
    if use.tool in ("Write", "Edit") and not result.is_error and isinstance(named := use.input.get("file_path"), str):
        path = os.path.relpath(workspace.working_folder / named, workspace.launch.root)
        if path.isprintable() and path.partition("/")[0] not in (".", ".."):
            omissions.wrote(path, is_scratch=is_scratch(path, calls.wanted_of(state.session, recorded.task_id)))
    changes = await workspace.snapshot(secrets, workspace.placeholders(state.shown, secrets))
    unsettled = omissions.unsettled(secrets)
    fields = {
        "output": calls.with_notes_on(changes, result.output),
        "tree": changes.snapshot.tree if changes.snapshot else recorded.tree,
        "snapshot": changes.snapshot,
        "unsettled": None if unsettled == before else unsettled,
    }
    return result.model_copy(update=fields), calls.edit_events(use, changes.diffs)
