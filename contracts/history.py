"""Questions about a recorded session: its diff, its files at an event, a line's origin, and a replay of its decisions.

Each `...Query` is the input of a REST route. The gateway passes it to a service as the request that extends it.
"""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AwareDatetime, Field, JsonValue, model_validator

from wakeline.contracts.agent import FileEdited
from wakeline.contracts.base import Message, ObjectId
from wakeline.contracts.conductor import GateAnswered, Phase
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.settings import Section
from wakeline.contracts.store import LargeRequest
from wakeline.contracts.workspace import BranchDelivered, FileDiff

ServiceName = Literal["conductor", "workspace", "planner", "coder", "reviewer", "guardian", "memory"]
SERVICES = get_args(ServiceName)
TAR = "application/x-tar"
MAX_BLAMED_LINES = 30_000
MAX_ADDED_LINES = 10_000

Seq = Annotated[int, Field(ge=1, lt=2**63)]
FilePath = Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=4096)]


class InCheckout(Section):
    repo: FilePath | None = None
    """Where the session's checkout is on the server, if it has moved."""


class DiffQuery(InCheckout):
    task_id: str | None = None
    """Give only this task's work, against the files that it started from."""
    patches: Literal["masked", "unmasked", "binary"] = "masked"
    """`binary` gives one exact patch for `git apply`, in place of each file's text."""


class PatchedFile(FileDiff):
    patch: str


class UnmergedTask(Message):
    task_id: str
    phase: Phase
    included: bool
    """False for one that failed, was cancelled, or conflicts with the rest."""
    conflicts: tuple[str, ...] = ()


class SessionDiff(Message):
    before: ObjectId
    after: ObjectId
    files: tuple[PatchedFile, ...]
    unmerged: tuple[UnmergedTask, ...]
    """The tasks that have changed files, and are not merged."""
    binary_patch: bytes = b""
    """With `patches=binary`. In JSON it is URL-safe base64."""


class ReadSessionDiff(DiffQuery, LargeRequest):
    SUBJECT = "wakeline.history.diff"

    session_id: str


class FilesQuery(InCheckout):
    at: Seq | None = None
    """An event's `seq`. By default, the session's last."""


class ArchiveQuery(FilesQuery):
    masked: bool = True
    """False asks for the exact bytes, with any secret in them. An archive comes in no other form."""


class FileQuery(ArchiveQuery):
    path: FilePath


class ListedFile(Message):
    path: str
    mode: str
    """As in git: 100644, 100755, 120000 for a link, or 160000 for a submodule."""
    size: int


class MissingFile(Message):
    """A file of the base that neither the store nor the user's repository has in its exact form."""

    path: str
    cause: str
    is_left_out: bool
    """If False, the file is there, with what a purge left of its content."""


class FilesAtEvent(Message):
    seq: int
    tree: ObjectId
    description: str
    """Whose files they are, such as "the workspace of T1"."""
    missing: tuple[MissingFile, ...]
    files: tuple[ListedFile, ...] = ()


class ReadFilesAtEvent(FilesQuery, LargeRequest):
    """Gives `FilesAtEvent`, the bytes of the file at `path`, or a tar archive."""

    SUBJECT = "wakeline.history.files"

    session_id: str
    path: str | None = None
    as_archive: bool = False


class Step(Message):
    """What made one version of the files: an agent's tool call, a merge, or a person's edit."""

    kind: Literal["call", "merge", "edit"]
    seq: int
    session_id: str
    """The session that recorded it, which for a fork may be an ancestor."""
    task_id: str
    task_title: str
    agent_id: str | None = None
    step: int | None = None
    model: str | None = None
    tool: str | None = None
    input: dict[str, JsonValue] | None = None
    reasoning: str = ""
    """The thinking and the words that came with the model's reply."""
    edits: tuple[FileEdited, ...] = ()
    edited_by: str | None = None
    """For an `edit`, the person who made it."""
    diff: str | None = None
    injected_by: str | None = None
    """For a call that an intervention made in the agent's name, who sent it. It has no `step` or `model`."""


class StepReview(ReviewSubmitted):
    seq: int


class StepApproval(GateAnswered):
    seq: int


class BlameQuery(InCheckout):
    """A line of a commit. Lines are sent as their CRC-32s, so the server learns no text that it does not have."""

    path: FilePath
    lines: tuple[int, ...] = Field(min_length=1, max_length=MAX_BLAMED_LINES)
    """The file's lines, each with its line ending. For a longer file, those around the line."""
    number: int = Field(ge=1)
    """The line's place in `lines`, from 1."""
    session_id: str = ""
    """From the commit's trailers. With none, the session is found by `added` and `committed`."""
    task_id: str = ""
    added: tuple[int, ...] = Field(default=(), max_length=MAX_ADDED_LINES)
    """The lines that the commit adds to the file, with no white space at their ends."""
    committed: AwareDatetime | None = None

    @model_validator(mode="after")
    def _has_the_line(self) -> Self:
        if self.number > len(self.lines) or not {"", ".", "..", ".git"}.isdisjoint(self.path.split("/")):
            raise ValueError("`path` must start at the repository's root, and `number` must lie within `lines`")
        return self


class LineOrigin(Message):
    origin: Literal["step", "base", "after_delivery", "not_stored", "no_session"]
    session_id: str | None = None
    step: Step | None = None
    reviews: tuple[StepReview, ...] = ()
    approvals: tuple[StepApproval, ...] = ()
    base_line: tuple[str, str, int] | None = None
    """For a line that the session did not write: its base commit, and the line's path and number there."""


class FindLineOrigin(BlameQuery, LargeRequest):
    SUBJECT = "wakeline.history.blame"


class Blame(Message):
    """What `wakeline blame` found."""

    file: str = ""
    line: int = 0
    rev: str = ""
    text: str = ""
    commit: str
    """The commit that brought the line."""
    reason: str | None = None
    """Why there is no step."""
    delivered_by: str | None = None
    step: Step | None = None
    reviews: tuple[StepReview, ...] = ()
    approvals: tuple[StepApproval, ...] = ()


class BranchQuery(InCheckout):
    task_id: str | None = None
    """Add only this task to the merged work."""


class Branches(Message):
    repo: str
    branches: tuple[BranchDelivered, ...]
    packs: tuple[bytes, ...] = ()
    """For an uploaded repository, a git pack for each branch, from which its owner makes it. URL-safe base64."""


class MakeBranches(BranchQuery, LargeRequest):
    SUBJECT = "wakeline.history.branch"

    session_id: str


class ChangedPaths(Message):
    paths: tuple[str, ...]


class ListChangedPaths(LargeRequest):
    """Gives the `ChangedPaths` of a delivered branch, against its base."""

    SUBJECT = "wakeline.history.changed"

    session_id: str


class TriedMerge(Message):
    conflicts: tuple[str, ...] = ()
    problem: str | None = None
    """Why the merge could not be tried."""


class TriedMerges(Message):
    merges: tuple[TriedMerge, ...]


class TryMerges(LargeRequest):
    """Gives `TriedMerges`: for each pair of sessions, what git makes of merging their delivered branches."""

    SUBJECT = "wakeline.history.merges"

    pairs: tuple[tuple[str, str], ...]


HistoryRequest = ReadSessionDiff | ReadFilesAtEvent | FindLineOrigin | MakeBranches | ListChangedPaths | TryMerges


class RequestQuery(Section):
    at: Seq
    """The `seq` of the request, or of a later event of the same step."""


class SentRequest(Message):
    """What a model was sent at one step, as it went to litellm."""

    seq: int
    agent_id: str
    step: int
    model: str
    system: str
    messages: tuple[dict[str, Any], ...]
    tools: tuple[dict[str, Any], ...]
    parameters: dict[str, Any]


class RebuildRequest(LargeRequest):
    """Gives the `SentRequest` of the `agent.model_requested` event at `until`, which `service` recorded."""

    SUBJECT = "wakeline.replay.{service}.request"

    service: ServiceName
    session_id: str
    until: int


class ReplayQuery(Section):
    until: Seq | None = None


class Divergence(Message):
    seq: int
    service: str
    recorded: str
    today: str


class ReplayResult(Message):
    session_id: str
    events: int
    """How many events were checked."""
    divergence: Divergence | None
    """The first place where today's code decides differently."""


class ReplayDecisions(LargeRequest):
    """Gives a `ReplayResult` for one service's decisions."""

    SUBJECT = "wakeline.replay.{service}.check"

    service: ServiceName
    session_id: str
    until: int
