"""Maven and Gradle: the outermost build runs the tests of all its modules."""

import re
from collections.abc import Iterator

from wakeline.services.kit.paths import parent, upwards
from wakeline.services.planner.detection.files import Files
from wakeline.services.planner.detection.project import Package, Project, mentioned_in, shared_variables
from wakeline.services.planner.detection.steps import Choice, Step

_GRADLE_FILES = ("settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle")
_GRADLE_CHECKS = {
    "spotless": "spotlessCheck",
    "ktlint": "ktlintCheck",
    "detekt": "detekt",
    "checkstyle": "checkstyleMain",
}
_MAVEN_CHECKS = {"spotless-maven-plugin": "spotless:check", "maven-checkstyle-plugin": "checkstyle:check"}


def packages(project: Project) -> Iterator[Package]:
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


def _wraps_an_app(files: Files, folder: str) -> bool:
    """React Native and Flutter generate such a folder."""
    return folder.rpartition("/")[2] == "android" and bool(files.first(parent(folder), "package.json", "pubspec.yaml"))


def _maven(project: Project, folder: str) -> Package:
    files = project.files
    start = [_program(files, folder, "mvnw", "mvn"), "--offline", "--batch-mode"]
    text, source = files.text(folder, "pom.xml"), files.first(folder, "pom.xml") or ""
    told = " ".join(step.line for _, step in project.ci_runs("maven", folder))
    goals = [goal for plugin, goal in _MAVEN_CHECKS.items() if goal in told or (plugin in text and "spotless" in goal)]
    suite = Choice(folder, " ".join([*start, "--fail-at-end", "test"]), source, _variables(project, "maven", folder))
    return Package(
        "maven", folder, [suite], [Step(source, folder, (*start, goal)) for goal in goals], mentions=mentioned_in(text)
    )


def _gradle(project: Project, folder: str) -> Package:
    files = project.files
    start = [_program(files, folder, "gradlew", "gradle"), "--offline", "--continue"]
    text, source = files.text(folder, *_GRADLE_FILES), files.first(folder, *_GRADLE_FILES) or ""
    paths = files.under(folder)
    # A Kotlin Multiplatform module has no task named `test`.
    has_multiplatform = any(re.search(r"(^|/)src/(jvm|common)Test/", path) for path in paths)
    has_plain = not has_multiplatform or any("/src/test/" in f"/{path}" for path in paths)
    tasks = [*(["test"] if has_plain else []), *(["jvmTest"] if has_multiplatform else [])]
    suite = Choice(folder, " ".join([*start, *tasks]), source, _variables(project, "gradle", folder))
    applied = " ".join(re.findall(r"(?m)^\s*(?:id\b|alias\b|apply\b|checkstyle\s*$).*", text))
    checks = [Step(source, folder, (*start, task)) for plugin, task in _GRADLE_CHECKS.items() if plugin in applied]
    return Package("gradle", folder, [suite], checks, mentions=mentioned_in(text))


def _program(files: Files, folder: str, wrapper: str, otherwise: str) -> str:
    """A module is built by the wrapper of the build around it."""
    for levels, place in enumerate(upwards(folder)):
        if files.first(place, wrapper):
            return f"{'../' * levels or './'}{wrapper}"
    return otherwise


def _variables(project: Project, language: str, folder: str) -> dict[str, str]:
    return shared_variables(step.env for _, step in project.ci_runs(language, folder))
