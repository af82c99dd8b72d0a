"""What every agent is told about a repository."""

import re
from collections.abc import Mapping, Sequence

from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.project_commands import Commands
from wakeline.services.kit.guidance.files import MAX_GUIDANCE_CHARS, Read, by_folder, gather, read_all, wording
from wakeline.services.kit.paths import upwards
from wakeline.services.kit.text import clip
from wakeline.services.planner import skills
from wakeline.services.planner.detection.detect import detect
from wakeline.services.planner.detection.files import wanted
from wakeline.services.planner.layout import layout

README_NAMES = ("readme.md", "readme.rst", "readme.txt", "readme")
MAX_README_CHARS = 8_000
MAX_GUIDED_FOLDERS = 2000
_LINE_OF_BADGES = re.compile(r"(?m)^(?:\[!\[[^][\n]*\]\([^()\n]*\)\]\([^()\n]*\)[ \t\r]*)+\n")


async def documents(paths: Sequence[str], folder: str, read: Read) -> dict[str, str]:
    """The texts that `prepare` needs."""
    readmes = (_readme(paths, place) for place in (folder, ""))
    return (await read_all([*filter(None, readmes), *wanted(paths, folder)], read)).texts


def prepare(given: Commands, folder: str, paths: Sequence[str], texts: Mapping[str, str]) -> BriefPrepared:
    """All but the guidance. Paths start at the repository's root, which fills in what the working folder lacks."""

    def readme(place: str) -> str:
        return _LINE_OF_BADGES.sub("", texts.get(_readme(paths, place) or "", "")).strip()

    detected, prefix = detect(given, folder, paths, texts), f"{folder}/" if folder else ""
    return BriefPrepared(
        stacks=detected.stacks,
        commands=detected.commands,
        reasons=detected.reasons,
        guidance="",
        readme=clip(readme(folder) or readme(""), MAX_README_CHARS),
        layout=layout([path.removeprefix(prefix) for path in paths if path.startswith(prefix)]),
    )


async def with_guidance(brief: BriefPrepared, folder: str, paths: Sequence[str], read: Read) -> BriefPrepared:
    """Adds the skills, the guidance of the working folder and those above it, and where other folders have theirs."""
    above = upwards(folder)[::-1]
    files = by_folder(paths, any_case_in=above)
    guides = await gather([file for place in above for file in files.pop(place, ())], read)
    given = tuple(guide.path for guide in guides)
    files = {place: own for place, own in files.items() if not set(own).issubset(given)}
    nearest = sorted(files, key=lambda place: (not place.startswith(folder), place.count("/"), place))
    found = skills.find(paths, folder)
    added = {
        "guidance": wording(guides, folder, MAX_GUIDANCE_CHARS),
        "guidance_files": given,
        "folder_guidance": {place: files[place] for place in nearest[:MAX_GUIDED_FOLDERS]},
        "skills": skills.listing(found, (await read_all(found[: skills.MAX_SKILLS], read)).texts, folder),
    }
    return brief.model_copy(update=added)


def _readme(paths: Sequence[str], folder: str) -> str | None:
    prefix = f"{folder}/" if folder else ""
    inside = (path for path in paths if path.startswith(prefix) and path.find("/", len(prefix)) < 0)
    by_name = {path.removeprefix(prefix).lower(): path for path in inside}
    return next((by_name[name] for name in README_NAMES if name in by_name), None)
