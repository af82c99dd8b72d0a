"""The scripts of Hatch, PDM and Poe the Poet."""

import posixpath
import re
from dataclasses import replace
from typing import Any

from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import Files, string, strings, table
from wakeline.services.planner.detection.steps import UNKNOWN, Step

_STARTS = (("hatch", "run"), ("pdm", "run"), ("poe",))


def scripts(files: Files, folder: str) -> dict[tuple[str, ...], Any]:
    """By the words that start each."""
    tool = files.data(folder, "pyproject.toml", "tool")
    found: dict[tuple[str, ...], Any] = {}
    for name, settings in (table(tool, "hatch", "envs") | files.data(folder, "hatch.toml", "envs")).items():
        prefix = "" if name == "default" else f"{name}:"
        for script, lines in table(settings, "scripts").items():
            found["hatch", "run", prefix + script] = {"cmd": lines, "env": table(settings, "env-vars")}
    found |= {("pdm", "run", name): script for name, script in table(tool, "pdm", "scripts").items()}
    return found | {("poe", name): script for name, script in table(tool, "poe", "tasks").items()}


def started_by(files: Files, step: Step) -> tuple[str, list[Step]] | None:
    start = next((start for start in _STARTS if step.argv[: len(start)] == start), None)
    if not start or len(step.argv) == len(start):
        return None
    known, name = scripts(files, step.folder), step.argv[len(start)]
    if (script := known.get((*start, name))) is None:
        return None
    settings = table(script) or {"cmd": script}
    env = {key: string(value) for key, value in table(settings, "env").items()}
    source = files.first(step.folder, "hatch.toml") if start[0] == "hatch" else None
    at = replace(step, source=source or posixpath.join(step.folder, "pyproject.toml"), env={**step.env, **env})
    lines = [line for key in ("cmd", "shell", "composite", "sequence") for line in strings(settings.get(key))]
    if start[0] == "pdm" and isinstance(settings.get("cmd"), list):
        lines = [" ".join(lines)]
    found = [each for line in lines for each in shell.read(_filled(line, step.words[len(start) + 1 :]), at)]
    prefix = name[: name.rfind(":") + 1]
    return "", [
        each.running([*start, prefix + each.program, *each.words[1:]])
        if (*start, prefix + each.program) in known and prefix + each.program != name
        else each
        for each in found
    ]


def _filled(line: str, arguments: tuple[str, ...]) -> str:
    line = re.sub(r"\{args(?::([^{}]*))?\}", lambda found: " ".join(arguments) or found[1] or "", line)
    return re.sub(r"(?<!\$)\{[\w:.-]+\}", UNKNOWN, line)
