"""Rust: a workspace is one suite, and so is each crate outside one."""

import posixpath
import re
from collections.abc import Iterator

from wakeline.services.kit.paths import parent, upwards
from wakeline.services.planner.detection.files import RepoFiles, is_within, resolve, string, strings
from wakeline.services.planner.detection.project import Project, RepoPackage, mentioned_in, simplest_run
from wakeline.services.planner.detection.steps import CommandChoice, ShellStep, options

_ONLY_A_PART = re.compile(
    r" (--(target|manifest-path|package|doc|test|bin|example|no-run|no-default-features)|-p)\b|\+nightly"
)


def packages(project: Project) -> Iterator[RepoPackage]:
    files = project.files
    for folder in project.folders_with("Cargo.toml"):
        manifest, text = posixpath.join(folder, "Cargo.toml"), files.text(folder, "Cargo.toml")
        name = string(files.data(folder, "Cargo.toml", "package").get("name"))
        if _is_member(files, folder, project.scope):
            yield RepoPackage("rust", folder, name=name, mentions=mentioned_in(text))
            continue
        has_default = "default-members" in files.data(folder, "Cargo.toml", "workspace")
        scope = ["--workspace"] if "workspace" in files.data(folder, "Cargo.toml") and not has_default else []
        runs = [
            (_command(scope, step), step) for step in project.runs("rust", folder) if not _ONLY_A_PART.search(step.line)
        ]
        checks = []
        if clippy := files.first(folder, "clippy.toml", ".clippy.toml") or ("lints.clippy" in text and manifest):
            checks.append(ShellStep(clippy, folder, ("cargo", "clippy", *scope)))
        if rustfmt := files.first(folder, "rustfmt.toml", ".rustfmt.toml"):
            checks.append(ShellStep(rustfmt, folder, ("cargo", "fmt", "--all")))
        suite = simplest_run(folder, runs, CommandChoice(folder, _command(scope, ShellStep(manifest)), manifest))
        yield RepoPackage("rust", folder, [suite], checks, name, mentioned_in(text))


def _command(scope: list[str], step: ShellStep) -> str:
    scope = ["--workspace"] if {"--workspace", "--all"} & set(step.argv) else scope
    features = [
        ",".join(each.split()) for each in options(step.argv, "--features", "-F") if re.fullmatch(r"[\w ,/-]+", each)
    ]
    chosen = ["--all-features"] if "--all-features" in step.argv else [f"--features={each}" for each in features]
    left_out = [
        f"--exclude={each}" for each in options(step.argv, "--exclude") if scope and re.fullmatch(r"[\w-]+", each)
    ]
    return " ".join(["cargo test --offline", *scope, *left_out, *chosen, "--no-fail-fast"])


def _is_member(files: RepoFiles, folder: str, scope: str) -> bool:
    if folder == scope or "workspace" in files.data(folder, "Cargo.toml"):
        return False
    for place in (place for place in upwards(parent(folder)) if is_within(place, scope)):
        if "workspace" in files.data(place, "Cargo.toml"):
            excluded = strings(files.data(place, "Cargo.toml", "workspace").get("exclude"))
            return not any(is_within(folder, resolve(place, path) or "..") for path in excluded)
    return False
