"""The command that runs pre-commit's hooks."""

import posixpath
import shlex
from collections.abc import Sequence

from wakeline.services.planner.detection import programs
from wakeline.services.planner.detection.calls import follow
from wakeline.services.planner.detection.project import Project
from wakeline.services.planner.detection.sources import pre_commit
from wakeline.services.planner.detection.steps import Call, Choice


def choose(project: Project, folders: Sequence[str]) -> tuple[list[Choice], list[Call]]:
    """With what the skipped hooks would have run, which may hold a check that can run alone."""
    files = project.files
    program = "prek" if any(step.program == "prek" for call in project.ci for step in call.programs) else "pre-commit"
    choices, beside = [], []
    for folder in folders:
        hooks, source = list(pre_commit.hooks(files, folder)), posixpath.join(folder, pre_commit.NAME)
        skipped = [hook for hook in hooks if not _is_offline_check(project, hook)]
        for hook in skipped:
            beside += [follow(files, step.running([*step.words, *["."] * hook.takes_files])) for step in hook.steps]
        if names := list(dict.fromkeys(hook.id for hook in skipped)):
            why = "they test, install, need the network or judge no file"
            project.passed_over.append(f"Passed over the hooks {', '.join(names)} in {source}: {why}.")
        if len(skipped) < len(hooks):
            skip = f"SKIP={shlex.quote(','.join(names))} " if names else ""
            # pre-commit works from the repository's root, wherever it is started.
            config = f" --config {pre_commit.NAME}" if folder else ""
            choices.append(Choice(folder, f"{skip}{program} run --all-files{config}", source))
    return choices, beside


def _is_offline_check(project: Project, hook: pre_commit.Hook) -> bool:
    calls = [follow(project.files, step) for step in hook.steps]
    tests = any(programs.runner_language(step) for call in calls for step in call.programs)
    return hook.is_usable and not (tests or any(map(programs.objection, calls)))
