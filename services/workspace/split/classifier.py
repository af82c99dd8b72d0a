"""Decides which changed files belong wholly to the tests, from their paths and from what uses them."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from wakeline.contracts.project_commands import Commands
from wakeline.services.kit import paths as by_path
from wakeline.services.kit.command_groups import groups
from wakeline.services.workspace.checks.parts import folder_of
from wakeline.services.workspace.git.tree_files import TreeReader, as_text
from wakeline.services.workspace.inside.setup_changes import LOCK_FILE
from wakeline.services.workspace.split import inline_tests
from wakeline.services.workspace.split.mixed_files import test_part_of

MAX_SCRIPTS = 50
_PROGRAM = re.compile(
    r"(?m)(?:^|[;&|(\"']|\b(?:then|do|exec|source|run)\s)\s*[-@+]?(?:\w+=\S*\s+)*"
    r"(?:\S*\b(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|ruby|perl|php|\.)\s+(?:-[^m\s]\S*\s+)*)?"
    r"(?:-m\s+(?P<module>[\w.]+)|(?:[\"']?\$\S*?[)}\"']/)?(?P<file>[\w./-]+))"
)
_SOUNDS_LIKE_A_CHECK = re.compile(r"(?i)test|spec(?![a-rt-z])|check|verify|smoke|e2e|(^|[/_-])ci[/._-]")
_LOADED_BY_THE_RUNNER = re.compile(
    r"\b(?:pytest_plugins|setupFiles\w*|global(?:Setup|Teardown)|testEnvironment|testResultsProcessor|reporters?)\b"
    r"""['"]?\s*[:=]\s*([\[(][^\])]*|\S+)|['"]require['"]\s*:\s*(\[[^\]]*|\S+)"""
    r"|(?:(?<![\w-])-[pr]|--(?:require|import|loader|file))[ =]+(\S+)"
)
_SETTINGS = ("package.json", "pyproject.toml", "setup.cfg", "Makefile", "makefile", "GNUmakefile", "conftest.py")
_NEVER_TEST_DATA = re.compile(r"(?i)(^|/)(readme|change|license)[^/]*$|\.sql$|(^|/)bin/")
_NAMED_LIKE_A_HELPER = re.compile(r"(?i)(^|/)(helpers?|support|factories|assert\w*)\.\w+$")
_IMPORTS_A_RUNNER = re.compile(
    rb"""(?m)^(import|from) (pytest|unittest)\b|"testing"|['"](vitest|@jest/globals|chai)['"]"""
)


def test_side(
    changed: Collection[str], before: TreeReader, after: TreeReader, commands: Commands, folder: str
) -> tuple[set[str], set[str]]:
    """The files that are surely test files, and those that likely are but could be the product's.

    `test_paths` decides first, then a file's path, and then its content and its users.
    """
    within = {path: posixpath.relpath(f"/{path}", f"/{folder}") for path in changed}
    sides = by_path.PathClassifier(commands.test_paths, folder)
    said = {path: sides.said_to_be_test(path) for path in changed}
    open_paths = [path for path in changed if said[path] is None]
    sure = {path for path in open_paths if by_path.is_surely_test(path) or by_path.is_runner_setting(path)}
    sure |= {path for path in open_paths if by_path.is_surely_test(within[path])}
    rest = [path for path in open_paths if path not in sure]
    command = "\n".join(filter(None, [commands.test, *commands.test_fast.values()]))
    inner = (posixpath.join("/", folder, folder_of(group)) for group in groups(commands.test or ""))
    folders = {folder, *(posixpath.normpath(place).lstrip("/") for place in inner)}
    likely: set[str] = set()
    # For a file that was there before, only the old tree says who uses it. A change could name it in a comment.
    for tree, is_old in ((before, True), (after, False)):
        sure |= _started_by(command, rest, tree, folders)
        sure |= {path for path in rest if by_path.is_documentation(path) and b">>> " in tree.read(path)}
        likely |= used_only_by_tests([path for path in rest if (path in before.paths) == is_old], tree)
    return sure | {path for path in changed if said[path]}, likely - sure


def _started_by(command: str, paths: Collection[str], tree: TreeReader, folders: set[str]) -> set[str]:
    """The scripts that the command runs, and the modules that the runner's settings load into it."""
    candidates = [path for path in paths if not by_path.is_documentation(path)]
    if not candidates:
        return set()
    scripts = set(_programs(command, tree, folders))
    settings = "\n".join([command, *_settings(tree, folders)])
    # A recipe or a script also runs the product and its build, so there only what is named like a check counts.
    unread = [settings, *(as_text(tree.read(path)) for path in scripts)]
    while unread and len(scripts) < MAX_SCRIPTS:
        found = set(filter(_SOUNDS_LIKE_A_CHECK.search, _programs(text := unread.pop(), tree, folders))) - scripts
        scripts, settings = scripts | found, f"{settings}\n{text}"
        unread += [as_text(tree.read(path)) for path in sorted(found) if by_path.language_of(path) in (None, "shell")]
    given = " ".join(part for parts in _LOADED_BY_THE_RUNNER.findall(settings) for part in parts)
    loaded = {re.sub(r"^(\.?/)+", "", word) for word in re.findall(r"[\w./-]+", given.replace("<rootDir>", ""))}
    plugins = {path for path in candidates if _is_named(path, loaded) and not _is_published(path, tree, folders)}
    return (scripts & set(candidates)) | plugins


def _settings(tree: TreeReader, folders: set[str]) -> Iterator[str]:
    for path in tree.paths:
        folder, _, name = path.rpartition("/")
        is_near = not folder or folder in folders
        if name == "conftest.py" or (is_near and (name in _SETTINGS or by_path.is_runner_setting(path))):
            text, part = as_text(tree.read(path)), test_part_of(path)
            yield part(text) if part else text


def _programs(text: str, tree: TreeReader, folders: set[str]) -> Iterator[str]:
    moves = set(re.findall(r"(?:\bcd|\s-C)\s+([\w./-]+)", text)) - folders
    places = {*folders, *(posixpath.join(folder, each) for folder in folders for each in moves)}
    for found in _PROGRAM.finditer(text):
        name = found["file"] or found["module"].replace(".", "/") + ".py"
        named = (posixpath.normpath(posixpath.join(place, name)) for place in (*places, "scripts", "bin", "ci"))
        yield from (path for path in named if path in tree.paths)


def _is_named(path: str, names: Collection[str]) -> bool:
    stem = f"/{path}".rpartition(".")[0].removesuffix("/__init__")
    is_source = by_path.language_of(path) is not None
    return is_source and any(f"/{path}".endswith(f"/{n}") or stem.endswith(f"/{n.replace('.', '/')}") for n in names)


def _is_published(path: str, tree: TreeReader, folders: set[str]) -> bool:
    """Whether the project is itself a pytest plugin, in which case a module that the runner loads is the product."""
    above = [folder for folder in folders if not folder or path.startswith(f"{folder}/")]
    names = ("pyproject.toml", "setup.cfg", "setup.py")
    manifests = (tree.read(posixpath.join(folder, name)) for folder in above for name in names)
    return path.endswith(".py") and "/" in path and any(b"pytest11" in manifest for manifest in manifests)


def used_only_by_tests(paths: Collection[str], tree: TreeReader) -> set[str]:
    """The data files and helpers that only tests use, and the files in test-like folders that no code uses."""
    words = {path: _words(PurePosixPath(path)) for path in paths if _is_in_doubt(path, tree)}
    search = _Search(tree, tree.containing({word for its in words.values() for word in its}))
    found = set()
    for path, its in words.items():
        users = search.of_source(path, its) if by_path.language_of(path) else search.of_data(PurePosixPath(path))
        if (users or by_path.is_test(path)) and not any(users):
            found.add(path)
    return found


def _is_code(path: str) -> bool:
    return bool(by_path.language_of(path)) and not (by_path.is_test(path) or by_path.is_runner_setting(path))


def _is_in_doubt(path: str, tree: TreeReader) -> bool:
    if by_path.is_test(path):
        return True
    if by_path.language_of(path):
        is_shipped = posixpath.join(posixpath.dirname(path), "__init__.py") in tree.paths
        return not is_shipped and bool(_NAMED_LIKE_A_HELPER.search(path) or _IMPORTS_A_RUNNER.search(tree.read(path)))
    is_data = not (LOCK_FILE.search(path) or _NEVER_TEST_DATA.search(path) or test_part_of(path))
    return is_data and not tree.read(path).startswith(b"#!")


def _words(file: PurePosixPath) -> list[str]:
    folder, outer = file.parent.name, file.parent.parent.name
    if not by_path.language_of(str(file)):
        return list(filter(None, (file.name, folder)))
    if not by_path.is_test(str(file)):
        return [folder if file.suffix == ".go" and folder else file.stem]
    of_the_folder = [f"{outer}.{folder}", f"{outer}/{folder}", f"./{folder}", f".{folder}", f"mod {folder}"]
    return [*(f"{folder}{sign}{file.stem}" for sign in ("/", ".", "::")), *of_the_folder, f"import {folder}"]


@dataclass(frozen=True)
class _Search:
    """Finds the files that use a path. Each result has an entry per use, which is True for a use by product code."""

    tree: TreeReader
    containing: Mapping[str, Collection[str]]

    def of_source(self, path: str, words: Collection[str]) -> list[bool]:
        """In Go, every file of the same folder counts as a user, since a package's files need no import."""
        users = [user for word in words for user in self.containing.get(word, ()) if by_path.language_of(user)]
        beside = self._beside(path) if path.endswith(".go") else []
        return [_is_code(user) for user in (*users, *beside) if user != path]

    def of_data(self, file: PurePosixPath) -> list[bool]:
        """Searches for the data file's name, or else for its folder's name if the folder holds no code."""
        by_folder = not (by_path.is_documentation(str(file)) or any(map(_is_code, self._beside(str(file)))))
        return self._quoting(file.name) or (self._quoting(file.parent.name) if by_folder else [])

    def _quoting(self, word: str) -> list[bool]:
        """Only a quoted word or a part of a path counts, so `order.json()` does not. Shell scripts need no quotes."""
        in_a_path = re.compile(rf"""["'`/]{re.escape(word)}["'`/]|//go:embed .*{re.escape(word)}""")
        users = []
        for path in filter(by_path.language_of, self.containing.get(word, ())):
            if path.endswith(".sh"):
                users.append(_is_code(path))
            elif mentions := in_a_path.findall(text := as_text(self.tree.read(path))):
                find = inline_tests.FINDERS.get(posixpath.splitext(path)[1])
                in_tests = in_a_path.findall(inline_tests.test_part(find, text)) if find else []
                users.append(_is_code(path) and in_tests != mentions)
        return users

    def _beside(self, path: str) -> list[str]:
        return self._by_folder.get(by_path.parent(path), [])

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.tree.paths:
            found.setdefault(by_path.parent(path), []).append(path)
        return found
