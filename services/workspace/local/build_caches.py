"""What Go and cargo compiled in a check of a session's base, as a start for sessions with that base in their history.

Each sandbox gets a copy, and no task's tree adds to it. The user's own caches are not used: they hold
other projects' code, and cargo would take a build that the user made a moment ago for the task's.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wakeline.contracts.base import digest_of
from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.environments.layers import Layer, is_ancestor_of_base, own_commit
from wakeline.services.workspace.folders import occupied, remove_folder
from wakeline.services.workspace.local import dependencies
from wakeline.services.workspace.local.user_checkout import UserCheckout, children, read_text
from wakeline.services.workspace.sandboxes.defaults import is_within

GO = "go-build"
MAX_BYTES = 3_000_000_000
_REUSED_BY_CARGO = (".fingerprint", "build", "deps")


class BuildCaches:
    """`backend` is a workspace's folder, in which no sandbox may be running."""

    def __init__(self, checkout: UserCheckout) -> None:
        self._clone = checkout.clone
        self.cache_folder = checkout.clone.cache / "builds"
        self._kept = self.cache_folder / digest_of(bytes(checkout.root))[:16]
        self._has_go = bool(checkout.named("go.mod"))
        crates = set(map(parent, checkout.named("Cargo.toml")))
        outermost = sorted(folder for folder in crates if crates.isdisjoint(upwards(folder)[1:]))
        targets = [str(Path(folder, "target")) for folder in outermost]
        self.targets = [path for path in targets if path not in checkout.folders]

    def may_keep(self, tree: str) -> bool:
        has_any = bool(self._has_go or self.targets)
        return has_any and tree == self._clone.repository.base_tree and bool(own_commit(self._clone))

    def fetch(self, backend: Path, layer: Layer | None) -> None:
        """Copies the caches in. Call it before the checkout, so that cargo finds the sources newer than its builds."""
        has_cargo = self.targets and not (layer and any(is_within(path, self.targets) for path in layer.products))
        for name in [GO] * self._has_go + ["cargo"] * bool(has_cargo):
            if not (backend / name).exists() and (self._kept / name).is_dir():
                with self._locked(fcntl.LOCK_SH):
                    if is_ancestor_of_base(self._clone, read_text(self._kept / f"{name}.commit")):
                        dependencies.copy(self._kept / name, backend / name)
        of_setup = layer.path / "home/.cache" / GO if layer and self._has_go and not (backend / GO).exists() else None
        if of_setup and of_setup.resolve() == of_setup and of_setup.is_dir():
            dependencies.copy(of_setup, backend / GO)
        if self._has_go:
            (backend / GO).mkdir(parents=True, exist_ok=True)
            # Go also keeps the results of tests there. This is what `go clean -testcache` writes.
            remove_folder(backend / GO / "testexpire.txt")
            (backend / GO / "testexpire.txt").write_text(f"{time.time_ns()}\n")

    def place(self, backend: Path) -> None:
        """Moves cargo's fetched builds into each `target/debug`, once the tree is checked out."""
        for target in self.targets:
            fetched, place = backend / "cargo" / _flat(target), backend / "files" / target / "debug"
            is_free = dependencies.can_attach(backend / "files", target, parent(target)) and not place.parent.exists()
            if fetched.is_dir() and is_free:
                place.parent.mkdir()
                fetched.rename(place)
        remove_folder(backend / "cargo")

    def keep(self, backend: Path) -> None:
        """Saves a check's caches, without the programs, so that no test runs one that its own tree does not build."""
        for target, name in ((target, name) for target in self.targets for name in _REUSED_BY_CARGO):
            if (built := backend / "files" / target / "debug" / name).resolve() == built and built.is_dir():
                (backend / "cargo" / _flat(target)).mkdir(parents=True, exist_ok=True)
                built.rename(backend / "cargo" / _flat(target) / name)
        for name in (GO, "cargo"):
            if children(backend / name) and _is_fit_to_keep(backend / name):
                with self._locked(fcntl.LOCK_EX):
                    remove_folder(self._kept / name)
                    (self._kept / f"{name}.commit").write_text(str(own_commit(self._clone)))
                    (backend / name).rename(self._kept / name)

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        with occupied(self._kept), (self._kept / "lock").open("w") as lock:
            fcntl.flock(lock, how)
            yield


def _flat(path: str) -> str:
    return path.replace("/", "%2F")


def _is_fit_to_keep(folder: Path) -> bool:
    """Whether it is readable and small enough for every later sandbox to copy."""
    paths = [Path(above, name) for above, folders, files in os.walk(folder) for name in (*folders, *files)]
    with suppress(OSError):
        is_readable = all(path.is_symlink() or os.access(path, os.R_OK) for path in paths)
        return is_readable and sum(path.lstat().st_size for path in paths) <= MAX_BYTES
    return False
