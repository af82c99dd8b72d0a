"""Runs the guardian's signals on ATIF files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wakeline.cli.commands.execution import BAD_USAGE
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.contracts import atif
from wakeline.contracts.base import Refused
from wakeline.gateway.exchange import files
from wakeline.launcher import this_machine

Flag = tuple[str | None, "this_machine.Signal"]
"""A signal, with the id of the embedded trajectory that it is in, if it is in one."""


async def assess(paths: Sequence[Path], *, as_json: bool) -> int:
    """A bad file does not keep the others from being assessed."""
    screen, code = Screen(), 0
    for path in paths:
        try:
            for trajectory in trajectories_in(path):
                _report(screen, trajectory, path, as_json=as_json)
        except Refused as error:
            complain(str(error))
            code = BAD_USAGE
    return code


def trajectories_in(path: Path) -> Iterator[atif.Trajectory]:
    value = None
    for value in next(files.parse([files.read(path)]))[1]:
        with files.at(value.place):
            if not files.is_trajectory(value.data):
                raise ValueError("not an ATIF trajectory; `wakeline export --format atif` writes a session as one")
            trajectory = files.as_trajectory(value.data)
        yield trajectory
    if value is None:
        raise Refused("invalid", f"{path}: the file holds no trajectory")


def _flags(trajectory: atif.Trajectory, name: str | None = None) -> Iterator[Flag]:
    yield from ((name, signal) for signal in this_machine.signals_in(trajectory))
    for number, embedded in enumerate(trajectory.subagent_trajectories or (), 1):
        yield from _flags(embedded, embedded.trajectory_id or embedded.session_id or f"subagent {number}")


def _report(screen: Screen, trajectory: atif.Trajectory, path: Path, *, as_json: bool) -> None:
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
