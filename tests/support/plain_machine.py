"""A user with an empty home folder, so that tests do not depend on the caches and toolchains of whoever runs them.

Each sandbox would otherwise scan, fingerprint and mount all of those.
"""

import os
import shutil
from pathlib import Path

_HOME = Path.home()
_NEEDED = ("git", "bwrap", "nats-server", "uv", "node", "go", "cargo", "ruby", "chromium")
_NEEDED_FOLDERS = {Path(found).parent for found in map(shutil.which, _NEEDED) if found}
_STILL_THE_CALLERS = {"RUSTUP_HOME": ".rustup", "KF_RULE_CACHE_DIR": ".cache/kingfisher/rule-cache"}
"""cargo needs its toolchain, and the secret scanner would compile its rules for seconds in each new home."""


def use_plain_machine(monkeypatch, home):
    home.mkdir()
    for name, place in _STILL_THE_CALLERS.items():
        monkeypatch.setenv(name, os.environ.get(name, str(_HOME / place)))
    monkeypatch.setenv("HOME", str(home))
    path = map(Path, os.environ["PATH"].split(os.pathsep))
    kept = [str(each) for each in path if each in _NEEDED_FOLDERS or not _is_a_toolchain_of_the_callers(each)]
    monkeypatch.setenv("PATH", os.pathsep.join(kept))
    for name in [name for name in os.environ if name.startswith(("GIT_", "PYENV_", "XDG_"))]:
        monkeypatch.delenv(name)


def _is_a_toolchain_of_the_callers(folder):
    return folder.is_relative_to(_HOME) and folder.relative_to(_HOME).as_posix().startswith(".")
