"""What a person should look at in a change before it is committed."""

import re
from collections.abc import Sequence

from wakeline.contracts.workspace import Diff
from wakeline.services.kit.text import one_line

LARGE_LINES = 500
LARGE_FILES = 25

_CI_FILE = re.compile(
    r"^(\.github/(workflows|actions)|\.(ci|circleci|buildkite|woodpecker|gitlab/ci)|\.(gitea|forgejo)/workflows)/"
    r"|(^|/)(Jenkinsfile|(\.gitlab-ci|\.travis|\.drone|\.woodpecker|\.?appveyor|(azure|bitbucket)-pipelines)\.ya?ml)$"
)


def listed(names: Sequence[str], limit: int = 10) -> str:
    shown = ", ".join(one_line(name, 200) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def flags(diff: Diff) -> tuple[str, ...]:
    found = []
    if deleted := [file.path for file in diff.files if file.status == "deleted"]:
        found.append(f"Deletes {listed(deleted)}.")
    if ci_files := [file.path for file in diff.files if _CI_FILE.search(file.path)]:
        found.append(f"Changes CI files: {listed(ci_files)}.")
    lines = sum(file.added + file.removed for file in diff.files)
    if lines > LARGE_LINES or diff.file_count > LARGE_FILES:
        at_least = "at least " if diff.file_count > len(diff.files) else ""
        files = "1 file" if diff.file_count == 1 else f"{diff.file_count:,} files"
        found.append(f"A large change: {at_least}{lines:,} lines in {files}.")
    return tuple(found)
