"""The settings of Java's virtual machine, Maven and Gradle."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from wakeline.services.workspace.local.build_tools.carried import Carried, words
from wakeline.services.workspace.local.worktree import children, read_text
from wakeline.services.workspace.network import registries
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


def carry_java(carried: Carried) -> None:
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


_ARGUMENT = re.compile(
    r"-(o|nsu|llr)|--(offline|no-snapshot-updates|legacy-local-repository)|(-P|--activate-profiles=)[\w.,!?-]+"
)
_SETTINGS = re.compile(r"(-s|-gs|--settings|--global-settings)=?(.+)")
_ASSIGNMENT = re.compile(r"(?m)^\s*(?:export\s+)?(MAVEN_OPTS|MAVEN_ARGS|JAVA_HOME)=(.*)")


def carry_maven(carried: Carried) -> None:
    if not is_used(carried):
        return
    carried.set("MAVEN_ARGS", " ".join(_arguments(carried, carried.environ.get("MAVEN_ARGS", ""), carried.root, None)))
    for file in carried.config_files(("pom.xml",), ".mvn/maven.config", ".mvn/jvm.config", above=True):
        kept = _arguments(carried, read_text(file), file.parent.parent, file)
        carried.write(file, "".join(f"{word}\n" for word in kept))
    lines = _startup_lines(carried)
    if moved := moved_repository(carried):
        lines.append(f'MAVEN_OPTS={shlex.quote(f"-D{LOCAL_REPOSITORY}={moved}")}" $MAVEN_OPTS"\n')
    carried.write(carried.home / ".mavenrc", "".join(lines))
    _carry_toolchains(carried, carried.home / ".m2/toolchains.xml")


def moved_repository(carried: Carried) -> Path | None:
    """Also shows the folders that the user's settings.xml names."""
    named = [_follow(carried, file, None) for file in registries.files(carried.environ)]
    usual = carried.home / ".m2/repository"
    # The links in a repository such as Debian's are relative, so they work only in its real place.
    linked = repository(carried, str(usual.resolve()), carried.root, None) if usual.is_symlink() else None
    return next(filter(None, named), linked)


def _follow(carried: Carried, settings: Path, named_in: Path | None) -> Path | None:
    with suppress(ElementTree.ParseError):
        root = ElementTree.fromstring(read_text(settings).strip())
        for url in root.iterfind(".//{*}url"):
            if (address := (url.text or "").strip()).startswith("file:"):
                carried.show(carried.path(address, carried.root), "*.pom", named_in)
        if local := root.findtext("{*}localRepository", "").strip():
            return repository(carried, local, carried.root, named_in)
    return None


def _arguments(carried: Carried, text: str, start: Path, named_in: Path | None) -> list[str]:
    with_values = ("-s", "-gs", "-P", "--settings=", "--global-settings=", "--activate-profiles=")
    given = joined(words(text), *with_values)
    kept = [*options(carried, given, start, named_in), *filter(_ARGUMENT.fullmatch, given)]
    for found in filter(None, map(_SETTINGS.fullmatch, given)):
        file = carried.path(found[2], start)
        may_name = file.is_relative_to(carried.root) or named_in is None or carried.is_users(named_in)
        if may_name and carried.is_readable(file) and file != carried.home / registries.OWN:
            local = _follow(carried, file, file)
            inside = f"<localRepository>{escape(str(local))}</localRepository>" if local else ""
            with suppress(ElementTree.ParseError):
                carried.write(file, f"<settings>{inside}{registries.allowed([read_text(file)])}</settings>\n")
                place = file if file.is_relative_to(carried.home) else file.resolve()
                kept.append(f"--{'global-' * ('g' in found[1][:3])}settings={place}")
    return kept


def _startup_lines(carried: Carried) -> list[str]:
    """The files are scripts, so only their plain assignments are read."""
    lines = []
    for file in () if carried.environ.get("MAVEN_SKIP_RC") else (Path("/etc/mavenrc"), carried.home / ".mavenrc"):
        for name, assigned in _ASSIGNMENT.findall(read_text(file)):
            value = "".join(words(assigned)[:1])
            if name != "JAVA_HOME":
                kept = " ".join(_arguments(carried, value, carried.root, None))
                lines.append(f'{name}="${name} "{shlex.quote(kept)}\n')
            elif ((jdk := carried.path(value, carried.home)) / "bin/java").exists():
                carried.show(jdk, "java")
                lines.append(f"export JAVA_HOME={shlex.quote(str(jdk))}\n")
    return lines


def _carry_toolchains(carried: Carried, file: Path) -> None:
    with suppress(ElementTree.ParseError):
        kept = []
        for each in ElementTree.fromstring(read_text(file).strip()).iterfind("{*}toolchain"):
            if named := each.findtext("{*}configuration/{*}jdkHome", "").strip():
                carried.show(jdk := carried.path(named, carried.home), "javac")
                provides = registries.each_of(each, "provides", "version", "vendor", "id")
                place = f"<configuration><jdkHome>{escape(str(jdk))}</jdkHome></configuration>"
                kept.append(f"<toolchain><type>jdk</type>{provides}{place}</toolchain>")
        carried.write(file, f"<toolchains>{''.join(kept)}</toolchains>\n")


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


def carry_gradle(carried: Carried) -> None:
    if not carried.worktree.named(*GRADLE_FILES):
        return
    for name, value in carried.environ.items():
        if name.startswith("ORG_GRADLE_PROJECT_") and is_switch(name, value):
            carried.set(name, value)
    if shared := carried.environ.get("GRADLE_RO_DEP_CACHE"):
        carried.set("GRADLE_RO_DEP_CACHE", shared)
        carried.show(carried.path(shared, carried.root) / "modules-2", "files-*")
    home, inside = carried.path(carried.environ.get("GRADLE_USER_HOME") or "~/.gradle", carried.root), carried.home
    moved = moved_repository(carried)
    first = f"systemProp.{LOCAL_REPOSITORY}={moved}\n" if moved else ""
    if home.is_relative_to(carried.root) and not carried.is_users(home):
        return
    carried.write(inside / ".gradle/gradle.properties", first + _properties(carried, home / "gradle.properties"))
    for file in filter(carried.is_users, carried.config_files(GRADLE_FILES, "gradle.properties")):
        carried.write(file, _properties(carried, file))
    for file in (home / "init.gradle", home / "init.gradle.kts", *children(home / "init.d")):
        if file.name.endswith((".gradle", ".gradle.kts")):
            carried.write(inside / ".gradle" / file.relative_to(home), _init_script(carried, read_text(file)))


def _properties(carried: Carried, file: Path) -> str:
    kept = {}
    for name, value in _PROPERTY.findall(read_text(file)):
        if name == "org.gradle.jvmargs":
            kept[name] = " ".join(options(carried, words(value)))
        elif name == f"systemProp.{LOCAL_REPOSITORY}":
            kept[name] = str(repository(carried, value, carried.root, file))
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
