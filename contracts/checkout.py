"""What the conductor asks its worker's workspace service, about the user's checkout, before it claims a session."""

from datetime import datetime
from typing import Self

from wakeline.contracts.base import Done, Request, Token
from wakeline.contracts.repository import Repository
from wakeline.contracts.settings import Containers, Limits, SandboxKind
from wakeline.contracts.worker import StartRequest


class InspectCheckout(Request[Repository]):
    SUBJECT = "wakeline.worker.{worker}.checkout.inspect"

    worker: Token
    repo: str
    base: str | None
    check: str | None
    uncommitted: bool
    delivers: bool
    """The session will add a branch, so the checkout must be writable."""

    @classmethod
    def of(cls, worker: str, start: StartRequest) -> Self:
        named = start.model_dump(include={"repo", "base", "check"})
        named |= {"base": start.captured.users_commit} if start.captured else {}
        delivers = start.intent != "research" and not (start.check or start.hidden_future)
        return cls(worker=worker, uncommitted=start.include_uncommitted, delivers=delivers, **named)


class StoreCheckout(Request[Repository]):
    """Puts in the store what a session needs of the checkout. The reply names those blobs."""

    SUBJECT = "wakeline.worker.{worker}.checkout.store"

    worker: Token
    repository: Repository
    uncommitted: bool
    whole: bool
    """The base's files too, for a remote workspace."""
    work_of: Token | None = None
    """A session whose work is to take the place of the candidate's code."""


class LocateCheckout(Request[Repository]):
    """Finds a recorded repository at `folder`, or at its old path. Refused if another project is there."""

    SUBJECT = "wakeline.worker.{worker}.checkout.locate"

    worker: Token
    repository: Repository
    began: datetime
    """The time of the session's first event."""
    folder: str | None


class FindNewBase(Request[Repository]):
    """The repository with `onto` as its base. Refused with `conflict` if the branch needs no merging onto that."""

    SUBJECT = "wakeline.worker.{worker}.checkout.new_base"

    worker: Token
    session_id: Token
    repository: Repository
    branch: str
    commit: str
    onto: str


class CheckSandbox(Request[Done]):
    """Refused with `setup`, and a remedy, if git or the sandbox does not work on the worker's machine."""

    SUBJECT = "wakeline.worker.{worker}.sandbox"

    worker: Token
    kind: SandboxKind | None
    """None checks only git."""
    limits: Limits
    containers: Containers
