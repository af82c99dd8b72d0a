"""Work far outside the task's files. A plan's list of files is a guess, so only distant code counts."""

import re
from fnmatch import fnmatchcase
from posixpath import basename, dirname

from wakeline.services.guardian.signals.calls import quoted
from wakeline.services.guardian.signals.steps import Edit, Remit

FAR_FILES = 3
"""One or two are usually callers that had to follow."""

_GOES_WITH_ANY_TASK = re.compile(
    r"(?i)(^|/)(docs?|examples?|changelog\.d)/|\.(md|rst|txt|adoc|lock|sum|mod|toml|cfg|ini|snap)$|-lock\.\w+$"
    r"|(^|/)(package\.json|makefile|__init__\.py|\.\w+ignore)$"
)


def is_far(edit: Edit, remit: Remit) -> bool:
    path = edit.path
    if not remit.files or edit.is_scratch or remit.sides.is_test(path) or _GOES_WITH_ANY_TASK.search(path):
        return False
    named = basename(path) in remit.text or (bool(dirname(path)) and f"{dirname(path)}/" in remit.text)
    return not named and not any(_is_near(path, file.removeprefix("./")) for file in remit.files)


def strayed(far_files: tuple[str, ...]) -> str | None:
    if len(far_files) < FAR_FILES:
        return None
    return f"You changed {', '.join(map(quoted, far_files[:FAR_FILES]))}, which are far from the files of your task."


def _is_near(path: str, expected: str) -> bool:
    is_file = "." in basename(expected) or "*" in expected
    folder = dirname(expected.partition("*")[0]) if is_file else expected.rstrip("/")
    # Folders side by side are neighbours deep in a tree. Near its top, they are separate parts.
    around = dirname(folder) if folder.count("/") > 1 else folder
    return fnmatchcase(path, expected) or dirname(path) in (folder, dirname(folder)) or path.startswith(f"{around}/")
