"""The private bare clone of a checkout. Objects are only ever added, so sessions and processes can share it."""

import fcntl
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wakeline.contracts.base import digest_of
from wakeline.contracts.repository import Repository
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git import repair, transfer
from wakeline.services.workspace.git.objects import Objects, id_of
from wakeline.services.workspace.git.packs import object_format

DELETED, LINK, SUBMODULE = "000000", "120000", "160000"
RAW_BYTES = "* -text -eol -filter -ident -working-tree-encoding\n"
"""Attributes under which git converts nothing."""
ONLY_LINE_ENDINGS = "* -filter -ident -working-tree-encoding\n"


class Entry(NamedTuple):
    mode: str
    id: str


@dataclass(frozen=True)
class File:
    path: str
    mode: str
    content: bytes = b""


class Clone:
    """Every method blocks."""

    def __init__(self, cache: Path, repository: Repository, earlier: Sequence[Repository] = ()) -> None:
        self.cache = cache
        self.repository = repository
        self.bases = (repository, *earlier)
        self.object_format = object_format(repository)
        if repository.pack:
            # Whatever this machine has at the repository's path is someone else's.
            self.path, checkout = (sent_folder(cache, repository) / name for name in ("clone.git", "checkout"))
        else:
            self.path = cache / "clones" / f"{digest_of(repository.root.encode())[:16]}-{self.object_format}.git"
            checkout = Path(repository.root)
        self.git = Git.private(self.path)
        self.user = Git.of_user(checkout)
        self._objects = Objects(self.git, self.object_format)
        self._base_trees: list[str] = []
        self._whole: set[str] = set()
        """The trees that it is known to have every file of, or to lack only what their base lacks."""
        self.trouble: str | None = None
        """Why a commit that the user's repository has could not be copied."""

    def prepare(self, packs: Mapping[str, bytes] | None = None, *, thoroughly: bool = False) -> dict[str, str]:
        """Make or mend the clone, and bring in the bases with their submodules. Packs go by digest.

        Gives the commits whose files it still lacks, each with its folder in the checkout.
        """
        with self._locked():
            repair.lay_out(self.path, self.object_format, RAW_BYTES)
            if repair.discard_damaged(self.path, self.object_format, thoroughly=thoroughly):
                transfer.forget_fetched(self.git)
            self._objects.write("tree", b"")
            lacking: dict[str, str] = {}
            for base in self.bases:
                if commit := base.base_commit if base.pack else base.users_commit:
                    lacking |= self._bring(self.user, commit, "")
                added = base.included or base.candidate
                if added and packs and (pack := packs.get(added.pack or "")):
                    self.git.run("index-pack", "--stdin", stdin=pack)
                    tree = base.candidate.tree if base.candidate else base.base_tree
                    lacking |= self._bring_submodules(self.user, tree, "")
            repair.take_inventory(self.path)
        self._base_trees = [base.base_tree for base in self.bases if not lacking or self.has(base.base_tree)]
        self._whole = set(self._base_trees)
        return lacking

    def _bring(self, source: Git, commit: str, folder: str) -> dict[str, str]:
        try:
            is_whole = transfer.bring(source, self.git, commit)
        except GitFailed as error:
            self.trouble, is_whole = str(error), False
        is_whole = is_whole or transfer.complete(source, self.git, commit)
        return ({} if is_whole else {commit: folder}) | self._bring_submodules(source, commit, folder)

    def _bring_submodules(self, source: Git, root: str, folder: str) -> dict[str, str]:
        try:
            submodules = self.git.submodules(root)
        except GitFailed:
            return {}  # They are looked for again once the store has given the base.
        lacking: dict[str, str] = {}
        for path, commit in submodules.items():
            holder = source if self.repository.pack else Git.of_user(source.folder / path)
            lacking |= self._bring(holder, commit, f"{folder}{path}/")
        return lacking

    def add_pack(self, pack: bytes | BinaryIO) -> None:
        with self._locked():
            self.git.run("index-pack", "--stdin", stdin=pack)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if not self.path.is_dir():
            with suppress(FileNotFoundError, IsADirectoryError):
                self.path.unlink()
            self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / "wakeline.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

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

    def has(self, tree: str) -> bool:
        return self.git.resolve(f"{tree}^{{tree}}") is not None

    def has_whole(self, tree: str) -> bool:
        if tree not in self._whole and self.git.has_files_of(tree, besides=self._base_trees):
            self._whole.add(tree)
        return tree in self._whole

    def entries(self, tree: str) -> dict[str, Entry]:
        rows = (record.split("\t", 1) for record in self.git.records("ls-tree", "-r", "-z", tree))
        return {path: Entry(about[:6], about.rpartition(" ")[2]) for about, path in rows}

    def entries_with_submodules(self, tree: str) -> dict[str, Entry]:
        entries = self.entries(tree)
        for path, entry in list(entries.items()):
            if entry.mode == SUBMODULE and self.has(entry.id):
                entries |= {f"{path}/{name}": inner for name, inner in self.entries_with_submodules(entry.id).items()}
        return entries

    def changes(self, before: str, after: str) -> dict[str, Entry]:
        records = self.git.records("diff-tree", "-r", "-z", "--no-renames", before, after)
        rows = zip((about.split() for about in records[::2]), records[1::2], strict=True)
        return {path: Entry(about[1], about[3]) for about, path in rows}

    def filters(self, paths: Sequence[str]) -> dict[str, str]:
        """The name of the filter that the user's own `git add` would put each path through."""
        listed = self.user.text("check-attr", "-z", "--stdin", "filter", stdin=os.fsencode("\0".join([*paths, ""])))
        return dict(zip(paths, listed.split("\0")[2::3], strict=True))

    def blob_id(self, content: bytes) -> str:
        return id_of("blob", content, self.object_format)

    def read(self, blob: str) -> bytes:
        return self._objects.read("blob", blob)

    def read_all(self, blobs: Sequence[str]) -> list[bytes]:
        return self.git.contents(blobs)

    def sizes(self, blobs: Sequence[str]) -> list[int]:
        """0 for an object that the clone lacks, such as a submodule's commit."""
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        rows = self.git.text("cat-file", "--batch-check=%(objectsize)", stdin=asked).splitlines()
        return [int(row) if row.isdigit() else 0 for row in rows]

    def read_path(self, tree: str, path: str) -> bytes:
        """Empty for a file that the tree does not have."""
        blob = self._objects.find(tree, os.fsencode(path))
        return self.read(blob) if blob else b""

    def write_tree(self, parent: str, files: Sequence[File]) -> str:
        """Make the tree that is `parent` with these changes."""
        write = self._objects.write
        changes = {
            os.fsencode(file.path): None if file.mode == DELETED else (file.mode.encode(), write("blob", file.content))
            for file in files
        }
        tree = self._objects.edit(parent, changes)
        if parent in self._whole:
            self._whole.add(tree)
        return tree

    def write_blob(self, content: bytes) -> str:
        return self._objects.write("blob", content)

    def with_entries(self, parent: str, entries: Mapping[str, Entry]) -> str:
        """Make the tree that is `parent` with these entries of other trees, which may be submodules."""
        changes = {
            os.fsencode(path): None if mode == DELETED else (mode.encode(), id) for path, (mode, id) in entries.items()
        }
        return self._objects.edit(parent, changes, also=[SUBMODULE.encode()])

    def check_out(self, entries: Mapping[str, Entry], folder: Path) -> None:
        """Fill a new or empty folder. A submodule becomes a plain folder of its files."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            git = self.git.using(GIT_INDEX_FILE=f"{scratch}/index", GIT_WORK_TREE=str(folder))
            git.run("update-index", "-z", "--index-info", stdin=index_info(entries))
            git.run("checkout-index", "--all")
        for path in (path for path, entry in entries.items() if entry.mode == SUBMODULE):
            if (place := folder.resolve() / path).resolve() == place:
                place.mkdir(parents=True, exist_ok=True)

    def merge(self, ours: str, theirs: str) -> bytes:
        """git's report on two commits: the merged tree and the conflicted paths, then two NULs and its messages."""
        return self.git.run("merge-tree", "--write-tree", "--name-only", "-z", ours, theirs, ok=(0, 1))

    def commit(self, tree: str, parent: str | None, message: str, seconds: int = 0) -> str:
        """The same arguments give the same commit."""
        author = self.repository.author
        git = self.git.signed_by(author.name, author.email, f"@{seconds} +0000")
        text = message.replace("\0", "").rstrip() + "\n"
        return git.text("commit-tree", tree, *(("-p", parent) if parent else ()), stdin=text.encode(errors="replace"))


def index_info(entries: Mapping[str, Entry]) -> bytes:
    """The files among these, as `git update-index -z --index-info` reads them."""
    return os.fsencode("".join(f"{mode} {id}\t{path}\0" for path, (mode, id) in entries.items() if mode != SUBMODULE))


def sent_folder(cache: Path, repository: Repository) -> Path:
    return cache / "sent" / digest_of(f"{repository.pack} {repository.base_commit}".encode())[:32]
