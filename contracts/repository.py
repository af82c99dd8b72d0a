"""The repository that a session works on, as it was when the session began."""

from wakeline.contracts.base import Digest, Message, ObjectId, Refused
from wakeline.contracts.commits import CommitKind, Conventions

MAX_PACK_BYTES = 100_000_000


class Author(Message):
    name: str
    email: str


class Included(Message):
    """Uncommitted changes, as a base commit that Wakeline made. The user's repository gets it with the branch."""

    parent: ObjectId | None
    """The user's HEAD."""
    pack: Digest
    """A git pack of what the base commit adds to `parent`."""
    paths: tuple[str, ...]
    """Up to 100 of them."""


class Candidate(Message):
    """Someone's commits, which a session only judges."""

    name: str
    """The ref that they were named by."""
    commit: ObjectId
    tree: ObjectId
    kind: CommitKind | None
    """The strictest that their subjects give."""
    pack: Digest | None = None
    """A git pack of what `tree` adds to the base's. Every recorded session has it."""
    work_of: str | None = None
    """A session. `tree` is then its work with the test side of `commit`, and only the test command is run."""


class Repository(Message):
    root: str
    """The absolute path of the user's checkout."""
    folder: str = ""
    """The working directory, relative to `root`, when the session was started on a subfolder."""
    identity: str
    """The same for every clone of a repository, and different for unrelated ones."""
    base_commit: ObjectId | None
    """None in a repository that has no commits."""
    base_tree: ObjectId
    base_name: str
    """The branch or ref that the base was named by."""
    author: Author
    uncommitted: tuple[str, ...] = ()
    """Up to 100 paths with changes that the session leaves out."""
    absent_submodules: tuple[str, ...] = ()
    """Up to 100 submodules whose files the checkout does not have."""
    pack: Digest | None = None
    """For a repository that was sent: a git pack of the base commit. `root` is then on the sender's machine."""
    url: str | None = None
    """Where a server downloaded it from. It then has a `pack`, and `root` is only its path in sandboxes."""
    included: Included | None = None
    candidate: Candidate | None = None
    """For `wakeline check`."""
    conventions: Conventions = Conventions()
    hidden_future: bool = False
    """Agents see nothing that came after the base, and nothing is delivered to the checkout."""

    @property
    def users_commit(self) -> str | None:
        """The commit that the session needs from the user's repository."""
        return self.included.parent if self.included else self.base_commit

    @property
    def location(self) -> str:
        """Its address or its path, as a person gave it."""
        return self.url or self.root

    def at(self, root: str | None) -> "Repository":
        return self if root in (None, self.root) else self.model_copy(update={"root": root})

    def check_movable(self, folder: object | None) -> None:
        """Refuses `--repo` for a repository that has no checkout where its session runs."""
        if self.pack and folder is not None:
            raise Refused("invalid", "this session's repository was sent, so only `wakeline fetch` takes --repo")

    def check_hidden_in(self, sandbox: str) -> None:
        if self.hidden_future and sandbox == "none":
            raise Refused("invalid", "with --sandbox none agents can read your checkout, so no later commit is hidden")

    @property
    def roots(self) -> tuple[str, ...]:
        """The commits and trees whose files the store is to list. A repository that was sent has them in its pack."""
        roots = (self.users_commit, self.base_commit, self.candidate.tree if self.candidate else None)
        return () if self.pack else tuple(dict.fromkeys(filter(None, roots)))
