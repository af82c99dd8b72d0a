"""What a sandbox of any kind gets besides its tree: variables, git folders and the runner's options."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from wakeline.contracts.settings import Limits
from wakeline.services.kit.git import lines
from wakeline.services.workspace.git.clone import ONLY_LINE_ENDINGS, Clone
from wakeline.services.workspace.git.extras import Remotes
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


def unattended(options: SandboxOptions) -> dict[str, str]:
    return {} if options.for_checks else UNATTENDED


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
    backend: Path,
    contents: Contents,
    not_tracked: Sequence[str],
    refs: Mapping[str, str],
    remotes: Remotes,
    index: Path | None = None,
) -> str | None:
    """Writes two git folders: the agent's `files/.git`, and `listing`, which tells the runner what is ignored.

    Returns the branch's head commit, whose objects the caller must supply. The host never reads `files/.git`.
    With an `index` that has the files' times, git in the sandbox need not read them all to see that they are unchanged.
    """
    own, tree, branch = backend / "files/.git", contents.tree, contents.branch
    ignored = [*LITTER, *clone.users_ignored, *("/" + re.sub(r"([^\w/.-])", r"\\\1", path) for path in not_tracked)]
    version = "1\n[extensions]\nobjectFormat = sha256" if clone.object_format == "sha256" else "0"
    for folder in (backend / "listing", own):
        for name in ("objects/info", "refs/heads", "info"):
            (folder / name).mkdir(parents=True)
        (folder / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
        (folder / "config").write_text(
            f"[core]\nrepositoryFormatVersion = {version}\n[user]\nname = Wakeline\nemail = wakeline@localhost\n"
        )
        (folder / "info/exclude").write_bytes(os.fsencode("\n".join(ignored)))
        (folder / "info/attributes").write_text(ONLY_LINE_ENDINGS)
    head = clone.repository.base_commit
    if contents.before:
        head = clone.commit(tree, clone.commit(contents.before, head, "Before the change"), "The change under review")
    elif tree != clone.repository.base_tree:
        head = clone.commit(tree, head, "Work so far")
    if head:
        (own / "refs/heads" / branch).parent.mkdir(parents=True, exist_ok=True)
        (own / "refs/heads" / branch).write_text(f"{head}\n")
        git = clone.git.using(GIT_INDEX_FILE=str(own / "index"), GIT_WORK_TREE=str(own.parent))
        if index and index.exists():
            shutil.copyfile(index, own / "index")
            # git would read again each file that was written in the same second as the index.
            os.utime(own / "index", (time.time() + 1,) * 2)
            if converted := [file.path for file in contents.converted]:
                git.run("update-index", "--force-remove", "-z", "--stdin", stdin=lines(converted, "\0"))
        git.run("read-tree", "--reset", head)
        if contents.large:
            # The sandbox has no filter that would turn their content back into pointers.
            git.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=lines(contents.large, "\0"))
    (own / "packed-refs").write_bytes(os.fsencode("".join(f"{id} {ref}\n" for ref, id in sorted(refs.items()))))
    with (own / "config").open("a", encoding="utf-8") as config:
        config.write(remotes.config(branch, clone.repository.base_name))
    for ref, target in remotes.of(refs).defaults.items():
        (own / ref).parent.mkdir(parents=True, exist_ok=True)
        (own / ref).write_bytes(os.fsencode(f"ref: {target}\n"))
    return head


PNPM_STORE = ".local/share/pnpm/store"
UV_WRAPPER = """\
#!/bin/bash
# In the repository, `uv run` would ask the network whether what is installed is up to date.
at=1
while [[ ${{!at}} == -* ]]; do [[ ${{!at}} =~ ^--(directory|project)$ ]] && ((at++)); ((at++)); done
if [[ ${{!at}} == run && $PWD/ == {root}/* ]]; then set -- "${{@:1:at}}" --no-sync "${{@:at+1}}"; fi
mapfile -t programs < <(type -ap uv)
for program in "${{programs[@]}}"; do [[ $program -ef $0 ]] || exec "$program" "$@"; done
echo "uv: command not found" >&2
exit 127
"""


def tool_settings(home: Path, root: Path, git_config: str) -> dict[str, str]:
    """The tools' config files for a sandbox, by their paths in its home folder."""
    trusted = json.dumps([str(root)], ensure_ascii=False)
    return {
        ".gitconfig": git_config,
        # An install that needs no registry would still be refused a host for these, and a person would be asked.
        ".npmrc": "update-notifier=false\naudit=false\n",
        ".config/pip/pip.conf": "[global]\ndisable-pip-version-check = true\n",
        # The cache and the virtualenv are different mounts, which no hard link can cross.
        ".config/uv/uv.toml": 'link-mode = "copy"\n',
        # Left to itself, pnpm would start a store on the repository's mount. Version 11 reads the second file.
        ".config/pnpm/rc": f"store-dir={home / PNPM_STORE}\n",
        ".config/pnpm/config.yaml": f"storeDir: {home / PNPM_STORE}\n",
        ".config/mise/config.toml": f"[settings]\ntrusted_config_paths = {trusted}\n",
        # Maven would refuse what came through a mirror, which only the user's settings.xml names.
        ".mavenrc": 'MAVEN_OPTS="$MAVEN_OPTS -Daether.enhancedLocalRepository.trackingFilename=_any.repositories"\n',
    }
