"""The slow commands that a session's checks and set-ups are running."""

from datetime import timedelta

from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import RunningCommand
from wakeline.contracts.progress import CommandUnderway
from wakeline.contracts.session import Claim, SessionEnded, SessionSuspended
from wakeline.contracts.workspace import ChecksCompleted, SandboxSpawned

Running = tuple[RunningCommand, ...]


def evolve_running(running: Running, envelope: Envelope) -> Running:
    match event := envelope.event:
        case CommandUnderway():
            since = envelope.time - timedelta(seconds=event.seconds)
            begun = RunningCommand(work_id=event.work_id, command=event.command, since=since)
            return (*(each for each in running if each.work_id != event.work_id), begun)
        case ChecksCompleted(check_id=work_id) | SandboxSpawned(workspace_id=work_id):
            return tuple(each for each in running if each.work_id != work_id)
        case Claim() | SessionSuspended() | SessionEnded():
            return ()
    return running
