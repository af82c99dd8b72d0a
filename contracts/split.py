"""A change, split into its code and its test side, with the trees that mix the old of one and the new of the other."""

from wakeline.contracts.base import Digest, Message, ObjectId, Request, Token
from wakeline.contracts.workspace import Diff, Mix

BROKEN_ON_PURPOSE = "wakeline broke this on purpose"
"""What broken code prints when it runs. Its source holds the words in two pieces, so no linter can echo them."""


class TestHunk(Message):
    path: str
    tests: tuple[str, ...]
    """The functions or titles that it falls in."""
    diff: str
    removes: bool


class ChangedPackage(Message):
    """The changed source files of one language under one manifest."""

    name: str
    files: tuple[str, ...]
    """The first 10."""
    broken: ObjectId | None
    """The new tree, with those files made to fail when they run. None where that cannot be done."""


class Split(Message):
    mix: Mix
    diff: Diff
    old_tests: ObjectId
    """The new code with the old test side."""
    old_tests_at_least: ObjectId
    """The same, but that the files which may as well be code are new."""
    new_tests: ObjectId
    """The old code with the new test side, and with any dependency that the change adds."""
    new_tests_and_files: ObjectId
    """The same, and the files that the change adds."""
    only_documentation: bool
    same_code: bool = False
    """Nothing changed but the test side, documentation files and comments."""
    hunks: tuple[TestHunk, ...]
    """Of the test side: the first 500."""
    packages: tuple[ChangedPackage, ...]
    built_sources: tuple[str, ...]
    """The first changed file of each suffix and top folder that has to be compiled or generated."""


class SplitStored(Message):
    split: Digest
    """A blob that holds a `Split`."""


class SplitChange(Request[SplitStored]):
    SUBJECT = "wakeline.workspace.{session_id}.split"

    session_id: Token
    before: ObjectId
    after: ObjectId
