"""The folder in which an agent's command ended, as its shell recorded it (see sandboxes/activation.py)."""

import os
from contextlib import suppress

from wakeline.services.workspace.inside import files

MAX_RECORD_BYTES = 8192


class LastFolder:
    def __init__(self, start: str) -> None:
        self._start = start.rstrip("/")
        self._record = f"{os.environ['TMPDIR']}/.wakeline-folder"
        self._folder = self._previous = ""

    def follow(self, folder: str) -> dict[str, str]:
        """The variables for a command that starts in `folder` and is to be followed."""
        if folder != self._folder:
            self._folder, self._previous = folder, ""
        return {"WAKELINE_FOLDER_FILE": self._record, "OLDPWD": self._previous}

    def read(self) -> str:
        with suppress(OSError, ValueError):
            record = os.fsdecode(files.read(self._record, MAX_RECORD_BYTES))
            os.unlink(self._record)
            folder, self._previous = record.split("\0")
            self._folder = os.path.normpath("/" + folder.lstrip("/"))
        return self.nearest(self._folder)

    def nearest(self, folder: str) -> str:
        """The folder, or the nearest one above it that is there."""
        while folder not in ("/", self._start) and not os.access(f"{folder}/.", os.X_OK):
            folder = os.path.dirname(folder)
        return folder
