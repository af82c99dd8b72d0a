"""The repositories that benchmarks run on, each with the files that the scripted job needs.

`$CLONES` names a folder of real clones, which are copied and never changed. `$PREPARED` names a folder in which the
copies are kept for the next run.
"""

import atexit
import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.benchmarks.workload import job_files, real_text
from tests.support.repositories import git, make_repository, plant

FEW_MODULES = 3
PAGES = 300
HEADLINE_FILES = 500
FILE_BYTES = 2000


@cache
def prepared_folder():
    if named := os.environ.get("PREPARED"):
        return Path(named).resolve()
    atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp(prefix="wakeline-projects-")))
    return folder


def _prepared(name, fill, pages=PAGES):
    if not (repo := prepared_folder() / name).exists():
        fill(unfinished := repo.with_name(f"{name}.unfinished"))
        make_repository(unfinished, {})
        git(unfinished, "config", "gc.auto", "0")
        plant(unfinished, files := job_files(pages))
        git(unfinished, "add", "--force", *files)
        git(unfinished, "commit", "--quiet", "--message", "Add the job")
        git(unfinished, "repack", "--quiet", "-d")
        unfinished.rename(repo)
    return repo


def three_modules(pages=PAGES):
    modules = {f"src/module_{number}.py": source for number, source in enumerate(real_text()[:FEW_MODULES])}
    return _prepared("three" if pages == PAGES else f"three-{pages}", lambda at: make_repository(at, modules), pages)


def generated(files):
    """Files of 2 KB, cut from real source code, 50 to a folder."""

    def fill(folder):
        text = "".join(real_text())
        starts = (number * 997 % (len(text) - FILE_BYTES) for number in range(files))
        make_repository(folder, {})
        git(folder, "config", "gc.auto", "0")
        pieces = {f"src/{n // 2500}/{n // 50}/m{n}.py": text[at : at + FILE_BYTES] for n, at in enumerate(starts)}
        make_repository(folder, pieces)

    return _prepared(f"generated-{files}", fill)


@cache
def files_in(repo):
    return git(repo, "ls-files", "-z").count("\0")


def real_clones():
    """Those with at least 500 files, the smallest first."""
    folder = Path(os.environ.get("CLONES") or sys.exit("set CLONES to a folder that holds clones of real repositories"))
    clones = [each.parent for each in folder.resolve().glob("*/.git") if files_in(each.parent) >= HEADLINE_FILES]
    return sorted(clones, key=files_in) or sys.exit(f"no clone in {folder} has {HEADLINE_FILES} files")


def real(clone):
    return _prepared(clone.name, lambda at: git(clone, "clone", "--quiet", clone, at))


def headline():
    return real(real_clones()[0])


def largest():
    return real(real_clones()[-1])


def described(repo):
    return f"{repo.name}, {files_in(repo):,} files"
