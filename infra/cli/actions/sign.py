"""`wakeline sign`: signs a delivered branch, with a person there to unlock the key."""

import asyncio
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.services.kit.git import GitFailed
from wakeline.services.workspace.git.delivery import sign_branch
from wakeline.services.workspace.git.receiving import receiver
from wakeline.services.workspace.git.signing import NotSigned


async def sign(prefix: str, folder: Path | None, *, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.view(prefix)
    repository, ending = session.repository, session.ending
    if not (repository and ending and ending.branch and ending.commit):
        raise Refused("conflict", f"session {session.session_id} has delivered no branch")
    git = await asyncio.to_thread(receiver, repository, session.started, folder)
    base = ending.new_start.commit if ending.new_start else repository.users_commit
    try:
        branch, tip = await asyncio.to_thread(sign_branch, git, base, ending.branch, ending.commit)
    except (NotSigned, GitFailed) as error:
        raise Refused("setup", f"{ending.branch} was not signed: {error}") from error
    if as_json:
        Screen().json({"session_id": session.session_id, "branch": branch, "commit": tip, "repo": str(git.folder)})
    else:
        Screen().result(f"Signed {branch}, which is now at {tip[:12]}.")
