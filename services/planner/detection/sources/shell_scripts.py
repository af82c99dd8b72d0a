"""The repository's own shell scripts, such as `scripts/test`."""

import re
from dataclasses import replace

from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import Files, resolve
from wakeline.services.planner.detection.steps import Step, skip_options

_SHELLS = ("sh", "bash", "source", ".")
_SHELL_SHEBANG = re.compile(r"#!.*\b(ba|da)?sh\b")


def started_by(files: Files, step: Step) -> tuple[str, list[Step]] | None:
    place = skip_options(step.argv, 1, re.compile(r"-\w*o")) if step.program in _SHELLS else 0
    if place >= len(step.argv):
        return None
    if place and re.fullmatch(r"-\w*c", step.argv[place - 1]):
        return "", shell.read(step.argv[place], step)
    path = resolve(step.folder, step.argv[place]) if place or "/" in step.argv[0] else None
    text = files.text("", path) if path else ""
    if not (path and text and (place or path.endswith(".sh") or _SHELL_SHEBANG.match(text))):
        return None
    return "", shell.read(text, replace(step, source=path))
