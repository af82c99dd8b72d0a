"""Finds words in what an event says, and in what its commands printed."""

import asyncio
import re
from collections.abc import Iterator
from typing import NamedTuple

from wakeline.contracts.agent import ToolCompleted
from wakeline.contracts.base import Refused
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.workspace import ChecksCompleted
from wakeline.event_store.client import Log
from wakeline.gateway.dashboard.markup import terminal
from wakeline.gateway.views.narration import Narration, narrate
from wakeline.gateway.views.wording import DETAIL, TRACE, Tone

BLOB_BYTES = 10_000_000
"""A search reads no further event once it has read this much output from blobs."""
MARGIN_CHARS = 120


class Excerpt(NamedTuple):
    """The line that matches, in three parts."""

    before: str
    match: str
    after: str


class Passage(NamedTuple):
    line: Narration
    blob: str | None = None
    """Holds all of `line.text`, where that was cut."""


def passages(envelope: Envelope) -> Iterator[Passage]:
    """What can be searched in an event: its line in the timeline, and then the output of each command."""
    if line := narrate(envelope, TRACE if envelope.type == ToolCompleted.WIRE else DETAIL):
        yield Passage(line)
    if envelope.type == ChecksCompleted.WIRE and isinstance(checks := envelope.event, ChecksCompleted):
        results = (checks.test, checks.lint, checks.command, checks.analysis and checks.analysis.result)
        for ran in (part for result in results if result for part in result.each_part):
            tone: Tone = "good" if ran.passed else "bad"
            words = f"Output of {ran.title} (exit {ran.exit_code})"
            yield Passage(Narration(envelope, "tests", TRACE, tone, words, ran.report), ran.whole_output)


def excerpt_of(text: str, wanted: str) -> Excerpt | None:
    shown = terminal(text)
    if (found := re.search(re.escape(wanted), shown, re.IGNORECASE)) is None:
        return None
    start, end = found.span()
    before = shown[max(start - MARGIN_CHARS - 1, 0) : start].rpartition("\n")[2]
    after = shown[end : end + MARGIN_CHARS + 1].partition("\n")[0]
    return Excerpt(
        f"…{before[1:]}" if len(before) > MARGIN_CHARS else before.lstrip(),
        found[0],
        f"{after[:-1]}…" if len(after) > MARGIN_CHARS else after,
    )


class TextSearch:
    """One page's search, in any case."""

    def __init__(self, log: Log, wanted: str) -> None:
        self._log = log
        self._wanted = wanted
        self._in_blobs: dict[str, Excerpt | None] = {}
        self._bytes_read = 0
        self.excerpts: dict[int, Excerpt] = {}
        """By `seq`."""

    @property
    def is_spent(self) -> bool:
        return self._bytes_read >= BLOB_BYTES

    async def finds(self, passage: Passage) -> bool:
        line = passage.line
        excerpt = excerpt_of(line.text, self._wanted) or (await self._in_blob(passage.blob) if passage.blob else None)
        if excerpt:
            self.excerpts[line.envelope.seq] = excerpt
        # A line that is shown only for its output is found only by that.
        heading = f"{line.task_id or ''} {line.words}" if line.level <= DETAIL else ""
        return excerpt is not None or self._wanted.casefold() in heading.casefold()

    async def _in_blob(self, digest: str) -> Excerpt | None:
        if digest not in self._in_blobs:
            try:
                content = await self._log.get(digest)
            except Refused as refusal:
                if refusal.code != "not_found":
                    raise
                content = b""
            self._bytes_read += len(content)
            self._in_blobs[digest] = await asyncio.to_thread(excerpt_of, content.decode(errors="replace"), self._wanted)
        return self._in_blobs[digest]
