"""Installs Python packages on top of the user's. The project's own Python runs this file, so it suits 3.8.

own ROOT PLACE   Prints a virtualenv that may be written, with all that this Python has. A new one goes to PLACE.
install ...      As pip.
move NAME==N...  Installs those of which some version is installed.
drop NAME...     Uninstalls those that no other package needs.
enter NAME JSON  Lays these entry points over those of that package, if it is installed.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata, util
from itertools import accumulate
from pathlib import Path
from typing import Dict  # noqa: UP035

Groups = Dict[str, Dict[str, str]]  # noqa: UP006
"""Entry points' values, by group and name."""

MAX_COPIED_BYTES = 300_000_000
"""A larger virtualenv is imported from where it is, and then nothing can be uninstalled from it."""
_LAUNCHER = """\
#!/bin/sh
'''exec' {python} "$0" "$@"
' '''
import sys
from {module} import {first}
if __name__ == "__main__":
    sys.exit({function}())
"""


def own(root: Path, place: Path) -> Path:
    is_virtual, installed = sys.prefix != sys.base_prefix, sysconfig.get_path("purelib")
    is_a_copy = is_virtual and "WAKELINE_CONFINED" in os.environ and os.access(installed, os.W_OK)
    if is_a_copy or root in Path(sys.prefix).parents:
        return Path(sys.prefix)
    if (place / "pyvenv.cfg").exists():
        return place
    settings = Path(sys.prefix, "pyvenv.cfg").read_text(errors="replace") if is_virtual else ""
    sees_system = not is_virtual or bool(re.search(r"(?i)system-site-packages *= *true", settings))
    venv.EnvBuilder(symlinks=True, system_site_packages=sees_system).create(place)
    _write_launchers(place / "bin")
    packages = next(place.glob("lib/*/site-packages"))
    # This is how the task's code is put before a copy of the project that the user has installed.
    sources = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    start = f"import site, sys; sys.path[:0] = {sources!a}"
    if is_virtual:
        for program in Path(sys.prefix, "bin").iterdir():
            if program.is_file() and not program.is_symlink() and not os.path.lexists(place / "bin" / program.name):
                shutil.copy(program, place / "bin")
        if _is_small(installed):
            shutil.copytree(installed, packages, symlinks=True, dirs_exist_ok=True)
        else:
            start += f"; site.addsitedir({installed!a})"
    (packages / "_wakeline.pth").write_text(f"{start}\n")
    return place


def _is_small(folder: str) -> bool:
    sizes = (Path(parent, name).lstat().st_size for parent, _, names in os.walk(folder) for name in names)
    return all(total <= MAX_COPIED_BYTES for total in accumulate(sizes))


def _write_launchers(folder: Path) -> None:
    """The user's `pytest` would start their Python, which lacks what is added here."""
    for point in (each for found in metadata.distributions() for each in found.entry_points):
        path = folder / Path(point.name).name
        if point.group == "console_scripts" and not os.path.lexists(path):
            _write_launcher(path, point.value)


def _write_launcher(path: Path, value: str) -> None:
    module, _, function = (part.strip() for part in value.partition("[")[0].partition(":"))
    if function:
        python, first = shlex.quote(str(path.with_name("python3"))), function.partition(".")[0]
        path.write_text(_LAUNCHER.format(python=python, module=module, first=first, function=function))
        path.chmod(0o755)


def read_groups(text: str) -> Groups:
    groups: Groups = {}
    for group, lines in re.findall(r"(?m)^\s*\[(.+)\]\s*$((?:\n(?!\s*\[).*)*)", text):
        groups[group] = dict(re.findall(r"(?m)^\s*([^#=\s][^=\n]*?)\s*=\s*(.*\S)", lines))
    return groups


def with_entry_points(text: str, changed: Groups) -> str:
    """The text of an `entry_points.txt` with these changes. An empty value removes an entry."""
    old, lines = read_groups(text), []
    for group in {**old, **changed}:
        points = {**old.get(group, {}), **changed.get(group, {})}
        lines += [f"[{group}]", *(f"{name} = {value}" for name, value in points.items() if value), ""]
    return "\n".join(lines)


def enter(project: str, changed: Groups) -> None:
    """Only this virtualenv is written. Metadata that is elsewhere gets a copy here, which is found first."""
    packages = Path(sysconfig.get_path("purelib"))
    infos = (path for folder in (str(packages), *sys.path) for path in Path(folder).glob("*.*-info"))
    if (info := next((each for each in infos if _name(each.stem.partition("-")[0]) == project), None)) is None:
        return
    if info.parent != packages:
        info = Path(shutil.copytree(info, packages / info.name))
    file = info / "entry_points.txt"
    text = with_entry_points(file.read_text("utf-8") if file.exists() else "", changed)
    # uv installs hard links to its cache.
    file.unlink(missing_ok=True)
    file.write_text(text, "utf-8")
    for name, value in {**changed.get("console_scripts", {}), **changed.get("gui_scripts", {})}.items():
        (launcher := Path(sys.prefix, "bin", Path(name).name)).unlink(missing_ok=True)
        _write_launcher(launcher, value)


def pip(verb: str, arguments: list[str]) -> int:
    """Runs a pip command with whichever installer there is, since uv makes virtualenvs without pip."""
    command = [sys.executable, "-m", "pip", verb, "--yes" if verb == "uninstall" else "--quiet"]
    if not util.find_spec("pip"):
        if shutil.which("uv"):
            command = ["uv", "pip", verb, "--python", sys.executable]
        elif other := shutil.which("pip3"):
            command[:3] = [other, "--python", sys.executable]
        else:
            subprocess.run([sys.executable, "-m", "ensurepip"], check=False)
    return subprocess.run([*command, *arguments], check=False).returncode


def unneeded(names: set[str]) -> list[str]:
    needs = {}
    for found in metadata.distributions(path=[sysconfig.get_path("purelib")]):
        # The project's own record still lists what the change has taken out.
        if found.metadata["Name"] and '"dir_info"' not in (found.read_text("direct_url.json") or ""):
            always = [each for each in found.requires or () if not re.search(r"\bextra *==", each)]
            needs[_name(found.metadata["Name"])] = set(map(_name, always))
    gone = names & needs.keys()
    while needed := gone & {each for name in needs.keys() - gone for each in needs[name]}:
        gone -= needed
    return sorted(gone)


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def main(verb: str, *arguments: str) -> int:
    if verb == "own":
        print(own(*map(Path, arguments)))
        return 0
    if verb == "enter":
        enter(arguments[0], json.loads(arguments[1]))
        return 0
    if verb == "drop":
        names = unneeded(set(arguments))
        return pip("uninstall", names) if names else 0
    if verb == "move":
        installed = {_name(found.metadata["Name"] or "") for found in metadata.distributions()}
        pins = [pin for pin in arguments if _name(pin) in installed]
        return pip("install", pins) if pins else 0
    return pip(verb, list(arguments))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
