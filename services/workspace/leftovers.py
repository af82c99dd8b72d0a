"""Frees the disk of what the sandboxes of dead sessions left. It writes nothing, so it works on a full disk."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.inside.scratch import RESERVE_BYTES

PASSING = ("root", "tmp", "home", "passing")
"""The parts of a workspace's folder that no later sandbox uses."""
_THROWAWAY = ("checks+", "setup+")


def free_leftovers(cache: Path) -> None:
    """Blocks. A workspace's ignored files and installations are kept for `resume`, unless the disk is nearly full."""
    for session in cache.glob("sessions/*"):
        with suppress(OSError):
            descriptor = os.open(session, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_nearly_full = shutil.disk_usage(session).free < 2 * RESERVE_BYTES
                _free(session, is_all=is_nearly_full or session.name.startswith("visit-"))
            finally:
                os.close(descriptor)


def _free(session: Path, *, is_all: bool) -> None:
    age = session.stat()
    for workspace in [*session.glob("[!.]*/"), *(session.glob(".layer-*") if is_all else ())]:
        is_whole = is_all or workspace.name.startswith(_THROWAWAY)
        for place in [workspace] if is_whole else [workspace / name for name in PASSING]:
            remove_folder(place)
    # Its time says how long the session has been idle.
    os.utime(session, ns=(age.st_atime_ns, age.st_mtime_ns))
