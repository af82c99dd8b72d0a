"""Whether a tree's tests could depend on a variable. A search can only say "perhaps", so a run then decides."""

import re
from collections.abc import Collection, Mapping

from wakeline.services.kit.command_groups import groups
from wakeline.services.workspace.git.clone import Clone

_OF_A_CI_SERVICE = re.compile(
    r"(\.github/workflows|\.(forgejo|gitea)/workflows|\.circleci|\.buildkite|\.woodpecker)/.+\.ya?ml"
    r"|(\.gitlab-ci|\.travis|\.drone|\.woodpecker|\.?appveyor|bitbucket-pipelines)\.ya?ml|Jenkinsfile"
)
_READS_CI = r"""["']CI["']|[.$]CI\b|[{(] *CI\b|\b[iI][sn][-_]?[cC][iI]\b|ci-info"""
_RUNNERS_READ_CI = r"\.only\b|[sS]napshots?\w*!?\(|snaps\.Match"
"""Under `CI`, runners refuse a focused test and a snapshot that is not committed."""
_READS_HOOK_VARIABLES = (
    r"""PYTHONPATH|NODE_OPTIONS|RUBYOPT|["']PATH["']|[.${]PATH\b|sys\.(meta_)?path\b|sitecustomize"""
    r"""|\bprintenv\b|(^|[ (`])env *($|[|>)`])|\bcommand -v\b|\bwhich\(|[(`]which """
    r"|\b(os\.environ|process\.env|ENV)($|[ ,;:)}]|\.(items|keys|values|copy|to_h|each))|[eE]nviron\(\)|env::vars"
)
_NEVER_RUN = ("*.md", "*.rst", "*.txt", "*.lock", "*-lock.*", "*.min.js", ".github/workflows")


def may_differ_in_ci(clone: Clone, tree: str, paths: Collection[str], command: str, env: Mapping[str, str]) -> bool:
    """Blocks. False where the project has no CI, or the command has its own value of `CI`."""
    is_set = "CI" in env or all(re.search(r"\bCI=", group) for group in groups(command))
    if is_set or not any(map(_OF_A_CI_SERVICE.fullmatch, paths)):
        return False
    return _has(clone, tree, f"{_READS_CI}|{_RUNNERS_READ_CI}")


def may_see_hooks(clone: Clone, tree: str, command: str) -> bool:
    """Blocks."""
    return bool(re.search(_READS_HOOK_VARIABLES, command)) or _has(clone, tree, _READS_HOOK_VARIABLES)


def _has(clone: Clone, tree: str, pattern: str) -> bool:
    left_out = (f":!{each}" for each in _NEVER_RUN)
    return bool(clone.git.run("grep", "-I", "-l", "-E", "-e", pattern, tree, "--", *left_out, ok=(0, 1)))
