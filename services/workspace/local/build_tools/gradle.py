"""Gradle's settings."""

import re
from pathlib import Path

from wakeline.services.workspace.local.build_tools import java, maven
from wakeline.services.workspace.local.build_tools.carried import Carried, words
from wakeline.services.workspace.local.worktree import children, read_text
from wakeline.services.workspace.network.addresses import is_switch

_PROPERTY = re.compile(r"(?m)^[ \t]*([\w.-]+)[ \t]*[=:][ \t]*(.*?)\s*$")
_JDKS = ("org.gradle.java.home", "org.gradle.java.installations.paths")
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)\*/")
_LOGIN = re.compile(rf"\b(credentials|authentication)\s*(\([^()]*\))?\s*\{{(?:{_STRING}|[^{{}}\"'])*\}}")
_DECLARED = re.compile(r"\b(?:def|va[lr])\s+(\w+)|(\w+)\s*->")
_HOME = r"""System\.(?:getProperty|getenv|properties)[(\[]["'](?:user\.home|HOME)["'][)\]]"""
_FOLDER = re.compile(r"""["'](?:file:(?://)?)?(/[^"'$]+)["']""")
_OF_RESOLVING = frozenset(
    re.findall(
        r"\w+",
        """allprojects subprojects rootProject project gradle settings settingsEvaluated beforeSettings projectsLoaded
        beforeProject afterProject afterEvaluate buildscript pluginManagement dependencyResolutionManagement
        repositories maven mavenLocal mavenCentral google gradlePluginPortal flatDir dir dirs url setUrl uri file File
        name allowInsecureProtocol isAllowInsecureProtocol metadataSources mavenPom artifact gradleMetadata content
        includeGroup excludeGroup MavenArtifactRepository ArtifactRepository configurations configureEach all each
        forEach clear remove removeAll add addFirst resolutionStrategy eachDependency eachPlugin force requested target
        DependencyResolveDetails group module version id useVersion useTarget useModule because exclude
        dependencySubstitution substitute using with startParameter offline isOffline toString startsWith endsWith
        contains equals if else when switch case default break return in is instanceof it def val var new true false
        null""",
    )
)
"""None of these hands a value to a login, a property or a task, so a script of only these words holds no credential."""


def carry(carried: Carried) -> None:
    if not carried.worktree.named(*java.GRADLE_FILES):
        return
    for name, value in carried.environ.items():
        if name.startswith("ORG_GRADLE_PROJECT_") and is_switch(name, value):
            carried.set(name, value)
    if shared := carried.environ.get("GRADLE_RO_DEP_CACHE"):
        carried.set("GRADLE_RO_DEP_CACHE", shared)
        carried.show(carried.path(shared, carried.root) / "modules-2", "files-*")
    home, inside = carried.path(carried.environ.get("GRADLE_USER_HOME") or "~/.gradle", carried.root), carried.home
    moved = maven.moved_repository(carried)
    first = f"systemProp.{java.LOCAL_REPOSITORY}={moved}\n" if moved else ""
    if home.is_relative_to(carried.root) and not carried.is_users(home):
        return
    carried.write(inside / ".gradle/gradle.properties", first + _properties(carried, home / "gradle.properties"))
    for file in filter(carried.is_users, carried.config_files(java.GRADLE_FILES, "gradle.properties")):
        carried.write(file, _properties(carried, file))
    for file in (home / "init.gradle", home / "init.gradle.kts", *children(home / "init.d")):
        if file.name.endswith((".gradle", ".gradle.kts")):
            carried.write(inside / ".gradle" / file.relative_to(home), _init_script(carried, read_text(file)))


def _properties(carried: Carried, file: Path) -> str:
    kept = {}
    for name, value in _PROPERTY.findall(read_text(file)):
        if name == "org.gradle.jvmargs":
            kept[name] = " ".join(java.options(carried, words(value)))
        elif name == f"systemProp.{java.LOCAL_REPOSITORY}":
            kept[name] = str(java.repository(carried, value, carried.root, file))
        elif name in _JDKS:
            kept[name] = value
            for each in value.split(","):
                carried.show(carried.path(each.strip(), carried.root), "javac", file)
        elif is_switch(name, value) and "proxy" not in name.lower():
            kept[name] = value
    return "".join(f"{name}={value}\n" for name, value in kept.items() if value)


def _init_script(carried: Carried, text: str) -> str:
    """A script that does more than resolve packages is replaced by one that adds only its local repositories."""
    text = re.sub(rf"\$\{{{_HOME}\}}", lambda _: str(carried.home), text)
    text = re.sub(rf"""{_HOME}\s*[+,]\s*(["'])/?""", lambda found: f"{found[1]}{carried.home}/", text)
    text = _LOGIN.sub("", _COMMENT.sub(lambda found: found[1] or "", text))
    folders = [carried.path(each, carried.root) for each in _FOLDER.findall(text)]
    for folder in folders:
        carried.show(folder, "*.jar")
    code = re.sub(_STRING, "", text)
    used = re.findall(r"[A-Za-z_]\w*", code)
    # A name that is declared and never used may be a password whose use has been taken out.
    declared = {name for pair in _DECLARED.findall(code) for name in pair if name == pair[1] or used.count(name) > 1}
    if set(used) <= _OF_RESOLVING | declared:
        return text
    added = [f'maven {{ url = uri("{each.as_uri()}") }}' for each in folders if each in carried.folders]
    added += ["mavenLocal()"] * ("mavenLocal" in used)
    return f"allprojects {{ repositories {{ {'; '.join(added)} }} }}\n" if added else ""
