"""Which folders' guidance an agent is owed, by where it has worked. A step's cost does not grow with the tree."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from wakeline.contracts.agent import SYSTEM_LABEL, AgentEvent, FileEdited, ToolCompleted, ToolUse, UserMessage
from wakeline.contracts.frozen import replace
from wakeline.contracts.model.session import Session
from wakeline.services.kit.guidance.files import MAX_GUIDANCE_CHARS, Read, gather, wording
from wakeline.services.kit.paths import upwards

WINDOW_SHARE = 6
"""Guidance outlasts every compaction, so all of an agent's together may fill only this part of its context."""
COMMAND_WORDS = 200
MAX_PATH_CHARS = 1000
HEADING = (
    f"{SYSTEM_LABEL} The maintainers' guidance for folders of this work, as it was before any agent's change. Within "
    "its folder, each file adds to the repository's guidance and wins over it."
)

_WORD = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|((?:\\.|[^\s'";&|<>()=`:])+)""")


@dataclass(frozen=True)
class FolderGuidance:
    """One agent's. Paths start at the repository's root."""

    owed: tuple[str, ...] = ()
    """The files that it is to be given before its next model call."""
    given: frozenset[str] = frozenset()
    chars: int = 0
    """The length of what it has been given."""
    shell_folder: str | None = None
    """Where its next command starts, once it has run one."""

    def after(self, event: AgentEvent, session: Session) -> "FolderGuidance":
        match event:
            case ToolUse(workspace_id=str()):
                return self.working_on(_paths_in(event, session, self.shell_folder), session)
            case ToolCompleted(folder=str(folder)) if folder != self.shell_folder:
                return replace(self.working_on([folder], session), shell_folder=folder)
            case FileEdited():
                return self.working_on([event.path], session)
            case UserMessage(origin="guidance"):
                given = self.given.union(event.guidance_files)
                owed = tuple(file for file in self.owed if file not in given)
                return replace(self, owed=owed, given=given, chars=self.chars + len(event.text))
        return self

    def working_on(self, paths: Iterable[str], session: Session) -> "FolderGuidance":
        index = session.brief.folder_guidance if session.brief else {}
        files = (file for path in paths for folder in reversed(upwards(path)) for file in index.get(folder, ()))
        new = [file for file in files if file not in self.given]
        return replace(self, owed=tuple(dict.fromkeys((*self.owed, *new)))) if new else self

    async def message(self, session: Session, window_chars: int, read: Read) -> tuple[str, tuple[str, ...]]:
        """The text of what is owed, and the files that it stands for."""
        known = self.given.union(session.brief.guidance_files if session.brief else ())
        guides = await gather(self.owed, read, known)
        room = max(0, min(MAX_GUIDANCE_CHARS, window_chars // WINDOW_SHARE - self.chars))
        text = wording(guides, session.start.repository.folder, room)
        files = tuple(dict.fromkeys((*self.owed, *(guide.path for guide in guides))))
        if not text:
            return f"{SYSTEM_LABEL} This folder's guidance adds nothing to what you have.", files
        return f"{HEADING}\n\n<guidance>\n{text}\n</guidance>", files


def from_root(path: str, session: Session, start: str | None = None) -> str:
    """A path as an agent writes it, in the folder `start`. One outside the repository stays absolute."""
    repository = session.start.repository
    whole = posixpath.normpath(posixpath.join(repository.root, repository.folder if start is None else start, path))
    return "" if whole == repository.root else whole.removeprefix(posixpath.join(repository.root, ""))


def _paths_in(use: ToolUse, session: Session, shell_folder: str | None) -> Iterator[str]:
    """What a call may name. A word that is no path lies in no folder with guidance, so it does no harm."""
    path = use.input.get("file_path") or use.input.get("path") or ""
    pattern = use.input.get("pattern" if use.tool == "Glob" else "glob") or ""
    if isinstance(path, str) and isinstance(pattern, str):
        yield from_root(posixpath.join(path, pattern)[:MAX_PATH_CHARS], session)
    if isinstance(command := use.input.get("command"), str):
        before = ""
        for found in islice(_WORD.finditer(command), COMMAND_WORDS):
            word = re.sub(r"\\(.)", r"\1", "".join(found.groups(""))[:MAX_PATH_CHARS])
            yield (place := from_root(word, session, shell_folder))
            shell_folder, before = place if before in ("cd", "pushd") else shell_folder, word
