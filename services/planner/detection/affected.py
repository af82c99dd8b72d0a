"""Which suites a change to a package can affect."""

from collections import defaultdict
from collections.abc import Sequence

from wakeline.services.planner.detection.files import resolve, upwards
from wakeline.services.planner.detection.project import Package


def affected(packages: Sequence[Package]) -> dict[str, set[str]]:
    """By a package's folder: the folders of the packages that a change anywhere inside it can break."""
    folders = {package.folder for package in packages}
    by_name = defaultdict(list)
    for package in packages:
        by_name[package.language, package.name].append(package.folder)
    users: dict[str, set[str]] = {folder: set() for folder in folders}
    inside: dict[str, set[str]] = {folder: set() for folder in folders}
    for package in packages:
        for word in filter(None, package.mentions):
            path = resolve(package.folder, word) if word.startswith("../") else None
            named = [path] if path and path in folders else by_name.get((package.language, word), [])
            for folder in named:
                users[folder].add(package.folder)
        for place in folders.intersection(upwards(package.folder)):
            inside[place].add(package.folder)
            # A package can read, and its suite may cover, whatever lies inside it.
            users[package.folder].add(place)
    return {folder: _reached(inside[folder], users) for folder in folders}


def _reached(start: set[str], users: dict[str, set[str]]) -> set[str]:
    found, new = set(start), start
    while new:
        new = set().union(*(users[folder] for folder in new)) - found
        found |= new
    return found
