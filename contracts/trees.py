"""Requests to the workspace service for a tree's paths, texts and diffs. Nothing here is stored."""

from pydantic import Field

from wakeline.contracts.base import Message, ObjectId, Request, Token
from wakeline.contracts.workspace import Diff


class FileList(Message):
    paths: tuple[str, ...]
    next_offset: int | None


class ListFiles(Request[FileList]):
    SUBJECT = "wakeline.workspace.{session_id}.list"

    session_id: Token
    tree: ObjectId
    offset: int = 0


class FileTexts(Message):
    texts: dict[str, str]
    """Secrets are masked. Missing and binary files and links are left out."""
    clipped: tuple[str, ...] = ()
    """The files that were cut short, or left out, to stay within 200,000 characters in all."""
    targets: dict[str, str] = Field(default_factory=dict)
    """For a document that was reached through a link: its real path."""


class ReadFiles(Request[FileTexts]):
    SUBJECT = "wakeline.workspace.{session_id}.read"

    session_id: Token
    tree: ObjectId
    paths: tuple[str, ...]
    as_documents: bool = False
    """For reading alone: links within the tree are followed, and UTF-16 is text too."""


class BlobIds(Message):
    ids: dict[str, str]
    """By path, the git blob of each regular file."""
    next_offset: int | None


class ListBlobs(Request[BlobIds]):
    SUBJECT = "wakeline.workspace.{session_id}.blobs"

    session_id: Token
    tree: ObjectId
    offset: int = 0


class BlobTexts(Message):
    texts: dict[str, str]
    """By blob, whole and with secrets masked. Binary files and those over 500,000 bytes are left out."""
    rest: tuple[str, ...]
    """The blobs that did not fit in this reply."""


class ReadBlobs(Request[BlobTexts]):
    """For blobs that `ListBlobs` has named."""

    SUBJECT = "wakeline.workspace.{session_id}.texts"

    session_id: Token
    blobs: tuple[ObjectId, ...]


class ReadDiff(Request[Diff]):
    SUBJECT = "wakeline.workspace.{session_id}.diff"

    session_id: Token
    before: ObjectId
    after: ObjectId
