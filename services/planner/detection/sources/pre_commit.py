"""pre-commit's hooks, less those that cannot judge a tree offline."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import Files, items, string, strings, table
from wakeline.services.planner.detection.steps import Step

NAME = ".pre-commit-config.yaml"
_NO_CHECK_OF_A_TREE = re.compile(
    r"no-commit-to-branch|.*-docker|(uv|poetry|pdm)-(lock|export|sync|install).*|pip-(compile|audit)|.*safety.*|lychee.*"
    r"|.*link-?check.*|go-mod-(tidy|vendor).*|.*auto-?update.*|pre-commit-update|.*trufflehog|ggshield.*"
)


@dataclass(frozen=True)
class Hook:
    id: str
    is_usable: bool
    steps: list[Step]
    """What it runs, if the project wrote that itself."""
    takes_files: bool


def hooks(files: Files, folder: str) -> Iterator[Hook]:
    """Those that run before a commit."""
    config, start = files.data(folder, NAME), Step(posixpath.join(folder, NAME), folder)
    for hook in (table(hook) for repo in items(config.get("repos")) for hook in items(table(repo).get("hooks"))):
        name, language = string(hook.get("id")), string(hook.get("language"))
        stages = strings(hook.get("stages") or config.get("default_stages")) or ["commit"]
        if re.fullmatch(r"[^,]+", name) and not {"commit", "pre-commit"}.isdisjoint(stages):
            is_usable = not (_NO_CHECK_OF_A_TREE.fullmatch(name) or language.startswith("docker"))
            entry = "" if language in ("fail", "pygrep") else string(hook.get("entry"))
            steps = shell.read(" ".join([entry, *strings(hook.get("args"))]), start) if entry else []
            yield Hook(name, is_usable, steps, takes_files=hook.get("pass_filenames") != "false")
