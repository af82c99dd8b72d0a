"""The tools for commands, files and web pages, which a workspace serves."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from wakeline.contracts.base import Message
from wakeline.contracts.tools.base import Tool

MONITOR_TAIL_BYTES = 8192
MAX_EDITS = 100


class Bash(Tool):
    """Run a command with bash, and get its exit code and output. There is no stdin. A cd lasts to your next command,
    but variables do not, and the other tools' paths do not follow it. Long output is cut to its ends and its failures,
    and saved to a file. Start servers and long jobs with run_in_background, then use Monitor."""

    command: str = Field(min_length=1)
    timeout: PositiveFloat | None = None
    """Seconds until the command and its children are ended."""
    run_in_background: bool = False
    """Return a job id at once, and leave the command running."""


class Monitor(Tool):
    """Get a background job's status, elapsed time and the tail of its output. To wait, set wait_seconds rather than
    calling again and again: the call returns as soon as the job ends or prints the pattern."""

    id: Annotated[str, BeforeValidator(str)]
    """The job id that Bash returned."""
    wait_seconds: float = Field(default=0, ge=0)
    pattern: str | None = None
    """A regular expression. The wait ends once a line of output matches it."""
    tail_bytes: PositiveInt = MONITOR_TAIL_BYTES
    """At most 8192."""


class Read(Tool):
    """Read a text file, with line numbers. A long file or a very long line comes in parts, with a note that says how to
    read on. Change such a file with Edit, since Write would lose the parts that you have not read.

    An image file (PNG, JPEG, GIF, WebP, BMP or TIFF), such as a screenshot, is shown to you as a picture. A
    notebook is shown by cell.
    """

    file_path: str
    offset: int = Field(default=1, ge=0)
    """The first line to read."""
    limit: PositiveInt | None = None
    """How many lines to read."""
    column: int = Field(default=1, ge=0)
    """The character of the first line to start at."""


class Write(Tool):
    """Create a file, with its folders, or replace all of one. To change part of a file, use Edit."""

    file_path: str
    content: str


class Replacement(Message):
    # To ignore a stray `file_path` or `cell` would change the wrong text.
    model_config = ConfigDict(extra="forbid")

    old_string: str
    new_string: str
    replace_all: bool = False


class Edit(Tool):
    """Replace text in a file or in a notebook's cells, and see the changed lines. old_string must match exactly,
    indentation included and without Read's line numbers, and must occur once: add the lines around it until it does."""

    file_path: str
    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool = False
    """Replace every occurrence."""
    edits: tuple[Replacement, ...] = Field(default=(), max_length=MAX_EDITS)
    """Several replacements instead of one. They are made in order, all or none."""
    cell: Annotated[str, BeforeValidator(str)] | None = None
    """A notebook's cell, as Read names it. With no old_string, new_string is a cell's whole source."""
    cell_action: Literal["replace", "insert_before", "insert_after", "delete"] = "replace"
    cell_type: Literal["code", "markdown", "raw"] | None = None

    @property
    def is_of_whole_cell(self) -> bool:
        return self.cell_action != "replace" or bool(self.cell and not self.old_string and not self.edits)

    @property
    def replacements(self) -> tuple[Replacement, ...]:
        if not self.edits:
            old, new = self.old_string or "", self.new_string or ""
            return (Replacement(old_string=old, new_string=new, replace_all=self.replace_all),)
        given = (each.model_dump(exclude_unset=True) for each in self.edits)
        return tuple(Replacement(**{"replace_all": self.replace_all, **each}) for each in given)

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        """Some models send every argument, so an empty one counts as left out."""
        if self.edits and (self.old_string or self.new_string):
            raise ValueError("give either edits, or old_string and new_string")
        if not self.is_of_whole_cell:
            if not self.edits and self.old_string is None:
                raise ValueError("give old_string and new_string, or edits")
            if not self.edits and self.new_string is None:
                raise ValueError('new_string is missing. To delete old_string, give ""')
        elif self.edits or self.old_string:
            raise ValueError(f"{self.cell_action} is for a whole cell, so it takes no old_string and no edits")
        elif self.cell_action == "delete" and not self.cell:
            raise ValueError("give the cell to delete")
        elif self.cell_action != "delete" and self.new_string is None:
            raise ValueError("give the cell's source as new_string")
        return self


class Glob(Tool):
    """List the files whose paths match a pattern, such as src/**/*.py. Files that git ignores are left out."""

    pattern: str
    path: str | None = None
    """The folder to look in."""


class Grep(Tool):
    """Search files for a regular expression, and get path:line:text. Files that git ignores are left out."""

    pattern: str
    path: str | None = None
    """The file or folder to search."""
    glob: str | None = None
    """Search only files that match, such as *.py."""
    ignore_case: bool = False
    context: int = Field(default=0, ge=0, le=20)
    """Lines to show around each match."""


class WebFetch(Tool):
    """Read a web page as text, from a host that the developer allows."""

    url: str = Field(min_length=1, max_length=8000)
    part: PositiveInt = 1
