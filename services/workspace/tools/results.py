"""What a tool's handler returns."""

from dataclasses import dataclass

from wakeline.contracts.agent import OutputKind
from wakeline.contracts.images import Image

MAX_OUTPUT_CHARS = 16_000


@dataclass(frozen=True)
class ToolOutput:
    text: str
    is_error: bool = False
    exit_code: int | None = None
    images: tuple[Image, ...] = ()
    kind: OutputKind = "result"
    folder: str | None = None
