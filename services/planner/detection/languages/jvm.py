"""Maven and Gradle: the outermost build runs the tests of all its modules."""

import re
from collections.abc import Iterator

from wakeline.services.kit.paths import parent, upwards
from wakeline.services.planner.detection.files import RepoFiles
from wakeline.services.planner.detection.project import Project, RepoPackage, mentioned_in
from wakeline.services.planner.detection.steps import CommandChoice, ShellStep

_GRADLE_FILES = ("settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle")
_GRADLE_CHECKS = {
    "spotless": "spotlessCheck",
    "ktlint": "ktlintCheck",
    "detekt": "detekt",
    "checkstyle": "checkstyleMain",
}
_MAVEN_CHECKS = {"spotless-maven-plugin": "spotless:check", "maven-checkstyle-plugin": "checkstyle:check"}


def packages(project: Project) -> Iterator[RepoPackage]:
    files = project.files
    builds: set[str] = set()
    for folder in project.folders_with("pom.xml", *_GRADLE_FILES):
        if builds.isdisjoint(upwards(folder)):
            builds.add(folder)
            prefers_gradle = project.ci_runs("gradle", folder) and not project.ci_runs("maven", folder)
            if files.first(folder, "pom.xml") and not (prefers_gradle and files.first(folder, *_GRADLE_FILES)):
                yield _maven(project, folder)
            elif not _wraps_an_app(files, folder):
                yield _gradle(project, folder)


def _wraps_an_app(files: RepoFiles, folder: str) -> bool:
    """Whether this is the `android` folder that React Native or Flutter generates."""
    return folder.rpartition("/")[2] == "android" and bool(files.first(parent(folder), "package.json", "pubspec.yaml"))


def _maven(project: Project, folder: str) -> RepoPackage:
    files = project.files
    start = [_program(files, folder, "mvnw", "mvn"), "--offline", "--batch-mode"]
    text, source = files.text(folder, "pom.xml"), files.first(folder, "pom.xml") or ""
    in_ci = " ".join(step.line for _, step in project.ci_runs("maven", folder))
    goals = [goal for plugin, goal in _MAVEN_CHECKS.items() if goal in in_ci or (plugin in text and "spotless" in goal)]
    command = " ".join([*start, "--fail-at-end", "test"])
    suite = CommandChoice(folder, command, source, project.ci_variables("maven", folder))
    checks = [ShellStep(source, folder, (*start, goal)) for goal in goals]
    return RepoPackage("maven", folder, [suite], checks, mentions=mentioned_in(text))


def _gradle(project: Project, folder: str) -> RepoPackage:
    files = project.files
    start = [_program(files, folder, "gradlew", "gradle"), "--offline", "--continue"]
    text, source = files.text(folder, *_GRADLE_FILES), files.first(folder, *_GRADLE_FILES) or ""
    paths = files.under(folder)
    # A Kotlin Multiplatform module has no task named `test`.
    has_multiplatform = any(re.search(r"(^|/)src/(jvm|common)Test/", path) for path in paths)
    has_plain = not has_multiplatform or any("/src/test/" in f"/{path}" for path in paths)
    tasks = [*(["test"] if has_plain else []), *(["jvmTest"] if has_multiplatform else [])]
    suite = CommandChoice(folder, " ".join([*start, *tasks]), source, project.ci_variables("gradle", folder))
    applied = " ".join(re.findall(r"(?m)^\s*(?:id\b|alias\b|apply\b|checkstyle\s*$).*", text))
    checks = [ShellStep(source, folder, (*start, task)) for plugin, task in _GRADLE_CHECKS.items() if plugin in applied]
    return RepoPackage("gradle", folder, [suite], checks, mentions=mentioned_in(text))


def _program(files: RepoFiles, folder: str, wrapper: str, otherwise: str) -> str:
    """The relative path of the nearest wrapper script at or above the folder, or else the plain program."""
    for levels, place in enumerate(upwards(folder)):
        if files.first(place, wrapper):
            return f"{'../' * levels or './'}{wrapper}"
    return otherwise
