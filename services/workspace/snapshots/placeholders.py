"""Finds Wakeline's placeholders for clipped or masked text, so that an agent cannot copy one into a file."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from wakeline.contracts.masks import MASK, MASKS

ANY_CLIP = "[... characters left out ...]"
"""Counts as shown once a compaction has shortened results, since no event holds the marks that it made."""
_CLIP = r"\[\.\.\. [\d,]+ characters left out \.\.\.\]"
_LINE_CUT = r"\[\.\.\. [\d,]+ more characters\]"
_NOTE = (
    r"\[\.\.\. [\d,]+ (?:characters|bytes|redraws of this line) left out \.\.\.\]"
    r"|\[(?:The file|Line [\d,]+) has [\d,]+ (?:lines|characters)\. Read on with offset=\d+(?:, column=\d+)?\.\]"
    r"|\[There are more\. Narrow the pattern or the path\.\]"
)
_CUTS = re.compile(f"{_LINE_CUT}|{_NOTE}")
_MARKS = re.compile(f"{_CUTS.pattern}|{MASKS.pattern}")
_ENDING = re.compile(r"(?:\A|\n)(\[Exit code -?\d+\])\s*\Z")
SHORTEST_CUT_LINE = 200


def shown_in(text: str) -> set[str]:
    """The placeholders in a text that an agent is given to read."""
    return {found[0] for found in _MARKS.finditer(text) if _is_placed_as_ours(found)}


@dataclass(frozen=True)
class Placeholders:
    """Tells a copied placeholder from text that only looks like one, as in Wakeline's own source."""

    shown: Collection[str]
    mask: Callable[[str], str]
    is_in_repository: Callable[[str], bool]

    def find_new(self, content: bytes, read_previous: Callable[[], bytes | None]) -> str | None:
        """A placeholder that this version of a file has, and the previous version did not."""
        text = "" if b"\0" in content else content.decode(errors="replace")
        marks = [found for found in _MARKS.finditer(text) if not _is_a_subscript(found)]
        ending = _ENDING.search(text[-100:])
        if not marks and not ending:
            return None
        previous = (read_previous() or b"").decode(errors="replace")
        if ending and "[Exit code " not in previous and (previous or not self.is_in_repository(ending[1])):
            return ending[1]
        counts = Counter(found[0] for found in marks)
        new = {mark for mark, count in counts.items() if count > previous.count(mark)}
        for found in marks:
            if found[0] in new and self._replaced_text(found, previous):
                return found[0]
        return next((mark for mark in sorted(new) if self._was_shown(mark) and not self.is_in_repository(mark)), None)

    def _replaced_text(self, found: re.Match[str], previous: str) -> bool:
        """Whether the placeholder is placed as ours are, and the file has lost the text that it stands for."""
        text = found.string
        if MASKS.fullmatch(found[0]):
            return self.mask(previous).count(found[0]) > previous.count(found[0])
        if not _is_placed_as_ours(found) or len(_CUTS.findall(text)) <= len(_CUTS.findall(previous)):
            return False
        kept = set(text.splitlines())
        return sum(len(line) for line in previous.splitlines() if line not in kept) > SHORTEST_CUT_LINE

    def _was_shown(self, mark: str) -> bool:
        return mark in self.shown or (ANY_CLIP in self.shown and bool(re.fullmatch(_CLIP, mark)))


def _is_placed_as_ours(found: re.Match[str]) -> bool:
    """A cut in a line follows a long stretch of it, and a note has a line to itself. A mask can be anywhere."""
    text, start, end = found.string, found.start(), found.end()
    before = text[max(start - SHORTEST_CUT_LINE, 0) : start].rpartition("\n")[2]
    if MASKS.fullmatch(found[0]):
        return True
    if re.fullmatch(_LINE_CUT, found[0]):
        return len(before) == SHORTEST_CUT_LINE
    return not before.strip(" \t#/*") and not text[end : end + SHORTEST_CUT_LINE].partition("\n")[0].strip(" \t\r*/")


def _is_a_subscript(found: re.Match[str]) -> bool:
    """As in `vault[secret]`."""
    return found[0] == MASK and bool(re.match(r"[\w\])]", found.string[max(found.start() - 1, 0) : found.start()]))
