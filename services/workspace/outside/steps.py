"""Takes the snapshot after a call that an outside agent ran itself."""

import os

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.agent_process import Share
from wakeline.contracts.workspace import FileProblems
from wakeline.services.workspace.decisions import State
from wakeline.services.workspace.sandboxes.defaults import is_within
from wakeline.services.workspace.snapshots.byproducts import is_scratch
from wakeline.services.workspace.tools import calls
from wakeline.services.workspace.tools.shell_writes import needs_a_scan
from wakeline.services.workspace.workspace import StepChanges, Workspace


async def take_in(
    use: ToolUse, result: ToolCompleted, share: Share, workspace: Workspace, state: State
) -> tuple[ToolCompleted, StepChanges]:
    """The result with its snapshot, and what has changed."""
    secrets, omissions = workspace.log.secrets, workspace.omissions
    recorded = state.session.workspaces[use.workspace_id or ""]
    before = state.unsettled.get(recorded.task_id) or FileProblems()
    await omissions.start(before)
    if use.tool in ("Write", "Edit") and not result.is_error and isinstance(named := use.input.get("file_path"), str):
        path = _in_tree(named, workspace)
        if path.isprintable() and path.partition("/")[0] not in (".", ".."):
            omissions.wrote(path, is_scratch=is_scratch(path, calls.wanted_of(state.session, recorded.task_id)))
    only, but = ([_in_tree(each, workspace) for each in paths] for paths in share)

    def is_its_own(path: str) -> bool:
        return _is_among(path, only) if only else not _is_among(path, but)

    placeholders = workspace.placeholders(state.shown, secrets)
    # The step that ends a turn is none of these, so a pause or a hand-over comes after a scan.
    is_plain = use.tool in ("Bash", "Write", "Edit")
    scans = not is_plain or needs_a_scan(str(use.input.get("command", "")), result.seconds, len(workspace.entries))
    changes = await workspace.snapshot(secrets, placeholders, full_scan=scans, takes=is_its_own)
    unsettled = omissions.unsettled(secrets)
    fields = {
        "output": calls.with_notes_on(changes, result.output),
        "tree": changes.snapshot.tree if changes.snapshot else recorded.tree,
        "snapshot": changes.snapshot,
        "unsettled": None if unsettled == before else unsettled,
    }
    return result.model_copy(update=fields), changes


def _in_tree(named: str, workspace: Workspace) -> str:
    return os.path.relpath(workspace.working_folder / named, workspace.launch.root)


def _is_among(path: str, named: list[str]) -> bool:
    """A tree cannot hold a file and a folder of one name, so a change from one to the other is taken whole."""
    return is_within(path, named) or any(is_within(each, [path]) for each in named)
