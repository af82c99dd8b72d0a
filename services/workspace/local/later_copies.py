"""Finds the project's own code in the folders that a sandbox is shown, for a session whose future is hidden.

A copy is found by its package's name, so one that is built into a program or into another package is not.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from wakeline.services.workspace.local import distributions
from wakeline.services.workspace.local.caches import Cache, HookRepo
from wakeline.services.workspace.local.own_packages import OwnPackage, own_packages
from wakeline.services.workspace.local.user_checkout import UserCheckout, children, read_table, read_text

_PREFIXES = ("", "*/", "*/*/")
"""A version manager keeps its installations up to two folders down."""
_SITE_PACKAGES = ("p*/*-packages", *(f"{each}lib/p*/*-packages" for each in _PREFIXES))
_GEM_HOMES = ("gems", "*/gems", *(f"{each}lib/ruby/gems/*/gems" for each in _PREFIXES))
_IN_NODE_MODULES = ("", "*/node_modules/", "@*/*/node_modules/", ".pnpm/*/node_modules/")
_COMPILED_BY_NODE_TOOLS = (".cache", ".vite", ".vite-temp", ".vitest")
_NEEDED_METADATA = re.compile(r"(?m)^(?:Metadata-Version|Name|Version|Requires-[\w-]+|Provides-Extra): .*\n")


def without_description(metadata: str) -> str:
    """A distribution's description is its README, as that was when it was built."""
    return "".join(_NEEDED_METADATA.findall(metadata.partition("\n\n")[0] + "\n")) + "\n"


class LaterCopies:
    def __init__(
        self, checkout: UserCheckout, folders: Iterable[Path], caches: Sequence[Cache], hooks: Sequence[HookRepo]
    ) -> None:
        """`folders` are the dependency folders, environments and toolchains."""
        self._checkout = checkout
        self._folders = sorted({folder.resolve() for folder in folders})
        self._caches = {cache.place: cache.source.resolve() for cache in caches}
        self._pythons = distributions.project_names(checkout)
        self._nodes = own_packages(checkout, "package.json")
        self.hidden: dict[Path, str] = {}
        """By real path, the text that replaces each hidden file. Empty text hides it altogether."""
        self.emptied: dict[str, str] = {}
        """Each hidden copy in the checkout's `node_modules`, with the folder whose files are to take its place."""
        names = {*self._pythons, *(canonicalize_name(each.name) for each in self._nodes)}
        self._hide(Path(each.path).resolve() for each in hooks if _name_of(each) in names)
        self._hide_installed_by_python()
        self._hide_installed_by_node()
        for found in (self._cached_by_python, self._cached_by_yarn, self._of_go, self._of_cargo, self._of_maven):
            self._hide(found())
        self._hide(self._gems())

    def _hide(self, paths: Iterable[Path]) -> None:
        self.hidden |= {path: "" for path in paths if path.exists() and not path.is_symlink()}

    def _glob(self, place: str, *patterns: str) -> Iterator[Path]:
        if cache := self._caches.get(place):
            yield from (path for pattern in patterns for path in cache.glob(pattern))

    def _hide_installed_by_python(self) -> None:
        for packages in _matching(self._folders, _SITE_PACKAGES) if self._pythons else ():
            infos = distributions.listed_in(packages)
            for each in distributions.own_distributions(infos, self._checkout, self._pythons):
                self._hide(_code_of(each))
                for file in (each.info / "METADATA", each.info / "PKG-INFO"):
                    self.hidden |= {file: without_description(read_text(file))} if file.is_file() else {}
            self._hide(self._named_like_python(packages.glob("*.egg")))
            # pip clones there what it installs with `-e` from a repository.
            clones = children((packages / "../../../src").resolve())
            self._hide(each for each in clones if canonicalize_name(each.name) in self._pythons)

    def _named_like_python(self, paths: Iterable[Path]) -> Iterator[Path]:
        return (path for path in paths if canonicalize_name(path.name.partition("-")[0]) in self._pythons)

    def _cached_by_python(self) -> Iterator[Path]:
        if not self._pythons:
            return
        yield from self._named_like_python(self._glob(".cache/pip/wheels", "*/*/*/*/*.whl"))
        yield from (info.parent for info in self._named_like_python(self._glob(".cache/uv", "archive-*/*/*.dist-info")))
        yield from self._glob(".cache/uv", "sdists-*/editable", "sdists-*/path", "environments-*")
        for name in self._pythons:
            for kind in ("sdists", "wheels"):
                yield from self._glob(".cache/uv", f"{kind}-*/pypi/{name}", f"{kind}-*/index/*/{name}")

    def _hide_installed_by_node(self) -> None:
        root, own = self._checkout.root, [each for each in self._folders if each.name == "node_modules"]
        self._hide(folder / name for folder in own for name in _COMPILED_BY_NODE_TOOLS)
        wide = ("node_modules", *(f"{each}lib/node_modules" for each in _PREFIXES))
        others = _matching(set(self._folders) - set(own), wide) if self._nodes else ()
        places = _matching([*own, *others], [each or "." for each in _IN_NODE_MODULES]) if self._nodes else ()
        for copy, package in (((place / each.name).resolve(), each) for place in places for each in self._nodes):
            is_a_copy = "node_modules" in copy.parts[len(root.parts) if copy.is_relative_to(root) else 0 :]
            if not (is_a_copy and copy.is_dir()):
                continue
            if not package.is_earlier(str(read_table(copy / "package.json").get("version"))):
                self._hide(each for each in children(copy) if each.name != "node_modules")
                self.emptied |= {str(copy.relative_to(root)): package.folder} if copy.is_relative_to(root) else {}

    def _cached_by_yarn(self) -> Iterator[Path]:
        berry = [*self._glob(".yarn/berry/cache", "*.zip")]
        berry += [path for folder in self._folders if folder.match(".yarn/*") for path in children(folder)]
        classic = list(self._glob(".cache/yarn", "v*/npm-*"))
        for package in self._nodes:
            name = re.escape(package.name.replace("/", "-"))
            yield from _later([*berry, *classic], package, rf"(?:npm-{name}|{name}-npm)-(\d[\d.]*)-.*")

    def _of_go(self) -> Iterator[Path]:
        for package in own_packages(self._checkout, "go.mod"):
            # The cache spells `A` as `!a`, and a later major version has a path of its own.
            path = re.sub(r"[A-Z]", lambda letter: f"!{letter[0].lower()}", re.sub(r"/v\d+$", "", package.name))
            unpacked = self._glob("go/pkg/mod", f"{path}@*", f"{path}/v[0-9]*@*")
            zips = self._glob("go/pkg/mod", *(f"cache/download/{path}{major}/@v/*.zip" for major in ("", "/v[0-9]*")))
            yield from _later([*unpacked, *zips], package, r"(?:.*@)?(v.*?)(?:\.zip)?")

    def _of_cargo(self) -> Iterator[Path]:
        for package in own_packages(self._checkout, "Cargo.toml"):
            name = package.name
            crates = self._glob(".cargo/registry", f"src/*/{name}-*", f"cache/*/{name}-*")
            yield from _later(crates, package, rf"{re.escape(name)}-(\d+\.\d+\..*?)(?:\.crate)?")
            yield from self._glob(".cargo/git", f"*/{name}-{'[0-9a-f]' * 16}")

    def _of_maven(self) -> Iterator[Path]:
        for package in own_packages(self._checkout, "pom.xml"):
            group, _, artifact = package.name.partition(":")
            for cache in self._caches.values():
                releases = children(cache.joinpath(*group.split("."), artifact))
                yield from _later(releases, package, r"(\d.*?)(?:-SNAPSHOT)?")

    def _gems(self) -> Iterator[Path]:
        names = {Path(path).stem for path in self._checkout.tracked if path.endswith(".gemspec")}
        for gems in _matching([*self._folders, *self._caches.values()], _GEM_HOMES) if names else ():
            parts = (path for part in ("gems", "cache", "specifications") for path in children(gems.parent / part))
            yield from (path for path in parts if re.sub(r"-\d.*", "", path.name) in names)


def _matching(folders: Iterable[Path], patterns: Collection[str]) -> set[Path]:
    found = (folder.glob(each) if each != "." else [folder] for folder in folders for each in patterns)
    return {path.resolve() for paths in found for path in paths}


def _later(paths: Iterable[Path], package: OwnPackage, pattern: str) -> Iterator[Path]:
    """`pattern` matches the names of the package's releases, and captures their versions."""
    matches = ((path, re.fullmatch(pattern, path.name)) for path in paths)
    return (path for path, found in matches if found and not package.is_earlier(found[1]))


def _name_of(hook: HookRepo) -> str:
    return canonicalize_name(hook.repo.rpartition("/")[2].partition(":")[0].removesuffix(".git"))


def _code_of(distribution: distributions.Distribution) -> Iterator[Path]:
    """What it installed, but for its metadata, its generated launchers, and the files that make it editable."""
    info, packages = distribution.info, distribution.info.parent
    listed, launchers = distributions.recorded(info), read_text(info / "entry_points.txt")
    for row in csv.reader(read_text(info / "RECORD").replace("\0", "").splitlines()):
        if row and row[0].startswith("../") and not re.search(rf"(?m)^{re.escape(Path(row[0]).name)}\s*=", launchers):
            yield (packages / row[0]).resolve()
    if distribution.is_editable:
        yield from (packages / path for path in listed if "/" in path)
        return
    # Debian's packages have no record.
    tops = (f"{name}{end}" for name in read_text(info / "top_level.txt").split() for end in ("/__init__.py", ".py"))
    listed = listed or [path for path in tops if ".." not in path and (packages / path).is_file()]
    whole = [each.removesuffix("__init__.py") for each in distributions.top_modules(listed) if "/__init__." in each]
    yield from (packages / folder for folder in whole)
    for file in (packages / path for path in listed if not path.startswith(tuple(whole))):
        yield from (file, *file.parent.glob(f"__pycache__/{file.stem}.*.pyc"))
