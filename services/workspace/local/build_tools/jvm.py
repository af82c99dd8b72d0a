"""The settings of Java's virtual machine, Maven and Gradle."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from wakeline.services.workspace.local.build_tools.settings import STRING, BuildSettings, without_comments, words
from wakeline.services.workspace.local.user_checkout import children, read_text
from wakeline.services.workspace.network import registries
from wakeline.services.workspace.network.registries import is_harmless

GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
LOCAL_REPOSITORY = "maven.repo.local"
_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS", "MAVEN_OPTS", "GRADLE_OPTS")
_OPTION = re.compile(
    r"-X(m[sx]|ss)\d+\w?|-XX:([+-]\w+|\w+=\d+\w?)|--enable-preview|--add-(opens|exports|modules)=[\w./=,-]+"
    r"|-D(file\.encoding|user\.(language|country|timezone)|aether\.offline\.protocols)=[\w/+,-]+"
)


def is_used(settings: BuildSettings) -> bool:
    return bool(settings.checkout.named("pom.xml", *GRADLE_FILES))


def collect_java(settings: BuildSettings) -> None:
    for name in _VARIABLES if is_used(settings) else ():
        settings.set(name, " ".join(options(settings, words(settings.environ.get(name, "")))))


def options(
    settings: BuildSettings, given: Iterable[str], start: Path | None = None, named_in: Path | None = None
) -> list[str]:
    """The allowed options of a Java command line. Relative paths start at `start`, or at the checkout's top."""
    kept = []
    for word in joined(given, "-D", "--add-opens=", "--add-exports=", "--add-modules="):
        name, has_value, value = word.removeprefix("-D").partition("=")
        if word.startswith("-D") and name in (LOCAL_REPOSITORY, f"{LOCAL_REPOSITORY}.tail"):
            folders = [repository(settings, each, start or settings.root, named_in) for each in value.split(",")]
            kept.append(f"-D{name}={','.join(map(str, folders))}")
        elif _OPTION.fullmatch(word) or (word.startswith("-D") and is_harmless(name, value if has_value else "true")):
            kept.append(word)
    return kept


def repository(settings: BuildSettings, value: str, start: Path, named_in: Path | None) -> Path:
    """Mounts the local Maven repository that `value` names, and returns its path."""
    folder = settings.path(re.sub(r"^\$\{(maven\.multiModuleProjectDirectory|session\.root\w*)\}", ".", value), start)
    settings.mount(folder, "*.pom", named_in, is_written=True)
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


def collect_maven(settings: BuildSettings) -> None:
    if not is_used(settings):
        return
    settings.set(
        "MAVEN_ARGS", " ".join(_arguments(settings, settings.environ.get("MAVEN_ARGS", ""), settings.root, None))
    )
    for file in settings.config_files(("pom.xml",), ".mvn/maven.config", ".mvn/jvm.config", above=True):
        kept = _arguments(settings, read_text(file), file.parent.parent, file)
        settings.write(file, "".join(f"{word}\n" for word in kept))
    lines = _startup_lines(settings)
    if moved := moved_repository(settings):
        option = shlex.quote(f"-D{LOCAL_REPOSITORY}={moved}")
        # mvn splits MAVEN_OPTS at spaces, so such a path goes among the script's arguments.
        lines.append(f'set -- {option} "$@"\n' if " " in option else f'MAVEN_OPTS={option}" $MAVEN_OPTS"\n')
    settings.write(settings.home / ".mavenrc", "".join(lines))
    _collect_toolchains(settings, settings.home / ".m2/toolchains.xml")


def moved_repository(settings: BuildSettings) -> Path | None:
    """Maven's local repository, unless it is in the usual place. Mounts the folders that settings.xml names."""
    named = [_mount_named_folders(settings, file, None) for file in registries.maven_settings_files(settings.environ)]
    usual = settings.home / ".m2/repository"
    # The links in a repository such as Debian's are relative, so they work only in its real place.
    linked = repository(settings, str(usual.resolve()), settings.root, None) if usual.is_symlink() else None
    return next(filter(None, named), linked)


def _mount_named_folders(settings: BuildSettings, values: Path, named_in: Path | None) -> Path | None:
    with suppress(ElementTree.ParseError):
        root = ElementTree.fromstring(read_text(values).strip())
        for url in root.iterfind(".//{*}url"):
            if (address := (url.text or "").strip()).startswith("file:"):
                settings.mount(settings.path(address, settings.root), "*.pom", named_in)
        if local := root.findtext("{*}localRepository", "").strip():
            return repository(settings, local, settings.root, named_in)
    return None


def _arguments(settings: BuildSettings, text: str, start: Path, named_in: Path | None) -> list[str]:
    with_values = ("-s", "-gs", "-P", "--settings=", "--global-settings=", "--activate-profiles=")
    given = joined(words(text), *with_values)
    kept = [*options(settings, given, start, named_in), *filter(_ARGUMENT.fullmatch, given)]
    for found in filter(None, map(_SETTINGS.fullmatch, given)):
        file = settings.path(found[2], start)
        may_name = file.is_relative_to(settings.root) or named_in is None or settings.is_users(named_in)
        if may_name and settings.is_readable(file) and file != settings.home / registries.MAVEN_SETTINGS:
            local = _mount_named_folders(settings, file, file)
            inside = f"<localRepository>{escape(str(local))}</localRepository>" if local else ""
            with suppress(ElementTree.ParseError):
                settings.write(
                    file, f"<settings>{inside}{registries.safe_maven_settings([read_text(file)])}</settings>\n"
                )
                place = file if file.is_relative_to(settings.home) else file.resolve()
                kept.append(f"--{'global-' * ('g' in found[1][:3])}settings={place}")
    return kept


def _startup_lines(settings: BuildSettings) -> list[str]:
    """The lines of the sandbox's .mavenrc. The user's is a script, of which only plain assignments are read."""
    lines = []
    for file in () if settings.environ.get("MAVEN_SKIP_RC") else (Path("/etc/mavenrc"), settings.home / ".mavenrc"):
        for name, assigned in _ASSIGNMENT.findall(read_text(file)):
            value = "".join(words(assigned)[:1])
            if name != "JAVA_HOME":
                kept = " ".join(_arguments(settings, value, settings.root, None))
                lines.append(f'{name}="${name} "{shlex.quote(kept)}\n')
            elif ((jdk := settings.path(value, settings.home)) / "bin/java").exists():
                settings.mount(jdk, "java")
                lines.append(f"export JAVA_HOME={shlex.quote(str(jdk))}\n")
    return lines


def _collect_toolchains(settings: BuildSettings, file: Path) -> None:
    with suppress(ElementTree.ParseError):
        kept = []
        for each in ElementTree.fromstring(read_text(file).strip()).iterfind("{*}toolchain"):
            if named := each.findtext("{*}configuration/{*}jdkHome", "").strip():
                settings.mount(jdk := settings.path(named, settings.home), "javac")
                provides = registries.maven_children(each, "provides", "version", "vendor", "id")
                place = f"<configuration><jdkHome>{escape(str(jdk))}</jdkHome></configuration>"
                kept.append(f"<toolchain><type>jdk</type>{provides}{place}</toolchain>")
        settings.write(file, f"<toolchains>{''.join(kept)}</toolchains>\n")


_PROPERTY = re.compile(r"(?m)^[ \t]*([\w.-]+)[ \t]*[=:][ \t]*(.*?)\s*$")
_JDKS = ("org.gradle.java.home", "org.gradle.java.installations.paths")
_LOGIN = re.compile(rf"\b(credentials|authentication)\s*(\([^()]*\))?\s*\{{(?:{STRING}|[^{{}}\"'])*\}}")
_DECLARED = re.compile(r"\b(?:def|va[lr])\s+(\w+)|(\w+)\s*->")
_HOME = r"""System\.(?:getProperty|getenv|properties)[(\[]["'](?:user\.home|HOME)["'][)\]]"""
_ADDRESS = re.compile(r"https?://|file:|/")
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


def collect_gradle(settings: BuildSettings) -> None:
    if not settings.checkout.named(*GRADLE_FILES):
        return
    for name, value in settings.environ.items():
        if name.startswith("ORG_GRADLE_PROJECT_") and is_harmless(name, value):
            settings.set(name, value)
    if shared := settings.environ.get("GRADLE_RO_DEP_CACHE"):
        settings.set("GRADLE_RO_DEP_CACHE", shared)
        settings.mount(settings.path(shared, settings.root) / "modules-2", "files-*")
    home, inside = settings.path(settings.environ.get("GRADLE_USER_HOME") or "~/.gradle", settings.root), settings.home
    moved = moved_repository(settings)
    first = f"systemProp.{LOCAL_REPOSITORY}={moved}\n" if moved else ""
    if home.is_relative_to(settings.root) and not settings.is_users(home):
        return
    settings.write(inside / ".gradle/gradle.properties", first + _properties(settings, home / "gradle.properties"))
    for file in filter(settings.is_users, settings.config_files(GRADLE_FILES, "gradle.properties")):
        settings.write(file, _properties(settings, file))
    for file in (home / "init.gradle", home / "init.gradle.kts", *children(home / "init.d")):
        if file.name.endswith((".gradle", ".gradle.kts")):
            settings.write(inside / ".gradle" / file.relative_to(home), _init_script(settings, read_text(file)))


def _properties(settings: BuildSettings, file: Path) -> str:
    kept = {}
    for name, value in _PROPERTY.findall(re.sub(r"\\\n[ \t]*", "", read_text(file))):
        if name == "org.gradle.jvmargs":
            kept[name] = " ".join(options(settings, words(value)))
        elif name == f"systemProp.{LOCAL_REPOSITORY}":
            kept[name] = str(repository(settings, value, settings.root, file))
        elif name in _JDKS:
            kept[name] = value
            for each in value.split(","):
                settings.mount(settings.path(each.strip(), settings.root), "javac", file)
        elif is_harmless(name, value) and "proxy" not in name.lower():
            kept[name] = value
    return "".join(f"{name}={value}\n" for name, value in kept.items() if value)


def _init_script(settings: BuildSettings, text: str) -> str:
    """A script that does more than resolve packages is replaced by one that adds only its local repositories."""
    text = re.sub(rf"\$\{{{_HOME}\}}", lambda _: str(settings.home), text)
    text = re.sub(rf"""{_HOME}\s*[+,]\s*(["'])/?""", lambda found: f"{found[1]}{settings.home}/", text)
    text = _LOGIN.sub("", without_comments(text, r"//.*|/\*(?s:.*?)\*/"))
    folders = [settings.path(each, settings.root) for each in _FOLDER.findall(text)]
    for folder in folders:
        settings.mount(folder, "*.jar")
    if _only_resolves(text):
        return text
    added = [f'maven {{ url = uri("{each.as_uri()}") }}' for each in folders if each in settings.folders]
    added += ["mavenLocal()"] * ("mavenLocal" in text)
    return f"allprojects {{ repositories {{ {'; '.join(added)} }} }}\n" if added else ""


def _only_resolves(script: str) -> bool:
    """Whether it has only the words that resolve packages, and variables that hold addresses, paths or versions."""
    code = re.sub(STRING, "", script)
    used = re.findall(r"[A-Za-z_]\w*", code)
    mentioned = used + re.findall(r"\$\{?(\w+)", script)
    # A name that is declared and never used may be a password whose use has been taken out.
    declared = {each or parameter for each, parameter in _DECLARED.findall(code) if mentioned.count(each) != 1}
    assigned = (line for name in declared for line in re.findall(rf"\b{name}\b[:\w ]*=(?!=)\s*(.*)", script))
    values = (value[1:-1] for line in assigned for value in re.findall(STRING, line))
    are_harmless = all(_ADDRESS.match(value) or is_harmless("version", value) for value in values)
    return are_harmless and set(used) <= _OF_RESOLVING | declared
