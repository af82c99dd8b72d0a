"""The variables, generated files and package folders that a sandbox gets from the user's build settings."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import filter as matching
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.local.toolchains import is_too_wide, user_home
from wakeline.services.workspace.local.user_checkout import UserCheckout
from wakeline.services.workspace.network.registries import without_credentials
from wakeline.services.workspace.sandboxes.defaults import is_within

MAX_SEARCHED_FOLDERS = 2000
STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_USUAL_PACKAGE_FOLDER = re.compile(r"(^|/)(vendor\w*|third[_-]?party|\.(bundle|m2[\w-]*|mvn|repository))(/|$)")


class BuildSettings:
    def __init__(self, checkout: UserCheckout, environ: Mapping[str, str]) -> None:
        self.checkout = checkout
        self.environ = environ
        self.root = checkout.root
        self.home = user_home(environ)
        self.variables: dict[str, str] = {}
        self.in_checkout: dict[str, str] = {}
        self.in_home: dict[str, str] = {}
        self.elsewhere: dict[Path, str] = {}
        """The text of each generated file that belongs neither in the checkout nor in the home folder."""
        self.folders: set[Path] = set()
        """Read-only folders of packages outside the checkout."""
        self.stores: set[Path] = set()
        """Folders of packages outside the checkout that their tool also writes to."""
        self.dependencies: set[str] = set()
        """Folders of packages in the checkout."""
        self._secrets = Secrets.from_environment(environ)

    def config_files(self, manifests: tuple[str, ...], *names: str, above: bool = False) -> Iterator[Path]:
        """The files called `names` in each manifest's folder and its parents. `above` goes on past the checkout."""
        inside = {each for path in self.checkout.named(*manifests) for each in upwards(parent(path))}
        folders = [*(self.root / each for each in sorted(inside)), *(self.root.parents if above and inside else ())]
        return filter(self.is_readable, (folder / name for folder in folders for name in names))

    def is_readable(self, file: Path) -> bool:
        return os.access(file, os.R_OK) and file.is_file() and not self._follows_a_tracked_link(file)

    def is_users(self, file: Path) -> bool:
        """Whether the user made the file: it is outside the checkout, or untracked."""
        if not file.is_relative_to(self.root):
            return True
        path = str(file.relative_to(self.root))
        return path not in self.checkout.tracked and is_within(path, self.checkout.untracked)

    def path(self, value: str, start: Path) -> Path:
        value = unquote(re.sub(r"^file:(//(localhost)?)?", "", value)) if value.startswith("file:") else value
        home = r"^(~(?=/)|\$HOME\b|\$\{(HOME|env\.HOME|user\.home)\})"
        return Path(os.path.normpath(start / re.sub(home, lambda _: str(self.home), value)))

    def set(self, name: str, value: str) -> None:
        if value and "\0" not in value:
            self.variables[name] = without_credentials(value, self._secrets)

    def write(self, file: Path, text: str) -> None:
        """The sandbox gets this text in that file's place, unless the file is the repository's."""
        if not text or not self.is_users(file):
            return
        text = without_credentials(text, self._secrets)
        if file.is_relative_to(self.root):
            self.in_checkout[str(file.relative_to(self.root))] = text
        elif file.is_relative_to(self.home):
            self.in_home[str(file.relative_to(self.home))] = text
        else:
            self.elsewhere[file.resolve()] = text

    def mount(self, folder: Path, marker: str, named_in: Path | None = None, *, is_written: bool = False) -> None:
        """Shows the sandbox a folder that the file `named_in` names, if something in it matches the glob `marker`."""
        if self._follows_a_tracked_link(folder) or is_too_wide(folder, self.home):
            return
        # The repository is untrusted, and any other ignored folder may hold the user's private files.
        is_trusted = named_in is None or self.is_users(named_in)
        if self.root in folder.parents:
            path = str(folder.relative_to(self.root))
            if (is_trusted or _USUAL_PACKAGE_FOLDER.search(path)) and self.is_users(folder) and _holds(folder, marker):
                self.dependencies.add(path)
        elif is_trusted and folder != self.root and _holds(folder, marker):
            (self.stores if is_written else self.folders).add(folder)

    def _follows_a_tracked_link(self, path: Path) -> bool:
        inside = (each for each in (path, *path.parents) if self.root in each.parents)
        return any(os.path.islink(each) and not self.is_users(each) for each in inside)  # noqa: PTH114 - never raises.


def words(text: str) -> list[str]:
    """Splits options as a shell does. Java also takes a lone quote, as in `-Dname=O'Neil`."""
    text = without_comments(text, r"(?<!\S)#.*")
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def without_comments(text: str, comment: str) -> str:
    return re.sub(f"({STRING})|{comment}", lambda found: found[1] or "", text)


def _holds(folder: Path, marker: str) -> bool:
    searched = islice(os.walk(folder, followlinks=True), MAX_SEARCHED_FOLDERS)
    return any(matching([*folders, *files], marker) for _, folders, files in searched)
