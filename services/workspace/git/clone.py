"""The private bare clone of a checkout. Objects are only ever added, so sessions and processes can share it."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from wakeline.contracts.base import digest_of
from wakeline.contracts.repository import Repository
from wakeline.services.kit.git import Git, GitFailed, lines
from wakeline.services.kit.paths import is_large
from wakeline.services.workspace.folders import lock_file
from wakeline.services.workspace.git import repair, transfer
from wakeline.services.workspace.git.listings import DELETED, SUBMODULE, Entry, Listings
from wakeline.services.workspace.git.objects import Item, Objects, id_of, pack_of
from wakeline.services.workspace.git.packs import object_format
from wakeline.services.workspace.git.running_git import RunningGit

MAX_LOOSE_BLOBS = 200
"""More than these are quicker to write as a pack."""
RAW_BYTES = "* -text -eol -filter -ident -working-tree-encoding\n"
"""The .gitattributes line that turns off all of git's conversions of content."""
ONLY_LINE_ENDINGS = "* -filter -ident -working-tree-encoding\n"
_DIFF = ("diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", "--patch")
ON_ALL_CORES = ("-c", "checkout.workers=0")


@dataclass(frozen=True)
class File:
    path: str
    mode: str
    content: bytes = b""


class Clone:
    """Every method blocks. `git` is the clone itself, and `user` is the checkout that it was made from."""

    def __init__(
        self, cache: Path, repository: Repository, earlier: Sequence[Repository] = (), at: Path | None = None
    ) -> None:
        """With `at`, the clone is there, and has no object that another session brought or made."""
        self.cache = cache
        self.repository = repository
        self.bases = (repository, *earlier)
        self.object_format = object_format(repository)
        if repository.pack:
            # The repository was uploaded, so its recorded path is on another machine.
            folder = cache / "sent" / digest_of(f"{repository.pack} {repository.base_commit}".encode())[:32]
            self.path, checkout = folder / "clone.git", folder / "checkout"
        else:
            self.path = cache / _clone_name(repository.root, self.object_format)
            checkout = Path(repository.root)
        self.path = at or self.path
        self.git = Git.private(self.path)
        self.user = Git.of_user(checkout)
        self._objects = Objects(self.git, self.object_format)
        self._diffs = RunningGit(self.git, *_DIFF, "--stdin")
        self._filters = RunningGit(self.user, "check-attr", "-z", "--stdin", "filter", end=b"\0")
        self.listings = Listings(self.git, repository.base_tree)
        self._base_trees: list[str] = []
        self._complete: set[str] = set()
        """The trees of which the clone has every file, apart from any that their base commit lacks."""
        self.copy_error: str | None = None
        """Why a commit that the user's repository has could not be copied."""

    def prepare(self, packs: Mapping[str, bytes] | None = None, *, thoroughly: bool = False) -> dict[str, str]:
        """Create or repair the clone, and copy in the base commits with their submodules. `packs` are by digest.

        Returns the commits whose files are still missing, each with its folder in the checkout.
        """
        with self._locked():
            self.close()
            repair.write_layout(self.path, self.object_format, RAW_BYTES)
            if repair.discard_damaged(self.path, self.object_format, thoroughly=thoroughly):
                transfer.forget_fetched(self.git)
            self._objects.write("tree", b"")
            lacking: dict[str, str] = {}
            for base in self.bases:
                if commit := base.base_commit if base.pack else base.users_commit:
                    lacking |= self._copy_commit(self.user, commit, "")
                added = base.included or base.candidate
                if added and packs and (pack := packs.get(added.pack or "")):
                    self.git.run("index-pack", "--stdin", stdin=pack)
                    tree = base.candidate.tree if base.candidate else base.base_tree
                    lacking |= self._copy_submodules(self.user, tree, "")
            repair.take_inventory(self.path)
        self._base_trees = [base.base_tree for base in self.bases if not lacking or self.has(base.base_tree)]
        self._complete = set(self._base_trees)
        return lacking

    def close(self) -> None:
        """Ends the git processes that wait for requests. The clone can still be used."""
        for running in (self._objects, self._diffs, self._filters):
            running.close()

    def _copy_commit(self, source: Git, commit: str, folder: str) -> dict[str, str]:
        try:
            is_complete = transfer.copy_commit(source, self.git, commit)
        except GitFailed as error:
            self.copy_error, is_complete = str(error), False
        is_complete = is_complete or transfer.copy_missing_files(source, self.git, commit)
        return ({} if is_complete else {commit: folder}) | self._copy_submodules(source, commit, folder)

    def _copy_submodules(self, source: Git, root: str, folder: str) -> dict[str, str]:
        try:
            submodules = self.git.submodules(root)
        except GitFailed:
            return {}  # They are looked for again once the store has given the base.
        lacking: dict[str, str] = {}
        for path, commit in submodules.items():
            holder = source if self.repository.pack else Git.of_user(source.folder / path)
            lacking |= self._copy_commit(holder, commit, f"{folder}{path}/")
        return lacking

    def add_pack(self, pack: bytes | BinaryIO) -> None:
        with self._locked():
            self.git.run("index-pack", "--stdin", stdin=pack)

    def _locked(self) -> AbstractContextManager[None]:
        if not self.path.is_dir():
            with suppress(FileNotFoundError, IsADirectoryError):
                self.path.unlink()
        return lock_file(self.path / "wakeline.lock")

    @cached_property
    def users_ignored(self) -> list[str]:
        """The patterns of `core.excludesFile` and `info/exclude`, which the user's own `git add` would obey."""
        if self.repository.pack:
            return []
        usual = f"{os.environ.get('XDG_CONFIG_HOME') or Path.home() / '.config'}/git/ignore"
        named = self.user.text("config", "--type=path", f"--default={usual}", "core.excludesFile")
        files = (self.user.folder / named, self.user.path_of("info/exclude"))
        readable = (path for path in files if os.access(path, os.R_OK) and path.is_file())
        texts = (path.read_text("utf-8-sig", "surrogateescape") for path in readable)
        return [line for text in texts for line in text.split("\n")]

    @cached_property
    def users_tags(self) -> dict[str, str]:
        """The ids of the tags in the base's history. Finding them walks that history."""
        if self.repository.pack or not (base := self.repository.users_commit):
            return {}
        form = "--format=%(refname) %(objectname) %(objecttype) %(*objecttype)"
        listed = self.user.text("for-each-ref", f"--merged={base}", form, "refs/tags")
        return {
            row[0]: row[1] for row in (line.split(" ") for line in listed.split("\n")) if row[-1] != "tag" and row[0]
        }

    def has(self, tree: str) -> bool:
        return self.git.resolve(f"{tree}^{{tree}}") is not None

    def is_known_whole(self, tree: str) -> bool:
        """What `has_all_files` can say without asking git, so it does not block."""
        return tree in self._complete

    def has_all_files(self, tree: str) -> bool:
        if tree not in self._complete and self.git.has_files_of(tree, besides=self._base_trees):
            self._complete.add(tree)
        return tree in self._complete

    def entries(self, tree: str) -> Mapping[str, Entry]:
        """`tree` is an id."""
        return self.listings.of(tree)

    def entries_with_submodules(self, tree: str) -> dict[str, Entry]:
        return self._with_submodules(self.entries(tree))

    def _with_submodules(self, own: Mapping[str, Entry]) -> dict[str, Entry]:
        entries = dict(own)
        for path, entry in own.items():
            if entry.mode == SUBMODULE and self.has(entry.id):
                inner = self._with_submodules(self.listings.listed(entry.id))
                entries |= {f"{path}/{name}": each for name, each in inner.items()}
        return entries

    def changes(self, before: str, after: str) -> Mapping[str, Entry]:
        return self.listings.changes(before, after)

    def base_in_checkout(self) -> Mapping[str, Entry] | None:
        """The base's entries, if the user's repository has them. This needs no prepared clone."""
        if not self.repository.pack:
            with suppress(GitFailed):
                return self.listings.listed(self.repository.base_tree, self.user)
        return None

    def has_large_base(self) -> bool:
        return is_large(self.base_in_checkout() or {})

    def diff(self, before: str, after: str) -> bytes:
        """git's raw list, line counts and patch."""
        asked = f"{before} {after}\n".encode()
        answer = self._diffs.ask(asked)
        return answer[len(asked) :] if answer.startswith(asked) else self.git.run(*_DIFF, before, after)

    def filters(self, paths: Sequence[str]) -> dict[str, str]:
        """The name of the filter that the user's own `git add` would put each path through."""
        listed = os.fsdecode(self._filters.ask(lines(paths, "\0")))
        return dict(zip(paths, listed.split("\0")[2::3], strict=True))

    def blob_id(self, content: bytes) -> str:
        return id_of("blob", content, self.object_format)

    def read(self, blob: str) -> bytes:
        return self._objects.read("blob", blob)

    def sizes(self, blobs: Sequence[str]) -> list[int]:
        """The size of each blob, or 0 for an object that the clone lacks, such as a submodule's commit."""
        found = {each.id: each.size for each in self.git.existing(blobs)}
        return [found.get(blob) or 0 for blob in blobs]

    def read_path(self, tree: str, path: str) -> bytes:
        """A file's content, or nothing if the tree has no such file."""
        blob = self._objects.find(tree, os.fsencode(path))
        return self.read(blob) if blob else b""

    def write_tree(self, parent: str, files: Sequence[File]) -> str:
        """Make the tree that is `parent` with these changes."""
        blobs = iter(self._write_blobs([file.content for file in files if file.mode != DELETED]))
        entries = {file.path: Entry(file.mode, "" if file.mode == DELETED else next(blobs)) for file in files}
        tree = self._objects.edit(parent, _as_items(entries))
        if parent in self._complete:
            self._complete.add(tree)
        return tree

    def _write_blobs(self, contents: Sequence[bytes]) -> list[str]:
        if len(contents) <= MAX_LOOSE_BLOBS:
            return list(map(self.write_blob, contents))
        self.add_pack(pack_of(set(contents), self.object_format))
        return list(map(self.blob_id, contents))

    def write_blob(self, content: bytes) -> str:
        return self._objects.write("blob", content)

    def with_entries(self, parent: str, entries: Mapping[str, Entry]) -> str:
        """Make the tree that is `parent` with these entries of other trees, which may be submodules."""
        return self._objects.edit(parent, _as_items(entries), also=[SUBMODULE.encode()])

    def tree_of(self, entries: Mapping[str, Entry]) -> str:
        """Make a tree of only these entries. It is listed at once, since it is little like the base."""
        tree = self.with_entries(self._objects.write("tree", b""), entries)
        self.listings.listed(tree)
        return tree

    def check_out(self, entries: Mapping[str, Entry], folder: Path, index: Path | None = None) -> None:
        """Fill a folder that has no files. A submodule becomes a plain folder. `index` gets the files' times."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            git = self.git.using(GIT_INDEX_FILE=str(index or f"{scratch}/index"), GIT_WORK_TREE=str(folder))
            git.run("update-index", "-z", "--index-info", stdin=index_info(entries))
            files = lines((path for path, entry in entries.items() if entry.mode != SUBMODULE), "\0")
            git.run(*ON_ALL_CORES, "checkout-index", "--index", "-z", "--stdin", stdin=files)
        for path in (path for path, entry in entries.items() if entry.mode == SUBMODULE):
            if (place := folder.resolve() / path).resolve() == place:
                place.mkdir(parents=True, exist_ok=True)

    def scratch_commit(self, tree: str, parent: str | None, label: str) -> str:
        """A commit that nobody sees, for a git command that takes no tree. Writing it starts no process."""
        people = [f"{role} Wakeline <wakeline@localhost> 0 +0000" for role in ("author", "committer")]
        rows = [f"tree {tree}", *([f"parent {parent}"] if parent else []), *people, "", label]
        return self._objects.write("commit", lines(rows))

    def commit(self, tree: str, parent: str | None, message: str, seconds: int = 0) -> str:
        """Write a commit. The same arguments always give the same id."""
        author = self.repository.author
        git = self.git.with_author(author.name, author.email, f"@{seconds} +0000")
        text = message.replace("\0", "").rstrip() + "\n"
        return git.text("commit-tree", tree, *(("-p", parent) if parent else ()), stdin=text.encode(errors="replace"))


def cached_clones(cache: Path, root: str) -> list[Path]:
    return list(cache.glob(_clone_name(root, "*")))


def _clone_name(root: str, object_format: str) -> str:
    return f"clones/{digest_of(root.encode())[:16]}-{object_format}.git"


def _as_items(entries: Mapping[str, Entry]) -> dict[bytes, Item | None]:
    return {os.fsencode(path): None if mode == DELETED else (mode.encode(), id) for path, (mode, id) in entries.items()}


def index_info(entries: Mapping[str, Entry]) -> bytes:
    """The entries other than submodules, as `git update-index -z --index-info` reads them."""
    return os.fsencode("".join(f"{mode} {id}\t{path}\0" for path, (mode, id) in entries.items() if mode != SUBMODULE))
