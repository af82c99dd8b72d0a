"""Exports and imports sessions."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.contracts.base import Refused
from wakeline.contracts.session import RunImported
from wakeline.gateway.exchange import exporting, files, importing
from wakeline.gateway.exchange.exporting import Exposure
from wakeline.gateway.views.wording import counted
from wakeline.services.workspace.history.old_bases import store_old_bases

INCOMPLETE = 1
MAX_NAMED = 20


async def export(prefixes: Sequence[str], output: Path | None, *, everything: bool, as_atif: bool, force: bool) -> int:
    if bool(prefixes) == everything:
        raise Refused("invalid", "either name the sessions to export, or pass --all")
    target = None if output == Path("-") else output
    if target:
        files.check_target(target, replace=force)
    async with connect() as connection, connection.log() as log:
        named = [(await connection.find(prefix)).session_id for prefix in prefixes]
        session_ids = list(dict.fromkeys(named)) or await exporting.every_session(log)
        if not session_ids:
            raise Refused("not_found", "there are no sessions yet")
        if as_atif:
            made = await exporting.as_atif(log, session_ids)
        else:
            for session_id in session_ids:
                await store_old_bases(log, connection.home.cache, await log.history(session_id))
            made = await exporting.as_archive(log, session_ids, skip_purged=everything)
    if target:
        files.write(target, made.content, replace=force)
        Screen().note(f"Wrote {counted(made.sessions, 'session')} to {target}.")
    else:
        _print(made.content)
    for note in made.notes:
        Screen().note(one_line(note, 500), "yellow")
    _warn(made.exposure, as_atif=as_atif)
    for reason in made.left_out:
        complain(reason)
    return INCOMPLETE if made.left_out else 0


def _warn(exposure: Exposure, *, as_atif: bool) -> None:
    if paths := exposure.paths:
        named = ", ".join(one_line(path, 200) for path in paths[:MAX_NAMED])
        more = f" and {len(paths) - MAX_NAMED:,} more" if len(paths) > MAX_NAMED else ""
        sequel = "This export has them masked; an archive would not." if as_atif else "The archive has them unmasked."
        Screen().note(f"Warning: stored files hold secrets: {named}{more}. {sequel}", "yellow")
    if exposure.events and not as_atif:
        sequel = "`wakeline purge` erases a secret, and --format atif masks them."
        Screen().note(f"Warning: the archive has secrets in {counted(exposure.events, 'event')}. {sequel}", "yellow")


def _print(content: bytes) -> None:
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # Typer ends quietly, as a command should under `| head`.
    except OSError as error:
        raise Refused("storage", f"the export cannot be written: {error.strerror}") from error


async def import_files(paths: Sequence[Path], *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        # Before the bus is opened, because a large file keeps this process from answering it.
        bundles = importing.load(paths, connection.secrets, datetime.now(UTC))
        async with connection.log() as log:
            arrivals = await importing.admit(log, bundles)
    for arrival in arrivals:
        _report(screen, arrival, as_json=as_json)
    new = sum(arrival.is_new for arrival in arrivals)
    already = f", and left {len(arrivals) - new:,} that this home already has" if new < len(arrivals) else ""
    screen.note(f"Imported {counted(new, 'session')}{already}.")


def _report(screen: Screen, arrival: importing.Arrival, *, as_json: bool) -> None:
    bundle = arrival.bundle
    source_id = bundle.beginning.source_id if isinstance(bundle.beginning, RunImported) else None
    if as_json:
        facts = {"imported": arrival.is_new, "events": len(bundle.envelopes), "source_id": source_id}
        screen.json({"session_id": bundle.session_id, **facts})
    else:
        state = "imported" if arrival.is_new else "already here"
        screen.result(f"{bundle.session_id}  {state}  {one_line(source_id or bundle.beginning.goal, 100)}")
