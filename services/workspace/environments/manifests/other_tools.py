"""cargo, Go, Bundler, Maven and Gradle, which install into a cache in the home folder and not into the project."""

import posixpath
import re
import tomllib
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.environments.manifests.ecosystem import (
    Ecosystem,
    Installer,
    PackageChange,
    lines_matching,
    picked,
    significant_lines,
    text_of,
)
from wakeline.services.workspace.git.tree_files import TreeReader

_CARGO_TABLES = "dependencies dev-dependencies build-dependencies workspace.dependencies target patch replace"
_OF_THIS_MACHINE = """--offline --target "$(rustc -vV | sed -n 's/^host: //p')" 2>/dev/null"""
_GO_MODULES = lines_matching(r"^(?!(module|go|toolchain) )", "//")
_GEM_DEPENDENCIES = lines_matching(r"\.add_\w*dependency\b")
_GRADLE_LINE = (
    r"""["'][\w.-]+:[\w.${}-]+(:[^"'\s]+)?["']|\blibs\.|\bgroup\s*[:=].*\bname\s*[:=]|\b(id|kotlin)\b.*\bversion\b"""
    r"|\w(Version|_version|\.version)\s*="
)
_FETCH_WITH_GRADLE = """\
import org.gradle.api.artifacts.component.ModuleComponentIdentifier
allprojects { project ->
    project.tasks.register("wakelineFetch") {
        def paths = project.configurations.findAll { it.canBeResolved && it.name ==~ /(?i).*(classpath|processor)/ }
        def jars = project.files(paths.collect { path ->
            path.incoming.artifactView { it.componentFilter { id -> id instanceof ModuleComponentIdentifier } }.files
        })
        doLast { jars.files }
    }
}
"""


def _nearest(name: str, holding: str = "") -> Callable[[str, TreeReader], str]:
    """Finds the nearest folder above a manifest with one of these files containing `holding`, or else its own."""

    def install_root(path: str, tree: TreeReader) -> str:
        places = [(folder, posixpath.join(folder, each)) for folder in upwards(parent(path)) for each in name.split()]
        found = (folder for folder, file in places if file in tree.paths and holding in text_of(tree, file))
        return next(found, posixpath.dirname(path))

    return install_root


def _cargo_root(path: str, tree: TreeReader) -> str:
    own = posixpath.dirname(path)
    return own if posixpath.join(own, "Cargo.lock") in tree.paths else _nearest("Cargo.toml", "[workspace")(path, tree)


def _cargo_lock(text: str) -> list[Any]:
    return [entry for entry in tomllib.loads(text).get("package", ()) if "source" in entry]


def _cargo(package: PackageChange) -> Installer | None:
    def fetch(options: str) -> str:
        # The user's cache seldom has the crates of other platforms, which a plain fetch would ask the registry for.
        return f"cargo fetch {options}{_OF_THIS_MACHINE} || cargo fetch {options}".strip()

    locked = "--locked " * package.has("Cargo.lock")
    return Installer(fetch(locked), fetch("")) if package.has("Cargo.toml") else None


def _go(package: PackageChange) -> Installer | None:
    """Needs no strict form, since `go test` itself refuses a go.sum or a vendor folder that does not fit go.mod."""
    is_needed = package.has("go.mod") and not package.has("vendor/modules.txt")
    return Installer("go mod download", "go mod download") if is_needed else None


def _gemfile_lock(text: str) -> list[str]:
    text = re.sub(r"(?ms)^(PATH|BUNDLED WITH|RUBY VERSION|CHECKSUMS)\n.*?(\n\n|\Z)", "", text)
    return significant_lines(text)


def _bundler(package: PackageChange) -> Installer | None:
    # The system's gem folder is read-only. Ruby looks in the user's too.
    place = """GEM_PATH="$(ruby -e 'print Gem.path.join(":")')" GEM_HOME="$(ruby -e 'print Gem.user_dir')\""""
    install = f"export {place} && {{ bundle install --local >/dev/null 2>&1 || bundle install; }}"
    frozen = "export BUNDLE_FROZEN=true && " * package.has("Gemfile.lock")
    return Installer(frozen + install, install) if package.has("Gemfile") else None


def _pom(text: str) -> list[str]:
    """Dependencies, plugins and the parent, and the properties that give their versions."""
    root = ElementTree.fromstring(text.strip())
    named = [each for tag in ("dependency", "plugin", "path") for each in root.findall(f".//{{*}}{tag}")]
    # A module with no version of its own has its parent's, which each release changes.
    named += root.findall("{*}parent") if root.find("{*}version") is not None else []
    parts = ("groupId", "artifactId", "classifier", "version")
    found = [":".join(each.findtext(f"{{*}}{part}", "").strip() for part in parts) for each in named]
    for each in root.iterfind(".//{*}properties/*"):
        name = each.tag.rpartition("}")[2]
        if name.lower().endswith("version") or f"${{{name}}}" in " ".join(found):
            found.append(f"{name}={each.text}")
    return sorted(found)


def _maven_root(path: str, tree: TreeReader) -> str:
    poms = {folder: text_of(tree, posixpath.join(folder, "pom.xml")) for folder in upwards(parent(path))}
    return [posixpath.dirname(path), *(folder for folder, text in poms.items() if "<module>" in text)][-1]


def _program(package: PackageChange, name: str, cache: str) -> str:
    """The project's wrapper script, unless the user has never run a wrapper and has the program installed."""
    chosen = f"$(test ! -d ~/{cache}/wrapper && command -v {name} || echo ./{name}w)"
    return chosen if package.has(f"{name}w") else name


def _maven(package: PackageChange) -> Installer | None:
    """Runs the phases up to `test` with their work skipped, which still fetches all that they need."""
    command = f"{_program(package, 'mvn', '.m2')} -B -q -Dmaven.main.skip -Dmaven.test.skip test"
    return Installer(command, command) if package.has("pom.xml") else None


def _gradle(package: PackageChange) -> Installer:
    """Needs no strict form, since Gradle enforces its lock files by itself."""
    program = _program(package, "gradle", ".gradle")
    command = f'{program} --no-daemon -q --init-script "$SCRIPTS/fetch.gradle" wakelineFetch'
    return Installer(command, command, {"fetch.gradle": _FETCH_WITH_GRADLE})


CARGO = Ecosystem(
    {r"Cargo\.toml": lambda text: picked(tomllib.loads(text), _CARGO_TABLES), r"Cargo\.lock": _cargo_lock},
    _cargo_root,
    _cargo,
    bounded_runner=r"\bcargo test\b",
)
GO = Ecosystem(
    {r"go\.(mod|sum)": _GO_MODULES}, lambda path, _: posixpath.dirname(path), _go, bounded_runner=r"\bgo test\b"
)
BUNDLER = Ecosystem(
    {"Gemfile": significant_lines, r"Gemfile\.lock": _gemfile_lock, r"[^/]*\.gemspec": _GEM_DEPENDENCIES},
    _nearest("Gemfile"),
    _bundler,
)
MAVEN = Ecosystem({r"pom\.xml": _pom}, _maven_root, _maven, bounded_runner=r"\bmvnw? ")
GRADLE = Ecosystem(
    {
        r"[^/]*\.gradle(\.kts)?|gradle\.properties": lines_matching(_GRADLE_LINE, "//"),
        r"[^/]*\.versions\.toml|gradle\.lockfile": significant_lines,
    },
    _nearest("settings.gradle settings.gradle.kts"),
    _gradle,
)
