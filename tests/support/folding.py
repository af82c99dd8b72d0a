"""A log in memory, for testing decisions with no bus."""

from datetime import UTC, datetime

from wakeline.contracts.envelope import Envelope
from wakeline.contracts.model.fold import evolve
from wakeline.contracts.model.session import UNOPENED
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.repository import Author, Repository
from wakeline.contracts.session import SessionStarted
from wakeline.contracts.settings import Models, Settings

BASE = "0" * 40
DIGEST = "0" * 64


def started(**settings):
    repository = Repository(
        root="/repo",
        identity="r",
        base_commit=BASE,
        base_tree=BASE,
        base_name="main",
        author=Author(name="n", email="e"),
    )
    chosen = Settings(**{"models": Models(default="m"), **settings})
    return SessionStarted(worker="w", epoch=1, settings=chosen, goal="Go", repository=repository, commands=Commands())


class Fold:
    """Events go through JSON, as they do through the store."""

    def __init__(self, evolve_state=lambda *_: None, initial=None):
        self.evolve = evolve_state
        self.state = initial
        self.session = UNOPENED
        self.history = []
        self.events = []
        self.session_id = "s"
        self.now = datetime(2030, 1, 1, tzinfo=UTC)

    def add(self, *events, source="test"):
        end = len(self.events) + len(events)
        for event in events:
            seq = len(self.events) + 1
            envelope = Envelope(
                seq=seq,
                id=str(seq),
                type=event.WIRE,
                version=event.VERSION,
                time=self.now,
                session_id=self.session_id,
                stream=event.stream,
                stream_version=seq,
                source=source,
                causation_id=None,
                data=event.model_dump(mode="json"),
                append_end=end,
            )
            self.events.append(event)
            self.history.append(envelope)
            self.session = evolve(self.session, envelope)
            self.state = self.evolve(self.state, envelope, self.session)

    def of(self, *kinds):
        return [event for event in self.events if isinstance(event, kinds)]
