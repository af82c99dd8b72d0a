"""A look at a server that an agent runs inside its sandbox. Nothing here is stored.

The refusals are `not_found` (no live sandbox, or nothing of the agent's on that port), `unconfined` (`--sandbox none`),
`invalid`, `too_large`, `timeout`, `busy` and `bad_gateway` (the server's answer is not HTTP).
"""

from pydantic import Field

from wakeline.contracts.base import Message, Request, Token

CHUNK_BYTES = 512 * 1024
"""The most that one message carries, and so the largest body of a request."""
MAX_RESPONSE_BYTES = 32 * 1024 * 1024
RESPONSE_SECONDS = 30

Headers = tuple[tuple[str, str], ...]
"""As Latin-1. Those that belong to one connection, such as `Transfer-Encoding`, are dropped in both directions."""


class Ports(Message):
    ports: tuple[int, ...]


class ListPorts(Request[Ports]):
    """The ports on which the agent's own commands listen. A workspace with no live sandbox has none."""

    SUBJECT = "wakeline.workspace.{session_id}.ports"

    session_id: Token
    workspace_id: str


class BodyChunk(Message):
    body: bytes
    more: Token | None = None
    """Gets the next chunk from `ReadPreviewBody`, once, within a minute."""


class PreviewResponse(BodyChunk):
    status: int
    headers: Headers


class FetchPreview(Request[PreviewResponse]):
    SUBJECT = "wakeline.workspace.{session_id}.preview"

    session_id: Token
    workspace_id: str
    port: int = Field(gt=0, lt=2**16)
    method: str = "GET"
    target: str = Field(default="/", pattern="^/")
    """The path and query, percent-encoded."""
    headers: Headers = ()
    """`Host` becomes `localhost:PORT`."""
    body: bytes = Field(default=b"", max_length=CHUNK_BYTES)


class ReadPreviewBody(Request[BodyChunk]):
    SUBJECT = "wakeline.workspace.{session_id}.preview_body"

    session_id: Token
    more: Token
