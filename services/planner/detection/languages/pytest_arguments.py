"""Which of a project's own arguments to pytest mean the same on a contributor's machine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from wakeline.services.planner.detection.files import Files, is_within, resolve
from wakeline.services.planner.detection.steps import Step, is_unknown

_KEPT_FLAG = re.compile(r"--(doctest-(modules|ignore-import-errors)|strict(-markers|-config)?|runxfail)")
_KEPT_OPTION = re.compile(
    r"-[mkWco]|--(ignore|ignore-glob|deselect|doctest-glob|import-mode|rootdir|override-ini|ds|asyncio-mode)"
)
_DROPPED_OPTION = re.compile(
    r"-[npr]|--(cov|cov-(report|config|fail-under|context)|junit-?xml|basetemp|durations|maxfail|tb|color|dist|timeout"
    r"|numprocesses|reruns|html|log-\S+|splits|group)"
)
_NOT_THE_SUITE = re.compile(r" --(codspeed|benchmark-only|collect-only|co|version|help|snapshot-update|lf)\b")


@dataclass(frozen=True)
class Arguments:
    options: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """As written."""
    places: tuple[str, ...] = ()
    """The same, from the repository's root."""

    def reach(self, path: str) -> bool:
        return not self.places or any(is_within(path, place) or fnmatchcase(path, place) for place in self.places)


def read(files: Files, step: Step) -> Arguments | None:
    """None for a run of only a few chosen tests."""
    if _NOT_THE_SUITE.search(step.line):
        return None
    kept: list[str] = []
    paths: dict[str, str] = {}
    pending = list(zip(step.words[1:], step.argv[1:], strict=True))
    while pending:
        word, plain = pending.pop(0)
        name, has_value, value = _split(plain)
        if _KEPT_OPTION.fullmatch(name) or (name == "-p" and _is_own(files, step, value or "".join(_next(pending)))):
            given = [word] if has_value else [word, *(each for each, _ in pending[:1])]
            value = value if has_value or not pending else pending.pop(0)[1]
            if name in ("-m", "-k") and value and not is_unknown(given[-1]) and not re.match(r"\(?not\b", value):
                return None
            kept += [] if any(map(is_unknown, given)) else given
        elif _KEPT_FLAG.fullmatch(plain):
            kept.append(word)
        elif _DROPPED_OPTION.fullmatch(plain) and not "".join(_next(pending)).startswith("-"):
            del pending[:1]
        elif "::" in plain:
            return None
        elif not plain.startswith("-") and (place := _existing(files, step.folder, plain)) is not None:
            paths[word] = place
    return Arguments(tuple(kept), tuple(paths), tuple(paths.values()))


def _is_own(files: Files, step: Step, plugin: str) -> bool:
    """Whether `-p` with it needs nothing that a contributor may not have installed."""
    paths = (f"{start}{plugin.replace('.', '/')}{end}" for start in ("", "src/") for end in (".py", "/__init__.py"))
    return plugin.startswith("no:") or plugin == "pytester" or bool(files.first(step.folder, *paths))


def _split(word: str) -> tuple[str, bool, str]:
    if re.match(r"-\w.", word):
        return word[:2], True, word[2:]
    name, sign, value = word.partition("=")
    return name, bool(sign), value


def _next(pending: Sequence[tuple[str, str]]) -> list[str]:
    return [plain for _, plain in pending[:1]]


def _existing(files: Files, folder: str, word: str) -> str | None:
    if is_unknown(word) or (place := resolve(folder, word)) is None:
        return None
    is_there = files.first("", place) or files.under(place)
    return (
        place if is_there or ("*" in word and any(fnmatchcase(path, place) for path in files.under(folder))) else None
    )
