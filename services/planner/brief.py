"""What every agent is told about a repository."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.settings import Commands
from wakeline.services.kit.text import clip
from wakeline.services.planner.stack import MANIFESTS, Stack, detect

GUIDANCE_NAMES = ("agents.md", "agent.md")
README_NAMES = ("readme.md", "readme.rst", "readme.txt", "readme")
MAX_LAYOUT_LINES = 150
MAX_GUIDANCE_CHARS = 32_000
MAX_README_CHARS = 8_000


@dataclass(frozen=True)
class Folder:
    paths: Sequence[str]
    texts: Mapping[str, str]


def documents(paths: Sequence[str]) -> list[str]:
    """The files to read for a folder's brief, the most needed first."""
    present = set(paths)
    wanted = (_first(paths, GUIDANCE_NAMES), *MANIFESTS, _first(paths, README_NAMES))
    return [path for path in dict.fromkeys(wanted) if path and path in present]


def prepare(given: Commands, folder: str, here: Folder, root: Folder) -> BriefPrepared:
    """`here` is the working folder. When that is a subfolder, the root fills in what it lacks."""
    stack = detect(here.paths, here.texts)
    if folder and not stack.test:
        stack = _from_the_root(detect(root.paths, root.texts), folder)
    guidance = [_text(place, GUIDANCE_NAMES) for place in ((root, here) if folder else (here,))]
    return BriefPrepared(
        stacks=stack.names,
        commands=given.model_copy(
            update={
                "test": (stack.test if given.test is None else given.test.strip()) or None,
                "lint": (stack.lint if given.lint is None else given.lint.strip()) or None,
            }
        ),
        guidance=clip("\n\n".join(filter(None, guidance)), MAX_GUIDANCE_CHARS),
        readme=clip(_text(here, README_NAMES) or _text(root, README_NAMES), MAX_README_CHARS),
        layout=layout(here.paths),
    )


def layout(paths: Sequence[str]) -> str:
    """Every path of a small repository, and as many levels of a large one as fit."""
    lines = _to_depth(paths, 1)
    for depth in range(2, 12):
        if len(deeper := _to_depth(paths, depth)) > MAX_LAYOUT_LINES:
            break
        lines = deeper
    return clip("\n".join(lines), 8_000) or "(no files yet)"


def _to_depth(paths: Sequence[str], depth: int) -> list[str]:
    split = (path.split("/") for path in paths)
    counts = Counter("/".join(parts[:depth]) + ("/" if len(parts) > depth else "") for parts in split)
    return [f"{name} ({count} files)" if name.endswith("/") else name for name, count in sorted(counts.items())]


def _from_the_root(stack: Stack, folder: str) -> Stack:
    up = shlex.quote("/".join(".." for _ in folder.split("/")))
    return replace(
        stack, test=stack.test and f"cd {up} && {stack.test}", lint=stack.lint and f"cd {up} && {stack.lint}"
    )


def _first(paths: Sequence[str], names: Sequence[str]) -> str | None:
    by_name = {path.lower(): path for path in paths if "/" not in path}
    return next((by_name[name] for name in names if name in by_name), None)


def _text(folder: Folder, names: Sequence[str]) -> str:
    text = folder.texts.get(_first(folder.paths, names) or "", "")
    return "\n".join(text.removeprefix("\ufeff").splitlines()).strip()
