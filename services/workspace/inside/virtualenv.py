"""Installs Python packages on top of the user's. The project's own Python runs this file, so it suits 3.8.

own ROOT PLACE   Prints a virtualenv that may be written, with all that this Python has. A new one goes to PLACE.
install ...      As pip.
move NAME==N...  Installs those of which some version is installed.
drop NAME...     Uninstalls those that no other package needs.
"""

from __future__ import annotations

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
        module, _, function = (part.strip() for part in point.value.partition("[")[0].partition(":"))
        path = folder / Path(point.name).name
        if point.group == "console_scripts" and function and not os.path.lexists(path):
            python, first = shlex.quote(str(folder / "python")), function.partition(".")[0]
            path.write_text(_LAUNCHER.format(python=python, module=module, first=first, function=function))
            path.chmod(0o755)


def pip(verb: str, arguments: list[str]) -> int:
    """With whichever installer there is: uv makes virtualenvs that have none."""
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
