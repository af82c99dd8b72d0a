"""`export`, `import` and `assess`: the commands that write and read files of sessions.

The gateway exports and imports, and this process searches the files for its own secrets. `assess` needs no gateway.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from wakeline.cli.commands.shared import BAD_USAGE
from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.contracts import atif
from wakeline.contracts.base import Refused
from wakeline.contracts.cuts import first_names
from wakeline.contracts.gateway import NewExport
from wakeline.gateway.exchange import files
from wakeline.gateway.exchange.transcripts import conversion_advice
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
        named = first_names([one_line(path, 200) for path in paths[:MAX_NAMED]], len(paths))
        sequel = "This export has them masked; an archive would not." if as_atif else "The archive has them unmasked."
        Screen().note(f"Warning: stored files hold secrets: {named}. {sequel}", "yellow")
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


Flag = tuple[str | None, "this_machine.Signal"]
"""A signal, with the id of the embedded trajectory that it is in, if it is in one."""


async def assess(paths: Sequence[Path], *, as_json: bool) -> int:
    """A bad file does not keep the others from being assessed."""
    screen, code = Screen(), 0
    for path in paths:
        try:
            for trajectory in trajectories_in(path):
                _print_flags(screen, trajectory, path, as_json=as_json)
        except Refused as error:
            complain(str(error))
            code = BAD_USAGE
    return code


def trajectories_in(path: Path) -> Iterator[atif.Trajectory]:
    value = None
    for value in next(files.parse([files.read(path)]))[1]:
        with files.at(value.place):
            if not files.is_trajectory(value.data):
                usual = "not an ATIF trajectory; `wakeline export --format atif` writes a session as one"
                raise ValueError(conversion_advice(value.data) or usual)
            trajectory = files.as_trajectory(value.data)
        yield trajectory
    if value is None:
        raise Refused("invalid", f"{path}: the file holds no trajectory")


def _flags(trajectory: atif.Trajectory, name: str | None = None) -> Iterator[Flag]:
    yield from ((name, signal) for signal in this_machine.signals_in(trajectory))
    for number, embedded in enumerate(trajectory.subagent_trajectories or (), 1):
        yield from _flags(embedded, embedded.trajectory_id or embedded.session_id or f"subagent {number}")


def _print_flags(screen: Screen, trajectory: atif.Trajectory, path: Path, *, as_json: bool) -> None:
    session_id = trajectory.session_id or trajectory.trajectory_id or path.name
    flags = list(_flags(trajectory))
    if as_json:
        screen.json({"session_id": session_id, "flags": [_as_data(*flag) for flag in flags]})
        return
    screen.result(f"{one_line(session_id)}  {len(flags) or 'no'} flag{'' if len(flags) == 1 else 's'}")
    for name, signal in flags:
        place = f"{one_line(name)}, step {signal.number}" if name else f"step {signal.number}"
        screen.result(f"  {place}  {signal.kind}  {signal.detail}")


def _as_data(name: str | None, signal: "this_machine.Signal") -> dict[str, str | int]:
    place = {"trajectory_id": name} if name else {}
    return {"step_id": signal.number, "kind": signal.kind, "detail": signal.detail, **place}
