"""Finds tracked files that were moved to a path which git ignores. Recording only their deletion would lose them."""

from collections.abc import Collection, Iterable, Iterator, Mapping


def moved_in_the_index(gone: Mapping[str, str], staged: Mapping[str, str]) -> set[str]:
    """Which of the index's new files `git mv` made of those that have left it. Both are given with their blob ids.

    A file that was also edited and added may be like no old one. Then all count, as they would for `git commit`.
    """
    old, new = ({*map(_name, files), *files.values()} for files in (gone, staged))
    if any(_name(path) not in new and blob not in new for path, blob in gone.items()):
        return set(staged)
    return {path for path, blob in staged.items() if _name(path) in old or blob in old}


def places_after_moves(gone: Collection[str], arrived: Iterable[str]) -> Iterator[str]:
    """Where each file would be now, had it gone the same way as a neighbour that has arrived under its old name."""
    before, targets = _by_name(gone), dict[str, set[str]]()
    for name, paths in _by_name(arrived).items():
        # A move keeps the files' order, so thousands of Makefiles need not each be compared with all.
        for old, new in zip(before.get(name, ()), paths):  # noqa: B905 - Python 3.9 has no `strict`.
            while old and new and _name(old) == _name(new):
                old, new = _folder(old), _folder(new)
                targets.setdefault(old, set()).add(new)
    for path in gone:
        folder = path
        while folder := _folder(folder):
            yield from (f"{new}{path[len(folder) :]}".lstrip("/") for new in targets.get(folder, ()))


def _by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path in sorted(paths):
        found.setdefault(_name(path), []).append(path)
    return found


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _folder(path: str) -> str:
    return path.rpartition("/")[0]
