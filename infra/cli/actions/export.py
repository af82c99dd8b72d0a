"""`export` and `import`. The gateway does the work, and this command searches the files for its own secrets."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import NewExport
from wakeline.gateway.exchange import files
from wakeline.gateway.views.wording import counted
from wakeline.launcher import this_machine

INCOMPLETE = 1
MAX_NAMED = 20


async def export(prefixes: Sequence[str], output: Path | None, *, everything: bool, as_atif: bool, force: bool) -> int:
    if bool(prefixes) == everything:
        raise Refused("invalid", "either name the sessions to export, or pass --all")
    target = None if output == Path("-") else output
    if target:
        files.check_target(target, replace=force)
    async with connect() as connection:
        named = [(await connection.find(prefix)).session_id for prefix in prefixes]
        request = NewExport(sessions=tuple(named) or None, format="atif" if as_atif else "archive", files=True)
        async with connection.client.export(request) as (report, lines):
            checked = this_machine.ExportFilter(report, connection.secrets, as_atif=as_atif)
            with files.writing(target, replace=force) if target else _stdout() as file:
                async for line in lines:
                    file.write(checked.apply(line))
    if target:
        Screen().note(f"Wrote {counted(report.sessions, 'session')} to {target}.")
    for note in report.notes:
        Screen().note(one_line(note, 500), "yellow")
    _warn(sorted(checked.exposed_paths), len(checked.exposed_events), as_atif=as_atif)
    for reason in report.left_out:
        complain(reason)
    return INCOMPLETE if report.left_out else 0


def _warn(paths: Sequence[str], events: int, *, as_atif: bool) -> None:
    if paths:
        named = ", ".join(one_line(path, 200) for path in paths[:MAX_NAMED])
        more = f" and {len(paths) - MAX_NAMED:,} more" if len(paths) > MAX_NAMED else ""
        sequel = "This export has them masked; an archive would not." if as_atif else "The archive has them unmasked."
        Screen().note(f"Warning: stored files hold secrets: {named}{more}. {sequel}", "yellow")
    if events and not as_atif:
        sequel = "`wakeline purge` erases a secret, and --format atif masks them."
        Screen().note(f"Warning: the archive has secrets in {counted(events, 'event')}. {sequel}", "yellow")


@contextmanager
def _stdout() -> Iterator[IO[bytes]]:
    try:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # Typer ends quietly, as a command should under `| head`.
    except OSError as error:
        raise Refused("storage", f"the export cannot be written: {error.strerror}") from error


async def import_files(paths: Sequence[Path], *, as_json: bool) -> None:
    if len(paths) > files.MAX_FILES:
        raise Refused("too_large", f"one import takes at most {files.MAX_FILES:,} files")
    async with connect() as connection:
        uploads = await this_machine.without_secrets(connection.client, map(files.read, paths), connection.secrets)
        sessions = (await connection.client.import_files(uploads)).sessions
    screen = Screen()
    for each in sessions:
        if as_json:
            screen.json(each.model_dump(exclude={"goal"}))
        else:
            state = "imported" if each.imported else "already here"
            screen.result(f"{each.session_id}  {state}  {one_line(each.source_id or each.goal, 100)}")
    new = sum(each.imported for each in sessions)
    already = f", and left {len(sessions) - new:,} that this home already has" if new < len(sessions) else ""
    screen.note(f"Imported {counted(new, 'session')}{already}.")
