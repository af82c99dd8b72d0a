"""The entries of a job's matrix that fit this machine."""

import re
from itertools import islice, product
from typing import Any

from wakeline.services.planner.detection.files import items, table

MAX_ENTRIES = 16
MAX_COMBINATIONS = 256
OTHER_SYSTEM = re.compile(r"(?i)windows|macos")

_TOOLCHAIN = re.compile(r"(?i)(^|[._-])(os|python|py|node|go|rust|ruby|java|jdk|toolchain|versions?|target|arch)$")
_VERSION = re.compile(
    r"[<>=~^v ]*(\d+\.[\w.*-]+|[2-9]|\d\d+)|stable|latest|lowest|oldest|minimum|head|edge|nightly|next|main"
)

Entry = dict[str, str]
"""By the name that follows `matrix.` in an expression."""


def entries(job: dict[str, Any]) -> list[Entry]:
    """In order, and without versions, which are the user's. A job with no matrix has one, which is empty."""
    matrix = table(job, "strategy", "matrix")
    axes = {name: its for name, its in matrix.items() if isinstance(its, list) and name not in ("include", "exclude")}
    combinations = islice(product(*axes.values()), MAX_COMBINATIONS) if axes else ()
    found = [_flat(dict(zip(axes, values, strict=True))) for values in combinations]
    for excluded in (_flat(table(each)) for each in items(matrix.get("exclude"))[:MAX_COMBINATIONS]):
        found = [entry for entry in found if not excluded.items() <= entry.items()]
    added = []
    for included in (_flat(table(each)) for each in items(matrix.get("include"))[:MAX_COMBINATIONS]):
        wanted = {name: value for name, value in included.items() if name.partition(".")[0] in axes}
        extended = [entry for entry in found if wanted.items() <= entry.items()]
        for entry in extended:
            entry |= included
        added += [] if extended else [included]
    fitting = (entry for entry in [*found, *added] or [{}] if not any(map(OTHER_SYSTEM.match, entry.values())))
    return list({tuple(entry.items()): entry for entry in map(_without_versions, fitting)}.values())[:MAX_ENTRIES]


def _flat(given: dict[str, Any]) -> Entry:
    inner = {f"{name}.{key}": value for name in given for key, value in table(given, name).items()}
    return {name: value for name, value in (given | inner).items() if isinstance(value, str)}


def _without_versions(entry: Entry) -> Entry:
    return {name: value for name, value in entry.items() if not (_TOOLCHAIN.search(name) or _VERSION.fullmatch(value))}
