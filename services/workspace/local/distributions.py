"""What a Python environment has installed, and which of it is the repository's own code."""

import csv
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from wakeline.services.kit.manifests import table
from wakeline.services.workspace.local.user_checkout import UserCheckout, children, read_table, read_text

_NAME_IN_SETUP = re.compile(r"""(?m)^name\s*=\s*([\w.-]+)\s*$|\bname\s*=\s*["']([\w.-]+)["']""")
TESTS_OR_EXAMPLES = re.compile(r"(^|/)(tests?|testing|testdata|fixtures?|examples?|samples?)(/|$)")
_PATH_FILE = "_wakeline_sources.pth"
# It goes after the standard library, as an editable install does, and before what is installed.
_PUT_FIRST = (
    "import sys; at = min([n for n, p in enumerate(sys.path) if p.endswith('-packages')] or [len(sys.path)]); "
    "sys.path[at:at] = {folders}\n"
)
# For a program that reaches the copy all the same, as one does that replaces PYTHONPATH where there are no overlays.
_FORWARDING_MODULE = """\
import importlib.machinery, importlib.util, sys
spec = importlib.machinery.PathFinder.find_spec(__name__, {folders})
if not (spec and spec.origin):
    raise ModuleNotFoundError("No module named %r" % __name__, name=__name__)
module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
"""


@dataclass(frozen=True)
class Distribution:
    """A project of the repository, as it is installed in a Python environment."""

    info: Path
    folder: str
    is_editable: bool
    is_from_here: bool
    """True if it was installed from this checkout, and False if only its name matches."""


@dataclass(frozen=True)
class Redirect:
    """Makes a site-packages folder import the task's code in place of an installed copy of the project."""

    info: Path
    sources: Sequence[str]
    """The repository's folders to import from."""
    modules: Sequence[str] = ()
    """The installed copy's top-level modules, which must not load even after a task has deleted their sources."""
    built: Sequence[tuple[str, Path]] = ()
    """Files that only the installed copy has, such as compiled extensions, each after its path in the tree."""


def redirect_files(redirects: Iterable[Redirect], root: Path) -> dict[Path, dict[str, str]]:
    """By each site-packages folder, the files to lay over it so that imports load the tree at `root`."""
    files: dict[Path, dict[str, str]] = {}
    sources: dict[Path, list[str]] = {}
    for each in redirects:
        own = files.setdefault(packages := each.info.parent.resolve(), {})
        sources.setdefault(packages, []).extend(str(root / folder) for folder in each.sources)
        own[_PATH_FILE] = _PUT_FIRST.format(folders=ascii(list(dict.fromkeys(sources[packages]))))
        for module in each.modules:
            namespace = Path(module.removesuffix("/__init__.py")).parent
            folders = [str(root / folder / namespace) for folder in each.sources]
            own[module] = _FORWARDING_MODULE.format(folders=ascii(folders))
    return files


def site_packages(prefix: Path) -> list[Path]:
    """conda has `python3.1` as a link to `python3.12`."""
    return sorted(path for path in prefix.glob("lib/p*/*-packages") if not path.parent.is_symlink())


def installed(prefix: Path) -> dict[str, Path]:
    return listed_in(*site_packages(prefix))


def listed_in(*folders: Path) -> dict[str, Path]:
    """The metadata of each distribution in these site-packages folders, by its name."""
    infos = (path for folder in folders for path in children(folder))
    kinds = (".dist-info", ".egg-info", ".egg-link")
    return {canonicalize_name(path.stem.partition("-")[0]): path for path in infos if path.suffix in kinds}


def project_names(checkout: UserCheckout) -> dict[str, str]:
    """The folder of each Python project, by its name. A fixture may bear the name of some real dependency."""
    names: dict[str, str] = {}
    for folder in sorted(
        (each for each in checkout.projects if not TESTS_OR_EXAMPLES.search(each)), key=len, reverse=True
    ):
        place = checkout.root / folder
        declared = read_table(place / "pyproject.toml")
        name = table(declared, "project").get("name") or table(declared, "tool", "poetry").get("name")
        if not name and (
            found := _NAME_IN_SETUP.search(read_text(place / "setup.cfg") + read_text(place / "setup.py"))
        ):
            name = found[1] or found[2]
        if isinstance(name, str):
            names[canonicalize_name(name)] = folder
    return names


def own_distributions(
    infos: Mapping[str, Path], checkout: UserCheckout, names: Mapping[str, str]
) -> list[Distribution]:
    found = []
    for name, info in infos.items():
        note = read_table(info / "direct_url.json")
        is_link = info.suffix == ".egg-link"
        declared = read_text(info).partition("\n")[0] if is_link else unquote(str(note.get("url", "")))
        origin = Path(declared.removeprefix("file://"))
        is_from_here = origin.is_relative_to(checkout.root)
        folder = "/".join(origin.relative_to(checkout.root).parts) if is_from_here else None
        if (folder := folder if folder in checkout.folders else names.get(name)) is not None:
            found.append(
                Distribution(info, folder, is_link or bool(table(note, "dir_info").get("editable")), is_from_here)
            )
    return found


def redirect(distribution: Distribution, checkout: UserCheckout, *, is_in_place: bool) -> Redirect | None:
    """`is_in_place` says that the task's files are at the checkout's path, where an editable install looks."""
    info, folder = distribution.info, distribution.folder
    listed = recorded(info)
    if distribution.is_editable:
        # setuptools' strict mode imports from a tree of links, which is ignored.
        has_links = any("/__editable__." in read_text(info.parent / path) for path in listed if path.endswith(".pth"))
        if is_in_place and distribution.is_from_here and not has_links:
            return None
    elif sources := dict(_sources(top_modules(listed), folder, checkout)):
        built = _built(listed, sources, info.parent, checkout)
        return Redirect(info, sorted(set(sources.values())), list(sources), built)
    elif listed and not distribution.is_from_here:
        return None
    usual = posixpath.join(folder, "src")
    return Redirect(info, [usual if usual in checkout.folders else folder])


def path_files(prefix: Path, root: Path) -> Iterator[Redirect]:
    """Redirects for the `.pth` files that point into the checkout, for a tree that lies elsewhere."""
    for file in (file for folder in site_packages(prefix) for file in folder.glob("*.pth")):
        paths = [path for path in map(Path, read_text(file).splitlines()) if path.is_relative_to(root)]
        yield from [Redirect(file, ["/".join(path.relative_to(root).parts) for path in paths])] if paths else []


def recorded(info: Path) -> list[str]:
    rows = csv.reader(read_text(info / "RECORD").replace("\0", "").splitlines())
    return [row[0] for row in rows if row and not re.search(r"^/|(^|/)\.\./|\.pyc$|\.dist-info/", row[0])]


def top_modules(listed: Sequence[str]) -> list[str]:
    """Each outermost `__init__.py`, and each module outside those packages. Others may share a namespace above."""
    packages = {posixpath.dirname(path) for path in listed if path.endswith("/__init__.py")}

    def is_top(path: str) -> bool:
        above = Path(path.removesuffix("/__init__.py")).parents
        return path.endswith(".py") and packages.isdisjoint(map(str, above))

    return list(filter(is_top, listed))


def _sources(modules: Sequence[str], folder: str, checkout: UserCheckout) -> Iterator[tuple[str, str]]:
    """Each module that the project's folder has, with the folder that it is imported from."""
    places = sorted((each for each in checkout.folders if f"{each}/".startswith(f"{folder}/".lstrip("/"))), key=len)
    for module in modules:
        found = (place for place in places if posixpath.join(place, module) in checkout.tracked)
        if (place := next(found, None)) is not None:
            yield module, place


def _built(
    listed: Sequence[str], sources: Mapping[str, str], packages: Path, checkout: UserCheckout
) -> list[tuple[str, Path]]:
    """The installed files that a build made. One that is neither compiled nor ignored is a deleted source."""
    starts = {module.removesuffix("__init__.py"): place for module, place in sources.items()}
    places = {
        posixpath.join(place, path): packages / path
        for path in listed
        for start, place in starts.items()
        if path.startswith(start) or ("/" not in path and path.endswith(".so"))
    }
    lacking = [path for path in places if path not in checkout.tracked]
    wanted = {*checkout.ignores(lacking), *(path for path in lacking if path.endswith((".so", "version.py")))}
    return [(path, places[path]) for path in sorted(wanted)]
