"""Finds the files that may hold credentials in the folders that a sandbox is shown, so that they can be hidden.

A folder of programs and the top of an environment keep only what is known to be needed. Libraries can have files of
any name, so among those it is the names of credentials that are looked for.
"""

import os
import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from wakeline.event_store.secret_names import is_secret_name
from wakeline.services.workspace.local import dependencies, toolchains
from wakeline.services.workspace.local.user_checkout import children, read_text

DEPTH = 3
_OF_AN_ENVIRONMENT = re.compile(
    r"s?bin|lib(64|exec)?|include|share|man|local|nltk_data|pyvenv\.cfg|CACHEDIR\.TAG|\.(gitignore|lock)"
    r"|\.tox-(info\.json|config1)|conda-meta|envs|ssl|compiler_compat|.*-conda.*-linux-gnu"
)
_OF_CONDA_META = re.compile(r".*\.json|pixi.*|\.pixi.*")
_OF_NODE_MODULES = re.compile(r"\.(package-.*|modules\.yaml|yarn-.*|pnpm-.*)|[^.].*\.([cm]?js|ts|node)")
_PACKAGES = ("site-packages", "dist-packages", "node_modules", "gems")
_INSTALL_FOLDERS = ("versions", "installs", "envs", "tools", "image", "toolchains")
"""Where version managers keep whole installations."""
_CHECKSUMS = ".cargo-checksum.json"
"""Marks a published crate, which cargo refuses if a file of it differs."""
_NOT_ENTERED = ("include", "__pycache__", "man", "doc", "locale", "terminfo", "zoneinfo")
_CREDENTIALS = re.compile(
    r"\.env(rc|[._-].*)?|\.?npmrc|\.yarnrc(\.yml)?|[._]netrc|\.(pypirc|git-credentials|pgpass|my\.cnf|htpasswd|secrets?)"
    r"|\.?(conda|mamba)rc|pip\.(conf|ini)|\.(ssh|aws|azure|gnupg|docker|kube)|credentials\.(json|toml|ya?ml)"
)
_LIKELY_CREDENTIALS = re.compile(
    r"(?i)(?!go\.).*\.env|id_(rsa|dsa|ecdsa|ed25519)|.*\.(p12|pfx|tfvars|tfstate)|gradle\.properties|uv\.toml"
    r"|.*service[_-]?accounts?(([._-].*)?\.(json|ya?ml|toml|ini|txt|cfg|conf|properties))?"
)
_SETTINGS_SUFFIX = re.compile(r"(?i)json|ya?ml|toml|ini|txt|cfg|conf|properties")
_DATA = re.compile(r"(?!package\.json).*\.(json|ya?ml|toml|ini|cfg|conf|properties|txt|csv|sql|db|sqlite3?)")
_ACTIVATE = """\
export VIRTUAL_ENV={prefix}
export PATH="$VIRTUAL_ENV/bin:$PATH"
deactivate() {{ PATH=${{PATH#"$VIRTUAL_ENV/bin:"}}; unset VIRTUAL_ENV; unset -f deactivate; }}
hash -r
"""
_ACTIVATE_THIS = """\
import glob, os, site
os.environ["VIRTUAL_ENV"] = prefix = {prefix!a}
os.environ["PATH"] = prefix + "/bin:" + os.environ.get("PATH", "")
for folder in glob.glob(glob.escape(prefix) + "/lib/*/site-packages"):
    site.addsitedir(folder)
"""


def generated_activate_scripts(folder: Path) -> dict[Path, str]:
    """Replacements for a virtualenv's `activate` scripts, to which people add secrets, and which commands source."""
    prefix = str(folder.parent)
    texts = {"activate": _ACTIVATE.format(prefix=shlex.quote(prefix))}
    texts["activate_this.py"] = _ACTIVATE_THIS.format(prefix=prefix)
    is_virtualenv = dependencies.is_virtualenv(folder.parent)
    return {folder / name: text for name, text in texts.items() if is_virtualenv and (folder / name).is_file()}


class CredentialScan:
    """Collects the files to hide in `hidden`. It never hides the `needed` paths, or the folders above them."""

    def __init__(self, needed: Collection[Path]) -> None:
        self._needed = {path.resolve() for path in needed}
        self._leading = {folder for path in self._needed for folder in path.parents} - self._needed
        self._seen: set[Path] = set()
        self.hidden: dict[Path, str] = {}
        """By real path, the text that replaces each hidden file. Empty text hides it altogether."""

    def of_programs(self, folder: Path) -> None:
        if (real := folder.resolve()) not in self._seen:
            self._seen.add(real)
            needed, others = toolchains.split(real)
            for path in others:
                self.hide(path)
            for path in (each for each in needed if not each.is_symlink() and each.is_dir()):
                if toolchains.is_loaded(path):
                    self._search(path, DEPTH - 1, in_a_checkout=path.name.startswith("lib"))
                else:
                    self._keep_sources(path, DEPTH)
            self.hidden |= {path.resolve(): text for path, text in generated_activate_scripts(folder).items()}

    def of_dependencies(self, folder: Path) -> None:
        """Scans an environment or a `node_modules`, down to the top level of each package."""
        if dependencies.is_environment(folder):
            self._of_environment(folder)
            self.of_packages_in(folder.resolve() / "lib")
        else:
            self._of_packages(folder.resolve(), 1)
            self.of_programs(folder / ".bin")

    def of_packages_in(self, lib: Path) -> None:
        for packages in lib.glob("*/site-packages"):
            self._of_packages(packages.resolve(), 1)

    @staticmethod
    def is_a_credential(path: Path) -> bool:
        """By its name, or by that of a folder such as `.ssh` above it."""
        is_data = _DATA.fullmatch(path.name) and is_secret_name(path.name)
        is_key = path.suffix in (".pem", ".key") and "PRIVATE KEY" in read_text(path)
        is_named = any(map(_CREDENTIALS.fullmatch, path.parts)) or _LIKELY_CREDENTIALS.fullmatch(path.name)
        return bool(is_data or is_key or is_named)

    def of_toolchain(self, folder: Path, depth: int = DEPTH) -> None:
        in_a_checkout = folder.name in ("lib", "share") and os.path.lexists(folder.parent / ".git")
        self._search(folder.resolve(), depth, in_a_checkout=in_a_checkout)

    def of_sources(self, folder: Path, but: Path) -> None:
        """Packages that the user's settings name may be their own checkouts, so every level is searched."""
        waiting = [str(folder.resolve())]
        while waiting:
            entries = _entries(waiting.pop())
            for entry in () if any(each.name == _CHECKSUMS for each in entries) else entries:
                is_hidden = self._hides(entry, is_in_a_package=False)
                if not is_hidden and entry.is_dir(follow_symlinks=False) and entry.path != str(but):
                    waiting += [entry.path] * (entry.name not in ("target", "node_modules"))

    def hide(self, path: Path, text: str = "") -> None:
        if path in self._leading:
            for child in children(path):
                self.hide(child)
        elif path not in self._needed:
            with suppress(OSError):
                if not path.is_symlink() and (path.is_dir() or path.stat().st_size):
                    self.hidden[path] = text

    def _of_environment(self, prefix: Path) -> None:
        if (real := prefix.resolve()) in self._seen:
            return
        self._seen.add(real)
        self.of_programs(prefix / "bin")
        for path in children(real / "conda-meta"):
            if not _OF_CONDA_META.fullmatch(path.name):
                self.hide(path)
        entries = children(real)
        unknown = [path for path in entries if not (_OF_AN_ENVIRONMENT.fullmatch(path.name) or path.is_symlink())]
        installed = _installed(real, [path.name for path in unknown])
        # pip clones what it installs with `-e` from a repository into this folder.
        clones = {each.parent for each in real.glob("src/*/.git")}
        for path in entries:
            if path.name == "src" and clones:
                self._keep_clones(path, clones)
            elif path in unknown:
                self._keep_only(path, installed)
            elif path.name not in ("bin", "conda-meta", *_NOT_ENTERED) and not path.is_symlink():
                self._search(path, DEPTH - 1)

    def _keep_sources(self, folder: Path, depth: int) -> None:
        for path in children(folder):
            if not (depth and (toolchains.may_be_imported(path) or toolchains.is_program(path))):
                self.hide(path)
            elif not path.is_symlink() and path.is_dir():
                self._keep_sources(path, depth - 1)

    def _keep_clones(self, folder: Path, clones: Collection[Path]) -> None:
        for path in children(folder):
            if path in clones:
                self._search(path, DEPTH - 1)
            else:
                self.hide(path)

    def _keep_only(self, path: Path, installed: Collection[Path]) -> None:
        if path not in installed:
            self.hide(path)
        elif not path.is_symlink():
            for child in children(path):
                self._keep_only(child, installed)

    def _search(self, folder: Path, depth: int, *, in_a_checkout: bool = False) -> None:
        """Hides credentials by name. In another project's checkout, any data file may hold settings and is hidden."""
        if folder.name in _PACKAGES:
            return self._of_packages(folder, 0)
        entries = _entries(folder)
        names = {entry.name for entry in entries}
        if _CHECKSUMS in names:
            return None
        if not names.isdisjoint(("pyvenv.cfg", "conda-meta")) and not folder.is_relative_to("/usr"):
            return self._of_environment(folder)
        depth += folder.name in _INSTALL_FOLDERS
        for entry in entries:
            if in_a_checkout and (_DATA.fullmatch(entry.name) or toolchains.sets_variables(entry.name)):
                self.hide(Path(entry.path))
            if self._hides(entry, is_in_a_package=False) or not entry.is_dir(follow_symlinks=False):
                continue
            if entry.name not in _NOT_ENTERED and (
                depth > 0 or entry.name in (*_PACKAGES, *_INSTALL_FOLDERS, "bin", "etc", "conf")
            ):
                self._search(Path(entry.path), max(depth - 1, 0), in_a_checkout=in_a_checkout)
        return None

    def _of_packages(self, folder: Path, depth: int) -> None:
        for entry in _entries(folder):
            if self._hides(entry, is_in_a_package=False):
                continue
            if entry.is_dir(follow_symlinks=False):
                if depth and entry.name == ".pnpm":
                    for package in _entries(entry.path):
                        self._of_packages(Path(package.path, "node_modules"), depth)
                elif depth and not entry.name.endswith("-info"):
                    self._of_package(entry)
            elif folder.name == "node_modules" and not _OF_NODE_MODULES.fullmatch(entry.name):
                self.hide(Path(entry.path))

    def _of_package(self, package: os.DirEntry[str]) -> None:
        for entry in _entries(package.path):
            is_scoped = package.name.startswith("@") and entry.is_dir(follow_symlinks=False)
            if not self._hides(entry, is_in_a_package=True) and is_scoped:
                self._of_package(entry)

    def _hides(self, entry: os.DirEntry[str], *, is_in_a_package: bool) -> bool:
        name = entry.name
        if name == ".git":
            self.hide(Path(entry.path, "config"))
        elif name == "settings.xml" and not is_in_a_package:
            # Maven refuses an empty one.
            self.hide(Path(entry.path), "<settings/>\n")
        elif _CREDENTIALS.fullmatch(name) or (not is_in_a_package and _is_likely_a_credential(entry)):
            self.hide(Path(entry.path))
        else:
            return False
        return True


def _is_likely_a_credential(entry: os.DirEntry[str]) -> bool:
    """A package or a program can be called `credentials`."""
    if entry.name.endswith((".pem", ".key")):
        return "PRIVATE KEY" in read_text(Path(entry.path))
    if not entry.is_file(follow_symlinks=False):
        return False
    suffix = entry.name.rpartition(".")[2]
    # Any word counts in `token-prod.json`, and only the last in `jmx.password` or `token.py`.
    words = entry.name if _SETTINGS_SUFFIX.fullmatch(suffix) else re.split("[_-]", suffix)[-1]
    is_named = is_secret_name(words) or _LIKELY_CREDENTIALS.fullmatch(entry.name)
    return bool(is_named) and not toolchains.is_program(Path(entry.path))


def _installed(prefix: Path, names: Collection[str]) -> set[Path]:
    """The paths under these top-level names that pip or conda installed, with the folders above them."""
    if not names:
        return set()
    wanted = "|".join(map(re.escape, names))
    patterns = {
        "lib/*/site-packages/*.dist-info/RECORD": re.compile(rf"\.\./\.\./\.\./((?:{wanted})(?:/[^,\n]*)?),"),
        "conda-meta/*.json": re.compile(rf'"((?:{wanted})(?:/[^"]*)?)"'),
    }
    found = (
        path
        for glob, pattern in patterns.items()
        for file in prefix.glob(glob)
        for path in pattern.findall(read_text(file))
    )
    return {each for path in found for each in (prefix / path, *(prefix / path).parents)}


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []
