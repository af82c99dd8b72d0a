"""The ignored builds of Node packages that tests load, such as a workspace package's `dist`, and how to renew them."""

import graphlib
import os
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wakeline.services.kit.manifests import table
from wakeline.services.kit.paths import is_documentation, is_surely_test, is_test, parent, upwards
from wakeline.services.workspace.local.user_checkout import UserCheckout, read_table, read_text
from wakeline.services.workspace.sandboxes.defaults import is_within

# A manifest is not trusted to name any ignored folder, which may hold secrets.
_OUTPUT = re.compile(r"(dist|build|lib|out)([-_.]\w+)?|distribution|output|es[m\d]*|cjs|umd|types|typings|bin|pkg")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_SHARED_SETTING = re.compile(r"tsconfig.*\.json|\.(babel|swc)rc|(babel|rollup|tsup|tsdown|vite|webpack)\.config\.\w+")
_FUNCTIONS = """\
aside=$(mktemp -d)
put_aside() { mkdir -p "$aside/$1" "$1" && mv "$1" "$aside/$1/old"; }
put_back() { rm -rf "$1" && mv "$aside/$1/old" "$1"; }
renew_copy() {
    find "$2" -mindepth 1 -maxdepth 1 ! -name node_modules -exec rm -rf {} +
    tar -C "$1" --exclude=node_modules --exclude=.git -c . | tar -C "$2" -x
}
fill_copy() { [ -e "$2/package.json" ] || renew_copy "$@"; }"""


@dataclass(frozen=True)
class NodePackage:
    folder: str
    manifest: Mapping[str, Any]
    outputs: Sequence[str]
    """Its ignored folders that the manifest points into."""

    @property
    def needs(self) -> dict[str, Any]:
        kinds = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")
        return {name: spec for kind in kinds for name, spec in table(self.manifest, kind).items()}

    @property
    def entry_points(self) -> list[str]:
        declared = [self.manifest.get(key) for key in ("main", "module", "types", "typings", "bin", "exports")]
        return [posixpath.normpath(posixpath.join(self.folder, path)) for path in _strings(declared)]


class NodeBuilds:
    """In each method, `changed` are the paths at which a tree differs from the base."""

    def __init__(self, checkout: UserCheckout, emptied: Mapping[str, str]) -> None:
        """`emptied` are the copies in `node_modules` whose files are hidden, each with the folder to fill it from."""
        self._emptied = emptied
        self._checkout = checkout
        self._packages = dict(_packages(checkout, emptied.values()))
        self._folders = {str(each.manifest.get("name")): folder for folder, each in self._packages.items()}
        self._depended_on = {
            name for each in self._packages.values() for name in each.needs if name != each.manifest.get("name")
        }
        self._needed = [each for each in self._packages.values() if each.outputs and self._is_loaded(each)]
        self.outputs = [output for package in self._needed for output in package.outputs]
        repository = checkout.clone.repository
        # What the user built from is their files, which need not be those of the base.
        differing = ("diff", "--name-only", "--no-renames", "-z", str(repository.base_commit), "--")
        is_comparable = (
            self._needed and not repository.included and checkout.clone.user.resolve(differing[-2] + "^{tree}")
        )
        self._unlike_base = checkout.clone.user.records(*differing) if is_comparable else []
        behind = self._needed if repository.hidden_future else filter(self._is_older_than_sources, self._needed)
        self._behind = {each.folder for each in behind}
        self.copies = dict(self._installed_copies())

    def outdated(self, changed: Collection[str]) -> list[str]:
        return [output for package in self._affected(changed, ()) for output in package.outputs]

    def renewal(self, changed: Collection[str], copied: Collection[str]) -> str | None:
        """A script to run at the repository's root. A build that fails leaves the copy in its place."""
        by_builder: dict[str, list[NodePackage]] = {}
        for package in self._affected(changed, self._behind):
            builders = (each for each in upwards(package.folder) if self._has_build_script(each))
            if (builder := next(builders, None)) is not None and set(package.outputs) <= set(copied):
                by_builder.setdefault(builder, []).append(package)
        steps = [self._build(builder, packages) for builder, packages in by_builder.items()]
        steps += [shlex.join(["renew_copy", f"./{folder}", f"./{copy}"]) for copy, folder in self.copies.items()]
        steps += [shlex.join(["fill_copy", f"./{folder}", f"./{copy}"]) for copy, folder in self._emptied.items()]
        return "\n".join([_FUNCTIONS, *steps, 'rm -rf "$aside"']) if steps else None

    def _build(self, builder: str, packages: Sequence[NodePackage]) -> str:
        root = self._checkout.root
        outputs = [shlex.quote(f"./{output}") for package in packages for output in package.outputs]
        points = [path for each in packages for path in each.entry_points if is_within(path, each.outputs)]
        # Today's entry points may be later than the base.
        is_known = not self._checkout.clone.repository.hidden_future
        points = [path for path in points if is_known and (root / path).is_file()]
        manager = "yarn" if any((root / above / ".pnp.cjs").exists() for above in upwards(builder)) else "npm"
        proofs = [f"test -e {path}" for path in (*outputs, *(shlex.quote(f"./{path}") for path in points))]
        build = " && ".join([f"(cd {shlex.quote(f'./{builder}')} && {manager} run build)", *proofs])
        aside, back = ("; ".join(f"{verb} {output}" for output in outputs) for verb in ("put_aside", "put_back"))
        return f"{aside}\n{build} || {{ {back}; }}"

    def _has_build_script(self, folder: str) -> bool:
        return folder in self._packages and "build" in table(self._packages[folder].manifest, "scripts")

    def _affected(self, changed: Collection[str], also: Collection[str]) -> list[NodePackage]:
        """The packages to rebuild, in dependency order. One may bundle a changed package that it depends on."""
        if not self._needed:
            return []
        sources = [path for path in (*changed, *self._unlike_base) if _is_source(path)]
        shared = {parent(path) for path in sources if _SHARED_SETTING.fullmatch(posixpath.basename(path))}
        touched = {above for path in sources for above in upwards(parent(path))} | set(also)
        touched |= {folder for folder in self._packages if not shared.isdisjoint(upwards(folder))}
        needs = {
            folder: {self._folders[name] for name in package.needs if name in self._folders} - {folder}
            for folder, package in self._packages.items()
        }
        while more := {folder for folder in needs.keys() - touched if needs[folder] & touched}:
            touched |= more
        order = list(needs)
        with suppress(graphlib.CycleError):
            order = list(graphlib.TopologicalSorter(needs).static_order())
        touched &= {each.folder for each in self._needed}
        return [self._packages[each] for each in order if each in touched]

    def _is_loaded(self, package: NodePackage) -> bool:
        """Whether tests may load the package's build. Most suites load only their own package's sources."""
        name = str(package.manifest.get("name"))
        if name in self._depended_on or package.folder in self._emptied.values():
            return True
        built = "|".join(re.escape(posixpath.basename(output)) for output in package.outputs)
        if re.search(rf"\b({built})/", str(table(package.manifest, "scripts").get("test"))):
            return True
        loads = rf"""(from|import|require)[ (]*["']({re.escape(name)}["'/]|(\.\./)*\.\./?["'])|["'/]({built})["'/]"""
        tests = (path for path in self._checkout.under(package.folder) if _SCRIPT.search(path) and is_test(path))
        return any(re.search(loads, read_text(self._checkout.root / path)) for path in tests)

    def _is_older_than_sources(self, package: NodePackage) -> bool:
        root = self._checkout.root
        built = max((_age(path) for output in package.outputs for path in (root / output).rglob("*")), default=0)
        return any(_age(f"{root}/{path}") > built and _is_source(path) for path in self._checkout.under(package.folder))

    def _installed_copies(self) -> Iterator[tuple[str, str]]:
        """Yarn 1 and pnpm copy a `file:` dependency where npm links it. Gives each copy, and what it is a copy of."""
        root = self._checkout.root
        for package in self._packages.values():
            for name in (name for name, spec in package.needs.items() if str(spec).startswith("file:")):
                places = ((root / above / "node_modules" / name) for above in upwards(package.folder))
                real = next((place.resolve() for place in places if place.is_dir()), root)
                is_copy = real.is_relative_to(root) and "node_modules" in real.relative_to(root).parts
                if is_copy and self._folders.get(name):
                    yield str(real.relative_to(root)), self._folders[name]


def _packages(checkout: UserCheckout, to_build: Collection[str]) -> Iterator[tuple[str, NodePackage]]:
    """The packages in the folders `to_build` have outputs even if the user has never built them."""
    ignored = {path for path in checkout.ignored if path.endswith("/")}
    for path in checkout.named("package.json"):
        folder, manifest = parent(path), read_table(checkout.root / path)
        points = NodePackage(folder, manifest, ()).entry_points
        named = {f"{above}/" for point in points for above in upwards(point) if _OUTPUT.fullmatch(Path(above).name)}
        found = set(checkout.ignores(named)) if folder in to_build else named & ignored
        outputs = {each[:-1] for each in found if not any(f"{above}/" in found for above in upwards(each[:-1])[1:])}
        yield folder, NodePackage(folder, manifest, sorted(outputs - checkout.folders))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _is_source(path: str) -> bool:
    return not (is_surely_test(path) or is_documentation(path))


def _age(path: Path | str) -> int:
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return 0
