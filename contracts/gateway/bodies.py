"""The bodies that the API takes."""

from typing import Annotated

from pydantic import Field, StringConstraints

from wakeline.contracts.base import Digest, Token
from wakeline.contracts.board import LinkKind
from wakeline.contracts.commits import CommitKind
from wakeline.contracts.conductor import Phase
from wakeline.contracts.guardian import InjectedCall, SteeringKind
from wakeline.contracts.planner import Priority
from wakeline.contracts.session import MAX_MESSAGE_CHARS
from wakeline.contracts.settings import MAX_REPEAT, Placement, Section
from wakeline.contracts.worker import UNSIGNED, Command, Continuation, Folder, Fork, Person, Ref, StartRequest, Sync

Words = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_MESSAGE_CHARS)]
Criterion = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
FolderOrAddress = Annotated[str, Field(pattern=r"^(/|\w+://|[\w.-]+@[\w.-]+:)[^\x00]*$", max_length=4096)]


class Signed(Section):
    by: Person = UNSIGNED


class NewSession(StartRequest):
    repo: FolderOrAddress
    """An absolute path, or an https address on a host that the server's `repository_hosts` lists."""
    worker: Token | None = None
    """Defaults to the worker of the gateway's own process."""


class NewCheck(Signed):
    repo: Folder
    """An absolute path."""
    ref: Ref = "HEAD"
    base: Ref | None = None
    """Defaults to the repository's default branch. The branch is judged from where it left this."""
    test: Command | None = None
    kind: CommitKind | None = None
    """Defaults to the strictest that the commits' subjects give."""
    repeat: int | None = Field(default=None, ge=1, le=MAX_REPEAT)
    sandbox: Placement | None = None
    label: Token | None = None
    attended: bool = True
    """False suspends the session if its set-up asks for a host."""

    @property
    def session(self) -> NewSession:
        return NewSession(**self.model_dump(exclude={"ref"}), check=self.ref, goal="Check a branch")


class Resumption(Continuation):
    unpause: tuple[Annotated[str, Field(max_length=200)], ...] = Field(default=(), max_length=1000)
    """A task that a person has paused on its own stays so, unless it is named here."""
    worker: Token | None = None


class NewFork(Fork):
    worker: Token | None = None


class NewSync(Sync):
    worker: Token | None = None


class Checkout(Section):
    path: str = Field(pattern=r"^/[^\x00]*$", max_length=4096)
    mark: Digest
    """The SHA-256 of the machine's name, the folder's device and its inode, with spaces between."""


class Steering(Signed):
    task_id: str | None = Field(default=None, max_length=200)
    """None means the whole session."""


class SandboxCancellation(Signed):
    reason: Words = ""
    """Kept for people to read. No model is told it."""


class Cancellation(SandboxCancellation, Steering):
    pass


class SandboxMessage(Signed):
    text: Words = Field(min_length=1)
    may_answer: bool = True
    """True makes it the answer to the open question, if there is exactly one. False never does."""


class NewMessage(SandboxMessage, Steering):
    pass


class NewIntervention(Signed):
    kind: SteeringKind
    text: Words = Field(min_length=1)
    task_id: str | None = Field(default=None, max_length=200)
    """May be left out when the session has only one unfinished task."""
    call: InjectedCall | None = None
    """For `inject_tool_call`, and only for that."""


class Answer(Signed):
    approved: bool
    comment: Words = ""
    """Needed to answer a question, and to reject a plan or the final change."""


class TaskEdit(Signed):
    """None leaves a field as it is."""

    title: (
        Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\r\n\x00]+$", max_length=200)] | None
    ) = None
    description: Words | None = None
    acceptance: tuple[Criterion, ...] | None = Field(default=None, max_length=100)
    priority: Priority | None = None
    kind: CommitKind | None = None


class Link(Signed):
    kind: LinkKind
    other_id: str = Field(max_length=200)
    """A task of the same session, such as `T2`."""


class NewComment(Signed):
    text: Words = Field(min_length=1)


class Move(Signed):
    to: Phase
    comment: Words = ""
    """Needed to send a task back. For a cancellation, it is the reason."""
    gate_id: str | None = Field(default=None, min_length=1, max_length=200)
    """Needed to approve, so that the approval cannot apply to a newer change."""
