"""Python environments, laid out as the real tools leave them."""

import json
import sys
from pathlib import Path

from tests.support.repositories import plant

SITE_PACKAGES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
PYPROJECT = '[project]\nname = "Shop"\n[dependency-groups]\ndev = ["pytest"]\n'


def environment(prefix, *installed, conda=False):
    """A virtualenv that runs. Each of `installed` is a distribution's name."""
    python = Path(sys.executable).resolve()
    plant(prefix, {"conda-meta/history": ""} if conda else {"pyvenv.cfg": f"home = {python.parent}\n"})
    plant(prefix / SITE_PACKAGES, {f"{name}-1.0.dist-info/RECORD": "" for name in installed})
    (prefix / SITE_PACKAGES).mkdir(parents=True, exist_ok=True)
    (prefix / "bin").mkdir()
    (prefix / "bin/python3").symlink_to(python)
    return prefix


def install(prefix, files, origin=None):
    """The project `shop`. `origin` is what pip notes of where it came from."""
    notes = {"RECORD": "".join(f"{name},,\n" for name in files)} | (
        {"direct_url.json": json.dumps(origin)} if origin else {}
    )
    plant(prefix / SITE_PACKAGES, files | {f"shop-1.0.dist-info/{name}": text for name, text in notes.items()})
