"""The submodules that an agent has added, removed or moved to another commit. No file shows that: only its git does."""

import os
import posixpath
import re
from collections.abc import Mapping

from wakeline.services.workspace.git.clone import SUBMODULE, Entry
from wakeline.services.workspace.sandboxes.defaults import is_within
from wakeline.services.workspace.sandboxes.protocols import Launch

_JOB = "pointers"
_SECONDS = 60
# `diff-files` sees a repository that was made in a submodule's folder, and has a commit of its own.
_SCRIPT = rf"""cd "$ROOT" && set -o pipefail && {{
    git ls-files --stage -z && git diff-files -z --ignore-submodules=dirty --diff-filter=M | sed -z 'N; s/\x00/\t/'
}} | {{ grep -zE '^:?{SUBMODULE} ' || true; }}"""
_ROW = re.compile(rf"(:?){SUBMODULE} (\w+) [^\t]*\t([^\0]+)\0")


async def moved_pointers(launch: Launch, entries: Mapping[str, Entry]) -> list[str]:
    submodules = {path: entry.id for path, entry in entries.items() if entry.mode == SUBMODULE}
    await launch.sandbox.start(_JOB, _SCRIPT, {**launch.environ, "ROOT": str(launch.root)}, head_bytes=1 << 20)
    status = await launch.sandbox.wait(_JOB, _SECONDS, then_kill=True)
    if status.exit_code != 0:
        return []  # The agent has done away with its git, and so with any pointer that it moved.
    expected = {path: id for path, id in submodules.items() if not is_within(posixpath.dirname(path), submodules)}
    found = {path: "" if differs else id for differs, id, path in _ROW.findall(os.fsdecode(status.output.head))}
    return sorted({path for path, _ in expected.items() ^ found.items()})
