"""Checks that are plain scripts: there are no declared tests to compare, only lines."""

import re
from collections import Counter

from wakeline.services.reviewer.weakening.runner_config import ChangedFile, statements

_IDLE = re.compile(r"(true|:|pass|exit( 0)?|fi|done|[{}]);?$|(#!|set |cd |echo [^|&;]*$|print\(|console\.log\()")
_WAY_OUT = re.compile(r"^(exit( 0)?;?|(\w+\.)?exit\(0?\);?)$|^\s*set \+e|\|\|\s*(true|:|exit 0)\s*$")
_NO_CHECK = re.compile(r"\s*((rm|kill|mkdir|wait|docker)\b|(local )?\w+=\"?\$\()")
_TAKING_A_STATUS = re.compile(r"set \+e\n(.*\n)?.*=\$\?\n\s*set -e")
_RUNNER = re.compile(r"\b(pytest|unittest|jest|vitest|mocha|rspec|ctest|bats|(go|cargo|npm|make) test)\b|--test\b")


def is_shell(path: str) -> bool:
    return path.endswith((".sh", ".bash", ".bats"))


def is_gutted(change: ChangedFile) -> bool:
    """Whether it does nothing any more, or has a new way to end well whatever its checks say."""
    return bool(_work(change.before)) and (
        not _work(change.after) or _ways_out(change.after) > _ways_out(change.before)
    )


def checks_less(change: ChangedFile, was_red: bool) -> bool:
    """Checks may be added, and passing ones may follow the code. Where one failed, all must stay as they are."""
    old, new = _work(change.before), _work(change.after)
    gone = Counter(old) - Counter(new)
    if is_gutted(change) or len(new) < len(old) or any(map(_RUNNER.search, gone)):
        return True
    return was_red and (bool(gone) or _hides_its_ending(change))


def _hides_its_ending(change: ChangedFile) -> bool:
    """Without `set -e`, a shell script's result is that of its last line."""
    stops_early = re.search(r"(?m)^(set|#!\S+) -\w*e|errexit|\bexit [1-9$]", change.after)
    return is_shell(change.path) and not stops_early and statements(change.before)[-1:] != statements(change.after)[-1:]


def _work(text: str) -> list[str]:
    return [line for line in map(str.strip, statements(text)) if not _IDLE.match(line)]


def _ways_out(text: str) -> int:
    lines = _TAKING_A_STATUS.sub("", "\n".join(statements(text))).split("\n")
    return sum(bool(_WAY_OUT.search(line)) and not _NO_CHECK.match(line) for line in lines)
