"""Small repositories, as texts by path, and the commands that are found in them."""

import json

from wakeline.contracts.project_commands import Commands
from wakeline.services.planner.detection.detect import detect
from wakeline.services.planner.detection.files import wanted

PYTEST = "python3 -m pytest"
CI = ".github/workflows/ci.yml"


def detected(texts, folder="", **given):
    """Like a session, it sees only the texts that it asks for."""
    return detect(Commands(**given), folder, texts, {path: texts[path] for path in wanted(texts, folder)})


def commands(texts, folder="", **given):
    return detected(texts, folder, **given).commands


def empty(paths):
    return dict.fromkeys(paths.split(), "")


def package(scripts, folder="", **fields):
    prefix = f"{folder}/".lstrip("/")
    return {f"{prefix}package.json": json.dumps({"scripts": scripts, **fields}), f"{prefix}tests/data.json": ""}


def workflow(*steps, top=None, **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {CI: json.dumps({"on": ["push"], "jobs": {"test": {"steps": steps, **job}}, **(top or {})})}


def groups(*parts):
    return " && ".join(f"({part})" for part in parts)
