"""Selects the Python, the pinned tools and the packages for each folder of the repository, and explains why."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wakeline.services.kit.paths import parent, upwards
from wakeline.services.workspace.local import dependencies, distributions, pins, toolchains
from wakeline.services.workspace.local.distributions import Redirect
from wakeline.services.workspace.local.pins import Pin, Pins
from wakeline.services.workspace.local.pythons import Affinity, Python, Pythons
from wakeline.services.workspace.local.user_checkout import UserCheckout, read_text
from wakeline.services.workspace.sandboxes import activation
from wakeline.services.workspace.sandboxes.activation import Activation


@dataclass(frozen=True)
class FolderEnvironment:
    """What one folder's commands run with. The paths are those of the user's machine."""

    activation: Activation
    python: Python | None
    redirects: Sequence[Redirect]
    """For the Python that the folder uses, which may be the one on PATH."""


class EnvironmentSelector:
    def __init__(
        self, checkout: UserCheckout, environ: Mapping[str, str], installed: Sequence[str], *, in_place: bool
    ) -> None:
        self._checkout = checkout
        self._environ = environ
        self._installed = {path: checkout.root / path for path in installed}
        self._in_place = in_place
        self._pythons = Pythons(checkout, environ)
        self._plain: dict[Path, Python] = {}
        self._redirects: dict[Path, list[Redirect]] = {}
        ignored_pins = (path for path in checkout.untracked if path.rpartition("/")[2] in pins.FILES)
        pinning = map(parent, (*checkout.named(*pins.FILES), *ignored_pins))
        folders = {"", checkout.clone.repository.folder, *checkout.projects, *pinning, *map(checkout.owner, installed)}
        self._reader = Pins(environ, checkout.root)
        self._pins = {folder: self._reader.of(checkout.root / folder) for folder in sorted(folders)}
        self._outside = self._pythons.outside(self._pins)

    @cached_property
    def defaults(self) -> dict[str, FolderEnvironment]:
        """Each folder's environment when no set-up has run."""
        return self.select(self._installed)

    @property
    def pinned(self) -> set[Pin]:
        return {pin for found in self._pins.values() for pin in found if pin.prefix}

    @cached_property
    def all_redirects(self) -> list[Redirect]:
        """The redirects of every environment, selected or not, since a command may name any of them."""
        found = [each for environment in self.defaults.values() for each in environment.redirects]
        found += [each for python in self._pythons.inside(self._installed) for each in self._redirects_of(python)]
        return list({each.info: each for each in found}.values())

    def select(self, attached: Mapping[str, Path], *, for_setup: bool = False) -> dict[str, FolderEnvironment]:
        """`attached` maps each dependency folder to its source. A set-up gets no environment outside the checkout."""
        candidates = [*self._pythons.inside(attached), *(() if for_setup else self._outside)]
        folders = sorted({*self._pins, *map(self._checkout.owner, attached)})
        return {folder: self._select(folder, candidates, attached, for_setup) for folder in folders}

    def _select(
        self, folder: str, candidates: Sequence[Python], attached: Mapping[str, Path], for_setup: bool
    ) -> FolderEnvironment:
        root, ranked = self._checkout.root, self._pythons.ranked(folder, candidates)
        python = ranked[0] if ranked else None
        pinned = self._pins[folder] if folder in self._pins else self._reader.of(root / folder)
        pinned = [pin for pin in pinned if not (python and pin.tool == "python")]
        packages = activation.package_programs(attached, folder)
        # Linters often have an environment of their own.
        programs = [each.prefix / "bin" for each in ranked if each is python or each.prefix.is_relative_to(root)]
        if python and programs == [toolchains.python_folder(self._environ)]:
            # It is first already, and moving it up would hide programs that the user has put before it.
            programs = []
        to_come = activation.to_be_installed(folder, self._checkout.projects) if for_setup else []
        programs += [root / path for path in (*packages, *to_come)]
        programs += [pin.programs for pin in pinned if pin.programs]
        variables = {name: value for pin in pinned for name, value in pin.variables.items()}
        variables |= python.variables if python else {}
        used = [python] if python else self._on_path(pinned)
        redirects = [] if for_setup else [each for one in used for each in self._redirects_of(one)]
        notes = tuple(self._notes(folder, ranked, pinned, packages, redirects))
        return FolderEnvironment(Activation(tuple(dict.fromkeys(programs)), variables, notes), python, redirects)

    def _on_path(self, pinned: Sequence[Pin]) -> list[Python]:
        """The prefixes that a Python with no environment takes its packages from."""
        first = next((pin.prefix for pin in pinned if pin.tool == "python" and pin.prefix), self._default_prefix)
        prefixes = (first, toolchains.user_home(self._environ) / ".local")
        return [self._plain.setdefault(each, Python(each, each, "", Affinity.ACTIVE, "")) for each in prefixes]

    @cached_property
    def _default_prefix(self) -> Path:
        folder = toolchains.python_folder(self._environ)
        if folder.name == "shims":
            chosen = (
                self._environ.get("PYENV_VERSION", "").split(":")[:1] + read_text(folder.parent / "version").split()
            )
            return folder.parent / "versions" / next(filter(None, chosen), "system")
        # Debian's pip installs there.
        return Path("/usr/local") if folder.resolve() == Path("/usr/bin") else folder.parent

    def _redirects_of(self, python: Python) -> list[Redirect]:
        if python.source != python.prefix:
            return list(self._inherited_redirects(python))
        if python.source not in self._redirects:
            # With no sandbox, the copy of a virtualenv in the checkout is pointed at the workspace.
            in_place = self._in_place or python.prefix.is_relative_to(self._checkout.root)
            own = self._pythons.own_distributions(python)
            found = (distributions.redirect(each, self._checkout, is_in_place=in_place) for each in own)
            self._redirects[python.source] = list(filter(None, found))
            if not in_place:
                self._redirects[python.source][:0] = distributions.path_files(python.source, self._checkout.root)
        return self._redirects[python.source]

    def _inherited_redirects(self, python: Python) -> Iterator[Redirect]:
        """The redirects of the user's environment that still apply to a set-up's copy, which may have reinstalled."""
        for each in self._redirects_of(Python(python.prefix, python.prefix, python.folder, python.affinity, "")):
            copy = python.source / each.info.relative_to(python.prefix)
            if dependencies.is_as_copied(each.info / "RECORD", copy / "RECORD"):
                yield each

    def _notes(
        self,
        folder: str,
        ranked: Sequence[Python],
        pinned: Sequence[Pin],
        packages: Sequence[str],
        redirects: Sequence[Redirect],
    ) -> Iterator[str]:
        is_python = any(map(self._pythons.manifests, upwards(folder)))
        if ranked and not is_python and ranked[0].folder != folder and self._pythons.manifests(ranked[0].folder):
            # The environment belongs to a project further down, whose own notes describe it.
            ranked, redirects = [], []
        if ranked and (is_python or ranked[0].affinity != Affinity.ACTIVE):
            rivals = (each for each in ranked if each.prefix != ranked[0].prefix and self._pythons.is_for_tests(each))
            others = list(dict.fromkeys(self._name(each.prefix) for each in rivals))
            passed_over = f" Also found: {', '.join(others[:3])}{', …' * (len(others) > 3)}." if others else ""
            reason = self._pythons.reason(ranked[0], folder)
            yield f"Python is from {self._name(ranked[0].prefix)}: {reason}.{passed_over}"
        elif is_python and not any(pin.tool == "python" and pin.prefix for pin in pinned):
            yield "Python is the one on PATH: no virtualenv or conda environment for tests was found."
        if sources := sorted({source or "." for each in redirects for source in each.sources}):
            yield f"Python imports the project from {', '.join(sources)}, not as it is installed."
        for pin in pinned:
            if pin.prefix:
                yield f"{pin.tool} is from {self._name(pin.prefix)}: {self._name(pin.file)} pins {pin.version}."
            elif pin.file.is_relative_to(self._checkout.root) and pin.version != "system":
                missing = "which no version manager has installed, so the one on PATH is used"
                yield f"{self._name(pin.file)} pins {pin.tool} {pin.version[:40]}, {missing}."
        if packages and parent(parent(packages[-1])) == folder:
            yield f"Packages are from {parent(packages[-1])}."

    def _name(self, path: Path) -> str:
        root, home = self._checkout.root, toolchains.user_home(self._environ)
        if path.is_relative_to(root):
            return str(path.relative_to(root))
        return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path)
