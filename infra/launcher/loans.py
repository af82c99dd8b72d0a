"""Which tasks' files a person has taken over. Each loan is a folder under `edits/`, with a note beside it."""

import json
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

from wakeline.contracts.base import Message, ObjectId, Refused
from wakeline.launcher.home import Home, write_private

NOTE = ".loan.json"


class Loan(Message):
    session_id: str
    task_id: str
    workspace_id: str
    tree: ObjectId
    """What the folder held when it was made."""
    folder: Path

    @property
    def _note(self) -> Path:
        return self.folder.with_name(self.folder.name + NOTE)

    def save(self) -> None:
        write_private(self._note, self.model_dump_json(exclude={"folder"}))

    def close(self, *, keep_folder: bool) -> None:
        # The note goes first: with it, a folder that is half removed would read as deleted files.
        self._note.unlink(missing_ok=True)
        if not keep_folder:
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):
                self.folder.parent.rmdir()


def loans_of(home: Home, session_id: str) -> list[Loan]:
    """Moving a folder away, or deleting it, ends its loan."""
    notes = sorted((home.edits / session_id).glob(f"*{NOTE}"))
    folders = {note: note.with_name(note.name.removesuffix(NOTE)) for note in notes}
    return [_read(note, folder) for note, folder in folders.items() if folder.is_dir()]


def free_folder(home: Home, session_id: str, task_id: str) -> Path:
    """A folder that an earlier loan left behind is never used again."""
    name = quote(task_id, safe="").replace(".", "%2E")
    folders = (home.edits / session_id / (name if number == 1 else f"{name}-{number}") for number in count(1))
    return next(each for each in folders if not each.exists() and not each.with_name(each.name + NOTE).exists())


def _read(note: Path, folder: Path) -> Loan:
    try:
        return Loan(**json.loads(note.read_bytes()), folder=folder)
    except (OSError, ValueError, TypeError) as error:
        raise Refused("damaged", f"{note} cannot be read; move {folder} away to go on without it") from error
