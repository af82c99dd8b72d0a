"""What a sandbox of any kind gets besides its tree: variables, git folders and the runner's options."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from wakeline.contracts.settings import Limits
from wakeline.services.workspace.git.clone import ONLY_LINE_ENDINGS, Clone
from wakeline.services.workspace.git.program import NO_USER_CONFIG

MAX_FILE_BYTES = 10_000_000
LITTER = (
    *("__pycache__/", "*.py[co]", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/"),
    *(".coverage", ".coverage.*", "*.egg-info/", ".venv/", "node_modules/", ".nyc_output/", ".eslintcache"),
    *(".DS_Store", "**/target/debug/", "**/target/release/", "**/target/.rustc_info.json", "**/target/CACHEDIR.TAG"),
)
UNATTENDED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "true",
    "GIT_EDITOR": "true",
    # At the end of its input, vim waits for keys on stderr.
    "VIMINIT": "autocmd VimEnter * cquit",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    # A .pyc is trusted if its source has the same size and second, which a quick edit can leave unchanged.
    "PYTHONDONTWRITEBYTECODE": "1",
    # These would try the network before using what is installed.
    "UV_NO_SYNC": "1",
    "npm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # An install that needs no registry would still be refused a host for these, and a person would be asked.
    "npm_config_audit": "false",
    "DO_NOT_TRACK": "1",
    # The cache and the virtualenv are different mounts, which no hard link can cross.
    "UV_LINK_MODE": "copy",
    **NO_USER_CONFIG,
}


def runner_options(clone: Clone, root: Path, listing: Path, limits: Limits | None) -> dict[str, object]:
    return {
        "root": str(root),
        "folder": clone.repository.folder,
        "listing": str(listing),
        "algorithm": clone.object_format,
        "max_bytes": MAX_FILE_BYTES,
        "limits": limits and {"memory_mb": limits.memory_mb, "processes": limits.processes},
    }


def is_within(path: str, places: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{each}/") for each in places)


def make_git_folders(clone: Clone, site: Path, tree: str, branch: str, borrowed: Sequence[str]) -> str | None:
    """Blocks. `listing` tells the runner what is ignored. `files/.git` is the agent's, and is never read again.

    Gives the commit at the branch's head. Its objects are for the caller to supply.
    """
    own = site / "files/.git"
    ignored = [*LITTER, *clone.users_ignored, *("/" + re.sub(r"([^\w/.-])", r"\\\1", path) for path in borrowed)]
    version = "1\n[extensions]\nobjectFormat = sha256" if clone.object_format == "sha256" else "0"
    for folder in (site / "listing", own):
        for name in ("objects/info", "refs/heads", "info"):
            (folder / name).mkdir(parents=True)
        (folder / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
        (folder / "config").write_text(
            f"[core]\nrepositoryFormatVersion = {version}\n[user]\nname = Wakeline\nemail = wakeline@localhost\n"
        )
        (folder / "info/exclude").write_bytes(os.fsencode("\n".join(ignored)))
        (folder / "info/attributes").write_text(ONLY_LINE_ENDINGS)
    head = clone.repository.base_commit
    if tree != clone.repository.base_tree:
        head = clone.commit(tree, head, "Work so far")
    if head:
        (own / "refs/heads" / branch).parent.mkdir(parents=True, exist_ok=True)
        (own / "refs/heads" / branch).write_text(f"{head}\n")
        clone.git.using(GIT_INDEX_FILE=str(own / "index")).run("read-tree", head)
    return head
