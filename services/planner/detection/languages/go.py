"""Go: each module has its own suite, since `./...` stops at a module's edge."""

import posixpath
import re
from collections.abc import Iterator

from wakeline.services.kit.paths import holds_test_cases, parent
from wakeline.services.planner.detection.files import RepoFiles, resolve
from wakeline.services.planner.detection.project import Project, RepoPackage, mentioned_in, simplest_run
from wakeline.services.planner.detection.steps import CommandChoice, ShellStep, options

_GOLANGCI = tuple(f".golangci.{suffix}" for suffix in ("yml", "yaml", "toml", "json"))


def packages(project: Project) -> Iterator[RepoPackage]:
    files = project.files
    folders = project.folders_with("go.mod")
    tested = {
        files.nearest(place, "go.mod")
        for place in {parent(path) for path in files.paths if holds_test_cases(path, "Go")}
    }
    for folder in folders:
        manifest, text = posixpath.join(folder, "go.mod"), files.text(folder, "go.mod")
        runs = [
            (_command(step), step)
            for step in project.runs("go", folder)
            if not re.search(r" -(run|bench|fuzz)\b", step.line)
        ]
        suite = simplest_run(folder, runs, CommandChoice(folder, "go test -v ./...", manifest))
        has_suite = manifest in tested or (folder == project.scope and len(folders) == 1)
        is_used = has_suite and not _is_left_out(files, folder)
        checks = [ShellStep(manifest, folder, ("go", "vet", "./..."))]
        if settings := files.nearest(folder, *_GOLANGCI):
            checks.append(ShellStep(settings, folder, ("golangci-lint", "run")))
        name = re.search(r"(?m)^module\s+(\S+)", text)
        yield RepoPackage(
            "go",
            folder,
            tests=[suite] if is_used else [],
            usual_checks=checks if is_used or folder == project.scope else [],
            name=name[1] if name else "",
            mentions=mentioned_in(text),
        )


def _command(step: ShellStep) -> str:
    tags = [f"-tags={tag}" for tag in options(step.argv, "-tags", "--tags") if re.fullmatch(r"[\w,.]+", tag)]
    return " ".join(["go test -v", *tags, *(["-short"] if "-short" in step.argv else []), "./..."])


def _is_left_out(files: RepoFiles, folder: str) -> bool:
    """Whether a `go.work` above the module omits it, in which case Go refuses to work in the module."""
    if not (workspace := files.nearest(folder, "go.work")):
        return False
    words = mentioned_in(re.sub(r"//.*", "", files.text("", workspace)))
    return folder not in {resolve(parent(workspace), word) for word in words}
