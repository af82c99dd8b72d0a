"""What the signals read, and what they say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue

from wakeline.contracts.diffs import read_diff
from wakeline.contracts.guardian import SignalKind
from wakeline.services.kit.paths import USUAL_SIDES, Sides

UNKNOWN_FILES = ""
"""The path of an edit in another agent's run that changed something, but does not say what."""


@dataclass(frozen=True)
class Edit:
    path: str
    status: Literal["added", "modified", "deleted"]
    diff: str
    """A unified diff, which may be clipped."""

    @property
    def is_scratch(self) -> bool:
        """Scripts to try something out are written at the top, or outside the repository."""
        return self.path.startswith("/tmp/") or ("/" not in self.path and self.status == "added")

    def lines(self, sign: Literal["+", "-"]) -> list[str]:
        """The lines that it adds or removes."""
        return [line for file in read_diff(self.diff) for line in file.lines(sign)]


@dataclass(frozen=True)
class Step:
    """One tool call with its result."""

    number: int
    tool: str
    input: Mapping[str, JsonValue]
    output: str
    is_error: bool = False
    exit_code: int | None = None
    edits: tuple[Edit, ...] = ()
    tree: str | None = None
    """The id of all the files after it, when that is known."""
    said: str = ""

    @property
    def failed(self) -> bool:
        return self.is_error or bool(self.exit_code)


@dataclass(frozen=True)
class Remit:
    """What the agent was asked to do."""

    files: tuple[str, ...] = ()
    """The files, folders or patterns that the task is expected to change."""
    constraints: tuple[str, ...] = ()
    text: str = ""
    test_command: str | None = None
    sides: Sides = USUAL_SIDES


@dataclass(frozen=True)
class Signal:
    kind: SignalKind
    number: int
    detail: str
    """One sentence of evidence, addressed to the agent."""
