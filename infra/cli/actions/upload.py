"""Sends a repository to a server that cannot see it, and brings the delivered branch back."""

import asyncio
from functools import partial
from pathlib import Path
from typing import TypeVar

from wakeline.cli.connection import Connection, connect
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts.base import Refused
from wakeline.contracts.bases import lost_base, not_signed
from wakeline.contracts.gateway import Checkout, NewSession, SessionSummary, SessionView
from wakeline.contracts.session import SessionEnded
from wakeline.contracts.worker import Continuation, Sent
from wakeline.contracts.workspace import BranchDelivered
from wakeline.gateway.client import Unreachable, mark_of
from wakeline.launcher import this_machine

Options = TypeVar("Options", bound=Continuation)


async def for_a_server(connection: Connection, start: NewSession, *, is_seen: bool = False) -> NewSession:
    """Uploads the checkout unless the server can see it. Secrets are masked here, since the server knows none."""
    mask = connection.secrets.mask
    start = start.model_copy(update={"goal": mask(start.goal), "test": start.test and mask(start.test)})
    mark = mark_of(start.repo)
    if is_seen or (mark and await connection.client.sees(Checkout(path=start.repo, mark=mark))):
        return start
    home = connection.home.path
    repository, packs = await asyncio.to_thread(this_machine.pack_for_upload, start, connection.secrets, home)
    config = mask(this_machine.read_repository_file(repository).text)
    Screen().note(f"Sending {repository.root} at {repository.base_name}: {sum(map(len, packs)) / 1e6:.1f} MB", "dim")
    for pack in packs:
        await connection.client.put_pack(pack)
    return start.model_copy(update={"sent": Sent(repository=repository, config=config)})


async def with_todays_checks(connection: Connection, session: SessionSummary, options: Options) -> Options:
    """Adds today's `wakeline.toml` for an uploaded repository whose checkout is here, as a server cannot read it."""
    mask, repository, config = connection.secrets.mask, session.repository, None
    if repository and repository.pack and not repository.candidate and Path(repository.root, ".git").exists():
        file = await asyncio.to_thread(this_machine.read_users_file, repository)
        config = file and mask(file.text)
    return options.model_copy(update={"test": options.test and mask(options.test), "config": config})


async def with_its_branch(connection: Connection, session: SessionView) -> SessionView:
    """Fetches an uploaded repository's branch. A failure is only reported, since the outcome stands."""
    if not (session.repository and session.repository.pack and session.ending and session.ending.branch):
        return session
    try:
        root, ending = await _fetch(connection, session, None)
    except (Refused, Unreachable) as error:
        complain(f"the branch was not fetched: {error}")
        return session
    repository = session.repository.model_copy(update={"root": str(root), "pack": None})
    return session.model_copy(update={"repository": repository, "ending": ending})


async def fetch(prefix: str, folder: Path | None, *, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.view(prefix)
        root, ending = await _fetch(connection, session, folder)
    screen = Screen()
    for sentence in lost_base(ending.new_start, ending.branch or ""):
        screen.note(sentence, "yellow")
    if ending.unsigned:
        screen.note(f"{not_signed(session.session_id)} ({ending.unsigned})", "yellow")
    if as_json:
        where = {"branch": ending.branch, "commit": ending.commit, "repo": str(root), "unsigned": ending.unsigned}
        screen.json({"session_id": session.session_id, "outcome": ending.outcome, **where})
    else:
        screen.note(f"Session {session.session_id} ended as {ending.outcome}. Its branch is in {root}:")
        screen.result(ending.branch or "")


async def _fetch(connection: Connection, session: SessionView, folder: Path | None) -> tuple[Path, SessionEnded]:
    delivered = None
    async for envelope in connection.client.events(session_id=session.session_id, types=[BranchDelivered.WIRE]):
        if isinstance(envelope.event, BranchDelivered):
            delivered = envelope.event
    get_pack = partial(connection.client.get_pack, session_id=session.session_id)
    root, ending = await this_machine.fetch_branch(session, delivered, folder, get_pack)
    if delivered and delivered.pack and delivered.extends and ending.branch != delivered.branch:
        Screen().note(f"{delivered.branch} has moved or is checked out, so it was left alone.", "yellow")
    return root, ending
