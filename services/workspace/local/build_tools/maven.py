"""Maven's settings. The addresses in the user's settings.xml come with the other registries'."""

import re
import shlex
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from wakeline.services.workspace.local.build_tools import java
from wakeline.services.workspace.local.build_tools.carried import Carried, words
from wakeline.services.workspace.local.worktree import read_text
from wakeline.services.workspace.network import maven_settings

_ARGUMENT = re.compile(
    r"-(o|nsu|llr)|--(offline|no-snapshot-updates|legacy-local-repository)|(-P|--activate-profiles=)[\w.,!?-]+"
)
_SETTINGS = re.compile(r"(-s|-gs|--settings|--global-settings)=?(.+)")
_ASSIGNMENT = re.compile(r"(?m)^\s*(?:export\s+)?(MAVEN_OPTS|MAVEN_ARGS|JAVA_HOME)=(.*)")


def carry(carried: Carried) -> None:
    if not java.is_used(carried):
        return
    carried.set("MAVEN_ARGS", " ".join(_arguments(carried, carried.environ.get("MAVEN_ARGS", ""), carried.root, None)))
    for file in carried.config_files(("pom.xml",), ".mvn/maven.config", ".mvn/jvm.config", above=True):
        kept = _arguments(carried, read_text(file), file.parent.parent, file)
        carried.write(file, "".join(f"{word}\n" for word in kept))
    lines = _startup_lines(carried)
    if moved := moved_repository(carried):
        lines.append(f'MAVEN_OPTS={shlex.quote(f"-D{java.LOCAL_REPOSITORY}={moved}")}" $MAVEN_OPTS"\n')
    carried.write(carried.home / ".mavenrc", "".join(lines))
    _carry_toolchains(carried, carried.home / ".m2/toolchains.xml")


def moved_repository(carried: Carried) -> Path | None:
    """Also shows the folders that the user's settings.xml names."""
    named = [_follow(carried, file, None) for file in maven_settings.files(carried.environ)]
    usual = carried.home / ".m2/repository"
    # The links in a repository such as Debian's are relative, so they work only in its real place.
    linked = java.repository(carried, str(usual.resolve()), carried.root, None) if usual.is_symlink() else None
    return next(filter(None, named), linked)


def _follow(carried: Carried, settings: Path, named_in: Path | None) -> Path | None:
    with suppress(ElementTree.ParseError):
        root = ElementTree.fromstring(read_text(settings).strip())
        for url in root.iterfind(".//{*}url"):
            if (address := (url.text or "").strip()).startswith("file:"):
                carried.show(carried.path(address, carried.root), "*.pom", named_in)
        if local := root.findtext("{*}localRepository", "").strip():
            return java.repository(carried, local, carried.root, named_in)
    return None


def _arguments(carried: Carried, text: str, start: Path, named_in: Path | None) -> list[str]:
    with_values = ("-s", "-gs", "-P", "--settings=", "--global-settings=", "--activate-profiles=")
    given = java.joined(words(text), *with_values)
    kept = [*java.options(carried, given, start, named_in), *filter(_ARGUMENT.fullmatch, given)]
    for found in filter(None, map(_SETTINGS.fullmatch, given)):
        file = carried.path(found[2], start)
        may_name = file.is_relative_to(carried.root) or named_in is None or carried.is_users(named_in)
        if may_name and carried.is_readable(file) and file != carried.home / maven_settings.OWN:
            local = _follow(carried, file, file)
            inside = f"<localRepository>{escape(str(local))}</localRepository>" if local else ""
            with suppress(ElementTree.ParseError):
                carried.write(file, f"<settings>{inside}{maven_settings.allowed([read_text(file)])}</settings>\n")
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
                provides = maven_settings.each_of(each, "provides", "version", "vendor", "id")
                place = f"<configuration><jdkHome>{escape(str(jdk))}</jdkHome></configuration>"
                kept.append(f"<toolchain><type>jdk</type>{provides}{place}</toolchain>")
        carried.write(file, f"<toolchains>{''.join(kept)}</toolchains>\n")
