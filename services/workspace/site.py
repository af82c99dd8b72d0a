"""A workspace's folder on the host, and how a sandbox of each kind is put around it. Every method blocks."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from wakeline.contracts.settings import SandboxKind
from wakeline.services.workspace import dependencies, generated, inside, toolchains
from wakeline.services.workspace.bubblewrap import Mount, bubblewrap
from wakeline.services.workspace.clone import ONLY_LINE_ENDINGS, Clone
from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.git import NO_USER_CONFIG

MAX_FILE_BYTES = 10_000_000
LITTER = (
    *("__pycache__/", "*.py[co]", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/"),
    *(".coverage", ".coverage.*", "*.egg-info/", ".venv/", "node_modules/", ".nyc_output/", ".eslintcache"),
    *(".DS_Store", "**/target/debug/", "**/target/release/", "**/target/.rustc_info.json", "**/target/CACHEDIR.TAG"),
)
_UNATTENDED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "true",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    # A .pyc is trusted if its source has the same size and second, which a quick edit can leave unchanged.
    "PYTHONDONTWRITEBYTECODE": "1",
    # There is no network, and these would try it before using what is installed.
    "UV_NO_SYNC": "1",
    "npm_config_update_notifier": "false",
    **NO_USER_CONFIG,
}
_OURS = Path("/run/wakeline")
_PYTHON = Path(sys.executable).resolve()
_RUNNER = Path(inside.__file__).parent
_PACKAGE = Path(*inside.__name__.split("."))


@dataclass(frozen=True)
class Surroundings:
    """What the sandboxes of one session get from the user's machine."""

    environ: Mapping[str, str]
    hidden: Path
    """Wakeline's home folder."""
    dependencies: Sequence[str]
    toolchains: Sequence[Path]
    generated: Sequence[str]

    @classmethod
    def find(cls, clone: Clone, environ: Mapping[str, str], hidden: Path) -> "Surroundings":
        root = Path(clone.repository.root)
        found = dependencies.find_dependencies(clone)
        found = [path for path in found if not (root / path).resolve().is_relative_to(hidden)]
        programs = [root / path / "bin" for path in found if dependencies.is_virtualenv(root / path)]
        programs += [_PYTHON.parent, Path(sys.base_prefix, "bin")]
        outside = [
            path
            for path in toolchains.find_toolchains(environ, programs)
            if not path.is_relative_to(root) and not path.resolve().is_relative_to(hidden)
        ]
        return cls(environ, hidden, found, outside, generated.find_generated(clone))


@dataclass(frozen=True)
class Launch:
    commands: Sequence[Sequence[str]]
    """Ways to start the runner, the best first."""
    environ: Mapping[str, str]
    root: Path
    """Where the files are, as seen from inside."""


class Site:
    def __init__(self, path: Path, clone: Clone, surroundings: Surroundings, kind: SandboxKind) -> None:
        self.path = path
        self.files = path / "files"
        self._clone = clone
        self._around = surroundings
        self._confined = kind != "none"
        self._checkout = Path(clone.repository.root)

    def prepare(self, tree: str, branch: str) -> Launch:
        """Renew everything but the files. Nothing may be running in the workspace."""
        for name in ("home", "tmp", "listing", "files/.git"):
            remove_folder(self.path / name)
            (self.path / name).mkdir()
        attached = [path for path in self._around.dependencies if dependencies.can_attach(self.files, path)]
        for path in self._around.generated:
            generated.copy_generated(self._checkout, path, self.files)
        self._make_git_folders(tree, branch, [*attached, *self._around.generated])
        return self._confine(attached) if self._confined else self._leave_open(attached)

    def is_generated(self, path: str) -> bool:
        return any(f"{path}/".startswith(f"{each}/") for each in self._around.generated)

    def _make_git_folders(self, tree: str, branch: str, borrowed: Sequence[str]) -> None:
        """`listing` tells the runner what is ignored. `.git` is the agent's to use, and is never read again."""
        clone, own = self._clone, self.files / ".git"
        ignored = [*LITTER, *("/" + re.sub(r"([^\w/.-])", r"\\\1", path) for path in borrowed)]
        version = "1\n[extensions]\nobjectFormat = sha256" if clone.object_format == "sha256" else "0"
        for folder in (self.path / "listing", own):
            for name in ("objects/info", "refs/heads", "info"):
                (folder / name).mkdir(parents=True)
            (folder / "HEAD").write_text(f"ref: refs/heads/{branch}\n")
            (folder / "config").write_text(
                f"[core]\nrepositoryFormatVersion = {version}\n[user]\nname = Wakeline\nemail = wakeline@localhost\n"
            )
            (folder / "info/exclude").write_bytes(os.fsencode("\n".join(ignored)))
            (folder / "info/attributes").write_text(ONLY_LINE_ENDINGS)
        if (clone.path / "shallow").exists():
            shutil.copy(clone.path / "shallow", own)
        head = clone.repository.base_commit
        if tree != clone.repository.base_tree:
            head = clone.commit(tree, head, "Work so far")
        if head:
            (own / "refs/heads" / branch).parent.mkdir(parents=True, exist_ok=True)
            (own / "refs/heads" / branch).write_text(f"{head}\n")
            clone.git.using(GIT_INDEX_FILE=str(own / "index")).run("read-tree", head)
        objects = _OURS / "objects" if self._confined else clone.path / "objects"
        (own / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")

    def _confine(self, attached: Sequence[str]) -> Launch:
        root, home = self._checkout, toolchains.user_home(self._around.environ)
        mounts = [
            Mount(self.path / "tmp", Path("/tmp"), "write"),
            *([Mount(self.path / "home", home, "write")] if home != Path("/") else []),
            *(Mount(path, path) for path in self._around.toolchains),
            Mount(self.files, root, "write"),
            *(Mount(root / path, root / path, "copy") for path in attached),
            Mount(self._clone.path / "objects", _OURS / "objects"),
            Mount(self.path / "listing", _OURS / "listing"),
            Mount(_RUNNER, _OURS / _PACKAGE),
        ]
        runner = self._runner(_OURS, root, _OURS / "listing")
        commands = [
            [*bubblewrap(mounts, hidden=self._around.hidden, overlays=overlays), *runner]
            for overlays in ((True, False) if attached else (False,))
        ]
        return Launch(commands, self._environ(root, attached) | {"HOME": str(home), "TMPDIR": "/tmp"}, root)

    def _leave_open(self, attached: Sequence[str]) -> Launch:
        for path in attached:
            if not any((self.files / path).glob("*")):
                remove_folder(self.files / path)
                dependencies.copy_dependency(self._checkout, path, self.files, self._around.hidden)
        environ = self._environ(self.files, attached)
        environ |= {"HOME": str(toolchains.user_home(self._around.environ)), "TMPDIR": str(self.path / "tmp")}
        if active := self._around.environ.get("VIRTUAL_ENV"):
            sources = dependencies.editable_paths(Path(active), self._checkout)
            environ |= {"PYTHONPATH": os.pathsep.join(str(self.files / path) for path in sources)} if sources else {}
        library = _RUNNER.parents[len(_PACKAGE.parts) - 1]
        return Launch([self._runner(library, self.files, self.path / "listing")], environ, self.files)

    def _environ(self, root: Path, attached: Sequence[str]) -> dict[str, str]:
        checkout, given = self._checkout, self._around.environ
        own = dependencies.program_folders(checkout, attached, self._clone.repository.folder)
        path = [
            root / folder.relative_to(checkout) if folder.is_relative_to(checkout) else folder
            for folder in (*(checkout / name for name in own), *toolchains.search_path(given))
        ]
        environ = {**_UNATTENDED, **toolchains.variables(given), "PATH": os.pathsep.join(map(str, path))}
        virtualenvs = [root / Path(name).parent for name in own if dependencies.is_virtualenv((checkout / name).parent)]
        if active := virtualenvs[0] if virtualenvs else given.get("VIRTUAL_ENV"):
            environ["VIRTUAL_ENV"] = str(active)
        return environ

    def _runner(self, library: Path, root: Path, listing: Path) -> list[str]:
        start = f"import sys; sys.path.append({str(library)!r}); from {inside.__name__}.runner import main; main()"
        options = {
            "root": str(root),
            "folder": self._clone.repository.folder,
            "listing": str(listing),
            "algorithm": self._clone.object_format,
            "max_bytes": MAX_FILE_BYTES,
        }
        return [str(_PYTHON), "-I", "-S", "-B", "-X", "utf8", "-c", start, json.dumps(options)]
