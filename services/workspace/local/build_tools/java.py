"""The options of Java's virtual machine, which Maven and Gradle share."""

import re
from collections.abc import Iterable
from pathlib import Path

from wakeline.services.workspace.local.build_tools.carried import Carried, words
from wakeline.services.workspace.network.addresses import is_switch

GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
LOCAL_REPOSITORY = "maven.repo.local"
_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS", "MAVEN_OPTS", "GRADLE_OPTS")
_OPTION = re.compile(
    r"-X(m[sx]|ss)\d+\w?|-XX:([+-]\w+|\w+=\d+\w?)|--enable-preview|--add-(opens|exports|modules)=[\w./=,-]+"
    r"|-D(file\.encoding|user\.(language|country|timezone)|aether\.offline\.protocols)=[\w/+,-]+"
)


def is_used(carried: Carried) -> bool:
    return bool(carried.worktree.named("pom.xml", *GRADLE_FILES))


def carry(carried: Carried) -> None:
    for name in _VARIABLES if is_used(carried) else ():
        carried.set(name, " ".join(options(carried, words(carried.environ.get(name, "")))))


def options(
    carried: Carried, given: Iterable[str], start: Path | None = None, named_in: Path | None = None
) -> list[str]:
    """Those that are allowed. `start` is where relative paths start, if not at the checkout's top."""
    kept = []
    for word in joined(given, "-D", "--add-opens=", "--add-exports=", "--add-modules="):
        name, has_value, value = word.removeprefix("-D").partition("=")
        if word.startswith("-D") and name in (LOCAL_REPOSITORY, f"{LOCAL_REPOSITORY}.tail"):
            folders = [repository(carried, each, start or carried.root, named_in) for each in value.split(",")]
            kept.append(f"-D{name}={','.join(map(str, folders))}")
        elif _OPTION.fullmatch(word) or (word.startswith("-D") and is_switch(name, value if has_value else "true")):
            kept.append(word)
    return kept


def repository(carried: Carried, value: str, start: Path, named_in: Path | None) -> Path:
    """Shows a local repository of Maven's."""
    folder = carried.path(re.sub(r"^\$\{(maven\.multiModuleProjectDirectory|session\.root\w*)\}", ".", value), start)
    carried.show(folder, "*.pom", named_in, is_written=True)
    return folder


def joined(given: Iterable[str], *starts: str) -> list[str]:
    """Makes one word of each of these options and the value that follows it."""
    by_option, found = {start.rstrip("="): start for start in starts}, list[str]()
    for word in given:
        found.append(by_option[found.pop()] + word if found and found[-1] in by_option else word)
    return found
