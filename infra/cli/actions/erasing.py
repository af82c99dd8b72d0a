"""`purge` and `forget`: each has the store erase something, and then deletes this home's copies of it."""

import codecs
import getpass
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from wakeline.cli import stdin
from wakeline.cli.actions.sessions import checkout_names
from wakeline.cli.caller import is_attended
from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal import gates
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts.base import Refused
from wakeline.contracts.github import is_url
from wakeline.contracts.integrity import MAX_SECRET_CHARS, ContentForgotten, Forget, Forgetting, Purge
from wakeline.gateway.views.wording import counted
from wakeline.launcher import this_machine
from wakeline.launcher.home import Home
from wakeline.launcher.hosting.address import Address

SHORTEST_SECRET = 8
DECLINED = 1


def _read_secret() -> str:
    typed = getpass.getpass("The secret to erase: ") if sys.stdin.isatty() else _piped()
    return typed.removeprefix("\ufeff").strip()


def _piped() -> str:
    content = stdin.read_bytes("the secret", MAX_SECRET_CHARS)
    # PowerShell and Notepad save UTF-16, and a secret that was misread would be reported as not in the log.
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8", errors="replace").replace("\r\n", "\n")


async def purge(reason: str, *, as_json: bool) -> None:
    secret = _read_secret()
    if len(secret) < SHORTEST_SECRET:
        raise Refused("invalid", f"give the secret on stdin; it must have at least {SHORTEST_SECRET} characters")
    request = Purge(secret=secret, by=person(), reason=reason)
    async with connect() as connection:
        address = _own_host(connection)
        await _require_nothing_running(connection)
        purged = await this_machine.erase(connection.home, address, connection.secrets, request)
        await _erase_copies(connection)
    screen = Screen()
    if any(connection.home.edits.glob("*/*")):
        screen.note(f"The folders that you took over, in {connection.home.edits}, are left as they are.")
    if as_json:
        screen.json(purged.model_dump(mode="json"))
    elif purged.seq is None:
        screen.result("The log does not hold that secret.")
    else:
        screen.result(
            f"Erased from {purged.events:,} events and {purged.blobs:,} blobs. Event {purged.seq} records it."
        )
        screen.note("Revoke it too: providers, exports, consumers and delivered branches may have copies.")


async def forget(
    session: str | None, repo: str | None, reason: str, *, with_forks: bool, yes: bool, as_json: bool
) -> int:
    if bool(session) == bool(repo):
        raise Refused("invalid", "name one thing to forget: a session, or --repo with a folder or an address")
    screen = Screen()
    async with connect() as connection:
        home, address, secrets = connection.home, _own_host(connection), connection.secrets
        target = _repository(home, repo) if repo else {"session_id": await _session_id(connection, session or "")}
        request = Forget.model_validate(
            {**target, "with_forks": with_forks, "by": person(), "reason": secrets.mask(reason)}
        )
        done = preview = await this_machine.erase(home, address, secrets, request)  # With no `as_of`, it only looks.
        await _require_nothing_running(connection)
        is_new, was_cut_off = bool(request.clones) or not preview.is_empty, home.forgetting.exists()
        if is_new and not await _is_agreed(screen, home, preview, request.clones, yes=yes):
            screen.note("Nothing was erased.")
            return DECLINED
        # A session that is forgotten already may have copies here, if another home of its database forgot it.
        if is_new or was_cut_off or session:
            done = await _forget_everywhere(connection, request.model_copy(update={"as_of": preview.head}))
        elif request.root:  # A command copies the history before its session is recorded, or refused.
            for clone in this_machine.cached_clones(home.cache, request.root):
                this_machine.remove_folder(clone)
    _report(screen, done, request.clones, was_cut_off=was_cut_off, as_json=as_json)
    return 0


async def _forget_everywhere(connection: Connection, request: Forget) -> Forgetting:
    home = connection.home
    was_cut_off = home.forgetting.exists()
    home.forgetting.touch()
    try:
        done = await this_machine.erase(home, connection.host, connection.secrets, request)
    except Refused:
        erasures = connection.client.events(after=request.as_of or 0, types=[ContentForgotten.WIRE])
        if not (was_cut_off or [each async for each in erasures]):
            home.forgetting.unlink(missing_ok=True)
        raise
    edits = [home.edits / each.session_id for each in await connection.forgotten()]
    for folder in (*edits, *map(Path, request.clones)):
        this_machine.remove_folder(folder)
    await _erase_copies(connection)
    home.forgetting.unlink(missing_ok=True)
    return done


def _repository(home: Home, repo: str) -> dict[str, object]:
    if is_url(repo):
        folder = this_machine.clone_folder(home.path, repo)
        names = {"root": str(folder), "identity": this_machine.hosted_identity(repo) or ""}
    else:
        names = checkout_names(folder := Path(repo).resolve())
        if not (folder == Path(names["root"]) or folder.samefile(names["root"])):
            raise Refused("invalid", f"{folder} is only a part of {names['root']}; to forget all of that, name it")
    clones = this_machine.clones_of(home.path, identity) if (identity := names.get("identity")) else []
    return {**names, "clones": [str(each) for each in clones]}


async def _session_id(connection: Connection, prefix: str) -> str:
    try:
        return (await connection.find(prefix)).session_id
    except Refused as refused:
        if refused.code == "not_found" and (earlier := await connection.forgotten(prefix)):
            return earlier[0].session_id
        raise


async def _is_agreed(screen: Screen, home: Home, preview: Forgetting, clones: Sequence[str], *, yes: bool) -> bool:
    screen.note("This erases, for good:", "bold")
    for session_id, goal in preview.sessions.items():
        edits = ", and the files that you took over from it" if any(home.edits.glob(f"{session_id}/*")) else ""
        screen.note(f"  {session_id}  {one_line(goal)}{edits}")
    if learnt := _learnt(preview):
        screen.note(f"  What was learnt: {learnt}")
    if preview.items:
        screen.note(f"  The goals of the queue's items {', '.join(preview.items)}")
    for clone in clones:
        screen.note(f"  Wakeline's clone at {clone}, with any branch or change that is only there")
    if preview.quoted_in:
        others = ", ".join(preview.quoted_in)
        screen.note(f"Other sessions were given what was learnt, and their transcripts keep it: {others}", "yellow")
    if not (yes or is_attended()):
        raise Refused("invalid", "nothing was erased, since there is no terminal to ask at; add --yes")
    return yes or await gates.confirm(screen.err, "Forget it?")


def _learnt(forgetting: Forgetting) -> str:
    counts = (
        (forgetting.memories, "memory", "memories"),
        (forgetting.bullets, "playbook entry", "playbook entries"),
        (forgetting.patterns, "pattern", "patterns"),
    )
    return ", ".join(counted(*each) for each in counts if each[0])


def _report(screen: Screen, done: Forgetting, clones: Sequence[str], *, was_cut_off: bool, as_json: bool) -> None:
    if as_json:
        screen.json(
            {**done.model_dump(mode="json", exclude={"head"}), "sessions": list(done.sessions), "clones": clones}
        )
    elif done.seq is None:
        rest = " The copies that were left are erased." if was_cut_off or clones else ""
        screen.result(f"Nothing of that is in the log.{rest}")
    else:
        what = filter(None, (counted(len(done.sessions), "session"), _learnt(done)))
        screen.result(f"Forgot {', '.join(what)}. Event {done.seq} records it.")
        screen.note("The log keeps each event's type, time and stream, with the ids that the planner gave its tasks.")
        screen.note("Delivered branches, providers, exports, backups and consumers may still have copies.")


def _own_host(connection: Connection) -> Address:
    if connection.address is None:
        raise Refused("setup", "WAKELINE_URL is set, but this must also erase the caches by the store; unset it")
    return connection.address


async def _require_nothing_running(connection: Connection) -> None:
    for session in await connection.client.sessions(limit=sys.maxsize, unfinished=True):
        if session.status == "running":
            raise Refused(
                "conflict", f"session {session.session_id} is running, and nothing is erased meanwhile; pause it"
            )


async def _erase_copies(connection: Connection) -> None:
    home = connection.home
    await connection.client.rebuild()
    kept = {"host", "views", "logs"}
    if await this_machine.has_own_stream(connection.host):  # NATS leaves the files of one that it cannot read.
        kept.add("jetstream")
    for folder in home.cache.iterdir():
        if folder.is_dir() and folder.name not in kept:
            this_machine.remove_folder(folder)
    for log_file in home.logs.iterdir():
        os.truncate(log_file, 0)
