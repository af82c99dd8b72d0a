"""Who uses a file, as far as a search for its name can tell."""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from wakeline.services.kit import paths as by_path
from wakeline.services.workspace.inside.setup_changes import LOCK_FILE
from wakeline.services.workspace.sides import inline_tests
from wakeline.services.workspace.sides.sections import test_part_of
from wakeline.services.workspace.sides.versions import Version, as_text

_NEVER_TEST_DATA = re.compile(r"(?i)(^|/)(readme|change|license)[^/]*$|\.sql$|(^|/)bin/")
_NAMED_LIKE_A_HELPER = re.compile(r"(?i)(^|/)(helpers?|support|factories|assert\w*)\.\w+$")
_IMPORTS_A_RUNNER = re.compile(
    rb"""(?m)^(import|from) (pytest|unittest)\b|"testing"|['"](vitest|@jest/globals|chai)['"]"""
)


def used_only_by_tests(paths: Collection[str], version: Version) -> set[str]:
    """Data and helpers that only tests use, and what no code uses of a folder that is named like one of tests."""
    words = {path: _words(PurePosixPath(path)) for path in paths if _is_in_doubt(path, version)}
    search = _Search(version, version.naming({word for its in words.values() for word in its}))
    found = set()
    for path, its in words.items():
        users = search.of_source(path, its) if by_path.language_of(path) else search.of_data(PurePosixPath(path))
        if (users or by_path.is_test(path)) and not any(user.is_code for user in users):
            found.add(path)
    return found


def _is_code(path: str) -> bool:
    return bool(by_path.language_of(path)) and not (by_path.is_test(path) or by_path.is_runner_setting(path))


def _is_in_doubt(path: str, version: Version) -> bool:
    if by_path.is_test(path):
        return True
    if by_path.language_of(path):
        is_shipped = posixpath.join(posixpath.dirname(path), "__init__.py") in version.paths
        return not is_shipped and bool(
            _NAMED_LIKE_A_HELPER.search(path) or _IMPORTS_A_RUNNER.search(version.read(path))
        )
    is_data = not (LOCK_FILE.search(path) or _NEVER_TEST_DATA.search(path) or test_part_of(path))
    return is_data and not version.read(path).startswith(b"#!")


def _words(file: PurePosixPath) -> list[str]:
    folder, outer = file.parent.name, file.parent.parent.name
    if not by_path.language_of(str(file)):
        return list(filter(None, (file.name, folder)))
    if not by_path.is_test(str(file)):
        return [folder if file.suffix == ".go" and folder else file.stem]
    of_the_folder = [f"{outer}.{folder}", f"{outer}/{folder}", f"./{folder}", f".{folder}", f"mod {folder}"]
    return [*(f"{folder}{sign}{file.stem}" for sign in ("/", ".", "::")), *of_the_folder, f"import {folder}"]


class _User(NamedTuple):
    path: str
    only_in_its_tests: bool = False

    @property
    def is_code(self) -> bool:
        return _is_code(self.path) and not self.only_in_its_tests


@dataclass(frozen=True)
class _Search:
    version: Version
    naming: Mapping[str, Collection[str]]

    def of_source(self, path: str, words: Collection[str]) -> list[_User]:
        """Go's files use their neighbours without naming them."""
        users = [user for word in words for user in self.naming.get(word, ()) if by_path.language_of(user)]
        beside = self._beside(path) if path.endswith(".go") else []
        return [_User(user) for user in (*users, *beside) if user != path]

    def of_data(self, file: PurePosixPath) -> list[_User]:
        """By its name, or else by that of a folder which holds no code."""
        by_folder = not (by_path.is_documentation(str(file)) or any(map(_is_code, self._beside(str(file)))))
        return self._quoting(file.name) or (self._quoting(file.parent.name) if by_folder else [])

    def _quoting(self, word: str) -> list[_User]:
        """`order.json()` and "edge cases" name no file. A shell script needs no quotes."""
        in_a_path = re.compile(rf"""["'`/]{re.escape(word)}["'`/]|//go:embed .*{re.escape(word)}""")
        users = []
        for path in filter(by_path.language_of, self.naming.get(word, ())):
            if path.endswith(".sh"):
                users.append(_User(path))
            elif mentions := in_a_path.findall(text := as_text(self.version.read(path))):
                find = inline_tests.FINDERS.get(posixpath.splitext(path)[1])
                in_tests = in_a_path.findall(inline_tests.test_part(find, text)) if find else []
                users.append(_User(path, only_in_its_tests=in_tests == mentions))
        return users

    def _beside(self, path: str) -> list[str]:
        folder = posixpath.dirname(path)
        return [other for other in self.version.paths if other.rpartition("/")[0] == folder]
