"""What the workspace service says. Code is named by git trees, and paths start at the repository's root."""

from typing import Any, Literal, TypedDict

from wakeline.contracts.base import Digest, Event, Message, ObjectId, digest_of
from wakeline.contracts.bases import NewStart
from wakeline.contracts.check_results import Analysis, CommandResult
from wakeline.contracts.check_results import Remarks as Remarks  # The docs of 0.1.0 name these two here.
from wakeline.contracts.check_results import TestResults as TestResults
from wakeline.contracts.cuts import first_names
from wakeline.contracts.project_commands import Analyser
from wakeline.contracts.settings import SandboxKind

CUT_MARGIN = 256
"""A delta or a diff that cuts a line keeps at least so many of its bytes beside the cut."""


class CopiedRange(Message):
    """Bytes that the file's previous version has, and the store has not: a part that did not change, or a secret."""

    offset: int
    source_offset: int
    length: int


class FileChange(Message):
    path: str
    mode: str
    """git's mode, or `000000` for a deletion."""
    content: Digest | None
    borrowed: tuple[CopiedRange, ...] = ()


class ChangeList(Message):
    changes: tuple[FileChange, ...]


class Snapshot(Message):
    """How to make `tree` from `parent`. With the base commit, these rebuild every tree of a session."""

    parent: ObjectId
    tree: ObjectId
    changes: Digest
    """A blob that holds a `ChangeList`."""


class LeftOut(Message):
    """Files that differ in a workspace, and that no snapshot has."""

    reason: str
    paths: tuple[str, ...]
    """The first 10."""
    count: int
    is_loss: bool
    """The work is incomplete without them. It is whole without by-products, such as a build's output."""

    @property
    def names(self) -> str:
        return first_names(self.paths, self.count)


class BrokenFile(Message):
    """A structured file that could be parsed before a task changed it."""

    path: str
    fault: str


class FileProblems(Message):
    """What is wrong with a task's files, whatever its checks say."""

    lost: tuple[LeftOut, ...] = ()
    broken: tuple[BrokenFile, ...] = ()

    @property
    def lines(self) -> list[str]:
        lost = (f"Left out of your work ({each.reason}): {each.names}" for each in self.lost)
        return [*lost, *(f"{each.path} is {each.fault}" for each in self.broken)]


class FileDiff(Message):
    path: str
    status: Literal["added", "modified", "deleted"]
    added: int
    removed: int
    binary: bool = False


class Diff(Message):
    files: tuple[FileDiff, ...]
    """The first 1,000."""
    file_count: int
    patch: Digest
    """A blob that holds the unified diff as UTF-8, with secrets masked."""


class SandboxSpawned(Event, wire="SANDBOX_SPAWNED"):
    """A workspace holds the tree that was asked for, and its sandbox takes commands."""

    STREAM = "workspace/{event.workspace_id}"

    workspace_id: str
    task_id: str | None
    kind: SandboxKind
    branch: str
    """The one that is checked out in the sandbox."""
    tree: ObjectId


Purpose = Literal["suite", "fast", "experiment", "analysis", "proof"]
"""The whole test command, a `test_fast` command, a run for one claim, or an analyser. Only 0.1.0 asked for `proof`."""


class Mix(Message):
    """The change that a tree was mixed from."""

    before: ObjectId
    after: ObjectId


class CheckEvent(Event):
    STREAM = "checks/{event.check_id}"

    check_id: str
    tree: ObjectId
    purpose: Purpose = "suite"


class ChecksRequested(CheckEvent, wire="CHECKS_REQUESTED"):
    """Commands are to run on a clean copy of a tree. Requests with one id have one result."""

    test: str | None
    lint: str | None = None
    run: int = 1
    """A run after the first is never answered from a cache."""
    tests_from: ObjectId | None = None
    test_files: tuple[str, ...] = ()
    """For 0.1.0's proof, these files were taken from `tests_from`."""
    analyser: Analyser | None = None
    command: str | None = None
    """A reviewer's counterexample, which runs as it is written."""
    only: tuple[str, ...] = ()
    """The tests to run, where the runner can choose."""
    mix: Mix | None = None
    """How to make `tree`, which no snapshot records."""
    revision: int = 0
    """How often the session's commands had been corrected. A result from before a correction serves no later one."""

    @classmethod
    def of(cls, **fields: Any) -> "ChecksRequested":
        """The id follows from what is asked, and stays what it was for the checks that older sessions hold."""
        asked = cls(**fields | {"check_id": ""})
        unused = {name for name in ("command", "only", "revision") if not getattr(asked, name)}
        text = asked.model_dump_json(exclude={"mix", *unused})
        return asked.model_copy(update={"check_id": digest_of(text.encode())[:16]})

    @classmethod
    def of_command(cls, tree: str, command: str, mix: Mix | None = None) -> "ChecksRequested":
        return cls.of(tree=tree, purpose="experiment", test=None, command=command, mix=mix)

    def again(self, later: int) -> "ChecksRequested":
        return self.of(**dict(self) | {"run": self.run + later})

    def at_revision(self, revision: int) -> "ChecksRequested":
        return self if revision == self.revision else self.of(**dict(self) | {"revision": revision})

    @property
    def subject(self) -> "CheckSubject":
        return {"check_id": self.check_id, "tree": self.tree, "purpose": self.purpose}


class CheckSubject(TypedDict):
    check_id: str
    tree: str
    purpose: Purpose


class ChecksUnderway(CheckEvent, wire="CHECKS_UNDERWAY"):
    """The test command has run for a few seconds or has passed, so planning need not wait for the check's end."""

    is_preparing: bool = False
    """The command has started only on a few files. The tree is so large that planning does not wait for the rest."""


class ChecksCompleted(CheckEvent, wire="CHECKS_COMPLETED"):
    """The test and lint commands ran on a clean copy of a tree. None means that there is no such command."""

    test: CommandResult | None
    lint: CommandResult | None
    analysis: Analysis | None = None
    command: CommandResult | None = None
    cached: bool = False
    """An earlier session got this result on the same tree, in the same environment."""
    frozen: bool = False
    """The sandbox stood still for a while, which can fail any test that has a time limit."""
    surroundings: tuple[str, ...] = ()
    """Which environment each folder had and why, and which ignored files were copied, in sentences for a person."""

    @property
    def lint_parts(self) -> tuple[CommandResult, ...]:
        return self.lint.each_part if self.lint else ()


class MergePrepared(Event, wire="MERGE_PREPARED"):
    """A task's work was merged three ways with the head. A conflicted file holds git's markers."""

    STREAM = "merges"

    task_id: str
    attempt: int
    head: ObjectId
    tree: ObjectId
    snapshot: Snapshot | None
    """From the head to `tree`. None when the log can already make that tree."""
    conflicts: tuple[str, ...]
    notes: str = ""
    """git's account of the conflicts."""


class FilesEdited(Event, wire="FILES_EDITED"):
    """A person edited the files of a paused task. Its workspace now holds their tree, and its coder is told."""

    STREAM = "workspace/{event.workspace_id}"

    task_id: str
    workspace_id: str
    snapshot: Snapshot
    paths: tuple[str, ...]
    """The first 100."""
    diff: str
    """Clipped to 10,000 characters."""
    by: str


class BranchDelivered(Event, wire="BRANCH_DELIVERED"):
    """The branch is in the user's repository, or ready to be fetched if that was sent."""

    branch: str
    commits: tuple[ObjectId, ...]
    pack: Digest | None = None
    """For a repository that was sent: a git pack of the commits."""
    extends: tuple[ObjectId, ...] = ()
    """With `pack`: the request's, for whoever fetches the branch."""
    unsigned: str | None = None
    """Why the commits are not signed, where the user's git config asks for that."""
    new_start: NewStart | None = None
    """If the user's history no longer had the base."""
    withheld: bool = False
    """The session's future is hidden, so no branch was made, and only the log has the commits."""
