"""The heartbeats that this gateway has heard."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from wakeline.contracts.envelope import Heartbeat

SUPERVISORS = ("guardian", "conductor")


@dataclass
class Pulse:
    since: datetime
    """When it began to listen. It knows nothing of the time before."""
    beats: dict[tuple[str, str], datetime] = field(default_factory=dict)
    """The latest, by session and service."""

    def hear(self, beat: Heartbeat) -> None:
        if beat.service in SUPERVISORS:
            self.beats[beat.session_id, beat.service] = datetime.now(UTC)
