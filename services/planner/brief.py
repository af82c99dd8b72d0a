"""What every agent is told about a repository."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence

from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.settings import Commands
from wakeline.contracts.trees import FileTexts
from wakeline.services.kit.text import clip
from wakeline.services.planner.detection.detect import detect
from wakeline.services.planner.detection.files import wanted

GUIDANCE_NAMES = ("agents.md", "agent.md")
README_NAMES = ("readme.md", "readme.rst", "readme.txt", "readme")
MAX_LAYOUT_LINES = 150
MAX_GUIDANCE_CHARS = 32_000
MAX_README_CHARS = 8_000
PATHS_PER_READ = 500


async def documents(
    paths: Sequence[str], folder: str, read: Callable[[Sequence[str]], Awaitable[FileTexts]]
) -> dict[str, str]:
    """The texts that a brief needs. One read holds only so much, so what it cut short is asked for again."""
    named = (_first(paths, place, names) for place in (folder, "") for names in (GUIDANCE_NAMES, README_NAMES))
    pending = list(dict.fromkeys([*filter(None, named), *wanted(paths, folder)]))
    texts: dict[str, str] = {}
    while pending:
        found = await read(pending[:PATHS_PER_READ])
        texts |= found.texts
        pending = [path for path in found.clipped if path != pending[0]] + pending[PATHS_PER_READ:]
    return texts


def prepare(given: Commands, folder: str, paths: Sequence[str], texts: Mapping[str, str]) -> BriefPrepared:
    """Paths start at the repository's root, which fills in what the working folder lacks."""

    def text(place: str, names: Sequence[str]) -> str:
        return "\n".join(texts.get(_first(paths, place, names) or "", "").removeprefix("\ufeff").splitlines()).strip()

    detected, prefix = detect(given, folder, paths, texts), f"{folder}/" if folder else ""
    guidance = [text(place, GUIDANCE_NAMES) for place in dict.fromkeys(("", folder))]
    return BriefPrepared(
        stacks=detected.stacks,
        commands=detected.commands,
        reasons=detected.reasons,
        guidance=clip("\n\n".join(filter(None, guidance)), MAX_GUIDANCE_CHARS),
        readme=clip(text(folder, README_NAMES) or text("", README_NAMES), MAX_README_CHARS),
        layout=layout([path.removeprefix(prefix) for path in paths if path.startswith(prefix)]),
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


def _first(paths: Sequence[str], folder: str, names: Sequence[str]) -> str | None:
    prefix = f"{folder}/" if folder else ""
    inside = (path for path in paths if path.startswith(prefix) and path.find("/", len(prefix)) < 0)
    by_name = {path.removeprefix(prefix).lower(): path for path in inside}
    return next((by_name[name] for name in names if name in by_name), None)
