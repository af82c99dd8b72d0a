"""A clone's commits, and new ones made of their parts. Its branches, index and files are never touched."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# The benchmark's own rules, so that a mistake in Wakeline's classifier is not made twice.
TEST_SIDE = re.compile(
    r"(^|/)(tests?|__tests__|__mocks__|testdata)/"
    r"|(^|/)(test_[^/]*\.py|conftest\.py|tests?\.[cm]?[jt]s|(jest|vitest)\.config\.\w+)$"
    r"|_test\.(go|py)$|\.(test|spec)\.[cm]?[jt]s$|\.snap$"
)
CODE = re.compile(r"\.(py|[cm]?[jt]s|go|rs)$")
NOT_SHIPPED = re.compile(r"^(docs?|examples?|bench\w*|scripts|\.\w+)/|\.config\.\w+$|^\.|^setup\.py$")

NAMESPACE = "refs/verdicts-benchmark"
SIGNATURE = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in {"NAME": "Benchmark", "EMAIL": "benchmark@example.com", "DATE": "2020-01-01T00:00:00Z"}.items()
}
"""With a fixed date, a derived commit has the same id in every run."""


def is_test(path):
    return bool(TEST_SIDE.search(path))


def is_source(path):
    return bool(CODE.search(path)) and not is_test(path) and not NOT_SHIPPED.search(path)


def git(folder, *arguments, stdin=None, **environ):
    done = subprocess.run(
        ["git", "-C", folder, *arguments],
        input=stdin,
        stdout=subprocess.PIPE,
        env=os.environ | SIGNATURE | environ,
        check=True,
    )
    return done.stdout.decode(errors="surrogateescape")


@dataclass(frozen=True)
class Clone:
    path: Path

    @property
    def name(self):
        return self.path.name

    @property
    def named_command(self):
        return self.git("config", "--default", "", "wakeline.test") or None

    def git(self, *arguments, **options):
        return git(self.path, *arguments, **options).strip()

    def candidates(self):
        """The commits with one parent that change both source and tests, newest first."""
        log = self.git("log", "-z", "--no-merges", "--min-parents=1", "--no-renames", "--name-only", "--format=%x01%H")
        entries = [re.split("\0\n?", entry) for entry in log.split("\x01")[1:]]
        return [commit for commit, *paths in entries if any(map(is_source, paths)) and any(map(is_test, paths))]

    def subject(self, commit):
        return self.git("log", "-1", "--format=%s", commit)

    def changed(self, old, new):
        return self.git("diff-tree", "-r", "-z", "--name-only", old, new).split("\0")[:-1]

    def files(self, commit):
        """Each path, with its mode and its blob."""
        entries = (entry.split("\t", 1) for entry in self.git("ls-tree", "-rz", commit).split("\0")[:-1])
        return {path: tuple(about.split()[::2]) for about, path in entries}

    def read(self, commit, path):
        return git(self.path, "cat-file", "blob", f"{commit}:{path}").encode(errors="surrogateescape")

    def combined(self, *, code, tests):
        """A child of `code` that has the test side of `tests`."""
        files = {path: entry for path, entry in self.files(code).items() if not is_test(path)}
        files |= {path: entry for path, entry in self.files(tests).items() if is_test(path)}
        return self._commit(code, files, "test: say what is expected")

    def edited(self, parent, contents):
        """A child of `parent` that calls itself a fix. A content of None deletes the file."""
        files = self.files(parent)
        for path, content in contents.items():
            mode, _ = files.pop(path, ("100644", None))
            if content is not None:
                files[path] = mode, self.git("hash-object", "-w", "--stdin", stdin=content)
        return self._commit(parent, files, "fix: handle the reported case")

    def _commit(self, parent, files, subject):
        listing = "".join(f"{mode} {blob}\t{path}\0" for path, (mode, blob) in files.items())
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            self.git("update-index", "-z", "--index-info", stdin=listing.encode(errors="surrogateescape"), **index)
            tree = self.git("write-tree", **index)
        return self.git("commit-tree", "--no-gpg-sign", tree, "-p", parent, "-m", subject)

    @contextmanager
    def reachable(self, commit):
        """Git need not hand over a commit that no ref leads to."""
        ref = f"{NAMESPACE}/{commit}"
        self.git("update-ref", ref, commit)
        try:
            yield
        finally:
            self.git("update-ref", "-d", ref)
