"""The hooks in a pre-commit config, and the lint command that runs them."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wakeline.services.planner.detection import programs, shell
from wakeline.services.planner.detection.calls import follow
from wakeline.services.planner.detection.files import Files, items, string, strings, table
from wakeline.services.planner.detection.project import Project
from wakeline.services.planner.detection.steps import Call, Choice, Step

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


def choose(project: Project, folders: Sequence[str]) -> tuple[list[Choice], list[Call]]:
    """With what the skipped hooks would have run, which may hold a check that can run alone."""
    files = project.files
    program = "prek" if any(step.program == "prek" for call in project.ci for step in call.programs) else "pre-commit"
    choices, beside = [], []
    for folder in folders:
        found, source = list(hooks(files, folder)), posixpath.join(folder, NAME)
        skipped = [hook for hook in found if not _is_offline_check(project, hook)]
        for hook in skipped:
            beside += [follow(files, step.running([*step.words, *["."] * hook.takes_files])) for step in hook.steps]
        if names := list(dict.fromkeys(hook.id for hook in skipped)):
            why = "they test, install, need the network or judge no file"
            project.passed_over.append(f"Passed over the hooks {', '.join(names)} in {source}: {why}.")
        if len(skipped) < len(found):
            skip = f"SKIP={shlex.quote(','.join(names))} " if names else ""
            # pre-commit works from the repository's root, wherever it is started.
            config = f" --config {NAME}" if folder else ""
            choices.append(Choice(folder, f"{skip}{program} run --all-files{config}", source))
    return choices, beside


def _is_offline_check(project: Project, hook: Hook) -> bool:
    calls = [follow(project.files, step) for step in hook.steps]
    tests = any(programs.runner_language(step) for call in calls for step in call.programs)
    return hook.is_usable and not (tests or any(map(programs.objection, calls)))
