"""What a sandbox of any kind gets besides its tree: variables, git folders and the runner's options."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from wakeline.contracts.settings import Limits
from wakeline.services.workspace.git.clone import ONLY_LINE_ENDINGS, Clone
from wakeline.services.workspace.git.remotes import Remotes
from wakeline.services.workspace.sandboxes.protocols import Contents, SandboxOptions

MAX_FILE_BYTES = 10_000_000
LITTER = (
    *("__pycache__/", "*.py[co]", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/"),
    *(".coverage", ".coverage.*", "*.egg-info/", ".venv/", "node_modules/", ".nyc_output/", ".eslintcache"),
    *(".DS_Store", "**/target/debug/", "**/target/release/", "**/target/.rustc_info.json", "**/target/CACHEDIR.TAG"),
)
UNATTENDED = {
    "PAGER": "cat",
    "EDITOR": "true",
    # At the end of its input, vim waits for keys on stderr.
    "VIMINIT": "autocmd VimEnter * cquit",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    # A .pyc is trusted if its source has the same size and second, which a quick edit can leave unchanged.
    "PYTHONDONTWRITEBYTECODE": "1",
    # Telemetry would be refused a host, and a person might be asked.
    "DO_NOT_TRACK": "1",
}
"""For agents and set-ups. Checks get none of these, because a test may react to any variable."""


def unattended(sandbox_options: SandboxOptions) -> dict[str, str]:
    return {} if sandbox_options.for_checks else UNATTENDED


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


def make_git_folders(
    clone: Clone,
    site: Path,
    contents: Contents,
    borrowed: Sequence[str],
    landmarks: Mapping[str, str],
    remotes: Remotes,
) -> str | None:
    """Blocks. `listing` tells the runner what is ignored. `files/.git` is the agent's, and the host never reads it.

    Gives the commit at the branch's head. Its objects are for the caller to supply.
    """
    own, tree, branch = site / "files/.git", contents.tree, contents.branch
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
        git = clone.git.using(GIT_INDEX_FILE=str(own / "index"), GIT_WORK_TREE=str(own.parent))
        git.run("read-tree", head)
        if contents.large:
            # The sandbox has no filter that would turn their content back into pointers.
            paths = os.fsencode("".join(f"{path}\0" for path in contents.large))
            git.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=paths)
    (own / "packed-refs").write_bytes(os.fsencode("".join(f"{id} {ref}\n" for ref, id in sorted(landmarks.items()))))
    with (own / "config").open("a", encoding="utf-8") as config:
        config.write(remotes.config(branch, clone.repository.base_name))
    for ref, target in remotes.of(landmarks).defaults.items():
        (own / ref).parent.mkdir(parents=True, exist_ok=True)
        (own / ref).write_bytes(os.fsencode(f"ref: {target}\n"))
    return head
