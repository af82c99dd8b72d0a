"""Reads a git tree's files by asking the workspace service, with paths relative to the session's working folder."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from wakeline.contracts.trees import ListBlobs, ListFiles, ReadBlobs, ReadFiles
from wakeline.services.kit.service import Context


@dataclass(frozen=True)
class Tree:
    context: Context[Any]
    id: str
    folder: str = ""

    async def paths(self) -> list[str]:
        listing = await self.context.ask(ListFiles(session_id=self.context.session_id, tree=self.id))
        prefix = posixpath.join(self.folder, "")
        paths = (await self.context.log.get_text(listing.paths)).split("\0")
        return [path.removeprefix(prefix) for path in paths if path and path.startswith(prefix)]

    async def blobs(self) -> dict[str, str]:
        """The id of each file's content, by its path from the repository's root."""
        found: dict[str, str] = {}
        offset: int | None = 0
        while offset is not None:
            page = await self.context.ask(ListBlobs(session_id=self.context.session_id, tree=self.id, offset=offset))
            found, offset = found | page.ids, page.next_offset
        return found

    async def blob_texts(self, blobs: Iterable[str]) -> dict[str, str]:
        """By blob, those that are text and not huge."""
        found: dict[str, str] = {}
        rest = tuple(dict.fromkeys(blobs))
        while rest:
            page = await self.context.ask(ReadBlobs(session_id=self.context.session_id, blobs=rest))
            found, rest = found | page.texts, page.rest
        return found

    async def texts(self, paths: Iterable[str], *, whole: bool = False, as_documents: bool = False) -> dict[str, str]:
        """The files that exist and are text. With `whole`, those that would be cut short are left out."""
        wanted = {posixpath.join(self.folder, path): path for path in paths}
        asked = ReadFiles(
            session_id=self.context.session_id, tree=self.id, paths=tuple(wanted), as_documents=as_documents
        )
        found = await self.context.ask(asked)
        return {wanted[path]: text for path, text in found.texts.items() if not (whole and path in found.clipped)}
