"""cargo, Go, Bundler, Maven and Gradle, which keep packages in the home folder and pick from them on each run."""

import posixpath
import re
import tomllib
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from wakeline.services.workspace.environments.manifests.ecosystem import (
    Ecosystem,
    Package,
    Recipe,
    folders_above,
    picked,
    significant_lines,
    text_of,
)
from wakeline.services.workspace.git.tree_files import Version

_CARGO_TABLES = "dependencies dev-dependencies build-dependencies workspace.dependencies target patch replace"
_OF_THIS_MACHINE = """--offline --target "$(rustc -vV | sed -n 's/^host: //p')" 2>/dev/null"""
_GRADLE_LINE = re.compile(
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


def _own_folder(path: str, _: Version) -> str:
    return posixpath.dirname(path)


def _nearest(name: str, holding: str = "") -> Callable[[str, Version], str]:
    """The nearest folder with such a file, which holds this text. Otherwise the manifest's own."""

    def home(path: str, tree: Version) -> str:
        places = [(folder, posixpath.join(folder, each)) for folder in folders_above(path) for each in name.split()]
        found = (folder for folder, file in places if file in tree.paths and holding in text_of(tree, file))
        return next(found, posixpath.dirname(path))

    return home


def _cargo_home(path: str, tree: Version) -> str:
    own = posixpath.dirname(path)
    return own if posixpath.join(own, "Cargo.lock") in tree.paths else _nearest("Cargo.toml", "[workspace")(path, tree)


def _cargo_lock(text: str) -> list[Any]:
    return [entry for entry in tomllib.loads(text).get("package", ()) if "source" in entry]


def _cargo(package: Package) -> Recipe | None:
    def fetch(options: str) -> str:
        # The user's cache seldom has the crates of other platforms, which a plain fetch would ask the registry for.
        return f"cargo fetch {options}{_OF_THIS_MACHINE} || cargo fetch {options}".strip()

    locked = "--locked " * package.has("Cargo.lock")
    return Recipe(fetch(locked), fetch("")) if package.has("Cargo.toml") else None


def _go_lines(text: str) -> list[str]:
    return [line for line in significant_lines(text, "//") if not re.match(r"(module|go|toolchain) ", line)]


def _go(package: Package) -> Recipe | None:
    """`go test` itself refuses a go.sum or a vendor folder that does not fit go.mod."""
    is_needed = package.has("go.mod") and not package.has("vendor/modules.txt")
    return Recipe("go mod download", "go mod download") if is_needed else None


def _gemfile_lock(text: str) -> list[str]:
    text = re.sub(r"(?ms)^(PATH|BUNDLED WITH|RUBY VERSION|CHECKSUMS)\n.*?(\n\n|\Z)", "", text)
    return significant_lines(text)


def _gemspec(text: str) -> list[str]:
    return [line for line in significant_lines(text) if re.search(r"\.add_\w*dependency\b", line)]


def _bundler(package: Package) -> Recipe | None:
    # The system's gem folder is read-only. Ruby looks in the user's too.
    place = """GEM_PATH="$(ruby -e 'print Gem.path.join(":")')" GEM_HOME="$(ruby -e 'print Gem.user_dir')\""""
    install = f"export {place} && {{ bundle install --local >/dev/null 2>&1 || bundle install; }}"
    frozen = "export BUNDLE_FROZEN=true && " * package.has("Gemfile.lock")
    return Recipe(frozen + install, install) if package.has("Gemfile") else None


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


def _maven_home(path: str, tree: Version) -> str:
    poms = {folder: text_of(tree, posixpath.join(folder, "pom.xml")) for folder in folders_above(path)}
    return [posixpath.dirname(path), *(folder for folder, text in poms.items() if "<module>" in text)][-1]


def _program(package: Package, name: str, home: str) -> str:
    """The project's wrapper, unless the user has never run one and has the program itself."""
    chosen = f"$(test ! -d ~/{home}/wrapper && command -v {name} || echo ./{name}w)"
    return chosen if package.has(f"{name}w") else name


def _maven(package: Package) -> Recipe | None:
    """Going through the phases fetches what they need, even when they are told to skip their work."""
    command = f"{_program(package, 'mvn', '.m2')} -B -q -Dmaven.main.skip -Dmaven.test.skip test"
    return Recipe(command, command) if package.has("pom.xml") else None


def _gradle_lines(text: str) -> list[str]:
    return [line for line in significant_lines(text, "//") if _GRADLE_LINE.search(line)]


def _gradle(package: Package) -> Recipe:
    """Gradle holds a resolution to its lock files by itself."""
    program = _program(package, "gradle", ".gradle")
    command = f'{program} --no-daemon -q --init-script "$SCRIPTS/fetch.gradle" wakelineFetch'
    return Recipe(command, command, {"fetch.gradle": _FETCH_WITH_GRADLE})


CARGO = Ecosystem(
    {r"Cargo\.toml": lambda text: picked(tomllib.loads(text), _CARGO_TABLES), r"Cargo\.lock": _cargo_lock},
    _cargo_home,
    _cargo,
    bounded_runner=r"\bcargo test\b",
)
GO = Ecosystem({r"go\.(mod|sum)": _go_lines}, _own_folder, _go, bounded_runner=r"\bgo test\b")
BUNDLER = Ecosystem(
    {"Gemfile": significant_lines, r"Gemfile\.lock": _gemfile_lock, r"[^/]*\.gemspec": _gemspec},
    _nearest("Gemfile"),
    _bundler,
)
MAVEN = Ecosystem({r"pom\.xml": _pom}, _maven_home, _maven, bounded_runner=r"\bmvnw? ")
GRADLE = Ecosystem(
    {
        r"[^/]*\.gradle(\.kts)?|gradle\.properties": _gradle_lines,
        r"[^/]*\.versions\.toml|gradle\.lockfile": significant_lines,
    },
    _nearest("settings.gradle settings.gradle.kts"),
    _gradle,
)
