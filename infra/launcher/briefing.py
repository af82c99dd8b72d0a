"""A repository's brief, outside a session."""

import asyncio
from collections.abc import Sequence

from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.settings import Commands
from wakeline.contracts.trees import FileTexts
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.git import printable
from wakeline.services.planner import brief
from wakeline.services.workspace.git import reading
from wakeline.services.workspace.git.clone import Clone


async def brief_of(clone: Clone, given: Commands, secrets: Secrets) -> BriefPrepared:
    """As the planner prepares it at the start of a session."""
    await asyncio.to_thread(clone.prepare)
    tree, folder = clone.repository.base_tree, clone.repository.folder

    async def read(paths: Sequence[str]) -> FileTexts:
        return await asyncio.to_thread(reading.texts, clone, tree, paths, secrets, as_documents=True)

    paths = list(map(printable, await asyncio.to_thread(clone.entries, tree)))
    return brief.prepare(given, folder, paths, await brief.documents(paths, folder, read))
