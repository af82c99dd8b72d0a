"""Lists a branch's commits for an eval, and rules out by their paths those that can make no task. It blocks."""

from collections.abc import Sequence
from pathlib import Path

from wakeline.contracts.base import Refused
from wakeline.contracts.cuts import first_words
from wakeline.contracts.evaluation import MAX_COMMITS, History, PastCommit, ReadHistory, SkipCause, Skipped
from wakeline.services.kit.git import Git, GitFailed, printable
from wakeline.services.kit.paths import PathClassifier, is_documentation, is_runner_setting

MAX_FILES = 50
AS_COMMITTED = ("--no-show-signature", "--no-notes", "--no-color", "--encoding=UTF-8")
"""Options of `git log` that undo what a user's config may add."""


def read_history(request: ReadHistory) -> History:
    """A merge stands for all that it brought, as a squash does."""
    repository = request.repository
    if repository.base_commit is None:
        raise Refused("bad_request", f"{repository.root} has no commits to make tasks of")
    git, sides = Git.of_user(Path(repository.root)), PathClassifier(request.test_paths, repository.folder)
    orphan: SkipCause = "shallow" if git.path_of("shallow").exists() else "root"
    commits: list[PastCommit] = []
    room = request.candidates
    for commit, paths in _log(git, repository.base_commit, repository.folder):
        cause = unfit(paths, sides) if commit.parent else orphan
        commits.append(Skipped(**dict(commit), cause=cause) if cause else commit)
        if not (room := room - (cause is None)):
            break
    return History(commits=tuple(commits))


def unfit(paths: Sequence[str], sides: PathClassifier) -> SkipCause | None:
    others = [path for path in paths if not sides.is_test(path)]
    code = [path for path in others if not (is_documentation(path) or is_runner_setting(path) or path[0] == ".")]
    if not code:
        return "no_code"
    # Rust keeps most of its tests in its source files.
    if len(others) == len(paths) and not any(path.endswith(".rs") for path in code):
        return "no_tests"
    return "too_large" if len(paths) > MAX_FILES else None


def _log(git: Git, tip: str, folder: str) -> list[tuple[PastCommit, list[str]]]:
    walk = ("--first-parent", f"--max-count={MAX_COMMITS}", "--no-follow", "--format=%H %P:%s", *AS_COMMITTED)
    changes = ("--raw", "-z", "--no-renames", "--diff-merges=first-parent")
    try:
        records = git.records("--literal-pathspecs", "log", *walk, *changes, tip, "--", *filter(None, [folder]))
    except GitFailed as error:
        raise Refused("bad_request", f"git cannot read the history of {git.folder}: {error}") from error
    found: list[tuple[PastCommit, list[str]]] = []
    for record in (remaining := iter(records)):
        ids, _, subject = record.lstrip("\n").partition(":")
        if ids:
            commit, parent, *_ = [*ids.split(), None]
            subject = first_words(" ".join(printable(subject).split()), 100)
            found.append((PastCommit(commit=commit, parent=parent, subject=subject), []))
        elif subject:  # A file's modes and ids, which its path follows.
            found[-1][1].append(next(remaining))
    return found
