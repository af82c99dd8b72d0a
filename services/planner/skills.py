"""The repository's skills: each `SKILL.md`, listed so that an agent can read the one that fits its work."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from wakeline.services.kit.guidance.markdown import front_matter
from wakeline.services.kit.paths import is_test, is_vendored, relative_to, upwards
from wakeline.services.kit.text import one_line

MAX_SKILLS = 100
MAX_LIST_CHARS = 12_000
DESCRIPTION_CHARS = (1024, 400, 160)
"""The first is the most that the Agent Skills specification allows. The others are for a list that is too long."""

_IN_A_TOOLS_FOLDER = re.compile(r"(?:(.*)/)?\.[^/]+/skills/")


def find(paths: Iterable[str], folder: str) -> list[str]:
    """The skills in the working folder, and in such places as `.agents/skills` above it. Those places come first."""
    above, inside = upwards(folder), posixpath.join(folder, "")

    def is_for_all(path: str) -> bool:
        return bool(found := _IN_A_TOOLS_FOLDER.match(path)) and ((found and found[1]) or "") in above

    def is_fixture(path: str) -> bool:
        """The skill's own folder may well be called `tests`."""
        return is_vendored(path) or is_test(posixpath.join(posixpath.dirname(posixpath.dirname(path)), "SKILL.md"))

    named = (path for path in paths if path.endswith(("/SKILL.md", "/skill.md")) or path == "SKILL.md")
    skills = (path for path in named if path.endswith("SKILL.md") or "/skills/" in f"/{path}")
    found = (path for path in skills if is_for_all(path) or (path.startswith(inside) and not is_fixture(path)))
    return sorted(found, key=lambda path: (not is_for_all(path), path))


def listing(paths: Sequence[str], texts: Mapping[str, str], folder: str) -> str:
    """A line for each skill, and a count of those that do not fit. `texts` has the first `MAX_SKILLS` of `paths`."""
    skills: dict[tuple[str, str], str] = {}
    for path in filter(texts.__contains__, paths[:MAX_SKILLS]):
        fields = front_matter(texts[path])
        if fields.get("disable-model-invocation", "").lower() != "true":
            name = fields.get("name") or posixpath.basename(posixpath.dirname(path)) or "skill"
            skills.setdefault((one_line(name, 64), fields.get("description", "")), relative_to(path, folder))
    lines: list[str] = []
    for limit in DESCRIPTION_CHARS:
        lines = [_line(name, description, path, limit) for (name, description), path in skills.items()]
        if _length(lines) <= MAX_LIST_CHARS:
            break
    while _length(lines) > MAX_LIST_CHARS:
        lines.pop()
    if more := len(skills) - len(lines) + len(paths[MAX_SKILLS:]):
        lines.append(f"[{more:,} more are not listed. To find one, Grep for its subject with the glob SKILL.md.]")
    return "\n".join(lines)


def _line(name: str, description: str, path: str, limit: int) -> str:
    return f"- {name} ({one_line(path, 500)}): {one_line(description, limit) or '(no description)'}"


def _length(lines: Sequence[str]) -> int:
    return sum(len(line) + 1 for line in lines)
