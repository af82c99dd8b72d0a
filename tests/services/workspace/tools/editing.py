"""Calls Edit on a file's content, with no sandbox."""

from wakeline.contracts.tools.workspace import Edit
from wakeline.event_store.secrets import Secrets
from wakeline.services.workspace.tools.edits import edited


def edit(content, old=None, new=None, *, path="a.txt", **arguments):
    """The new content, and what the agent is told."""
    return edited(content, Edit(file_path=path, old_string=old, new_string=new, **arguments), Secrets())


def pairs(*edits):
    return [{"old_string": old, "new_string": new} for old, new in edits]
