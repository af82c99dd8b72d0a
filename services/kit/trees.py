"""Reads a git tree's files by asking the workspace service, with paths relative to the session's working folder."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from wakeline.contracts.trees import FileTexts, ListFiles, ReadFiles
from wakeline.services.kit.service import Context


@dataclass(frozen=True)
class Tree:
    context: Context[Any]
    id: str
    folder: str = ""

    async def paths(self) -> list[str]:
        paths: list[str] = []
        offset: int | None = 0
        while offset is not None:
            page = await self.context.ask(ListFiles(session_id=self.context.session_id, tree=self.id, offset=offset))
            paths, offset = [*paths, *page.paths], page.next_offset
        prefix = posixpath.join(self.folder, "")
        return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]

    async def documents(self, paths: Sequence[str]) -> FileTexts:
        """Files that are only to be read, by their paths from the repository's root."""
        asked = ReadFiles(session_id=self.context.session_id, tree=self.id, paths=tuple(paths), as_documents=True)
        return await self.context.ask(asked)

    async def texts(self, paths: Iterable[str], *, whole: bool = False) -> dict[str, str]:
        """The files that exist and are text. With `whole`, those that would be cut short are left out."""
        wanted = {posixpath.join(self.folder, path): path for path in paths}
        found = await self.context.ask(ReadFiles(session_id=self.context.session_id, tree=self.id, paths=tuple(wanted)))
        return {wanted[path]: text for path, text in found.texts.items() if not (whole and path in found.clipped)}
