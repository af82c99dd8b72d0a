"""Finds the guidance files of a tree, reads them with their imports, and fits them into a prompt."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from wakeline.contracts.trees import FileTexts
from wakeline.services.kit.guidance.markdown import front_matter, imports, is_only_imports
from wakeline.services.kit.paths import is_vendored, relative_to
from wakeline.services.kit.text import one_line

MAX_GUIDANCE_CHARS = 32_000
MAX_IMPORTS = 200
PATHS_PER_READ = 500

Read = Callable[[Sequence[str]], Awaitable[FileTexts]]

_NAMES = ("AGENTS.MD", "AGENT.MD", "CLAUDE.MD")
_OF_A_FOLDER = re.compile(r"(?:(.*?)/)??(?:\.claude/(?:rules/.+|[^/]+)|[^/]+)", re.DOTALL)


class Guide(NamedTuple):
    path: str
    text: str
    is_pointer: bool = False
    """`text` only says when to read the file."""


def by_folder(paths: Iterable[str], any_case_in: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Each folder's own files. Outside `any_case_in` a name must be in capitals, since `guide/agent.md` is a page."""
    found: dict[str, list[str]] = defaultdict(list)
    for path in (path for path in paths if path[-3:].lower() == ".md"):
        name = posixpath.basename(path)
        if name.upper() in _NAMES or _is_rule(path):
            folder = folder_of(path)
            if folder in any_case_in or ((name[:-3].isupper() or _is_rule(path)) and not is_vendored(path)):
                found[folder].append(path)
    return {folder: tuple(sorted(files, key=_reading_order)) for folder, files in found.items()}


def folder_of(path: str) -> str:
    """The folder that a guidance file is about."""
    found = _OF_A_FOLDER.fullmatch(path)
    return (found and found[1]) or ""


def _is_rule(path: str) -> bool:
    return "/.claude/rules/" in f"/{path}"


def _reading_order(path: str) -> tuple[int, bool, str]:
    return path.count("/"), not path.upper().endswith("AGENTS.MD"), path


async def read_all(paths: Iterable[str], read: Read) -> FileTexts:
    """One read holds only so much, so what it cut short is asked for again."""
    pending, texts, targets = list(dict.fromkeys(paths)), dict[str, str](), dict[str, str]()
    while pending:
        found = await read(pending[:PATHS_PER_READ])
        texts |= found.texts
        targets |= found.targets
        pending = [path for path in found.clipped if path != pending[0]] + pending[PATHS_PER_READ:]
    return FileTexts(texts={path: re.sub(r"\r\n?", "\n", text) for path, text in texts.items()}, targets=targets)


async def gather(files: Sequence[str], read: Read, known: Collection[str] = ()) -> list[Guide]:
    """The files and all that they import, each once. `known` are the files that the reader already has."""
    guides: dict[str, Guide] = {}
    wanted = list(files)
    while wanted:
        found = await read_all(wanted, read)
        asked, wanted = wanted, []
        for path in filter(found.texts.__contains__, asked):
            target, text = found.targets.get(path, path), found.texts[path]
            if path != target and path in files:
                # A link is an import of its target, which may be about another folder.
                guides[path] = Guide(path, f"@{_relative(target, posixpath.dirname(path))}")
            if target in guides or target in known or len(guides) >= 2 * len(files) + MAX_IMPORTS:
                continue
            if _is_rule(path) and (patterns := front_matter(text).get("paths")):
                guides[target] = Guide(target, f"Read this file before you work on {one_line(patterns, 500)}", True)
            else:
                guides[target] = Guide(target, text)
                wanted += imports(target, text)
    return list(guides.values())


def wording(guides: Sequence[Guide], working_folder: str, limit: int) -> str:
    """Each file under its path. Past `limit` the longest lose their ends, and say where to read on."""
    distinct = _without_repeats(guides, working_folder)
    each = _fair_share([len(guide.text) for guide in distinct], limit)
    sections = []
    for guide in distinct:
        path, text = _relative(guide.path, working_folder), guide.text
        if len(text) > each:
            text = text[:each].rpartition("\n")[0] or text[:each]
            line = guide.text.count("\n", 0, len(text) + 1) + 1 if text else 1
            text += f"\n[Cut to fit. Read the rest in {path}, from line {line}.]"
        sections.append(f"[From {path}]\n{text.strip()}")
    return re.sub(r"(?i)<(?=\s*/?\s*guidance)", "&lt;", "\n\n".join(sections))


def _without_repeats(guides: Sequence[Guide], working_folder: str) -> list[Guide]:
    """Drops a file that only imports or copies another of its folder. A copy in another folder names the first."""
    folders = {guide.path: folder_of(guide.path) for guide in guides}
    first: dict[str, str] = {}
    kept = []
    for path, text, is_pointer in guides:
        if is_pointer:
            kept.append(Guide(path, text))
        elif is_only_imports(text):
            kept += [] if _all_beside(path, imports(path, text), folders) else [Guide(path, text)]
        elif (original := first.setdefault(text.strip(), path)) == path:
            kept.append(Guide(path, text))
        elif folders[original] != folders[path]:
            kept.append(Guide(path, f"The same as {_relative(original, working_folder)}."))
    return kept


def _all_beside(path: str, imported: Iterable[str], folders: Mapping[str, str]) -> bool:
    return all(folders.get(other) == folders[path] for other in imported)


def _fair_share(lengths: Sequence[int], limit: int) -> int:
    """The most that any one text may keep, so that a long file never crowds out a short one."""
    for place, length in enumerate(sorted(lengths)):
        if length > (share := limit // (len(lengths) - place)):
            return share
        limit -= length
    return max(lengths, default=0)


def _relative(path: str, folder: str) -> str:
    return one_line(relative_to(path, folder), 500)
