"""What gets installed in a workspace, and how it outlasts a sandbox.

An inferred set-up keeps its writes to the user's dependency folders, and they become its layer. An agent's workspace
keeps its writes too, over the same folders from one sandbox to the next, since they would not fit over any others.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.services.workspace.environments import layers
from wakeline.services.workspace.environments.layers import Layer
from wakeline.services.workspace.folders import remove_folder
from wakeline.services.workspace.local import dependencies
from wakeline.services.workspace.local.bubblewrap import Mount
from wakeline.services.workspace.local.mounts import Hidden, hidden_below
from wakeline.services.workspace.local.user_checkout import write_text
from wakeline.services.workspace.sandboxes.protocols import SandboxOptions

_WRITES = "writes"
_OF_YARN = re.compile(r"(^|/)(\.pnp\.[^/]*|\.yarn/[^/]*)$")


@dataclass(frozen=True)
class _LowerLayers:
    """The read-only layers under a workspace's writes: each dependency folder's source, and the set-up's layer."""

    sources: dict[str, str]
    layer: str | None


class Installations:
    def __init__(self, backend: Path, files: Path, owner: Callable[[str], str]) -> None:
        self._owner = owner
        self._workspace = backend
        self._files = files
        self._record = backend / "footing.json"
        self._lower = _LowerLayers({}, None)

    def attach(self, offered: Mapping[str, Path], options: SandboxOptions, projects: Iterable[str]) -> dict[str, Path]:
        """Maps each dependency folder to its source. One that an agent made in this workspace is its own source."""
        layer = str(options.layer.path) if options.layer else None
        earlier = self._earlier(layer if options.replaces_installed else None)
        pinned = {path: Path(source) for path, source in earlier.sources.items()} if earlier else {}
        places = [f"{folder}/{name}".lstrip("/") for folder in projects for name in (".venv", "node_modules")]
        made = {path: self._files / path for path in places if earlier and path not in pinned and self._is_filled(path)}
        attached = {**offered, **made, **{path: each for path, each in pinned.items() if self._is_safe(path)}}
        sources = {path: str(source) for path, source in attached.items() if path not in made}
        self._lower = _LowerLayers(sources, earlier.layer if earlier else layer)
        self._record.write_text(json.dumps(asdict(self._lower)))
        return attached

    def _earlier(self, setups: str | None) -> _LowerLayers | None:
        """The previous sandbox's layers. If they are gone, or a new set-up replaces them, its installs are deleted."""
        if not self._record.exists():
            return None
        earlier = _LowerLayers(**json.loads(self._record.read_text()))
        needed = filter(None, [*earlier.sources.values(), earlier.layer])
        if setups in (None, earlier.layer) and all(Path(each).exists() for each in needed):
            return earlier
        for place in (
            self._workspace / _WRITES,
            *(self._files / path for path in earlier.sources if self._is_safe(path)),
        ):
            remove_folder(place)
        return None

    def mounts(self, root: Path) -> list[Mount]:
        return [Mount(Path(source), root / path, "copy") for path, source in self._lower.sources.items()]

    def copy(self, hidden: Hidden) -> list[str]:
        """Copies the dependency folders in, where they cannot be mounted. Returns those that were not there yet."""
        copied = []
        for path, source in sorted(self._lower.sources.items()):
            if not self._is_filled(path) and self._is_safe(path):
                remove_folder(self._files / path)
                dependencies.copy(Path(source).resolve(), self._files / path, hidden)
                for below, text in hidden_below(Path(source), hidden).items():
                    if text:
                        write_text(self._files / path / below, text)
                copied.append(path)
        return copied

    def with_kept_writes(self, mounts: Sequence[Mount], options: SandboxOptions) -> list[Mount]:
        """Adds to each overlay the set-up's writes, and a folder for this sandbox's own."""
        return [
            self._with_kept_writes(each, options) if each.access == "copy" and not each.keep else each
            for each in mounts
        ]

    def _with_kept_writes(self, mount: Mount, options: SandboxOptions) -> Mount:
        name = digest_of(bytes(mount.target))[:16]
        if self._lower.layer and (written := Path(self._lower.layer, _WRITES, name, "files")).is_dir():
            mount = replace(mount, topmost=written)
        place = self._workspace / (_WRITES if options.for_agent or options.adds else "passing") / name
        keep = place / "files", place / "work"
        for folder in keep:
            folder.mkdir(parents=True, exist_ok=True)
        return replace(mount, keep=keep)

    def seal(self, installed: Iterable[str], products: Iterable[str]) -> Layer:
        """Makes an inferred set-up's layer, without what its scripts built from the project's code."""
        filled = sorted(filter(self._is_filled, {*installed, *self._lower.sources}))
        kept = list(filter(_OF_YARN.search, products))
        return layers.seal(self._workspace, uuid.uuid4().hex, filled, kept, copied=False, adds=True)

    def _is_safe(self, path: str) -> bool:
        return dependencies.can_attach(self._files, path, self._owner(path))

    def _is_filled(self, path: str) -> bool:
        return self._is_safe(path) and any((self._files / path).glob("*"))
