"""constraints.txt, which gives `make test`, CI and the image the same versions."""

import tomllib
from importlib.metadata import requires, version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[2]
LINES = (CHECKOUT / "constraints.txt").read_text().splitlines()
PINS = [Requirement(line) for line in LINES if not line.startswith("#")]


def applies(requirement, extras=()):
    return not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras))


def test_it_holds_only_exact_versions_and_names_no_host_or_path():
    assert [str(pin) for pin in PINS if [each.operator for each in pin.specifier] != ["=="]] == []
    assert [line for line in LINES if "/" in line] == []


def test_whatever_pyproject_needs_is_pinned_within_its_bounds_and_installed_at_that_version():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    pinned = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in PINS if applies(pin)}
    pending = list(map(Requirement, project["project"]["dependencies"] + project["dependency-groups"]["dev"]))
    seen = set()
    while pending:
        needed = pending.pop()
        name = canonicalize_name(needed.name)
        assert name in pinned and pinned[name] in needed.specifier, f"{needed}: run `make constraints`"
        if (key := (name, *sorted(needed.extras))) not in seen:
            seen.add(key)
            assert version(name) == pinned[name], f"{name}: run `make setup`"
            pending += [each for each in map(Requirement, requires(name) or ()) if applies(each, needed.extras)]
